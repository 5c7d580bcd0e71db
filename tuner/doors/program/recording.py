"""Recording paused launches into a folder: its code, its parameters, and the memory that it can reach."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from elftools.elf.elffile import ELFFile

from tuner.doors.program import code_files, cubins
from tuner.doors.program.address_space import AddressSpace, Found
from tuner.doors.program.capture_folder import CUBIN, PTX
from tuner.doors.program.capture_format import Capture, LaterLaunch, Memory, Source, parameter_name
from tuner.doors.program.description import Description, Unreplayable
from tuner.doors.program.paused_launch import MOST_READ, PausedLaunch
from tuner.doors.program.records import WatchedProcess
from tuner.errors import TunerError
from tuner.process import time_limit

_THREADS = 4  # They write and search as fast as the program can send.
_SPARE_BYTES = 2**26  # Of the disk, which the program may need too.
_Result = TypeVar("_Result")


class Build(NamedTuple):
    """Where a program was built."""

    root: Path = Path()
    kept: Path | None = None  # A folder with the PTX that the build made.


@dataclass(frozen=True)
class Recording:
    """A launch that has not been replayed yet. Memory that it changed is `inout`, and the rest `input`."""

    folder: Path
    capture: Capture
    pointers: Mapping[str, Found]  # As in pointers.npz.
    constants: frozenset[str]  # The names of memory that no kernel can write.
    device: int


class Recorder:
    """Records one call: a launch, and any that follow it directly and have their code in the same module."""

    def __init__(self, first: PausedLaunch, folder: Path) -> None:
        """Nothing is recorded until `add`."""
        self._seconds = time_limit("TUNER_TRIAL_TIMEOUT", 30)
        first.wait(self._seconds, "the work that was queued before it")
        described = first.describe()
        self._first, self._folder = first, folder
        self._process = first.process()
        self._space = AddressSpace(first, self._process)
        self._launches = list[Description]()
        folder.mkdir(mode=0o700)
        self._cubin = Path(shutil.copyfile(cubin_of(described, self._process), folder / CUBIN))
        self._copier = _Copier(first, self._space, folder)
        self._variables = dict[str, cubins.ModuleVariable]()

    def add(self, launch: PausedLaunch) -> None:
        """It has then run, and the program is still paused."""
        described = launch.describe()
        earlier = sum(len(one.parameters) for one in self._launches)
        for at, parameter in enumerate(described.parameters, earlier):
            self._copier.pointers[f"{parameter_name(at)}.before"] = self._space.in_parameter(parameter)
        self._variables |= self._copier.copy_reach(() if self._launches else cubins.variables_of(self._cubin))
        self._launches.append(described)
        launch.run()
        launch.wait(self._seconds, "it")

    def finish(self, number: int, build: Build, note: Callable[[str], None]) -> Recording:
        """`number` says which of its kernel's launches the first one is."""
        folder, cubin, copier, first = self._folder, self._cubin, self._copier, self._launches[0]
        changed = map(copier.copy_changes, copier.memory)
        memory = [one for one in changed if not _is_as_loaded(one, self._variables, folder)]
        loaded = self._process.loaded.get(first.library) or self._process.loaded.get(first.module)
        ptx = code_files.ptx_of(first.symbol, cubin, self._first.read_host, loaded and loaded.address, build.kept)
        if ptx:
            (folder / PTX).write_text(ptx)
        linked_at = None if build.kept else _linked_at(self._process)  # A private copy has just been built.
        sources = dict[str, tuple[str, str]]()
        for symbol in dict.fromkeys(launch.symbol for launch in self._launches):
            sources |= code_files.sources_of(cubin, symbol, build.root, note, linked_at)
        starts = accumulate(len(launch.parameters) for launch in self._launches)
        later = zip(self._launches[1:], starts, strict=False)
        capture = Capture(
            **_shape_of(first),
            launch=number,
            capability=first.capability,
            carveout=first.carveout,
            parameters=tuple(one.hex() for launch in self._launches for one in launch.parameters),
            memory=tuple(memory),
            sources=tuple(Source(path=path, name=name, text=text) for path, (name, text) in sources.items()),
            has_ptx=bool(ptx),
            later=tuple(LaterLaunch(**_shape_of(launch), first_parameter=start) for launch, start in later),
        )
        constants = frozenset(name for name, variable in self._variables.items() if variable.is_constant)
        return Recording(folder, capture, copier.pointers, constants, first.device)


def record(launch: PausedLaunch, number: int, folder: Path, build: Build, note: Callable[[str], None]) -> Recording:
    """One launch alone."""
    recorder = Recorder(launch, folder)
    recorder.add(launch)
    return recorder.finish(number, build, note)


def holds_its_outputs(recording: Recording, launch: PausedLaunch) -> bool:
    """Whether the program's memory, at this later launch, is still as the recorded call left it."""
    launch.wait(time_limit("TUNER_TRIAL_TIMEOUT", 30), "the work that was queued before it")
    for memory in recording.capture.memory:
        with (recording.folder / memory.files[-1]).open("rb") as file:
            for offset in range(0, memory.size, MOST_READ):
                left = file.read(MOST_READ)
                with suppress(Unreplayable):  # It has been freed since.
                    if launch.read(memory.address + offset, len(left)) == left:
                        continue
                return False
    return True


def _shape_of(launch: Description) -> dict[str, Any]:
    facts = {name: getattr(launch, name) for name in ("symbol", "grid", "block", "shared_bytes", "cooperative")}
    return facts | {"cluster": launch.cluster or ()}


def _linked_at(process: WatchedProcess) -> float | None:
    """The time of the process's file, if kernels are compiled into that. Python's says nothing of its kernels."""
    with suppress(OSError), Path(f"/proc/{process.id}/exe").open("rb") as file:
        if ELFFile(file).get_section_by_name(".nv_fatbin"):
            return os.fstat(file.fileno()).st_mtime
    return None


def cubin_of(launch: Description, process: WatchedProcess) -> Path:
    """The module's own, where the driver made it at once. Else the latest that has a kernel just like it."""
    symbol = launch.symbol
    own = [one.cubin for handle in (launch.module, launch.library) if (one := process.loaded.get(handle))]
    for number in (*own, *sorted(process.cubins, reverse=True)):
        path = process.cubins.get(number)
        if path and cubins.has_kernel(path, symbol) and cubins.registers_of(path, symbol) == launch.registers:
            return path
    raise Unreplayable("the driver did not show its code")


def _is_as_loaded(memory: Memory, variables: Mapping[str, cubins.ModuleVariable], folder: Path) -> bool:
    """A library's module has hundreds of variables that nothing sets."""
    variable = variables.get(memory.name)
    if variable is None or memory.kind != "input" or not (variable.is_constant or not any(variable.initial)):
        return False
    return (folder / memory.before).read_bytes() == variable.initial


class _Copier:
    """Copies a paused program's memory into files, and follows the pointers in it."""

    def __init__(self, launch: PausedLaunch, space: AddressSpace, folder: Path) -> None:
        self._launch, self._space, self._folder = launch, space, folder
        self.pointers = dict[str, Found]()
        self.memory = list[Memory]()

    def copy_reach(self, variables: Iterable[cubins.ModuleVariable]) -> dict[str, cubins.ModuleVariable]:
        """Before a launch, what no earlier one reached. Returns the variables by the names that they got."""
        named, wanted = {}, []
        for number, variable in enumerate(variables):
            if place := self._launch.variable(variable.symbol):
                name = f"variable_{number}"
                wanted.append(
                    Memory(name=name, address=place.start, size=place.size, kind="input", symbol=variable.symbol)
                )
                named[name] = variable
        while wanted := [*wanted, *self._newly_reached()]:
            self._require_room(wanted)
            for one in wanted:
                self.pointers[one.before] = self._copy(one, one.before)
            self.memory += wanted
            wanted = []
        return named

    def _newly_reached(self) -> Iterator[Memory]:
        copied = {one.address for one in self.memory if not one.symbol}
        starts = (int(start) for found in self.pointers.values() for start in np.unique(found["start"]))
        new = (start for start in dict.fromkeys(starts) if start not in copied)
        for number, start in enumerate(new, len(copied)):
            yield Memory(name=f"memory_{number}", address=start, size=self._space.allocation(start).size, kind="input")

    def _require_room(self, wanted: Iterable[Memory]) -> None:
        """Any of it may change, and so be written twice."""
        needed = 2 * sum(one.size for one in wanted) + sum(one.size for one in self.memory)
        free = shutil.disk_usage(self._folder).free
        if needed + _SPARE_BYTES > free:
            raise TunerError(
                f"The capture may need {needed / 2**30:,.1f} GiB, for the kernel's memory before and after, and its "
                f"disk has {free / 2**30:,.1f} GiB free. Write it to another disk, or run a smaller problem."
            )

    def _copy(self, memory: Memory, name: str) -> Found:
        with (self._folder / name).open("wb") as file:

            def keep(offset: int, data: bytes) -> Found:
                _write_at(file.fileno(), data, offset)
                return self._space.in_memory(data, offset)

            return np.concatenate(self._each_chunk(memory, keep))

    def copy_changes(self, memory: Memory) -> Memory:
        """After the launch. What is unchanged is not written again."""
        with (self._folder / memory.before).open("rb") as before:

            def is_same(offset: int, data: bytes) -> bool:
                return os.pread(before.fileno(), len(data), offset) == data

            if all(self._each_chunk(memory, is_same, stop_at=False)):
                return memory
        self.pointers[memory.after] = self._copy(memory, memory.after)
        return memory.model_copy(update={"kind": "inout"})

    def _each_chunk(
        self, memory: Memory, work: Callable[[int, bytes], _Result], stop_at: object = None
    ) -> list[_Result]:
        """Threads work on some chunks while the next arrives. It ends soon after a result that is `stop_at`."""
        results, pending = list[_Result](), deque[Future[_Result]]()
        with ThreadPoolExecutor(_THREADS) as threads:
            for offset in range(0, memory.size, MOST_READ):
                data = self._launch.read(memory.address + offset, min(MOST_READ, memory.size - offset))
                pending.append(threads.submit(work, offset, data))
                while pending and (pending[0].done() or len(pending) > _THREADS):
                    results.append(pending.popleft().result())
                if any(result is stop_at for result in results):
                    break
            return [*results, *(future.result() for future in pending)]


def _write_at(file: int, data: bytes, offset: int) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.pwrite(file, rest, offset + len(data) - len(rest)) :]
