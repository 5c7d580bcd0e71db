"""Ranking variants by the time that all of a program's calls take. Pure functions."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from tuner.model.space import Variant
from tuner.select.objective import SMALLEST_TIME_GAP, median_error

OBJECTIVE = "total_ms"
LEAST_GAIN = 0.01  # Where an array lies in memory can move a time by half as much, so less is not worth a patch.


@dataclass(frozen=True)
class ShapeTimes:
    """One recorded call's time, before and after."""

    call: str
    calls: float  # How many of a run's it stands for.
    before_ns: float
    after_ns: float


class TotalTime(NamedTuple):
    """With its standard error."""

    ns: float
    error: float

    @classmethod
    def of(cls, timings: Iterable[tuple[float, Sequence[float]]]) -> Self:
        """For each shape, its number of calls and the samples of one."""
        parts = [(calls * statistics.median(samples), calls * median_error(samples)) for calls, samples in timings]
        return cls(sum(ns for ns, _ in parts), math.hypot(*(error for _, error in parts)))

    def beats(self, other: "TotalTime", least: float) -> bool:
        """Beyond the noise, and by at least that share."""
        return other.ns - self.ns > max(2 * math.hypot(self.error, other.error), least * other.ns)


def changed_knobs(variant: Variant, original: Variant) -> int:
    return len(set(variant.items) - set(original.items))


def gainers(totals: Mapping[Variant, TotalTime], original: Variant) -> list[Variant]:
    """Those that beat the original, the best first. Of those that tie with the best, the smallest patch leads."""
    better = sorted(
        (v for v, total in totals.items() if total.beats(totals[original], LEAST_GAIN)), key=totals.__getitem__
    )
    tied = [variant for variant in better if not totals[better[0]].beats(totals[variant], SMALLEST_TIME_GAP)]
    return list(dict.fromkeys([*sorted(tied, key=lambda variant: changed_knobs(variant, original)), *better]))
