"""Whether a number is right. The one rule, which tolerance.cuh repeats for the GPU and for exported examples."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuner.model.arguments import Argument
from tuner.model.numbers import DOUBLE, FLOAT, Number

# What another order of summation may lose, as a share of the scale. The narrow types are summed in float.
ROUNDING = {FLOAT: 1e-5, DOUBLE: 1e-11}


class Tolerance(NamedTuple):
    """A float passes within `atol` plus `rtol` times its right answer."""

    rtol: float
    atol: float


def usual_tolerance(number: Number) -> Tolerance:
    """For numbers of about 1."""
    return Tolerance(ROUNDING.get(number, number.rtol), ROUNDING.get(number, number.atol))


def rule_in_cpp() -> str:
    return Path(__file__).with_suffix(".cuh").read_text()


def are_right(got: NDArray[Any], right: NDArray[Any], rtol: float, atol: float, integer_atol: float = 0) -> bool:
    """Whether every number is. The two may differ in type, and structs are compared field by field."""
    if got.dtype.names:
        return all(are_right(got[name], right[name], rtol, atol, integer_atol) for name in got.dtype.names)
    if got.dtype.kind in "iub":
        wide = np.longdouble  # It holds every 64-bit integer.
        return bool(np.all(abs(got.astype(wide) - right.astype(wide)) <= integer_atol))
    return bool(np.all(is_close(got, right, rtol, atol)))


def is_close(got: NDArray[Any], right: NDArray[Any], rtol: float, atol: float) -> NDArray[np.bool_]:
    """For each float. An infinity passes only for the same infinity, and NaN only for NaN."""
    wide = complex if np.iscomplexobj(got) or np.iscomplexobj(right) else float
    with np.errstate(all="ignore"):
        return np.asarray(doubles_are_close(got.astype(wide), right.astype(wide), rtol, atol))


def doubles_are_close(got: Any, right: Any, rtol: float, atol: float) -> Any:
    """As `is_close`, with operators alone, so that it works on any library's arrays where they lie."""
    gap = abs(got - right)
    within = (gap < math.inf) & (gap <= atol + rtol * abs(right))
    return within | (got == right) | ((got != got) & (right != right))


def bytes_are_right(output: Argument, got: NDArray[np.uint8], right: NDArray[np.uint8]) -> bool:
    """For whole elements of `output`, as they lie in memory. A struct's padding may hold anything."""
    if np.array_equal(got, right):
        return True
    if output.type.is_exact or got.size != right.size:
        return False
    dtype = output.type.numpy()
    return are_right(got.view(dtype), right.view(dtype), output.rtol, output.atol)
