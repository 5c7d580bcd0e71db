"""How near to the body a variant must come."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support.decorated import COST, DOUBLE, EACH, ELEMENTWISE, SHORTCUT

import tuner
from tuner.doors.decorator.answers import answer
from tuner.model.arguments import Kind
from tuner.model.elements import ELEMENT_TYPES
from tuner.model.fixed_size import by_formula, fixed_array, fixed_kernel

RNG = np.random.default_rng(0)
NO_CODE = {"fingerprint": "", "launches": (), **by_formula({}, (), (), {}, ())}


def passes(body, result, *given, **options):
    """Whether a variant with that result would. No kernel is needed to tell."""
    function = tuner.autotune(DOUBLE, entry="twice", parameters="out", block=1, grid=1, **options)(body)
    call = function._invocation(given, {})
    out = fixed_array("out", Kind.OUTPUT, ELEMENT_TYPES["float"], result.shape)
    right = answer(
        function._body, call, function._body.effects(call), fixed_kernel("f", {}, {"f.cu": ""}, [out], **NO_CODE)
    )
    return right.accepts(call.library, {"out": result})


def one_by_one(terms, dtype=np.float32):
    """The least exact order of summation."""
    return np.asarray(np.cumsum(terms.astype(dtype), axis=-1)[..., -1])


def dot(a, b):
    return (a * b).sum(axis=-1)


@pytest.mark.parametrize("shape", [(64, 16384), (8, 2**17), (2**20,)], ids=str)
@pytest.mark.parametrize("size", [1, 1e-6])
def test_a_long_sum_may_have_any_order_but_must_have_every_term(shape, size):
    a, b = RNG.standard_normal((2, *shape), np.float32) * np.float32(size)
    a[..., -1] = b[..., -1] = size
    assert passes(dot, one_by_one(a * b), a, b)
    assert not passes(dot, dot(a[..., :-1], b[..., :-1]).reshape(shape[:-1]), a, b)


def test_a_sum_whose_terms_cancel_is_held_to_the_scale_of_its_terms():
    x = RNG.standard_normal(4096)
    x = (x - x.mean()).astype(np.float32)
    assert passes(lambda x: x.sum(), one_by_one(x), x)
    assert not passes(lambda x: x.sum(), np.asarray(x[1:].sum()), x)


def test_a_prefix_sum_may_be_more_exact_than_the_body_but_not_drop_an_element():
    x = RNG.standard_normal(200_000, np.float32)
    exact = np.cumsum(x, dtype=np.float64).astype(np.float32)
    assert passes(lambda x: np.cumsum(x), exact, x)
    x[-5] = 0.25
    assert not passes(lambda x: np.cumsum(x), np.cumsum(np.where(np.arange(x.size) == x.size - 5, 0, x)), x)


@pytest.mark.parametrize(("dtype", "lower"), [(np.float32, np.float16), (np.float64, np.float32)])
def test_a_lower_precision_fails(dtype, lower):
    a, b = RNG.standard_normal((2, 64, 4096)).astype(dtype)
    rounded = a.astype(lower).astype(dtype)
    assert not passes(dot, dot(rounded, b), a, b)
    assert not passes(lambda a, b: a * b, rounded * b, a, b)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_a_narrow_type_may_be_computed_in_float_but_not_summed_in_itself(dtype):
    a, b, c = RNG.standard_normal((3, 64, 1024)).astype(dtype)
    wide = [one.astype(np.float32) for one in (a, b, c)]
    assert passes(lambda a, b, c: a * b + c, (wide[0] * wide[1] + wide[2]).astype(dtype), a, b, c)

    def summed_in_float(a):
        return a.astype(np.float32).sum(axis=1).astype(a.dtype)

    assert passes(summed_in_float, one_by_one(a).astype(dtype), a)
    assert not passes(summed_in_float, one_by_one(a, dtype), a)


def test_a_narrow_kernel_may_round_once_more_than_a_fused_body():
    a, b = RNG.standard_normal((2, 4096)).astype(bfloat16)

    def fused(a, b):
        return (a.astype(np.float32) * 1.5 + b.astype(np.float32)).astype(a.dtype)

    assert passes(fused, a * bfloat16(1.5) + b, a, b)


def test_equal_terms_may_all_round_the_same_way():
    x = np.full(4096, 0.1, np.float32)
    assert passes(lambda x: x.sum(), one_by_one(x), x)


def test_the_precise_run_is_precise_even_where_the_body_asks_for_float():
    torch = pytest.importorskip("torch")

    def waves(x):
        return x * torch.cos(torch.arange(len(x)).float() / 3)

    x = torch.tensor(RNG.standard_normal(8192, np.float32))
    assert passes(waves, x * torch.cos(torch.arange(len(x)).float() * (1 / 3)), x)
    assert not passes(waves, x * torch.cos(torch.arange(len(x)).float() * 0.3333), x)


def test_a_scalar_is_only_as_exact_as_its_parameter(emulated):
    source = f"""__global__ void rest(double* out, const double* x, float kept, int n) {{
      {EACH} out[i] = (1. - kept) * x[i];
    }}"""

    @tuner.autotune(source, parameters="out, x, kept, n", **ELEMENTWISE)
    def rest(x, kept):
        return (1 - kept) * x

    x = RNG.standard_normal(40)
    np.testing.assert_allclose(rest(x, 0.9999), x / 10_000, rtol=1e-3)


def test_a_threshold_that_the_precise_run_crosses_loosens_nothing():
    def tenths(x):
        return np.floor(x * x.dtype.type(10))

    x = np.arange(100, dtype=np.float32) / np.float32(10)
    assert not np.array_equal(tenths(x), tenths(x.astype(np.float64)))
    assert passes(tenths, tenths(x), x)
    assert not passes(tenths, tenths(x) + (x == 5), x)


def test_the_users_tolerances_hold_against_the_body_itself():
    x = RNG.random(100, np.float32)
    assert passes(lambda x: x / 3, x / 3, x, rtol=0, atol=0)
    assert not passes(lambda x: x / 3, x * np.float32(1 / 3), x, rtol=0, atol=0)
    assert passes(lambda x: x / 3, x / 3 + np.float32(0.009), x, atol=0.01)


def test_the_workers_hold_variants_to_the_same_rule(emulated):
    source = f"""
    __global__ void dots(float* out, const float* a, const float* b, int columns) {{{COST}
      const int start = blockIdx.x * columns, end = start + columns - SHORTCUT;
      float sum = 0;
      for (int i = start; i < end; ++i) sum += a[i] * b[i];
      out[blockIdx.x] = sum;
    }}"""
    launch = ELEMENTWISE | {"shapes": {"a": "rows, columns"}, "block": 1, "grid": "rows"}
    dots = tuner.autotune(source, entry="dots", parameters="out, a, b, columns", **SHORTCUT, **launch)(dot)
    a, b = RNG.standard_normal((2, 16, 16384), np.float32)
    np.testing.assert_allclose(dots(a, b), dot(a.astype(np.float64), b), rtol=0, atol=0.01)
    assert dots.variant(a, b) == "SHORTCUT=0"
