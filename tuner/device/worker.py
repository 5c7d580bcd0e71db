"""The worker process's side: buffers on the device, and checking and timing variants against them."""

import pkgutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from tuner.compile.program import Binary
from tuner.device import instrumented_run, stopping, two_sides
from tuner.device.ceilings import Rate, measure_ceiling
from tuner.device.checks import Buffer
from tuner.device.device_case import DeviceCase
from tuner.device.interface import Conditions, DeviceError, Gpu
from tuner.device.library_call import LibraryCall
from tuner.device.loaded import LoadedVariant
from tuner.device.rechecker import Rechecker
from tuner.device.replies import Failure, PreparedCases, Sustained, Timing
from tuner.device.screening import Screening
from tuner.device.sustain import Sustainer
from tuner.device.timer import CallTimer, RepeatedCall
from tuner.model.ceiling import Ceiling
from tuner.model.kernel import Kernel
from tuner.model.listing import ListedVariant
from tuner.model.numbers import Number
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.model.timing import TimingMethod

_LONGEST_LAUNCH_S = 5.0  # A trial makes several calls, and all must end within its time limit.
_LONGEST_LAUNCH_UNDER_WATCHDOG_S = 1.0  # Windows allows 2 s.
_LOOKS_APART_S = 5.0  # Looking for another process on the GPU leaves the GPU idle, so it is rare,
_SHARE_FOR_LOOKING = 0.03  # and rarer still where a look is slow.
_LONGEST_HEAD_START_S = 0.002  # A call that holds the host for longer is waiting for the GPU.


class GpuWorker(Rechecker):
    """A variant's fault raises Failure. After one that spoils the worker, the parent starts another."""

    def __init__(self, device_class: str, index: int) -> None:
        super().__init__(pkgutil.resolve_name(device_class)(index))
        self._sustainer = Sustainer(self._device)
        self._rival, self._next_look = "", 0.0
        self._busy_at: float | None = None  # When a case that has been released was last timed.
        self._reads_sensors = False
        self._sketched_as: Mapping[str, Number] = {}

    def gpu(self) -> Gpu:
        return self._device.gpu

    def try_binary(self, binary: Binary) -> None:
        self._device.unload(self._device.load(binary))

    def free_memory(self) -> int:
        return self._device.free_memory()

    def add_to_listing(self, variants: Mapping[str, ListedVariant]) -> None:
        """Those that were listed after `begin`."""
        assert self._kernel.listing is not None
        self._kernel.listing.variants.update(variants)

    def prepare(self, problem: Problem, seed: int, warm_cache: bool = False, launches: int | None = None) -> None:
        """After `begin`, all that timing needs. `launches` fixes how many a trial times."""
        self._look_for_a_rival_if_due()
        self._lead_in = self._checker.waiting() if warm_cache else self._checker.reading(self._twice_the_l2)
        self._screening = Screening(self._checker, self._workload, problem, seed)
        self._full, self._launches = self._screening.full, launches
        self._timer = CallTimer(self._full, self._lead_in, self._busy_at)

    @cached_property
    def _twice_the_l2(self) -> Buffer:
        """Reading it empties the L2."""
        return self._checker.allocate(2 * self._device.gpu.l2_bytes)

    def time_by(self, method: TimingMethod) -> None:
        """After `prepare`."""
        self._timer.method = method

    def read_sensors(self) -> None:
        """From now on, at the end of each trial and each sustained run."""
        self._reads_sensors = True

    def sketch_as(self, formats: Mapping[str, Number]) -> None:
        self._sketched_as = formats

    def describe(self) -> PreparedCases:
        return self._screening.describe()

    def trial(self, variant: Variant, binary: Binary, best_ns: float | None) -> Timing:
        """Checks small, then at full size, and only then times."""
        self._look_for_a_rival_if_due()
        with self._running(variant, binary, self._screening.cases) as loaded:
            for small in self._screening.small:
                small.check(loaded, every_poison=True)
            self._refuse_if_too_slow(loaded)
            start = time.monotonic()
            self._full.check(loaded)
            sketches = self._full.sketches(self._sketched_as) if self._kernel.unchecked else {}
            checked, call = time.monotonic(), self._full.call_of(loaded)
            timer = partial(self._timer.time, checked_last=True)
            if self._timer.needs_warm_up(checked - start):
                self._timer.warm_up([RepeatedCall(call)], timer)
            with self._timer.repeating(call, checked_last=True) as repeated:
                samples = timer([repeated] * self._launches) if self._launches else []
                while not self._launches and (count := stopping.more_launches(samples, best_ns)):
                    samples += timer([repeated] * count)
            spent = checked - start, time.monotonic() - checked
            timing = Timing(tuple(map(_whole, samples)), self._conditions(), *spent, sketches, self._sensors())
            self._full.compare()  # Once more, for races that show only now and then.
            return timing

    def interleave(self, entrants: Sequence[tuple[Variant, Binary]]) -> list[Timing]:
        """Times checked variants in turns, so that drift falls on all alike."""
        self._look_for_a_rival()
        with self._blaming([self._full]), ExitStack() as stack:
            loaded = [LoadedVariant(self._device, self._kernel, variant, binary) for variant, binary in entrants]
            calls = [stack.enter_context(self._timer.repeating(call)) for call in self._full.calls_of(loaded)]
            rounds = list(map(stopping.interleaved_rounds, self._timer.warm_up(calls, self._timer.in_bursts)))
            samples: list[list[int]] = [[] for _ in calls]
            rng = np.random.default_rng(0)  # No variant always follows the same one.
            order = [int(i) for turn in range(max(rounds)) for i in rng.permutation(len(calls)) if turn < rounds[i]]
            for index, sample in zip(order, self._timer.in_bursts([calls[i] for i in order]), strict=True):
                samples[index].append(_whole(sample))
            conditions = self._conditions()
            stack.close()
            for item in loaded:
                item.unload()
            return [Timing(tuple(own), conditions) for own in samples]

    def launch_as(self, kernel: Kernel | None) -> None:
        """From now on, variants are of that version of the kernel, or with None of the workload's own."""
        self._kernel = kernel or self._workload.kernel

    def check_and_keep(self, side: two_sides.CompiledSide) -> None:
        with self._blaming([self._full]):
            self._used = two_sides.check_and_keep(self._full, side)

    def refill(self, seed: int) -> None:
        """The timed case has other inputs from now on, if the workload can make any."""
        if self._workload.resizes:
            self._full.refill(self._workload.case(self._full.problem, np.random.default_rng(seed)))

    def check_refilled(self, side: two_sides.CompiledSide) -> None:
        """After `check_and_keep` and `refill`."""
        with self._blaming([self._full]):
            two_sides.check_refilled(self._full, side, self._used)

    def time_in_pairs(self, sides: Sequence[two_sides.CompiledSide], limit_s: float) -> list[Timing]:
        """The old side and the new, until it is plain which is faster."""
        with self._blaming([self._full]):
            samples = two_sides.time_in_pairs(self._full, self._timer, sides, limit_s)
            return [Timing(tuple(map(_whole, own)), self._conditions()) for own in samples]

    def release_cases(self) -> None:
        """After `prepare`."""
        super().release_cases()
        self._busy_at = self._timer.busy_at
        for case in self._screening.cases:
            case.release()

    def time_baseline(self, name: str) -> tuple[str, Timing]:
        """Checks a library's function, and times it as a finalist is. Also returns the library and its version."""
        with self._blaming([self._full]):
            call = LibraryCall(self._workload, self._full, name)
            call.check()  # The first call may also compile, or tune itself.
            start = time.monotonic()
            call()
            timer = partial(self._timer.in_bursts, host_s=min(time.monotonic() - start, _LONGEST_HEAD_START_S))
            with self._timer.repeating(call) as repeated:
                (launch_ns,) = self._timer.warm_up([repeated], timer)
                samples = timer([repeated] * stopping.interleaved_rounds(launch_ns))
            call.check()
            return call.library, Timing(tuple(map(_whole, samples)), self._conditions())

    def why_no_energy(self) -> str:
        return self._sustainer.why_no_energy()

    def sustain(self, variant: Variant, binary: Binary, seconds: float, settling: float) -> Sustained:
        """Launches a checked variant back to back, and then checks what it wrote."""
        with self._running(variant, binary, [self._full]) as loaded:
            self._full.poison()
            with self._timer.repeating(self._full.call_of(loaded)) as repeated:
                held = self._sustainer.hold(repeated, self._full.resets(), seconds, settling)
            held = replace(held, sensors=self._sensors())
            self._full.compare()
            return held

    def launch_once(self, entrants: Sequence[tuple[Variant, Binary]]) -> None:
        """For a profiler to watch."""
        for variant, binary in entrants:
            with self._running(variant, binary, []) as loaded:
                self._full.check(loaded)

    def launch_shapes(self, variant: Variant, binary: Binary) -> list[instrumented_run.LaunchShape]:
        with self._running(variant, binary, []) as loaded:
            return instrumented_run.launch_shapes(loaded, self._full.problem)

    def count(self, variant: Variant, binary: Binary, instrumented: Binary) -> list[instrumented_run.Counts]:
        with self._running(variant, binary, []) as original, self._running(variant, instrumented, [self._full]) as copy:
            copy.original = original
            return instrumented_run.counts_by_launch(self._full, copy)

    def copy_speed(self, moved_bytes: int) -> float:
        with self._blaming():
            return instrumented_run.copy_speed(self._full, self._timer, moved_bytes)

    def measure_ceiling(self, ceiling: Ceiling, binary: Binary) -> Rate:
        """It needs no workload."""
        try:
            rates = measure_ceiling(self._device, ceiling, binary)
        except DeviceError as error:
            raise Failure(Status.CRASH, str(error)) from error
        return Rate(rates, self._device.conditions().clock_mhz, self._rival)

    def _look_for_a_rival_if_due(self) -> None:
        if time.monotonic() > self._next_look:
            self._look_for_a_rival()

    def _look_for_a_rival(self) -> None:
        start = time.monotonic()
        self._rival = self._device.rival()
        self._next_look = start + max(_LOOKS_APART_S, (time.monotonic() - start) / _SHARE_FOR_LOOKING)

    def _conditions(self) -> Conditions:
        return replace(self._device.conditions(), rival=self._rival)

    def _sensors(self) -> dict[str, float]:
        return self._device.sensors() if self._reads_sensors else {}

    def _refuse_if_too_slow(self, loaded: LoadedVariant) -> None:
        probe = self._screening.probe
        if not self._workload.resizes or loaded.refusal(probe.problem):
            return
        probe.poison()
        (probe_ns,) = self._device.time([probe.call_of(loaded)], [self._lead_in])
        probe.compare()
        limit = _LONGEST_LAUNCH_UNDER_WATCHDOG_S if self._device.gpu.watchdog else _LONGEST_LAUNCH_S
        if (seconds := probe_ns / 1e9 / self._screening.probe_share) > limit:
            raise Failure(Status.TOO_SLOW, f"a launch would take about {seconds:.1f} s, and the limit is {limit:g} s")

    @contextmanager
    def _running(self, variant: Variant, binary: Binary, cases: Sequence[DeviceCase]) -> Iterator[LoadedVariant]:
        with self._loaded(variant, binary, cases) as loaded:
            loaded.check_parameters(self._full.parameters)
            if reason := loaded.refusal(self._full.problem):
                raise Failure(Status.UNFIT, reason)
            yield loaded


def _whole(nanoseconds: float) -> int:
    return max(round(nanoseconds), 1)
