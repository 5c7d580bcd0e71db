"""The worker that replays a launch which was just recorded, and finds out what that launch writes."""

import pkgutil
import statistics
import struct
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tuner.compile.program import Binary, Program
from tuner.device.device_case import DeviceCase
from tuner.device.interface import Gpu, Launch
from tuner.device.loaded import LoadedVariant
from tuner.device.lock import GpuLock
from tuner.device.rechecker import Rechecker
from tuner.device.replies import Failure
from tuner.model.case import Bytes
from tuner.model.rounding import rounding_between
from tuner.model.status import Status
from tuner.model.workload import Workload

_TALLY = struct.Struct("QQQQ")
_GENTLE_STEP = 8  # The lowest bit of every eighth byte changes no index, count or float by more than one step.
_TIMED_LAUNCHES = 9
_LONGEST_TIMING_NS = 1e8
_SAME_TIME = 0.05  # A share of it.
_JITTER_NS = 3000


class _Operation(IntEnum):
    """As in probe.cu."""

    FLIP = 0
    TALLY = 1
    SETTLE = 2


class _Tally(NamedTuple):
    """As in probe.cu."""

    right: int
    first: int
    last: int
    wrong: int


class Overwritten(NamedTuple):
    """Bytes of an array that the launch writes without reading them."""

    span: range
    spoiled: bytes | None  # The span with each of them made wrong. None if they are all of it.


def probe_program(arch: str) -> Program:
    return Program("probe.cu", (("probe.cu", Path(__file__).with_name("probe.cu").read_text()),), (), ("probe",), arch)


class Replayer(Rechecker):
    """Its methods raise Failure. After one that spoils the worker, the parent starts another."""

    def __init__(self, device_class: str, index: int) -> None:
        super().__init__(pkgutil.resolve_name(device_class)(index))
        self._lock = GpuLock()
        self._case: DeviceCase | None = None
        self._variant: LoadedVariant

    def gpu(self) -> Gpu:
        return self._device.gpu

    def lock(self, wait: bool) -> bool:
        return self._lock.take(self._device.gpu.uuid, wait)

    def load(self, workload: Workload, checks: Binary, probe: Binary, binary: Binary) -> None:
        """In place of any earlier one."""
        with self._blaming():
            if self._case:
                self._case.release()
                self._variant.unload()
            self._case = None
            self.begin(workload, checks)
            self._probe = self._device.function(self._device.load(probe), probe.functions[0].symbol, 0)
            self._tally = self._device.allocate(_TALLY.size)
            self._variant = LoadedVariant(self._device, self._kernel, self._kernel.default, binary)
            self._case = DeviceCase(self._checker, workload.case(self._kernel.problem(), np.random.default_rng(0)))
            self._variant.check_parameters(self._case.parameters)

    @property
    def _loaded_case(self) -> DeviceCase:
        assert self._case is not None
        return self._case

    def replay(self) -> None:
        with self._blaming():
            self._loaded_case.check(self._variant)

    def prove(self) -> None:
        """It also shows that no launch at all would have failed."""
        case = self._loaded_case
        with self._blaming([case]):
            case.poison()
            try:
                case.compare()
            except Failure:
                return case.check(self._variant)
        raise Failure(Status.UNFIT, "it changes nothing by more than rounding")

    def time(self) -> float:
        """The median launch, in nanoseconds."""
        case = self._loaded_case
        with self._blaming():
            call, lead_in = case.call_of(self._variant), [*case.resets(), self._checker.waiting()]
            (once,) = self._device.time([call], lead_in)
            count = max(1, min(_TIMED_LAUNCHES, int(_LONGEST_TIMING_NS / max(once, 1))))
            return statistics.median(self._device.time([call] * count, lead_in))

    def roundings(self) -> dict[str, dict[str, object]]:
        """The Rounding of each output that a replay does not give to the bit. Empty if one differs by more."""
        case, found = self._loaded_case, {}
        with self._blaming():
            case.launch(self._variant)
            for output in (one for one in self._kernel.outputs if one.compared):
                _, actual, expected = case.buffers_of(output.name)
                if self._checker.changes(actual, expected).wrong_bytes:
                    got, right = (self._bytes(one.data, one.size) for one in (actual, expected))
                    if (rounding := rounding_between(got, right)) is None:
                        return {}
                    found[output.name] = rounding._asdict()
        return found

    def overwritten(self, name: str, region: range, usual_ns: float | None) -> Overwritten | None:
        """Within that region of an `inout`. They then stay spoiled. After a Failure, the case must be loaded again.

        Garbage in what a kernel reads may crash or hang it. So a slight change first shows whether it writes there.
        With `usual_ns`, bytes do not count if spoiling them changes the time, as it may for a counter of work to do.
        """
        with self._blaming():
            touched = self._spoiling(name, region, _GENTLE_STEP, 1)
            self._run(_Operation.FLIP, name, region, _GENTLE_STEP, 1)
            if not touched.right:
                return None
            span = region[max(0, touched.first - _GENTLE_STEP + 1) : touched.last + _GENTLE_STEP]
            found = self._spoiling(name, span, 1, 0xFF)
            if found.wrong or not found.right:
                self._run(_Operation.FLIP, name, span, 1, 0xFF)
                return None
            self._run(_Operation.SETTLE, name, span)
            self._loaded_case.check(self._variant)
            if usual_ns and all(abs(self.time() - usual_ns) > _SAME_TIME * usual_ns + _JITTER_NS for _ in range(2)):
                raise Failure(Status.UNFIT, "it reads them")
            span = span[found.first : found.last + 1]
            before, _, _ = self._loaded_case.buffers_of(name)
            is_whole = found.right == len(span)
            return Overwritten(span, None if is_whole else self._device.download(before.data + span.start, len(span)))

    def _spoiling(self, name: str, span: range, step: int, bits: int) -> _Tally:
        self._run(_Operation.FLIP, name, span, step, bits)
        self._loaded_case.launch(self._variant)
        return self._run(_Operation.TALLY, name, span, step)

    def _run(self, operation: _Operation, name: str, span: range, step: int = 1, bits: int = 0) -> _Tally:
        addresses = (buffer.data + span.start for buffer in self._loaded_case.buffers_of(name))
        values = (operation, *addresses, len(span), step, bits, self._tally)
        grid, block = self._checker.shape_for(-(-len(span) // step))
        self._device.upload(self._tally, np.frombuffer(_TALLY.pack(0, 2**64 - 1, 0, 0), np.uint8))
        self._device.launch(Launch(self._probe, grid, block, 0, tuple(map(struct.pack, "IQQQQIIQ", values))))
        return _Tally(*_TALLY.unpack(self._device.download(self._tally, _TALLY.size)))

    def _bytes(self, address: int, size: int) -> Bytes:
        return np.frombuffer(self._device.download(address, size), np.uint8)
