"""The order of a search: seeds, a climb, Kernel Tuner's exploring, and more climbing."""

import random
from collections.abc import Sequence
from itertools import accumulate

from tuner.spec.space import Space, Variant
from tuner.sweep.bridge import run_strategy
from tuner.sweep.climb import Climb
from tuner.sweep.search import Search, fastest_first

_EXPLORER = "genetic_algorithm"
_FIRST_CLIMB_ENDS = 0.6
_EXPLORING_SHARE = 0.5  # Of what the first climb leaves.
_LEAST_PROMISE = 0.25
# Kernel Tuner lists its space in memory. Past these sizes it gets a slice through the leader.
_LARGEST_TO_EXPLORE = 30_000
_LARGEST_FOR_A_STRATEGY = 300_000


def conduct(
    search: Search,
    space: Space,
    seeds: Sequence[Variant],
    strategy: str | None,
    seed: int,
    only: Sequence[Variant] | None = None,
) -> None:
    """Searches `space`, or `only` those of its variants that a recording has."""
    rng = random.Random(seed)
    available = space if only is None else set(only)
    search.evaluate(variant for variant in seeds if variant in available)

    def explore(name: str, part: Space, largest: int, until: float) -> None:
        leader = next((variant for variant in fastest_first(search.trials) if variant in part), None)
        if only is None:
            variants = list(_slice(part, leader or part.complete({}), largest, rng))
        else:
            variants = [variant for variant in only if variant in part]
        run_strategy(name, search, space.knobs, variants, leader, until, rng)

    def explore_families(name: str, largest: int, share: float) -> None:
        parts = _families(space)
        weights, start = [_promise(search, part) for part in parts], search.spent
        for part, weight_so_far in zip(parts, accumulate(weights), strict=True):
            if search.has_left():
                explore(name, part, largest, start + (1 - start) * share * weight_so_far / sum(weights))

    if strategy is None and (only is not None or space.count > (search.budget.variants or 0)):
        climb = Climb(search, space, available)
        climb.to_the_top(_FIRST_CLIMB_ENDS)
        explore_families(_EXPLORER, _LARGEST_TO_EXPLORE, _EXPLORING_SHARE)
        climb.around_the_leaders()
    known = -1
    while search.has_left() and len(search.trials) > known:
        known = len(search.trials)
        explore_families(strategy or _EXPLORER, _LARGEST_FOR_A_STRATEGY, 1.0)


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


def _slice(space: Space, through: Variant, largest: int, rng: random.Random) -> Space:
    """Pins knobs at random to their values in `through` until the space is small enough."""
    values = space.scope(through)
    for knob in rng.sample(space.knobs, len(space.knobs)):
        if space.count <= largest:
            break
        narrowed = space.narrow(
            {knob.name: [values[knob.name] if values[knob.name] in knob.values else knob.values[0]]}
        )
        if narrowed.count:
            space = narrowed
    return space
