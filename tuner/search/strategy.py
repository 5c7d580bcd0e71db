"""A search by one of Kernel Tuner's strategies, over the whole space or else a slice of each family."""

import random
from itertools import accumulate

from tuner.model.space import Space, Variant
from tuner.search.candidates import Candidates
from tuner.search.kernel_tuner import run_strategy
from tuner.search.ledger import Search, fastest_first

_LEAST_PROMISE = 0.25  # A family's first trial may be far from its best, so each keeps some budget.
_LARGEST = 300_000  # Kernel Tuner lists its space in memory. Past this size it gets a slice through the leader.
_LISTED_A_SECOND = (
    400_000  # Knob values in that list for each second of the budget, so that listing takes a part of it.
)
_QUICK_TO_COUNT = 10_000  # Values of all knobs. Above this, counting after each pin would outlast a short budget.


def follow_strategy(name: str, search: Search, candidates: Candidates, rng: random.Random) -> None:
    whole = candidates.size <= _largest(search, candidates.space)  # Cutting up the budget costs a strategy dearly.
    parts, known = [candidates.space] if whole else _families(candidates.space), -1
    while search.has_left() and len(search.trials) > known:
        known, start = len(search.trials), search.spent
        weights = [_promise(search, part) for part in parts]
        for part, weight_so_far in zip(parts, accumulate(weights), strict=True):
            if not search.has_left():
                return
            leader = next((variant for variant in fastest_first(search.trials) if variant in part), None)
            if candidates.only is None:
                variants = list(
                    _slice(part, leader or next(iter(part), part.complete({})), _largest(search, part), rng)
                )
            else:
                variants = [variant for variant in candidates.only if variant in part]
            until = start + (1 - start) * weight_so_far / sum(weights)
            first = leader if len(search.trials) > 1 else None  # A default alone is a worse start than a random one.
            run_strategy(name, search, candidates.space.knobs, variants, first, until, rng)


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


def _largest(search: Search, space: Space) -> float:
    seconds = search.budget.seconds
    return min(_LARGEST, seconds * _LISTED_A_SECOND / max(len(space.knobs), 1)) if seconds else _LARGEST


def _slice(space: Space, through: Variant, largest: float, rng: random.Random) -> Space:
    """Pins knobs at random to their values in `through` until the space is small enough."""
    values = space.scope(through)
    pins = {k.name: [values[k.name] if values[k.name] in k.positions else k.values[0]] for k in space.knobs}
    free, at_once = rng.sample(space.knobs, len(space.knobs)), list[str]()
    while sum(len(knob.values) for knob in free) > _QUICK_TO_COUNT:
        at_once.append(free.pop(0).name)
    if at_once and (narrowed := space.narrow({name: pins[name] for name in at_once})).count:
        space = narrowed
    for knob in free:
        if space.counted and space.count <= largest:
            break
        if (narrowed := space.narrow({knob.name: pins[knob.name]})).count:
            space = narrowed
    return space
