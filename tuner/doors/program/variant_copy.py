"""A private copy that is built for one variant after another, and never keeps the last one's code."""

import os
import shutil
import stat
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.doors.program.build_inputs import BuildInputs
from tuner.doors.program.file_kinds import CMAKE_CACHE, is_compiled, is_source, is_unit, text_of
from tuner.doors.program.file_stamps import age, changed, stamps_of
from tuner.doors.program.includes import included_by
from tuner.doors.program.nvcc_hook import NvccCall, NvccHook, nvcc_calls
from tuner.doors.program.private_copy import (
    MIRROR,
    TEMPORARY,
    TORCH_EXTENSIONS,
    BuildFailed,
    copy_into,
    keep_ptx,
    run_build,
)
from tuner.doors.program.snapshot import SharedData, Snapshot
from tuner.doors.program.tree_copy import AGE_NS, copy_file

_MOMENT_NS = 10**6
_OBJECTS = "objects"  # The hook's folder.
_NINJA_LOGS = (".ninja_log", ".ninja_deps")  # With these, Ninja itself knows what a failed build left undone.


@dataclass(frozen=True)
class Recipe:
    """All that decides what a build of the snapshot makes."""

    edits: Mapping[Path, bytes]  # By path in the user's tree.
    command: str
    exact: bool


@dataclass(frozen=True)
class Project:
    """What all copies of one tree have in common."""

    snapshot: Snapshot
    inputs: BuildInputs
    data: SharedData
    hook: NvccHook
    command: str  # The original's.
    timeout_s: float
    stop: threading.Event


class VariantCopy:
    """For one thread at a time. Paths are the copy's, but for those of edits and of shared data."""

    def __init__(self, folder: Path, project: Project, exact: bool) -> None:
        self.folder = folder
        self.holds: Recipe | None = None  # What is built here and ready to run.
        self._project = project
        self._tree = project.snapshot.tree
        self._last = Recipe({}, project.command, exact)
        self._made = set[Path]()  # By builds here.
        self._must_force = "=" in project.command  # The user's own objects may be from `make BM=32`.
        self._is_hooked = False
        self._shared = frozenset[Path]()
        self._start_ns = time.time_ns()  # It moves back with the files' times.

        shared = self._wanted_shared(exact)
        folder.mkdir()
        self.copy = copy_into(folder, self._tree, without=shared)
        self._mirrored = self.copy.redirect.mirrored
        self._share(shared)
        self._stamps = stamps_of(folder / MIRROR)

    @property
    def size(self) -> int:
        """In bytes, without the data that it shares."""
        shared = sum(self._project.snapshot.sizes[path] for path in self._shared)
        return sum(stamp.size for stamp in self._stamps.values()) - shared

    def nvcc_calls(self) -> list[NvccCall]:
        return nvcc_calls(self.folder / _OBJECTS, self.copy.root)

    def distance(self, recipe: Recipe) -> tuple[bool, int]:
        """Less for a copy in which less would be built again."""
        return self._needs_all(recipe), len(self._edited_for(recipe))

    def _needs_all(self, recipe: Recipe) -> bool:
        return self._must_force or recipe.command != self._last.command or (recipe.exact and not self._last.exact)

    def _edited_for(self, recipe: Recipe) -> set[Path]:
        return {path for path, _ in self._last.edits.items() ^ recipe.edits.items()}

    def build(self, recipe: Recipe) -> None:
        self._share(self._wanted_shared(recipe.exact))
        if recipe == self.holds:
            return
        self.holds = None
        hook = self._project.hook
        is_hooked = hook.is_on and not recipe.exact
        try:
            self._build(recipe, is_hooked)
        except BuildFailed as failure:
            if not is_hooked or hook.has_worked or failure.is_static_assert or failure.timed_out:
                raise
            self._must_force = True
            self._build(recipe, is_hooked=False)
            hook.is_on = False  # It alone was to blame.
        else:
            hook.has_worked |= is_hooked
        if recipe.exact:
            _empty(self.copy.kept)
            keep_ptx([path for path in sorted(self._made) if path.is_file()], self.copy.kept)
        self.holds = recipe

    def _build(self, recipe: Recipe, is_hooked: bool) -> None:
        edited = self._edited_for(recipe)
        is_other = bool(edited) or recipe.command != self._last.command
        stale = None if self._needs_all(recipe) else self._stale_sources(edited)
        self._last = recipe
        self._is_hooked = is_hooked

        # A build that makes nothing lacks a dependency, or leaves the compiling to the run. Each try goes further.
        has_made = self._try(edited, stale)
        if is_other and not has_made and stale is not None and self._made:
            has_made = self._try(edited, None)
        if is_other and not has_made:
            self._run({"GNUMAKEFLAGS": "-B"})  # MAKEFLAGS may be an outer make's, and end with its variables.

    def undo_run(self) -> None:
        """Takes back what a program wrote."""
        written = self._changes()
        self._project.data.note_writes(set(map(self._original, written)), after_run=True)
        if written & self._made or any(map(is_source, written)):
            self.holds = None
        self._undo(written)
        _empty(self.folder / TEMPORARY)
        for lock in (self.folder / TORCH_EXTENSIONS).glob("**/lock"):  # PyTorch would wait for it for ever.
            lock.unlink()

    def _stale_sources(self, edited: Collection[Path]) -> set[Path] | None:
        """Those that the edits reach, or None if they may reach anything."""
        inputs = self._project.inputs
        if not all(inputs.graph.is_included(path) or is_unit(path) for path in edited):
            return None
        if inputs.has_pre_includes and not all(map(is_unit, edited)):
            return None
        reached = inputs.graph.reaching(edited)
        if any(is_unit(path) and not path.is_relative_to(self._tree.root) for path in reached):
            return None
        generated = {path for path in self._made if is_source(path) and "CMakeFiles" not in path.parts}
        if edited and any(path.is_file() and self._includes_own(path) for path in generated):
            return None
        return {self._mirrored(path) for path in reached if path in self._project.snapshot.sizes}

    def _includes_own(self, generated: Path) -> bool:
        names = {Path(name).name for name in included_by(text_of(generated) or "")}
        return any(path.name in names for path in self._project.snapshot.sizes)

    def _try(self, edited: Collection[Path], stale: set[Path] | None) -> bool:
        """Builds with the `stale` sources out of date, or all if that is None. Says whether anything was made."""
        newest = set(map(self._mirrored, edited))
        if stale is None:
            self._undo(self._undoable(self._made))
            stale = {Path(path) for path in self._stamps if is_unit(Path(path)) and "/CMakeFiles/" not in path}
            newest |= {self._mirrored(path) for path in self._project.inputs.build_files if "CMake" not in path.name}
            self._must_force = False
        for path in edited:
            self._restore(path)
        stamps = {**stamps_of(self.folder / MIRROR), **stamps_of(self.folder / TORCH_EXTENSIONS)}
        self._start_ns -= age(stamps, but={str(self._mirrored(path)) for path in self._shared})
        # A source that is generated from an edited file must be older than that, and yet newer than its object.
        now = time.time_ns()
        for path in stale | newest:
            if stat.S_ISREG(stamps[str(path)].mode):
                os.utime(path, ns=(now, now if path in newest else now - _MOMENT_NS))
        self._stamps = stamps_of(self.folder / MIRROR)
        return self._run({})

    def _run(self, variables: Mapping[str, str]) -> bool:
        project = self._project
        hook = project.hook.variables(self.folder / _OBJECTS) if self._is_hooked else {}
        copy = replace(self.copy, environment={**self.copy.environment, **hook, **variables})
        try:
            run_build(copy, self._last.command, project.timeout_s, project.stop)
        except BuildFailed:
            self._undo(self._undoable(self._note_made()))
            _empty(self.folder / TEMPORARY)
            raise
        return any(path.suffix != ".log" and path.name not in _NINJA_LOGS for path in self._note_made())

    def _note_made(self) -> set[Path]:
        made = self._changes()
        self._made |= made
        self._project.data.note_writes(set(map(self._original, made)), after_run=False)
        return made

    def _changes(self) -> set[Path]:
        before = self._stamps
        self._stamps = stamps_of(self.folder / MIRROR)
        return set(map(Path, changed(before, self._stamps)))

    def _undoable(self, made: Collection[Path]) -> set[Path]:
        """All but the books that CMake and Ninja keep, which are dear to make again and are kept right."""
        configured = [Path(path).parent for path in self._stamps if path.endswith(f"/{CMAKE_CACHE}")]
        books = {path for path in made if path.name in _NINJA_LOGS or any(map(path.is_relative_to, configured))}
        return {path for path in made if path not in books or (is_compiled(path) and path.suffix != ".bin")}

    def _undo(self, written: Collection[Path]) -> None:
        """Each goes back to what it is in the snapshot, if anything. What a build here compiled only goes."""
        if not written:
            return
        for path in sorted(written, reverse=True):
            if path.is_symlink() or not path.is_dir():
                path.unlink(missing_ok=True)
            else:
                with suppress(OSError):  # It holds something that stays.
                    path.rmdir()
        folders = set(self._tree.folders)
        for path in sorted(written):
            original = self._original(path)
            if original in folders:
                path.mkdir(exist_ok=True)
            elif original in self._tree.links:
                target = self._tree.links[original]
                path.symlink_to(self._mirrored(target) if target.is_relative_to(self._tree.root) else target)
            elif original in self._project.snapshot.sizes and not (path in self._made and self._was_compiled(original)):
                self._restore(original)
                self._must_force |= is_source(path) or original in self._last.edits
        self._shared -= set(map(self._original, written))
        self._stamps = stamps_of(self.folder / MIRROR)

    def _was_compiled(self, original: Path) -> bool:
        return is_compiled(self._tree.stored(original))

    def _restore(self, original: Path) -> None:
        """With its edit, if it has one, and with a time from before any build here."""
        path = self._mirrored(original)
        path.unlink(missing_ok=True)
        copy_file(self._tree, original, self.copy.redirect, self._start_ns - AGE_NS)
        if original in self._last.edits:
            path.write_bytes(os.fsencode(self.copy.redirect(os.fsdecode(self._last.edits[original]))))

    def _wanted_shared(self, exact: bool) -> frozenset[Path]:
        """An exact build's program may run to its end, where it writes what earlier runs never came to."""
        return frozenset() if exact else self._project.data.files

    def _share(self, wanted: frozenset[Path]) -> None:
        if wanted == self._shared:
            return
        for path in self._shared - wanted:
            self._restore(path)
        for path in wanted - self._shared:
            self._mirrored(path).unlink(missing_ok=True)
            self._project.data.link(path, self._mirrored(path))
        self._shared = wanted
        self._stamps = stamps_of(self.folder / MIRROR)

    def _original(self, path: Path) -> Path:
        return "/" / path.relative_to(self.folder / MIRROR)


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
