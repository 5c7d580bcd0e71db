"""Watts from an energy counter that ticks about ten times a second. Pure functions of its readings."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

# Near its limit, a card runs at full speed for about a second before it lowers its clock.
NEAR_THE_LIMIT = 0.95


@dataclass(frozen=True)
class Reading:
    """One look at the energy counter, which was read at some time between two moments."""

    asked: float  # Seconds, on any steady clock.
    answered: float
    joules: float


@dataclass(frozen=True)
class Window:
    """The mean power between two ticks of the counter."""

    start: float
    end: float
    watts: float


def window(readings: Sequence[Reading], after: float) -> Window | None:
    """From the first tick that came `after` to the last. None until there are two.

    Measuring between ticks, and not between reads, keeps a tick's worth of energy out of the error. A tick seen by
    a read that stalled has no sharp time, and is passed over.
    """
    ticks = [
        (before.asked, now.answered, now.joules)
        for before, now in pairwise(readings)
        if now.joules > before.joules and before.asked >= after
    ]
    usual = statistics.median([late - early for early, late, _ in ticks] or [0])
    sharp = [((early + late) / 2, joules) for early, late, joules in ticks if late - early <= 2 * usual]
    if len(sharp) < 2:
        return None
    (start, first), (end, last) = sharp[0], sharp[-1]
    return Window(start, end, (last - first) / (end - start))
