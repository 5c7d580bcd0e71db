"""When more of a search is unlikely to find anything."""

import math
from collections.abc import Sequence

from tuner.model.space import Space
from tuner.search.ledger import Search

_LEAST_SPENT = 0.5  # Of the budget, so that more effort always searches for longer.
_FEWEST_TRIALS = 200  # Until then a quiet stretch says little: real spaces often gain after one.
_LEAST_GAIN = 0.985  # Of a time. The survey of the leader's neighbours finds most smaller gains.
_METHODS_PATIENCE = 32  # Trials. Most of them go to the losing methods by then.


def has_gained(times: Sequence[float], latest: int, gain: float = _LEAST_GAIN) -> bool:
    """Whether so many of the last times beat all those before."""
    return min(times) < gain * min(times[:-latest], default=math.inf)


def has_converged(search: Search, space: Space) -> bool:
    """The leader has stood for the latter half of the trials, and no method's best has moved lately."""
    trials = search.trials
    if search.spent < _LEAST_SPENT or search.charged < _FEWEST_TRIALS or not any(one.ok for one in trials.values()):
        return False
    by_method = ([t.time_ns if one in v.items else math.inf for v, t in trials.items()] for one in space.families)
    return not has_gained([trial.time_ns for trial in trials.values()], len(trials) // 2) and not any(
        has_gained(times, _METHODS_PATIENCE) for times in by_method
    )
