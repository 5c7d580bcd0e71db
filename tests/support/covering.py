"""A few variants that between them have every knob value, and if asked nearly every pair of values."""

import itertools
import random
import zlib

import pytest

HOPPER_SHARED_BYTES = 227 * 1024
_IN_PAIRS = {"sliced_percent": [8, 18, 19, 36]}  # Its ends and middle. All 15 would be most of the variants.


def covering(space, seed=0, pairs=False, admits_all=True, fits=lambda variant: True):
    """Greedy, over random variants. `admits_all` says that every knob value occurs in `space`."""
    rng, features = random.Random(seed), {}
    unseen = {(knob.name, value) for knob in space.knobs for value in space.offered(knob)}
    if not admits_all:
        unseen = {item for variant in space for item in variant.items}
    for draws in itertools.count():
        if not unseen and draws >= (4000 if pairs else 500):
            break
        assert draws < 50_000, f"no variant seems to have {unseen}"
        variant = space.complete({knob.name: rng.choice(knob.values) for knob in space.knobs})
        if variant in space and fits(variant):
            features[variant] = set(itertools.combinations_with_replacement(variant.items, 2 if pairs else 1))
            unseen -= set(variant.items)
    missing, chosen = set().union(*features.values()), []
    while missing:
        chosen.append(max(features, key=lambda variant: len(features[variant] & missing)))
        missing -= features[chosen[-1]]
    return chosen


def depths(names, quick, glanced_at):
    """Each kernel at every value, which is a slow test unless it is `quick`, and some also at their default alone."""
    deep = [pytest.param(name, "values", marks=[] if name in quick else [pytest.mark.slow]) for name in names]
    return deep + [(name, "default") for name in glanced_at]


def variants_at(kernel, depth):
    """The default first. Each kernel has its own mix of the others."""
    seed, fits = zlib.crc32(kernel.name.encode()), lambda variant: kernel.shared_bytes(variant) <= HOPPER_SHARED_BYTES
    space = kernel.space.narrow(_IN_PAIRS) if depth == "pairs" else kernel.space
    others = [] if depth == "default" else covering(space, seed, depth == "pairs", fits=fits)
    return list(dict.fromkeys([kernel.default, *others]))
