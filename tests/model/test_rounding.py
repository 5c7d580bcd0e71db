"""Which differences between two runs count as rounding."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

from tuner.model.rounding import rounding_between
from tuner.model.tolerance import are_right

TYPES = {"double": np.float64, "float": np.float32, "half": np.float16, "bfloat16": bfloat16}


def between(got, right):
    return rounding_between(got.view(np.uint8), right.view(np.uint8))


def numbers(dtype, count=1024):
    return np.random.default_rng(0).uniform(1, 100, count).astype(dtype)


def off_by(values, last_places):
    return (values.view(f"u{values.itemsize}") + last_places).view(values.dtype)


@pytest.mark.parametrize("name", ["double", "float", "half"])
def test_a_last_place_is_rounding_in_each_type(name):
    right = numbers(TYPES[name])
    got = off_by(right, 1)
    found = between(got, right)
    epsilon = float(finfo(TYPES[name]).eps)
    assert (found.type, found.rtol) == (name, pytest.approx(min(epsilon**0.5, 4096 * epsilon), abs=0))
    assert are_right(got, right, found.rtol, found.atol)


def test_bfloat16_is_taken_only_where_the_stricter_half_does_not_fit():
    right = numbers(bfloat16)
    got = off_by(right, 1)
    assert between(got, right).type == "half"
    got[0], right[0] = 0.01, -0.01  # A sum that cancels. Read as halves, these are 1.04 and -1.04.
    assert between(got, right).type == "bfloat16"


def test_sums_in_another_order_pass_even_where_they_cancel():
    terms = np.random.default_rng(0).normal(size=(1000, 4096)).astype(np.float32)
    assert between(terms.sum(axis=0), terms[::-1].copy().sum(axis=0)).type == "float"


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_the_tolerance_follows_the_scale_of_the_numbers_that_differ(scale):
    right = np.float32([3 * scale, 1e30, 1e30])
    got = np.append(off_by(right[:1], 1), right[1:])
    found = between(got, right)
    assert found.atol / found.rtol == pytest.approx(3 * scale, abs=0, rel=1e-6)


@pytest.mark.parametrize(("share", "passes"), [(0.9, True), (1.1, False)])
def test_it_leaves_half_of_the_tolerance_for_later_runs(share, passes):
    right = np.float32([1.2345])
    whole = 2 * np.finfo(np.float32).eps ** 0.5  # Its rtol and its atol.
    assert (between(right * np.float32(1 + share * whole / 2), right) is not None) == passes


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("wrong", [0, -50, np.nan, np.inf])
def test_one_wrong_number_is_not_rounding(name, wrong):
    right = numbers(TYPES[name])
    got = off_by(right, 1)
    got[7] = wrong
    assert between(got, right) is None


@pytest.mark.parametrize("name", ["float", "half", "bfloat16"])
def test_a_wrong_number_does_not_hide_in_the_lower_part_of_a_wider_one(name):
    right = numbers(TYPES[name])
    got = right.copy()
    got[0] *= TYPES[name](1.5)
    assert between(got, right) is None
    assert between(np.float32([40, 20, 30, 40]), np.float32([10, 20, 30, 40])) is None


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
def test_small_integers_never_pass(dtype):
    right = np.arange(100, 120, dtype=dtype)
    assert between(right + dtype(1), right) is None


def test_an_infinite_answer_gives_no_infinite_tolerance():
    assert between(np.float32([1]), np.float32([np.inf])) is None


def test_equal_nans_beside_the_differences_do_not_matter():
    right = np.append(numbers(np.float32), np.float32(np.nan))
    got = np.append(off_by(right[:-1], 1), right[-1])
    assert between(got, right).type == "float"


def test_an_odd_number_of_bytes_holds_no_floats():
    assert between(np.uint8([1, 60, 60]), np.uint8([0, 60, 60])) is None
