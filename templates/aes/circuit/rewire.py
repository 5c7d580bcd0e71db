"""Shrinking a circuit by a random walk. Each step makes one gate from other signals, and drops what that frees."""

import random
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from network import ALL, Gate, Network
from numpy.typing import NDArray

_PROBES = 64


def _observed(network: Network, node: int) -> tuple[int, list[int]]:
    """The bytes at which `node` matters to an output, and the gates that depend on it."""
    signals, after = network.signals | {node: network.signals[node] ^ ALL}, {node: None}
    for other, gate in network.gates.items():
        if not after.keys().isdisjoint(gate.inputs):
            signals[other], after[other] = network.evaluate(other, signals), None
    care = 0
    for output in network.outputs:
        care |= signals[output] ^ network.signals[output]
    return care, list(after)


def _as_bits(signals: list[int]) -> NDArray[np.uint8]:
    data = np.frombuffer(b"".join(signal.to_bytes(32, "little") for signal in signals), np.uint8)
    return np.unpackbits(data, bitorder="little").reshape(-1, 256)


def _replacements(network: Network, node: int, care: int, sources: list[int], rng: random.Random) -> Iterator[Gate]:
    """In random order. A gate's inputs must tell each byte where it is 1 from each where it is 0, and trying
    that on a few such pairs rules out nearly all triples at once."""
    signal = network.signals[node]
    ones, zeros = (np.flatnonzero(bits).tolist() for bits in _as_bits([care & signal, care & ~signal]))
    if not ones or not zeros:
        return
    bits = _as_bits([network.signals[source] for source in sources])
    differ = bits[:, rng.choices(ones, k=_PROBES)] ^ bits[:, rng.choices(zeros, k=_PROBES)]
    missed = ~np.ascontiguousarray(np.packbits(differ, axis=1)).view(np.uint64)[:, 0]
    firsts = np.flatnonzero(differ[:, differ.sum(axis=0).argmin()])
    seconds, thirds = np.triu_indices(len(sources), 1)
    a, rest = np.nonzero(missed[firsts, None] & (missed[seconds] & missed[thirds]) == 0)
    triples = sorted({tuple(sorted({*t})) for t in np.stack([firsts[a], seconds[rest], thirds[rest]], 1).tolist()})
    rng.shuffle(triples)
    for triple in triples:
        inputs = [sources[index] for index in triple]
        if network.fit(inputs, signal, care):
            fewest_first = (part for count in (1, 2, 3) for part in combinations(inputs, count))
            yield next(filter(None, (network.fit(part, signal, care) for part in fewest_first)))


def _step(network: Network, rng: random.Random) -> Network:
    node = rng.choice(list(network.gates))
    care, after = _observed(network, node)
    sources = [source for source in network.signals if source not in after]
    others = (
        g for g in _replacements(network, node, care, sources, rng) if {*g.inputs} != {*network.gates[node].inputs}
    )
    if (gate := next(others, None)) is None:
        return network
    changed = Network(dict(network.signals), network.gates | {node: gate}, network.outputs)
    for other in after:
        changed.signals[other] = changed.evaluate(other, changed.signals)
    return changed.pruned()


def shrink(network: Network, steps: int, rng: random.Random) -> Network:
    for _ in range(steps):
        network = _step(network, rng)
    return network
