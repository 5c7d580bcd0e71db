"""Which timing method a problem gets."""

from collections.abc import Callable, Sequence

from tuner.device.interface import Gpu
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.timing import TimingMethod

SHORT_CALL_NS = 15_000  # Below this, two events vary by over 1% of what they measure.
_FAR_LONGER = 20  # No other variant is likely to be so many times as fast as one of the template's own.
_MOST_TRIED = 6


def fits_the_cache(kernel: Kernel, problem: Problem, gpu: Gpu) -> bool:
    """A call on more data than that is not short."""
    return sum(kernel.bytes_of(one, problem) for one in kernel.buffers) <= gpu.l2_bytes


def choose_method(
    kernel: Kernel, problem: Problem, asked: Sequence[Variant], time_ns: Callable[[Variant], float | None]
) -> TimingMethod:
    """By the template's default and presets, so that every command chooses alike. If none works, by those `asked`."""
    named = [kernel.default, *(preset.variant for preset in kernel.presets.values())]
    for variants in (named, asked):
        usable = [v for v in dict.fromkeys(variants) if v in kernel.space and not kernel.refusal(v, problem)]
        worked = False
        for measured in filter(None, map(time_ns, usable[:_MOST_TRIED])):
            if measured <= SHORT_CALL_NS:
                return TimingMethod.GRAPH
            if measured > _FAR_LONGER * SHORT_CALL_NS:
                return TimingMethod.EVENTS
            worked = True
        if worked:
            break
    return TimingMethod.EVENTS
