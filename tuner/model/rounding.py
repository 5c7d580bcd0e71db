"""Whether two runs' outputs, of unknown type, differ only as sums do that were added in another order."""

import math
from typing import NamedTuple

import numpy as np

from tuner.model.case import Bytes
from tuner.model.elements import ELEMENT_TYPES
from tuner.model.tolerance import are_right

_TYPES = ("double", "float", "half", "bfloat16")  # The strictest first.
_MARGIN = 2  # Later runs may be further off than the one that was seen.


class Rounding(NamedTuple):
    """A type of float, and a tolerance of half its digits."""

    type: str
    rtol: float
    atol: float


def rounding_between(got: Bytes, right: Bytes) -> Rounding | None:
    """They differ somewhere. Small integers look like subnormal floats, and so those never pass."""
    for name in _TYPES:
        number = ELEMENT_TYPES[name].number
        if right.size % number.size:
            continue
        differs = got.view(f"u{number.size}") != right.view(f"u{number.size}")
        with np.errstate(invalid="ignore"):
            ours, theirs = (data.view(number.numpy())[differs].astype(float) for data in (got, right))
        scale = float(np.median(abs(theirs)))
        least_normal = math.ldexp(1, 2 - 2 ** (number.exponent_bits - 1))
        rtol = math.sqrt(number.epsilon)
        if least_normal <= scale < math.inf and are_right(ours, theirs, rtol / _MARGIN, rtol * scale / _MARGIN):
            return Rounding(name, rtol, rtol * scale)
    return None
