"""What the model does differently on a small budget, where each trial must teach it all that it can."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from tuner.model.space import Variant
from tuner.search.candidates import Candidates
from tuner.search.ledger import Search, fastest_first
from tuner.store.records import Trial

FIRST_SAMPLE = 4  # Spread over the space. The model finds more with the rest than a larger sample would.
FIRST_CANDIDATES = 400  # From more, every first sample would be the same few corners.
BATCH = 3  # Even if compilers stand idle. One at a time finds no more.

_MOST_VARIANTS = 100  # With more, there is time to learn what is only assumed here.
_FAILURES_PLACE = 0.6  # From the slowest. Higher, and the search keeps trying what cannot run.
_FIRST_DOUBT, _LAST_DOUBT = 16.0, 4.0  # A model of few trials is surer than it should be.
_CLOSING = 0.8  # Of the budget. What is left after it is too little to follow up a new region.


def is_small(search: Search, candidates: Candidates) -> bool:
    most = search.budget.variants
    return most is not None and most <= _MOST_VARIANTS and most < candidates.size


def is_closing(search: Search) -> bool:
    return search.spent >= _CLOSING


def doubt(search: Search) -> float:
    """Multiplies the model's variance: it explores at first, and then refines."""
    return float(_FIRST_DOUBT * (_LAST_DOUBT / _FIRST_DOUBT) ** search.spent)


def with_one_foreign(seeds: Sequence[Variant], foreign: Collection[Variant]) -> list[Variant]:
    """Each further leader of another GPU would take a trial from the search, and is mostly much like the first."""
    dropped = [variant for variant in seeds if variant in foreign][1:]
    return [variant for variant in seeds if variant not in dropped]


def guiding_trials(search: Search, foreign: Collection[Variant]) -> Mapping[Variant, Trial]:
    """Another GPU's leader may win, but it guides the search only at its close, and only if it still leads.

    It beats any first sample, so it would hold the whole budget in its region, which may be a poor one here.
    """
    if is_closing(search) and any(leader in foreign for leader in fastest_first(search.trials)[:1]):
        return search.trials
    return {variant: trial for variant, trial in search.trials.items() if variant not in foreign}


def ranks(speeds: NDArray[np.float64]) -> NDArray[np.float64]:
    """What the model learns. Speeds may differ thirtyfold, and one lucky trial would dwarf what the others show.

    A failure is middling. The best variants often lie just short of a limit, and last place would turn the model away
    from all that is near it.
    """
    levelled = np.where(speeds > 0, speeds, np.quantile(speeds[speeds > 0], _FAILURES_PLACE))
    places: NDArray[np.float64] = np.sign(levelled[:, None] - levelled).sum(1)  # Equal speeds share a place.
    return places
