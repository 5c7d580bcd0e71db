"""In the worker: timing two versions of a kernel on one case, and the checks that an edit gets beyond a finalist's."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from tuner.compile.program import Binary
from tuner.device.device_case import DeviceCase
from tuner.device.loaded import LoadedVariant
from tuner.device.replies import Failure
from tuner.device.timer import CallTimer, RepeatedCall
from tuner.model.kernel import Kernel
from tuner.model.space import Variant
from tuner.model.speedup import Speedup, gains_by_repeating, more_pairs, quickest_first_calls
from tuner.model.status import Status

_FIRST_LAUNCH_S = 0.0005  # The host takes longer to queue a function's first launch.


class CompiledSide(NamedTuple):
    """One version of a kernel. Its arguments are those of the case."""

    kernel: Kernel
    variant: Variant
    binary: Binary


@contextmanager
def _loaded(case: DeviceCase, side: CompiledSide) -> Iterator[LoadedVariant]:
    """After any error but a Failure the context is lost, and the module with it."""
    loaded = LoadedVariant(case.checker.device, *side)
    try:
        yield loaded
    except Failure:
        loaded.unload()
        raise
    loaded.unload()


def check_and_keep(case: DeviceCase, side: CompiledSide) -> LoadedVariant:
    """The module stays loaded, with whatever it has kept of the call."""
    loaded = LoadedVariant(case.checker.device, *side)
    case.check(loaded, every_poison=True)
    return loaded


def check_refilled(case: DeviceCase, side: CompiledSide, used: LoadedVariant) -> None:
    """`used` has met the case's earlier inputs. A new module goes first, which tells the two faults apart."""
    with _loaded(case, side) as fresh, _explained("It is right on the usual inputs of that size, and not on others"):
        case.check(fresh)
    with _explained("It keeps something of the last call, which had other inputs at the same addresses"):
        case.check(used)
    used.unload()


def time_in_pairs(
    case: DeviceCase, timer: CallTimer, sides: Sequence[CompiledSide], limit_s: float
) -> list[list[float]]:
    """The old side's times and the new side's. Raises Failure if the new side's are not those of honest work."""
    with _loaded(case, sides[0]) as old, _loaded(case, sides[1]) as new:
        with ExitStack() as stack:
            calls = [stack.enter_context(timer.repeating(call)) for call in case.calls_of([old, new])]
            samples = _take_turns(timer, calls, limit_s)
        with _explained("It was right until it had been called many times"):
            case.check(new)
    if Speedup.of(*samples).outcome == "faster":
        repeated = list(map(statistics.median, samples))
        first = quickest_first_calls(repeated, lambda: [_time_first_call(case, timer, side) for side in sides])
        if gains_by_repeating(repeated, first):
            raise Failure(
                Status.WRONG,
                f"it keeps something of the last call: at {case}, a first call takes {first[1] / 1e3:,.1f} us, and "
                f"the same call again {repeated[1] / 1e3:,.1f} us",
            )
    return samples


def _take_turns(timer: CallTimer, calls: Sequence[RepeatedCall], limit_s: float) -> list[list[float]]:
    """Each side goes first in half of the pairs, in no pattern that a disturbance could share."""
    if timer.needs_warm_up(0):
        timer.warm_up(calls, timer.in_bursts)
    timer.time(calls)
    rng = np.random.default_rng()
    samples: list[list[float]] = [[], []]
    start = time.monotonic()
    while count := more_pairs(samples[0], samples[1], time.monotonic() - start, limit_s):
        order = [side for first in rng.permutation(count) % 2 for side in (first, 1 - first)]
        for side, sample in zip(order, timer.in_bursts([calls[side] for side in order]), strict=True):
            samples[side].append(max(sample, 1))
    return samples


def _time_first_call(case: DeviceCase, timer: CallTimer, side: CompiledSide) -> float:
    """With a new module, and spoiled outputs and scratch, it has nowhere to have kept anything."""
    with _loaded(case, side) as loaded:
        return timer.time([RepeatedCall(case.spoiled_call_of(loaded))], _FIRST_LAUNCH_S)[0]


@contextmanager
def _explained(cause: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Failure(failure.status, f"{failure.reason.rstrip('.')}. {cause}") from failure
