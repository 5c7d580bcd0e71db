"""Who goes to the finals, who won, and who is tied. Pure functions of trials."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuner.jit.arch import ARCHITECTURES, PORTABLE_SHARED
from tuner.spec.space import Variant
from tuner.store.records import Trial
from tuner.sweep.search import fastest_first

LEADERS = 6
_SMALLEST_REAL_GAP = 0.003
# What other GPUs give a block. Their advice, and an exported header's fallback, come from these classes' leaders.
_SHARED_CLASSES = sorted({PORTABLE_SHARED, *(arch.shared_per_block for arch in ARCHITECTURES.values())})


def finalists(trials: Mapping[Variant, Trial]) -> list[Variant]:
    ranked = fastest_first(trials)
    by_class = (next((v for v in ranked if trials[v].shared_bytes <= limit), None) for limit in _SHARED_CLASSES)
    return list(dict.fromkeys([*ranked[:LEADERS], *filter(None, by_class)]))


def median_error(samples: Sequence[float]) -> float:
    """The standard error of the median, estimated so that an outlier does not inflate it."""
    median = statistics.median(samples)
    sigma = 1.4826 * statistics.median(abs(sample - median) for sample in samples)
    return 1.2533 * sigma / math.sqrt(len(samples))


def are_tied(a: Trial, b: Trial) -> bool:
    noise = 2 * math.hypot(median_error(a.samples_ns), median_error(b.samples_ns))
    return abs(a.time_ns - b.time_ns) <= max(noise, _SMALLEST_REAL_GAP * min(a.time_ns, b.time_ns))


def award_places(trials: Mapping[Variant, Trial], incumbent: Variant | None) -> dict[Variant, Trial]:
    """Winner first. An incumbent that ties with the fastest stays the winner, so noise never changes an export."""
    order = fastest_first(trials)
    if incumbent is not None and incumbent in order and are_tied(trials[incumbent], trials[order[0]]):
        order.insert(0, order.pop(order.index(incumbent)))
    tied = {variant for variant in order[1:] if are_tied(trials[variant], trials[order[0]])}
    if tied:
        tied.add(order[0])
    return {v: replace(trials[v], place=place, tied=v in tied) for place, v in enumerate(order, 1)}
