"""A search by one of Kernel Tuner's strategies, each family of variants on its own share of the budget."""

import random
from itertools import accumulate

from tuner.spec.space import Space, Variant
from tuner.sweep.bridge import run_strategy
from tuner.sweep.candidates import Candidates
from tuner.sweep.search import Search, fastest_first

_LEAST_PROMISE = 0.25  # A family's first trial may be far from its best, so each keeps some budget.
_LARGEST = 300_000  # Kernel Tuner lists its space in memory. Past this size it gets a slice through the leader.


def follow_strategy(name: str, search: Search, candidates: Candidates, rng: random.Random) -> None:
    parts, known = _families(candidates.space), -1
    while search.has_left() and len(search.trials) > known:
        known, start = len(search.trials), search.spent
        weights = [_promise(search, part) for part in parts]
        for part, weight_so_far in zip(parts, accumulate(weights), strict=True):
            if not search.has_left():
                return
            leader = next((variant for variant in fastest_first(search.trials) if variant in part), None)
            if candidates.only is None:
                variants = list(_slice(part, leader or next(iter(part), part.complete({})), rng))
            else:
                variants = [variant for variant in candidates.only if variant in part]
            until = start + (1 - start) * weight_so_far / sum(weights)
            run_strategy(name, search, candidates.space.knobs, variants, leader, until, rng)


def _families(space: Space) -> list[Space]:
    """Smallest first, so that what a small family leaves goes to the others."""
    parts = [space]
    for knob in space.knobs:
        if knob.family:
            parts = [part.narrow({knob.name: [value]}) for part in parts for value in knob.values]
    return sorted((part for part in parts if part.count), key=lambda part: part.count)


def _promise(search: Search, family: Space) -> float:
    """A family's weight in the budget: its speed so far against the leader's, or 1 if it is untried."""
    ranked = fastest_first(search.trials)
    best = next((variant for variant in ranked if variant in family), None)
    return max(search.trials[ranked[0]].time_ns / search.trials[best].time_ns, _LEAST_PROMISE) if best else 1.0


def _slice(space: Space, through: Variant, rng: random.Random) -> Space:
    """Pins knobs at random to their values in `through` until the space is small enough."""
    values = space.scope(through)
    for knob in rng.sample(space.knobs, len(space.knobs)):
        if space.counted and space.count <= _LARGEST:
            break
        narrowed = space.narrow(
            {knob.name: [values[knob.name] if values[knob.name] in knob.values else knob.values[0]]}
        )
        if narrowed.count:
            space = narrowed
    return space
