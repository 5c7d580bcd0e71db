"""Proving a recording by a replay that gives its outputs, and that could have failed.

A repeated launch often changes no byte, since its output is there already. So replays also find the bytes that it
overwrites, and the capture keeps those spoiled.
"""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from tuner.compile.pool import CompilePool
from tuner.compile.program import program_for
from tuner.device.interface import Gpu, current_backend
from tuner.device.replayer import Overwritten, Replayer, probe_program
from tuner.device.replies import Failure
from tuner.device.session import checks_program
from tuner.doors.program import cubins
from tuner.doors.program.capture_folder import CUBIN
from tuner.doors.program.capture_format import Capture, Memory, contents, seal
from tuner.doors.program.captured_kernel import kernel_of
from tuner.doors.program.description import Unreplayable
from tuner.doors.program.readings import Reading, readings
from tuner.doors.program.recording import Recording
from tuner.errors import BadInput, TunerError
from tuner.model.status import Status
from tuner.process import HERE, Remote, WorkerDied, WorkerTimedOut, time_limit

_LEAST_PATIENCE_S = 2.0  # For a launch on spoiled data, which may never end.
_PATIENCE = 50  # Times the usual launch, likewise.
_LOADING_S = 3600.0
_MOST_COUNTER_BYTES = 4096
_CHUNK_BYTES = 2**22
_CHANGES_NOTHING = (
    "this launch leaves its memory as it was, so no replay could be told from a wrong one. Pick another with --launch"
)

Updates = Mapping[str, Mapping[str, Any]]  # New values for fields of a Memory, by its name.


class OutputsVary(Unreplayable):
    """Nothing shows why its replay differs."""


class Proved(NamedTuple):
    """A capture that is sealed in its folder."""

    capture: Capture
    time_ns: float
    gpu: Gpu


class Prover:
    """Its worker may start while the program still runs. It launches nothing until `prove`."""

    def __init__(self, note: Callable[[str], None], has_the_gpu: bool = False) -> None:
        """It waits for other tuners, unless its caller `has_the_gpu`."""
        self._note, self._has_the_gpu = note, has_the_gpu
        self._backend = current_backend()
        self._stack = contextlib.ExitStack()
        self._pool = self._stack.enter_context(CompilePool(self._backend.compiler, 1))
        self._stack.callback(self._stop)
        self._worker: Remote | None = None
        self._device = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self, device: int) -> Remote:
        if device != self._device:
            self._stop()
        if self._worker is None:
            self._worker = HERE.start(*self._backend.worker("tuner.device.replayer:Replayer", device))
            self._device = device
        return self._worker

    def _stop(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    def prove(
        self, recording: Recording, device: int, lenience: Updates | None = None, may_change_nothing: bool = False
    ) -> Proved:
        """`lenience` applies only if a replay is not right to the bit."""
        self.start(device)
        self._recording = recording
        self._folder = recording.folder
        failures = list[Failure]()
        for reading in readings(recording):
            reading = self._all_compared(reading)
            try:
                return self._finish(self._replayed(reading, lenience or {}), may_change_nothing)
            except Failure as failure:
                failures.append(failure)
        raise self._refusal(failures[0])

    def _refusal(self, failure: Failure) -> TunerError:
        if failure.status is Status.OUT_OF_MEMORY:
            return TunerError("The GPU has no room for three copies of the kernel's memory, which its proof needs.")
        if failure.status is Status.UNFIT:
            return Unreplayable(failure.reason)
        if cause := cubins.cannot_replay(self._folder / CUBIN, self._recording.capture.symbol):
            return Unreplayable(f"it {cause}")
        if failure.status is Status.WRONG:
            return OutputsVary(
                "a replay gives other outputs than it did, by more than rounding. They may vary from run to run, as "
                "with atomics or a clock, or depend on other work that ran beside it"
            )
        return Unreplayable(
            f"its replay ends as {failure.status.replace('_', ' ')}. It may reach memory through a pointer that is "
            "stored in an unusual way, write past its allocations, or wait for other work"
        )

    def _all_compared(self, reading: Reading) -> Reading:
        """All that the kernel could write is `inout`. An unchanged one's two files are links to the same bytes."""
        memory, pointers = [], dict(reading.pointers)
        for one in reading.capture.memory:
            if one.kind == "input" and one.name not in self._recording.constants:
                if not (self._folder / one.after).exists():
                    (self._folder / one.after).symlink_to(one.before)
                pointers |= {one.after: pointers[one.before]} if one.before in pointers else {}
                one = one.model_copy(update={"kind": "inout"})
            memory.append(one)
        return Reading(_with_memory(reading.capture, memory), pointers)

    def _replayed(self, reading: Reading, lenience: Updates, rounds: bool = True) -> Reading:
        """With the tolerances that its replay needs."""
        self._load(reading)
        try:
            self._call(Replayer.replay)
        except Failure as failure:
            updates = failure.status is Status.WRONG and (lenience or (rounds and self._call(Replayer.roundings)))
            if not updates:
                raise
            return self._replayed(reading._replace(capture=reading.capture.updated(updates)), {}, bool(lenience))
        return reading

    def _finish(self, reading: Reading, may_change_nothing: bool) -> Proved:
        time_ns = self._call(Replayer.time)
        overwritten = self._overwritten(reading, time_ns)
        memory = [self._settled(one, overwritten.get(one.name, [])) for one in reading.capture.memory]
        changes_nothing = all(one.kind == "input" for one in memory)
        if changes_nothing and not may_change_nothing:
            raise Unreplayable(_CHANGES_NOTHING)
        capture = _with_memory(reading.capture, memory)
        in_memory = {name for one in memory for name in one.files}
        pointers = {
            name: one for name, one in reading.pointers.items() if name in in_memory or name.startswith("parameter")
        }
        self._load(Reading(capture, pointers))
        try:
            self._call(Replayer.replay if changes_nothing else Replayer.prove)
        except Failure as failure:  # The files have been rewritten, so no other reading can follow.
            raise self._refusal(failure) from failure
        return Proved(seal(self._folder, capture), self._call(Replayer.time), self._gpu)

    def _overwritten(self, reading: Reading, time_ns: float) -> dict[str, list[Overwritten]]:
        """Zeros that stayed zeros are tried last, if at all, since they may be a lock that the kernel waits on."""
        seconds = max(_LEAST_PATIENCE_S, _PATIENCE * time_ns / 1e9)
        regions = list(self._regions(reading))
        found = dict[str, list[Overwritten]]()
        is_stale = False
        for are_zeros in (False, True):
            if are_zeros and (found or any(map(self._has_changed, reading.capture.memory))):
                break
            for memory, region in (one for *one, zeros in regions if zeros == are_zeros):
                if is_stale:
                    self._load(reading)
                usual_ns = time_ns if self._may_hold_counters(memory, region) else None
                try:
                    span = self._call(Replayer.overwritten, memory.name, region, usual_ns, seconds=seconds)
                except Failure:  # The kernel reads it.
                    is_stale = True
                    continue
                is_stale = False
                if span:
                    found.setdefault(memory.name, []).append(span)
        return found

    def _regions(self, reading: Reading) -> Iterator[tuple[Any, ...]]:
        """Each with its memory, and whether it held only zeros before and after."""
        for memory in reading.capture.memory:
            if memory.kind == "inout" and memory.type == "uint8_t" and memory.compared:
                both = [contents(self._folder / name) for name in memory.files]
                for region in reading.regions(memory, self._folder):
                    yield memory, region, not any(_has_any(data[region.start : region.stop]) for data in both)

    def _may_hold_counters(self, memory: Memory, region: range) -> bool:
        """The launch changes a few bytes there. An output must not go unspoiled only because a timing was disturbed."""
        before, after = (contents(self._folder / name)[region.start : region.stop] for name in memory.files)
        changed = 0
        for start in range(0, len(region) if self._has_changed(memory) else 0, _CHUNK_BYTES):
            part = slice(start, start + _CHUNK_BYTES)
            changed += int(np.count_nonzero(before[part] != after[part]))
            if changed > _MOST_COUNTER_BYTES:
                return False
        return changed > 0

    def _has_changed(self, memory: Memory) -> bool:
        return memory.kind == "inout" and not (self._folder / memory.after).is_symlink()

    def _settled(self, memory: Memory, overwritten: list[Overwritten]) -> Memory:
        """Gives it its real kind, and spoils in its .before file what the kernel overwrites."""
        before, after = self._folder / memory.before, self._folder / memory.after
        if not overwritten:
            return memory if self._has_changed(memory) else memory.model_copy(update={"kind": "input"})
        is_whole = sum(len(one.span) for one in overwritten if one.spoiled is None) == memory.size
        if not self._has_changed(memory):
            after.unlink()
            (os.rename if is_whole else shutil.copyfile)(before, after)
        if is_whole:
            return memory.model_copy(update={"kind": "output"})
        data, right = np.memmap(before, np.uint8, "r+"), contents(after)
        for span, spoiled in overwritten:
            part = slice(span.start, span.stop)
            if spoiled is None:
                np.invert(right[part], out=data[part])
            else:
                data[part] = np.frombuffer(spoiled, np.uint8)
        return memory

    def _load(self, reading: Reading) -> None:
        self._gpu: Gpu = self._call(Replayer.gpu, seconds=_LOADING_S)
        if self._gpu.arch.capability != reading.capture.capability:
            ran_on = f"sm_{reading.capture.capability}"
            raise BadInput(
                f"The kernel ran on {ran_on}, and GPU {self._device} is {self._gpu.arch.name}. Give --device."
            )
        if not (self._has_the_gpu or self._call(Replayer.lock, False)):
            self._note(f"Another tuner is using GPU {self._device}. Waiting for it to finish.")
            self.start(self._device).call("lock", True, timeout=None)
        reading.write_pointers(self._folder)
        kernel, arch = kernel_of(self._folder, reading.capture), self._gpu.arch.name
        programs = (checks_program(arch), probe_program(arch), program_for(kernel, kernel.default, arch))
        binaries = [future.result() for future in [self._pool.submit(program) for program in programs]]
        self._call(Replayer.load, kernel.workload(), *binaries, seconds=_LOADING_S)

    def _call(self, method: Callable[..., Any], *arguments: object, seconds: float | None = None) -> Any:
        try:
            limit = seconds or time_limit("TUNER_TRIAL_TIMEOUT", 30)
            return self.start(self._device).call(method.__name__, *arguments, timeout=limit)
        except Failure as error:
            failure = error
        except WorkerTimedOut as error:
            failure = Failure(Status.TIMEOUT, str(error))
        except WorkerDied as error:
            failure = Failure(Status.CRASH, str(error))
        if failure.status.spoils_worker:
            self._stop()
        raise failure


def _with_memory(capture: Capture, memory: list[Memory]) -> Capture:
    return capture.model_copy(update={"memory": tuple(memory)})


def _has_any(data: Any) -> bool:
    """Most data shows at its start that it is not all zeros."""
    return bool(data[:4096].any() or data.any())
