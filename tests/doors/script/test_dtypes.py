"""Which arrays a script may pass for which parameters."""

import ml_dtypes
import numpy as np
import pytest

from tuner.compile.signature import ParameterType
from tuner.doors.script.dtypes import mismatch
from tuner.model.elements import ELEMENT_TYPES

POINT = np.dtype([("at", "f4", 3), ("id", "i4")])


def pointer_to(name):
    element = ELEMENT_TYPES.get(name)
    is_vector = element is not None and element.lanes > 1
    return ParameterType(8, None if is_vector else element, True, False, element if is_vector else None)


@pytest.mark.parametrize(
    ("pointee", "taken", "refused"),
    [
        ("float", ["f4", "c8", POINT], ["f8", "i4", "f2", "u1", "c16", ">f4"]),
        ("double", ["f8", "c16"], ["f4", "i8", "c8", POINT]),
        ("int", ["i4", "u4"], ["i8", "f4", "?"]),
        ("bool", ["?", "u1"], ["i4"]),
        ("half", ["f2", "u2", "i2"], ["f4", ml_dtypes.bfloat16]),
        ("bfloat16", [ml_dtypes.bfloat16, "u2"], ["f2"]),
        ("uint16_t", ["u2", "f2", ml_dtypes.bfloat16], ["u4"]),
        ("uint8_t", ["u1", "f8", POINT], []),
        ("float4", ["f4", "c8", "f2", "u1", POINT], ["f8", "c16"]),
        ("double2", ["c16", "f8"], ["c8"]),
        ("a struct, or void", ["f4", "f8", POINT], []),
    ],
)
def test_an_array_must_hold_what_the_pointer_points_to(pointee, taken, refused):
    found = [mismatch(np.dtype(dtype), pointer_to(pointee)) for dtype in (*taken, *refused)]
    assert found == [""] * len(taken) + [f"{pointee}*"] * len(refused)


def test_an_array_is_no_scalar():
    assert mismatch(np.dtype("i8"), ParameterType(8, ELEMENT_TYPES["int64_t"], False, False)) == "a scalar int64_t"
