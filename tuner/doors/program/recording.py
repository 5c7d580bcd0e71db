"""Recording one paused launch into a folder: its code, its parameters, and the memory that it can reach."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from tuner.doors.program import code_files, cubins
from tuner.doors.program.address_space import AddressSpace, Found
from tuner.doors.program.capture_folder import CUBIN, PTX
from tuner.doors.program.capture_format import Capture, Memory, Source, parameter_name
from tuner.doors.program.paused_launch import MOST_READ, Description, PausedLaunch, Unreplayable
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


def record(launch: PausedLaunch, number: int, folder: Path, build: Build, note: Callable[[str], None]) -> Recording:
    """`number` says which of the kernel's launches it is. The launch has then run, and the program is still paused."""
    seconds = time_limit("TUNER_TRIAL_TIMEOUT", 30)
    launch.wait(seconds, "the work that was queued before it")
    described = launch.describe()
    process = launch.process()
    space = AddressSpace(launch, process)
    parameters = {
        f"{parameter_name(at)}.before": space.in_parameter(one) for at, one in enumerate(described.parameters)
    }
    folder.mkdir(mode=0o700)
    cubin = Path(shutil.copyfile(_cubin(launch.symbol, described, process), folder / CUBIN))
    copier = _Copier(launch, space, folder, parameters)
    variables = copier.copy_reach(cubins.variables_of(cubin))
    launch.run()
    launch.wait(seconds, "it")
    memory = [one for one in map(copier.copy_changes, copier.memory) if not _is_as_loaded(one, variables, folder)]
    loaded = process.loaded.get(described.library) or process.loaded.get(described.module)
    ptx = code_files.ptx_of(launch.symbol, cubin, launch.read_host, loaded and loaded.address, build.kept)
    if ptx:
        (folder / PTX).write_text(ptx)
    sources = code_files.sources_of(cubin, launch.symbol, build.root, note)
    capture = Capture(
        symbol=launch.symbol,
        launch=number,
        capability=described.capability,
        grid=launch.grid,
        block=launch.block,
        shared_bytes=launch.shared_bytes,
        cooperative=described.cooperative,
        cluster=described.cluster or (),
        carveout=described.carveout,
        parameters=tuple(one.hex() for one in described.parameters),
        memory=tuple(memory),
        sources=tuple(Source(path=path, name=name, text=text) for path, (name, text) in sources.items()),
        has_ptx=bool(ptx),
    )
    constants = frozenset(name for name, variable in variables.items() if variable.is_constant)
    return Recording(folder, capture, copier.pointers, constants, described.device)


def _cubin(symbol: str, described: Description, process: WatchedProcess) -> Path:
    """The module's own, where the driver made it at once. Else the latest that has a kernel just like it."""
    own = [one.cubin for handle in (described.module, described.library) if (one := process.loaded.get(handle))]
    for number in (*own, *sorted(process.cubins, reverse=True)):
        path = process.cubins.get(number)
        if path and cubins.has_kernel(path, symbol) and cubins.registers_of(path, symbol) == described.registers:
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

    def __init__(self, launch: PausedLaunch, space: AddressSpace, folder: Path, pointers: Mapping[str, Found]) -> None:
        self._launch, self._space, self._folder = launch, space, folder
        self.pointers = dict(pointers)
        self.memory = list[Memory]()

    def copy_reach(self, variables: Iterable[cubins.ModuleVariable]) -> dict[str, cubins.ModuleVariable]:
        """Before the launch. Returns the variables by the names that they got."""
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
