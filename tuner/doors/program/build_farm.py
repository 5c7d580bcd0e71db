"""Building the variants of a user's program side by side, each in a private copy of the tree."""

import itertools
import re
import shutil
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from tuner.doors.program.build_inputs import BuildInputs
from tuner.doors.program.nvcc_hook import NvccCall, NvccHook
from tuner.doors.program.private_copy import STOPPED, BuildFailed, PrivateCopy, check_command, room_for
from tuner.doors.program.snapshot import SharedData, Snapshot
from tuner.doors.program.tree_copy import ROOM_TO_BUILD, Tree
from tuner.doors.program.variant_copy import Project, Recipe, VariantCopy
from tuner.errors import TunerError, os_errors_as

__all__ = ["BuildFailed", "BuildFarm"]

_MEMORY_OF_A_BUILD = 1 << 30  # nvcc takes about half of this for a plain source, and twice this with PyTorch's headers.


class BuildFarm:
    """Lends out built copies of one snapshot of the tree. Nothing of them or of their builds outlasts it."""

    def __init__(
        self,
        root: Path,
        build: str,
        jobs: int,
        timeout_s: float,
        leave_out: Collection[Path],
        capability: int | None = None,
        revise: Callable[[Tree], Tree] | None = None,
    ) -> None:
        """`build` is the original's command. `capability` is that of the GPU which the variants will run on.

        `revise` turns the tree into another version of itself.
        """
        check_command(build, root.resolve())
        self.jobs = max(1, min(jobs, free_memory() // _MEMORY_OF_A_BUILD))
        self._stop = threading.Event()
        self._changed = threading.Condition()
        self._free = list[VariantCopy]()
        self._borrowers = list[int]()  # The thread of each copy that is not free.
        self._building = 0
        self._working = 0  # Threads that are writing to a copy.
        self._numbers = itertools.count()
        self._largest_copy = 0
        with ExitStack() as stack:
            tree, self._folder = stack.enter_context(room_for(root, leave_out))
            self.snapshot = Snapshot(revise(tree) if revise else tree, self._folder / "snapshot")
            with os_errors_as(TunerError, f"Cannot read what the build of {root} depends on"):
                inputs = BuildInputs(self.snapshot, build)
                data = SharedData(self.snapshot, self._folder / "data")
            hook = NvccHook(self._folder, capability)
            self._remove_folder = stack.pop_all().close
        self.digest = inputs.digest  # Of all that could change what a build makes.
        self._project = Project(self.snapshot, inputs, data, hook, build, timeout_s, self._stop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        try:
            with self._changed:
                self._changed.wait_for(lambda: not self._working)
        finally:
            self._remove_folder()

    def stop(self) -> None:
        """From any thread. Builds in flight are killed; they and later ones raise a TunerError, but no BuildFailed."""
        self._stop.set()
        with self._changed:
            self._changed.notify_all()

    @contextmanager
    def built(self, edits: Mapping[str, bytes], build: str, exact: bool = False) -> Iterator[PrivateCopy]:
        """`edits` are whole files, by their paths from the root. An `exact` build takes no short cut."""
        if self._stop.is_set():
            raise TunerError(STOPPED)
        check_command(build, self.snapshot.tree.root)
        differing = {name: content for name, content in edits.items() if content != self.snapshot.read(name)}
        recipe = Recipe({self.snapshot.file(name): content for name, content in differing.items()}, build, exact)
        copy = self._build(recipe)
        try:
            yield copy.copy
        finally:
            self._take_back(copy)

    def nvcc_calls(self) -> list[NvccCall]:
        """Of the builds in one copy, which stays as it is until the next build. Exact builds do not tell theirs."""
        with self._changed:
            return max((copy.nvcc_calls() for copy in self._free), key=len, default=[])

    def _build(self, recipe: Recipe) -> VariantCopy:
        with self._changed:
            copy = self._take(recipe)
            is_build = copy is None or copy.holds != recipe
            folder = copy.folder if copy else self._folder / f"{next(self._numbers):04}"
            self._borrowers.append(threading.get_ident())
            self._building += is_build
            self._working += 1
        try:
            with os_errors_as(TunerError, f"Cannot prepare a copy of the tree in {folder}"):
                copy = copy or VariantCopy(folder, self._project, recipe.exact)
                copy.build(recipe)
        except BuildFailed as failure:
            self._release(folder, None if failure.timed_out else copy)
            raise
        except BaseException:
            self._release(folder, None)
            raise
        finally:
            with self._changed:
                self._building -= is_build
                self._working -= 1
                self._changed.notify_all()
        self._largest_copy = max(self._largest_copy, copy.size)
        return copy

    def _take(self, recipe: Recipe) -> VariantCopy | None:
        """Waits for a copy that holds the recipe, or for a turn to build. None means that a new copy is to be made."""
        while not self._stop.is_set():
            copy = next((one for one in self._free if one.holds == recipe), None)
            if not copy and self._building < self.jobs:
                copy = min(self._free, key=lambda one: one.distance(recipe), default=None)
                if not copy and self._may_add_copy():
                    return None
            if copy:
                self._free.remove(copy)
                return copy
            self._changed.wait()
        raise TunerError(STOPPED)

    def _may_add_copy(self) -> bool:
        """Builds in flight may not have taken their room yet. A thread does not wait for copies that it has itself."""
        if set(self._borrowers) <= {threading.get_ident()}:
            return True
        size = self._largest_copy or sum(self.snapshot.sizes.values())
        return shutil.disk_usage(self._folder).free > (self._building + 1) * (size + ROOM_TO_BUILD)

    def _take_back(self, copy: VariantCopy) -> None:
        with self._changed:
            if self._stop.is_set():
                return
            self._working += 1
        cleaned = None
        try:
            with suppress(OSError):
                copy.undo_run()
                cleaned = copy
        finally:
            self._release(copy.folder, cleaned)
            with self._changed:
                self._working -= 1
                self._changed.notify_all()

    def _release(self, folder: Path, copy: VariantCopy | None) -> None:
        """With no copy, what is in the folder cannot be trusted."""
        if copy is None:
            shutil.rmtree(folder, ignore_errors=True)
        with self._changed:
            thread = threading.get_ident()
            self._borrowers.remove(thread if thread in self._borrowers else self._borrowers[0])
            if copy:
                self._free.append(copy)


def free_memory() -> int:
    """In bytes, within a container's limit."""
    limits = [1 << 60]
    with suppress(OSError):
        limits += [int(kib) << 10 for kib in re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)
