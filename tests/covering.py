"""A few variants that between them have every pair of knob values that any variant has."""

import itertools
import random


def pairs_of(variant):
    return set(itertools.combinations_with_replacement(variant.items, 2))


def covering(space, seed=0, pairs=True):
    """Greedy, over enough random variants to hold every pair. With `pairs` off, it covers single values."""
    rng = random.Random(seed)
    drawn = (space.complete({knob.name: rng.choice(knob.values) for knob in space.knobs}) for _ in range(6000))
    features = {v: pairs_of(v) if pairs else set(v.items) for v in dict.fromkeys(drawn) if v in space}
    missing, chosen = set().union(*features.values()), []
    while missing:
        chosen.append(max(features, key=lambda variant: len(features[variant] & missing)))
        missing -= features[chosen[-1]]
    assert {item for v in chosen for item in v.items} == {(k.name, value) for k in space.knobs for value in k.values}
    return chosen
