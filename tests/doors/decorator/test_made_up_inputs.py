"""A call's own data must not let a wrong variant through, and made-up data must not turn a right one away."""

import numpy as np
import pytest
from conftest import query
from support.decorated import COST, EACH, ELEMENTWISE, SHORTCUT

import tuner

RNG = np.random.default_rng(0)
N = 100
POSITIVE, OTHER = RNG.uniform(1, 2, (2, N)).astype(np.float32)
SIGNED = POSITIVE - np.float32(1.5)

# Each mistake is the faster variant of one kernel, so that the tests share their compiles.
STEP = f"""__global__ void step(float* out, const float* x, const float* g, float lr, int relu, int n) {{{COST}
  {EACH} {{
    const float y = x[i] - lr * g[SHORTCUT == 1 ? i / 2 : i];
    out[i] = SHORTCUT == 2 ? x[i] : SHORTCUT == 3 ? fabsf(y) : relu && SHORTCUT != 4 && y < 0 ? 0 : y;
    if (SHORTCUT == 5 && relu == 2) out[i] = y;
    if (SHORTCUT == 6) out[i] = fminf(out[i], 4);
  }}
}}"""


def stepper(*shortcuts, **options):
    knobs = {"knobs": {"SHORTCUT": list(shortcuts)}, "budget": 10}

    @tuner.autotune(STEP, parameters="out, x, g, lr, relu, n", **knobs, **ELEMENTWISE | options)
    def step(x, g, lr, relu=0):
        return np.maximum(x - lr * g, 0) if relu else x - lr * g

    return step


@pytest.mark.parametrize(
    ("shortcut", "first_call"),
    [
        (1, (POSITIVE, OTHER, 0.0)),
        (1, (POSITIVE, OTHER, 1e-9)),
        (1, (POSITIVE, np.ones(N, "f"), 0.1)),
        (1, (POSITIVE, np.zeros(N, "f"), 0.1)),
        (2, (POSITIVE * 1e-6, OTHER * 1e-6, 0.5)),
        (2, (POSITIVE, OTHER * 1e-9, 0.5)),
        (3, (POSITIVE, OTHER, 0.1)),
        (3, (np.arange(1, N + 1, dtype="f"), OTHER, 0.1)),
        (4, (SIGNED, OTHER, 0.1, 0)),
        (6, (SIGNED, OTHER, 0.1)),
    ],
    ids=["no step", "tiny step", "ones", "zeros", "tiny", "one tiny", "positive", "sorted", "a flag", "a clamp"],
)
def test_the_first_calls_data_hides_no_mistake(emulated, shortcut, first_call):
    step = stepper(0, shortcut)
    np.testing.assert_allclose(step(*first_call), step.body(*first_call), rtol=1e-4)
    assert (step.variant(*first_call), tuner.best("step").variant) == ("SHORTCUT=0", "SHORTCUT=0")


def test_a_sole_variant_that_is_right_only_for_the_callers_data_is_refused_with_a_way_out(emulated):
    with pytest.raises(tuner.TunerError, match=r"(?s)on made-up inputs.*x or g or lr, name .*as_given"):
        stepper(3)(POSITIVE, OTHER, 0.1)
    step = stepper(3, as_given="x")
    np.testing.assert_allclose(step(POSITIVE * 9, OTHER, 0.1), POSITIVE * 9 - 0.1 * OTHER, rtol=1e-5)


def test_each_small_value_of_a_scalar_is_checked(emulated):
    step = stepper(0, 5)
    for relu, variant in ((0, "SHORTCUT=5"), (1, "SHORTCUT=5"), (2, "SHORTCUT=0")):
        np.testing.assert_allclose(step(SIGNED, OTHER, 0.1, relu), step.body(SIGNED, OTHER, 0.1, relu), atol=1e-6)
        assert step.variant(SIGNED, OTHER, 0.1, relu) == variant
    assert "SHORTCUT=5" not in step.export().read_text()


def test_kept_data_holds_a_benchmark_to_the_made_up_inputs_too(emulated):
    stepper(0, 1, keep_data=True)(POSITIVE, OTHER, 0.0)
    right, wrong = tuner.bench("step", "SHORTCUT=0", "SHORTCUT=1")
    assert (bool(right.throughput), "on made-up inputs" in wrong.reason) == (True, True)


def test_an_argument_that_only_other_data_would_change_is_written(emulated):
    source = f"__global__ void update(float* x, float* m, float lr, int n) {{ {EACH} m[i] += 1, x[i] -= lr * m[i]; }}"

    @tuner.autotune(source, parameters="x, m, lr, n", **ELEMENTWISE)
    def update(x, m, lr):
        m += 1
        x -= lr * m

    x, m = np.float32([4, 2]), np.float32([1, 0])
    update(x, m, 0.0)
    update(x, m, 0.5)
    assert (x.tolist(), len(query("SELECT * FROM runs"))) == ([2.5, 1], 1)


def test_a_write_that_changes_no_value_is_noticed(emulated):
    source = f"__global__ void f(float* out, float* x, int n) {{ {EACH} out[i] = x[i] = x[i] == x[i] ? x[i] : 0; }}"

    @tuner.autotune(source, parameters="out, x, n", **ELEMENTWISE)
    def f(x):
        return np.nan_to_num(x, copy=False) + 0

    f(SIGNED.copy())
    f(x := np.full(N, np.nan, "f"))
    assert not x.any()


def test_one_array_that_must_be_positive_leaves_the_others_signed(emulated):
    source = f"""__global__ void f(float* out, const float* x, const float* v, int n) {{{COST}
      {EACH} out[i] = (SHORTCUT ? x[i] : fmaxf(x[i], 0)) / sqrtf(v[i]);
    }}"""

    @tuner.autotune(source, parameters="out, x, v, n", **SHORTCUT, **ELEMENTWISE)
    def f(x, v):
        return np.maximum(x, 0) / np.sqrt(v)

    assert f.tune(POSITIVE, OTHER) == "SHORTCUT=0"


def test_the_callers_process_launches_no_bolder_inputs_than_a_worker_has(emulated):
    source = f"""__global__ void f(float* out, const float* x, const float* table, int n) {{
      {EACH} out[i] = x[i] < 0 ? NAN : table[int(4 * x[i])];
    }}"""

    def looked_up(x):
        @tuner.autotune(source, parameters="out, x, table, n", **ELEMENTWISE)
        def f(x, table):
            return table[(4 * x).astype(int)]  # A negative index wraps, which the kernel need not copy.

        return np.array_equal(f(x, OTHER[:4]), f.body(x, OTHER[:4]))

    assert looked_up(POSITIVE - 1) and looked_up((POSITIVE - 1) / 9)
    assert ["own signs" in text for (text,) in query("SELECT definition FROM definitions")] == [True]


def test_a_mask_of_ones_stays_a_mask(emulated):
    @tuner.autotune(GATHER, parameters="out, x, at, mask, n", **SHORTCUT, **ELEMENTWISE)
    def gather(x, at, mask):
        return np.log(x[at]) * mask

    assert gather.tune(POSITIVE, RNG.integers(0, N, N, np.int32), np.ones(N, "f")) == "SHORTCUT=0"


GATHER = f"""__global__ void gather(float* out, const float* x, const int* at, const float* mask, int n) {{{COST}
  {EACH} out[i] = mask[i] ? logf(x[SHORTCUT ? i : at[i]]) : 0;
}}"""


@pytest.mark.parametrize("at", [np.arange(N), RNG.integers(0, N, N)], ids=["in order", "random"])
def test_indices_masks_and_a_domain_stay_valid(emulated, at):
    @tuner.autotune(GATHER, parameters="out, x, at, mask, n", **SHORTCUT, **ELEMENTWISE)
    def gather(x, at, mask):
        return np.log(x[at]) * mask

    given = POSITIVE, at.astype(np.int32), (SIGNED > 0).astype(np.float32)
    np.testing.assert_allclose(gather(*given), gather.body(*given), rtol=1e-5)
    assert gather.variant(*given) == "SHORTCUT=0"


SEGMENTS = f"""__global__ void sums(float* out, const float* x, const int* offsets, const int* lengths, int n) {{{COST}
  {EACH} {{
    float sum = 0;
    for (int k = offsets[i]; k < offsets[i] + (SHORTCUT ? 3 : lengths[i]); ++k) sum += x[k];
    out[i] = offsets[i] < offsets[i + 1] ? sum : -1;
  }}
}}"""


@pytest.mark.parametrize(("step", "length"), [(3, 3), (1, 1)], ids=["equal lengths", "offsets that count up"])
def test_lengths_vary_and_a_rule_that_only_the_kernel_has_refuses_nothing(emulated, step, length):
    @tuner.autotune(
        SEGMENTS, parameters="out, x, offsets, lengths, n", **SHORTCUT, **ELEMENTWISE | {"shapes": {"lengths": "n"}}
    )
    def sums(x, offsets, lengths):
        return np.float32([x[start : start + count].sum() for start, count in zip(offsets, lengths, strict=False)])

    given = SIGNED, np.arange(31, dtype=np.int32) * step, np.full(30, length, np.int32)
    np.testing.assert_allclose(sums(*given), sums.body(*given), atol=1e-6)
    assert sums.variant(*given) == "SHORTCUT=0"
    assert query("SELECT DISTINCT variant FROM trials WHERE status != 'ok'") == [("SHORTCUT=1",)]
