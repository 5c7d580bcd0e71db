"""The one rule for a right number, and the GPU's comparison held to it."""

import math

import ml_dtypes
import numpy as np
import pytest
from conftest import TESTS
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tuner.compile.nvrtc import Nvrtc
from tuner.device.checks import Checker
from tuner.device.session import checks_program
from tuner.doors.template.catalog import load_kernel
from tuner.model.arguments import Argument, Kind
from tuner.model.elements import ELEMENT_TYPES
from tuner.model.tolerance import are_right, bytes_are_right

NAN, INF = math.nan, math.inf
FLOATS = ["float", "double", "half", "bfloat16", "fp8_e4m3", "fp8_e5m2", "float3", "half2"]
TYPES = [*FLOATS, "bool", "int8_t", "uint64_t", "int2", "Shift", "Cell"]
TOLERANCES = st.sampled_from([0.0, 2.0**-20, 2.0**-7, 0.25, 4.0])  # Products with these are exact, fused or not.


def element_type(name):
    structs = {one.name: one for one in load_kernel(str(TESTS / "kernels/typed")).cases.structs}
    return (ELEMENT_TYPES | structs)[name]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize(
    ("got", "right", "rtol", "atol", "passes"),
    [
        (3, 2, 0.25, 0.5, True),
        (3, 2, 0.25, 0.49, False),
        (1, 2, 0.5, 0, True),
        (2, 1, 0.5, 0, False),
        (-0.0, 0.0, 0, 0, True),
        (NAN, -NAN, 0, 0, True),
        (NAN, 1, 9, 9, False),
        (1, NAN, 9, 9, False),
        (INF, INF, 0, 0, True),
        (-INF, INF, 9, 9, False),
        (1, INF, 9, 9, False),
        (INF, 2, 1e308, 0, False),
    ],
)
def test_the_rule_for_floats(dtype, got, right, rtol, atol, passes):
    assert are_right(np.array([1, got], dtype), np.array([1, right], dtype), rtol, atol) is passes


def test_integers_have_a_tolerance_of_their_own():
    got, right = np.uint64([2**64 - 1]), np.uint64([2**64 - 2])
    assert not are_right(got, right, rtol=1, atol=9)
    assert are_right(right, got, rtol=0, atol=0, integer_atol=1)


def test_complex_numbers_are_compared_by_their_distance():
    assert are_right(np.complex64([3 + 4j]), np.zeros(1), 0, 5)
    assert not are_right(np.complex64([3 + 4j]), np.zeros(1), 0, 4.9)


def numbers(number):
    """The bytes of one, often of a value at an edge."""
    if number.dtype == "bool":
        return st.sampled_from([b"\0", b"\1"])
    anything = st.binary(min_size=number.size, max_size=number.size)
    if not number.is_float:
        return anything
    limits = ml_dtypes.finfo(number.numpy())
    edges = [0.0, float(limits.smallest_subnormal), 1.0, 1.25, float(limits.max), INF, NAN]
    signed = np.outer([1, -1], edges).ravel().astype(number.numpy())
    return anything | st.sampled_from([value.tobytes() for value in signed])


@st.composite
def outputs(draw, element):
    """An output and its answer. They differ in few numbers, since one that is wrong hides all the rest."""
    count = draw(st.integers(1, 5))
    right = bytearray(count * element.size)
    got = bytearray(draw(st.binary(min_size=len(right), max_size=len(right))))  # What is left of it is padding.
    places = [
        (index * element.size + run.offset + lane * run.number.size, run.number)
        for index in range(count)
        for run in element.runs
        for lane in range(run.length)
    ]
    for at, number in places:
        got[at : at + number.size] = right[at : at + number.size] = draw(numbers(number))
    for at, number in draw(st.lists(st.sampled_from(places), min_size=1, max_size=2)):
        nudged = bytes([right[at] ^ 1, *right[at + 1 : at + number.size]])
        got[at : at + number.size] = draw(st.just(nudged) | numbers(number))
    return np.frombuffer(got, np.uint8), np.frombuffer(right, np.uint8)


def hold_to_the_rule(checker, element):
    @settings(max_examples=80, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(outputs(element), TOLERANCES, TOLERANCES)
    def agree(arrays, rtol, atol):
        output = Argument("out", Kind.OUTPUT, element, rtol=rtol, atol=atol)
        buffers = [checker.allocate(array.size) for array in arrays]
        for buffer, array in zip(buffers, arrays, strict=True):
            checker.device.upload(buffer.data, array)
        passes_at_once = not checker.compare(output, *buffers).wrong_bytes
        passes_number_by_number = not checker.mismatches(output, *buffers)
        for buffer in buffers:
            checker.device.release(buffer.base)
        is_right = bytes_are_right(output, *arrays)
        assert passes_number_by_number == is_right
        decides_at_once = element.is_exact or element.number.dtype in ("float32", "float64")
        assert passes_at_once == (is_right if decides_at_once else np.array_equal(*arrays))

    agree()


@pytest.mark.parametrize("name", TYPES)
def test_the_gpus_comparison_keeps_the_rule(checker, thin_guards, name):
    hold_to_the_rule(checker, element_type(name))


@pytest.mark.gpu
@pytest.mark.xdist_group("gpu")
def test_it_does_on_a_gpu():
    from tuner.device.cuda import CudaDevice

    device = CudaDevice(0)
    checker = Checker(device, Nvrtc().compile(checks_program(device.gpu.arch.name)))
    for name in TYPES:
        hold_to_the_rule(checker, element_type(name))


def test_nvrtc_compiles_it():
    symbols = {function.symbol for function in Nvrtc().compile(checks_program("sm_90")).functions}
    assert symbols == {"check", "copy_bytes", "measure_mismatch", "poison_shared", "sketch"}
