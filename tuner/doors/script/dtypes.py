"""Whether an array's dtype suits the kernel's parameter. The kernel gets its bytes, whatever they mean."""

from typing import Any

import numpy as np

from tuner.compile.signature import ParameterType
from tuner.model.numbers import DOUBLE, FLOAT, Number

_FULL_FLOATS = ("float32", "float64")


def mismatch(dtype: np.dtype[Any], parameter: ParameterType) -> str:
    """How the parameter is declared, if an array of that dtype is a mistake for it. Otherwise it is empty."""
    if parameter.element is not None and not parameter.is_pointer:
        return f"a scalar {parameter.element}"
    held = _numbers_in(dtype)
    if parameter.vector is not None and parameter.is_pointer:
        # Vectors also serve as wide loads of narrower types, so only the other precision is surely wrong.
        other_precision = all(one.name in _FULL_FLOATS and one.name != parameter.vector.number.dtype for one in held)
        return f"{parameter.vector}*" if other_precision else ""
    if parameter.element is None or any(_suits(one, parameter.element.number) for one in held):
        return ""
    return f"{parameter.element}*"


def hidden_floats(dtype: np.dtype[Any], parameter: ParameterType | None) -> Number | None:
    """The format of an array that is all floats though its dtype is none: a struct of them, or integers for halves."""
    held = {one.name for one in _numbers_in(dtype)}
    for number in (FLOAT, DOUBLE) if dtype.names else ():
        if held == {number.dtype} and dtype.itemsize % number.size == 0:
            return number
    element = parameter.element if parameter else None
    return element.number if element and element.is_float and dtype.kind in "iu" else None


def _numbers_in(dtype: np.dtype[Any]) -> list[np.dtype[Any]]:
    dtype = dtype.base
    if dtype.names:
        return [number for name in dtype.names for number in _numbers_in(dtype[name])]
    return [np.empty(0, dtype).real.dtype]


def _suits(dtype: np.dtype[Any], number: Number) -> bool:
    if number.dtype in ("int8", "uint8"):  # Any memory may be read as bytes.
        return True
    if dtype.itemsize != number.size or not dtype.isnative:
        return False
    if dtype.name == number.dtype:
        return True
    if number.dtype in _FULL_FLOATS or dtype.name in _FULL_FLOATS:
        return False
    # Signs may differ, and integers often carry the bits of a half or a bfloat16, on either side.
    return dtype.kind in "iub" or not number.is_float
