"""A first circuit for the S-box or its inverse, from inversion in GF(256) as a tower over GF(16) and GF(4).

Write x = hp + lq, with h and l in GF(16). Its norm N = x^17 lies in GF(16) too, and 1/x = (h/N) p^16 + (l/N) q^16.
So there are three products in GF(16), hl for the norm and then h/N and l/N, and one inversion there. By Karatsuba's
method, twice, a product is nine ANDs of linear forms. All the rest is linear, and is found by elimination.
"""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, combinations

from network import ALL, BITS, Network, truth

_POWERS = list(accumulate(range(254), lambda x, _: x ^ x << 1 ^ (x >> 7) * 0x11B, initial=1))  # Of 3.
_LOGS = {power: exponent for exponent, power in enumerate(_POWERS)}
_GF16 = [0, *_POWERS[::17]]


def _times(a: int, b: int) -> int:
    return a and b and _POWERS[(_LOGS[a] + _LOGS[b]) % 255]


def _power(x: int, exponent: int) -> int:
    return x and _POWERS[_LOGS[x] * exponent % 255]


def sbox(x: int) -> int:
    y = _power(x, -1)
    y ^= y << 1 ^ y << 2 ^ y << 3 ^ y << 4
    return (y ^ y >> 8 ^ 0x63) & 0xFF


def table_of(inverse: bool) -> list[int]:
    forward = [sbox(x) for x in range(256)]
    return [forward.index(y) for y in range(256)] if inverse else forward


def _form(factor: int, elements: Sequence[int]) -> int:
    """A linear form on GF(16): the trace of a multiple."""
    multiples = (_times(factor, element) for element in elements)
    return truth(y ^ _power(y, 2) ^ _power(y, 4) ^ _power(y, 8) for y in multiples)


def _terms(network: Network, sources: Sequence[int], target: int) -> set[int]:
    """The sources that add up to `target`."""
    basis: list[tuple[int, set[int]]] = []

    def reduce(signal: int, terms: set[int]) -> tuple[int, set[int]]:
        for other, its_terms in basis:
            if signal ^ other < signal:
                signal, terms = signal ^ other, terms ^ its_terms
        return signal, terms

    for source in sources:
        basis.append(reduce(network.signals[source], {source}))
    rest, terms = reduce(target, set())
    if rest:
        raise ValueError("the target is not linear in these sources")
    return terms


def _linear_layer(network: Network, sources: Sequence[int], targets: Sequence[int], rng: random.Random) -> list[int]:
    """Greedy: the pair that most sums have in common is added first."""
    sums = [_terms(network, sources, target) for target in targets]
    while pairs := Counter(pair for terms in sums for pair in combinations(sorted(terms), 2)):
        a, b = max(pairs, key=lambda pair: (pairs[pair], rng.random()))
        node = network.add((a, b), network.signals[a] ^ network.signals[b])
        sums = [terms ^ {a, b, node} if {a, b} <= terms else terms for terms in sums]
    return [node for (node,) in sums]


def _products(network: Network, left: Sequence[int], right: Sequence[int]) -> list[int]:
    return [
        network.add(pair, network.signals[pair[0]] & network.signals[pair[1]]) for pair in zip(left, right, strict=True)
    ]


def _independent(signals: Sequence[int]) -> list[int]:
    span, chosen = {0}, []
    for signal in signals:
        if signal not in span:
            span |= {signal ^ other for other in span}
            chosen.append(signal)
    return chosen


def _of_four(network: Network, nodes: Sequence[int], signal: int) -> int:
    """Any function of four nodes: one gate for each value of the first, and one to choose."""
    first, *rest = nodes
    halves = []
    for care in (network.signals[first], ALL ^ network.signals[first]):
        gate = network.fit(rest, signal, care)
        assert gate is not None
        halves.append(network.add(rest, gate.value([network.signals[node] for node in rest])))
    return network.add((first, *halves), signal)


def _zero_at(byte: int, signal: int) -> int:
    """The signal or its complement."""
    return signal ^ ALL * (signal >> byte & 1)


def tower_circuit(rng: random.Random, inverse: bool) -> Network:
    """With a random choice of p, q and the forms."""
    table = table_of(inverse)
    # The field element that each byte stands for. The inverse S-box undoes the affine map before it inverts.
    elements = [_power(x, -1) for x in table] if inverse else list(range(256))
    zero = elements.index(0)
    p = rng.randrange(255)
    q = rng.choice([other for other in range(255) if (other - p) % 17])
    parts = {_times(a, _POWERS[p]) ^ _times(b, _POWERS[q]): (a, b) for a in _GF16 for b in _GF16}
    high, low = zip(*(parts[x] for x in elements), strict=True)
    # GF(16) has five lines over GF(4). Any three give Karatsuba's nine forms.
    factors = [_POWERS[17 * (line + 5 * step) % 255] for line in rng.sample(range(5), 3) for step in range(3)]
    scale = rng.choice(_GF16[1:])
    norms = [_times(scale, _power(x, 17)) for x in elements]

    network = Network()
    # The affine map's constant only inverts some inputs or outputs.
    inputs = [network.add([bit], network.signals[bit] ^ ALL) if zero >> bit & 1 else bit for bit in range(BITS)]
    forms = _linear_layer(network, inputs, [_form(factor, part) for part in (high, low) for factor in factors], rng)
    crossed = _products(network, forms[:9], forms[9:])
    norm_bits = _independent([_form(factor, norms) for factor in rng.sample(_GF16[1:], 15)])
    norm = _linear_layer(network, [*crossed, *rng.sample(forms, 18), *inputs], norm_bits, rng)
    inverse_forms = [_form(factor, [_power(n, -1) for n in norms]) for factor in factors]
    inverse_bits = [_of_four(network, norm, signal) for signal in _independent(inverse_forms)]
    reciprocal = _linear_layer(network, inverse_bits, inverse_forms, rng)
    quotients = _products(network, forms, 2 * reciprocal)
    wanted = [truth(y >> bit for y in table) for bit in range(BITS)]
    sums = _linear_layer(network, quotients, [_zero_at(zero, signal) for signal in wanted], rng)
    network.outputs = tuple(network.add([node], signal) for node, signal in zip(sums, wanted, strict=True))
    return network.pruned()
