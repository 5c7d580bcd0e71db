"""A few variants that between them have every knob value, and if asked nearly every pair of values."""

import itertools
import random
import zlib

import pytest

HOPPER_SHARED_BYTES = 227 * 1024
# These only share out the data, whatever the key's size, and their many values would be half of the variants.
_SHARING_OUT = ("sliced_percent", "bytes_per_thread")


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


def depths(names, quick):
    """Each kernel at every value, which is a slow test unless it is `quick`."""
    return [pytest.param(name, "values", marks=[] if name in quick else [pytest.mark.slow]) for name in names]


def _with_fewer_shares(space):
    """Those knobs keep their default, their ends and their middle."""
    kept = {}
    for knob in space.knobs:
        if knob.name in _SHARING_OUT:
            values = space.offered(knob)
            kept[knob.name] = [knob.default, *values[:1], *values[len(values) // 2 :][:1], *values[-1:]]
    return space.narrow(kept)


def variants_at(kernel, depth):
    """The default first. Each kernel has its own mix of the others.

    Of a cipher's key sizes, only the shortest has every value of the knobs in _SHARING_OUT.
    """
    seed, fits = zlib.crc32(kernel.name.encode()), lambda variant: kernel.shared_bytes(variant) <= HOPPER_SHARED_BYTES
    has_every_value = depth == "values" and kernel.space.constants.get("key_bits", 128) == 128
    space = kernel.space if has_every_value else _with_fewer_shares(kernel.space)
    others = covering(space, seed, depth == "pairs", fits=fits)
    return list(dict.fromkeys([kernel.default, *others]))
