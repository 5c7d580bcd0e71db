"""Whether one side is faster than another, from times taken in pairs, and when there are enough. Pure functions."""

import math
import operator
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, Self

Outcome = Literal["slower", "same", "faster"]

MARGIN = 0.01  # Where code and arrays lie in memory can move a time by half as much, so less counts as the same.
LIMIT_S = 2.0  # Of timing, for one verdict.
_MISSES = 200  # The interval misses the true ratio on each side once in so many times: it is one of 99%.
_FEWEST_PAIRS = 8  # Fewer give no such interval, so even the longest kernel gets these.
_USUAL_PAIRS = 32  # Where time allows, so that one disturbed moment cannot settle it.
_MOST_PAIRS = 4096
_COLD_CODE_NS = 20_000  # A first call also fetches its instructions, and longer code takes longer over that.
_COLD_SHARE = 0.25
_FEWEST_FIRST_CALLS = 3
_MOST_FIRST_CALLS = 12  # Only a side that looks guilty gets these, since a wrong verdict also bars its variant.


class Speedup(NamedTuple):
    """The old side's time over the new side's, with its interval."""

    ratio: float
    low: float
    high: float

    @classmethod
    def of(cls, old: Sequence[float], new: Sequence[float]) -> Self:
        """The median of the pairs' ratios, with the sign test's interval, which holds for noise of any shape."""
        ratios = sorted(map(operator.truediv, old, new))
        outside = _outside_the_interval(len(ratios))
        return cls(statistics.median(ratios), ratios[outside], ratios[-1 - outside])

    @classmethod
    def in_total(cls, parts: Iterable[tuple[float, "Speedup"]]) -> Self:
        """Of several calls, each with the time that it takes on the old side. Their errors are taken to add up."""
        times, speedups = zip(*parts, strict=True)
        return cls(*(sum(times) / sum(map(operator.truediv, times, own)) for own in zip(*speedups, strict=True)))

    @property
    def outcome(self) -> Outcome:
        """A change must reach the margin, and be beyond the noise."""
        return "same" if self.low <= 1 <= self.high else _outcome_at(self.ratio)

    @property
    def is_conclusive(self) -> bool:
        """Whether every ratio in the interval has the same outcome."""
        return _outcome_at(self.low) == _outcome_at(self.high)


def _outcome_at(ratio: float) -> Outcome:
    if ratio >= 1 + MARGIN:
        return "faster"
    return "slower" if 1 / ratio >= 1 + MARGIN else "same"


def _outside_the_interval(pairs: int) -> int:
    """How many ratios at each end, by the binomial distribution."""
    outside = 0
    ways = total = 1
    while True:
        ways = ways * (pairs - outside) // (outside + 1)
        total += ways
        if total * _MISSES > 2**pairs:
            return outside
        outside += 1


def more_pairs(old: Sequence[float], new: Sequence[float], spent_s: float, limit_s: float) -> int:
    """An even number, and 0 to stop. The count doubles, since each look at the interval is a chance to be misled."""
    pairs = len(old)
    if pairs < _FEWEST_PAIRS:
        return _FEWEST_PAIRS
    if pairs >= _USUAL_PAIRS and Speedup.of(old, new).is_conclusive:
        return 0
    affordable = int(pairs * (limit_s - spent_s) / spent_s) if spent_s else pairs
    return max(min(pairs, affordable, _MOST_PAIRS - pairs), 0) // 2 * 2


def quickest_first_calls(repeated_ns: Sequence[float], time_both: Callable[[], Sequence[float]]) -> list[float]:
    """Of the old side and the new. The quickest counts, since a disturbance only ever adds time."""
    quickest = [math.inf, math.inf]
    for count in range(1, _MOST_FIRST_CALLS + 1):
        quickest = list(map(min, quickest, time_both()))
        if count >= _FEWEST_FIRST_CALLS and not gains_by_repeating(repeated_ns, quickest):
            break
    return quickest


def gains_by_repeating(repeated_ns: Sequence[float], first_ns: Sequence[float]) -> bool:
    """Whether most of the new side's gain is gone on a first call. Each has the old side's time, and the new side's."""
    old, new = repeated_ns
    old_first, new_first = first_ns
    return (new_first - new) - (old_first - old) > max((old - new) / 2, _COLD_SHARE * new, _COLD_CODE_NS)
