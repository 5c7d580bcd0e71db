"""Whether two runs' outputs, of unknown type, differ only as sums do that were added in another order."""

import math
from typing import NamedTuple

import numpy as np

from tuner.model.case import Bytes
from tuner.model.elements import ELEMENT_TYPES
from tuner.model.tolerance import are_right

_TYPES = ("double", "float", "half", "bfloat16")  # The strictest first.
_MARGIN = 2  # Later runs may be further off than the one that was seen.
# Half of a float's digits. If a double had more, the float that lies in its lower word could be far off.
_MOST_LAST_PLACES = 2**12
_SAMPLE = 2**16  # Words.
_LEAST_SAMPLE = 8  # Among fewer, a float's lower bits may look like a number by chance.


class Rounding(NamedTuple):
    """A type of float, and a tolerance of at most half its digits."""

    type: str
    rtol: float
    atol: float


def rounding_between(got: Bytes, right: Bytes, allowed: float = 0) -> Rounding | None:
    """They differ somewhere. Small integers look like subnormal floats, and so those never pass.

    The user may have `allowed` floats a larger share.
    """
    for name in _TYPES:
        number = ELEMENT_TYPES[name].number
        if right.size % number.size or (number.size > 2 and _are_pairs_of_halves(right)):
            continue
        differs = got.view(f"u{number.size}") != right.view(f"u{number.size}")
        with np.errstate(invalid="ignore"):
            ours, theirs = (data.view(number.numpy())[differs].astype(float) for data in (got, right))
        scale = float(np.median(abs(theirs)))
        least_normal = math.ldexp(1, 2 - 2 ** (number.exponent_bits - 1))
        rtol = min(math.sqrt(number.epsilon), _MOST_LAST_PLACES * number.epsilon)
        rtol = max(rtol, _MARGIN * allowed) if name == "float" else rtol
        if least_normal <= scale < math.inf and are_right(ours, theirs, rtol / _MARGIN, rtol * scale / _MARGIN):
            return Rounding(name, rtol, rtol * scale)
    return None


def _are_pairs_of_halves(data: Bytes) -> bool:
    """Neighbours in an array have like exponents, where the lower half of a float is as good as random."""
    pairs = data.view(np.uint16).reshape(-1, 2)
    pairs = pairs[:: len(pairs) // _SAMPLE | 1]
    exponents = (pairs[pairs.all(axis=1)] >> 10 & 0x1F).astype(int)  # Of a bfloat16, the upper bits of its exponent.
    return len(exponents) >= _LEAST_SAMPLE and bool(np.mean(abs(exponents[:, 0] - exponents[:, 1]) <= 4) > 0.75)
