"""@tuner.autotune, on NumPy's arrays."""

import ctypes
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from conftest import query
from ml_dtypes import bfloat16
from support.decorated import BODY_CALLS, EACH, ELEMENTWISE, FLAWED, OPTIONS, SOURCE, arrays, scaler
from support.exported import Exported, nvcc

import tuner
from tuner.api import choose
from tuner.process import child_environment
from tuner.workspace import Workspace

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def runs():
    return [kind for (kind,) in query("SELECT kind FROM runs ORDER BY id")]


def is_right(scale, *shape):
    x, w = arrays(*shape)
    return np.array_equal(scale(x, w), 2 * x * w)


def test_the_first_call_tunes_and_later_ones_just_launch(emulated, capsys):
    scale, (x, w) = scaler(), arrays()
    assert is_right(scale)
    said = capsys.readouterr().err
    assert all(part in said for part in ("x float32[4, 64]", "SPEED=2", "and the body", "the best of 2 variants"))
    later = scaler()  # As in another process, where it meets the body once more.
    later(x, w, 2.5)
    scale(x, w, 2.5)
    BODY_CALLS.clear()
    for function in (scale, later):
        assert np.array_equal(function(w=w, x=x + 1, factor=3.5), 3.5 * (x + 1) * w)
    assert (BODY_CALLS, runs(), capsys.readouterr().err) == ([], ["tune"], "")
    assert (scale.__name__, scale.variant(x, w), scale.variant(x[1:], w)) == ("scale", "BLOCK=32,SPEED=2,FLAW=0", None)


@pytest.mark.slow
def test_a_close_shape_is_only_checked_and_a_far_one_starts_from_it(emulated):
    scale = scaler(knobs=OPTIONS["knobs"] | {"SPEED": [1, 3, 4, 2]})
    assert [is_right(scale, *shape) for shape in ((4, 64), (5, 70))] == [True, True]
    assert is_right(scaler(knobs=OPTIONS["knobs"] | {"SPEED": [1, 3, 4, 2]}, budget=1), 40, 64)
    assert runs() == ["tune", "bench", "tune"]
    assert query("SELECT DISTINCT variant FROM trials WHERE run > 1") == [("BLOCK=32,SPEED=2,FLAW=0",)]


@pytest.mark.slow
def test_a_variant_that_is_wrong_at_one_shape_serves_another_but_no_header(emulated, capsys):
    scale = scaler(knobs=FLAWED)
    shapes = [(4, 64), (4, 70), (40, 64)]
    assert all(is_right(scale, *shape) for shape in shapes)
    assert "of which 1 failed" in capsys.readouterr().err
    assert [scaler(knobs=FLAWED).variant(*arrays(*shape))[-1] for shape in shapes] == ["1", "0", "1"]
    assert "Variant 0, for sm_90: BLOCK=32,SPEED=2,FLAW=0" in scale.export().read_text()


@pytest.mark.slow
def test_an_edit_of_the_source_or_the_body_is_checked_anew(emulated):
    def made(offset):
        @tuner.autotune(f"__global__ void f(int* out, const int* x, int n) {{ {EACH} out[i] = x[i] + 1; }}",
                        parameters="out, x, n", **ELEMENTWISE)  # fmt: skip
        def f(x):
            return x + offset

        return f

    assert made(1)(np.int32([1, 2])).tolist() == [2, 3]
    with pytest.raises(tuner.TunerError, match="1 of 1 ended as wrong"):
        made(2)(np.int32([1, 2]))
    assert is_right(scaler()) and is_right(scaler(f"// A comment.\n{SOURCE}"))
    assert is_right(scaler(SOURCE.replace("* w[i]", "* (w[i])")))
    assert runs() == ["tune"] * 4


def test_where_it_may_not_tune_the_body_runs_with_one_warning(emulated, monkeypatch):
    assert is_right(scaler())
    for variable in ("TUNER_NO_TUNING", "EMULATOR_CAPTURING"):
        with monkeypatch.context() as patch:
            scale = scaler()
            assert is_right(scale)
            patch.setenv(variable, "1")
            BODY_CALLS.clear()
            with pytest.warns(UserWarning, match="has not been checked for x .5, 64.") as caught:
                assert all(is_right(scale, rows) for rows in (4, 5, 6, 5))
            assert (len(caught), caught[0].filename, BODY_CALLS) == (1, __file__, [(5, 64), (6, 64), (5, 64)])
    assert runs() == ["tune"]


def test_a_stored_variant_is_not_captured_before_it_has_met_the_body(emulated, monkeypatch):
    assert is_right(scaler())
    monkeypatch.setenv("EMULATOR_CAPTURING", "1")
    BODY_CALLS.clear()
    with pytest.warns(UserWarning, match="capture"):
        assert is_right(scaler())
    assert BODY_CALLS == [(4, 64)]


def test_a_shape_that_was_met_in_a_capture_is_tuned_afterwards(emulated, monkeypatch):
    scale = scaler()
    monkeypatch.setenv("EMULATOR_CAPTURING", "1")
    with pytest.warns(UserWarning, match="capture"):
        is_right(scale)
    monkeypatch.delenv("EMULATOR_CAPTURING")
    assert (is_right(scale), runs()) == (True, ["tune"])


def test_with_no_gpu_it_says_so_unless_tuning_is_forbidden(monkeypatch):
    with pytest.raises(tuner.TunerError, match="scale needs a GPU"):
        is_right(scaler())
    monkeypatch.setenv("TUNER_NO_TUNING", "1")
    with pytest.warns(UserWarning, match="TUNER_NO_TUNING"):
        assert is_right(scaler())
    assert not list(Path().iterdir())


def test_a_user_may_opt_out_of_checks(emulated):
    scale = scaler(knobs=FLAWED, check_each_shape=False)
    assert [is_right(scale, *shape) for shape in ((4, 64), (40, 32))] == [True, True]
    assert (scale.variant(*arrays(4, 64))[-1], runs()) == ("1", ["tune"])


def test_tune_takes_in_new_knob_values(emulated):
    assert is_right(scaler(knobs=OPTIONS["knobs"] | {"SPEED": [1]}))
    scale = scaler()
    assert ["SPEED=2" in one for one in (scale.variant(*arrays()), scale.tune(*arrays()))] == [False, True]
    assert "SPEED=2" in scaler().variant(*arrays())


def test_several_outputs_and_an_argument_that_is_changed_in_place(emulated):
    source = f"""__global__ void step(double* x, long* total, bool* big, long long by, int n) {{
      {EACH} x[i] += by, big[i] = x[i] > 2 * by, *total += 1;
    }}"""

    @tuner.autotune(
        source, parameters="x, total, big, by, n", outputs=["big", "total"], fill={"total": 0}, **ELEMENTWISE
    )
    def step(x, by):
        x += by
        return x > 2 * by, x, np.int64(x.size)

    whole = np.arange(12.0).reshape(2, 6)
    big, same, total = step(x := whole[:, ::2], 4)
    assert (big.tolist(), same is x, repr(total)) == ([[False] * 3, [True] * 3], True, "np.int64(6)")
    assert whole[0].tolist() == [4, 1, 6, 3, 8, 5]
    assert (step(x, 2**40)[1][0, 0], runs()) == (4 + 2**40, ["tune"])


def test_a_function_that_returns_nothing(emulated):
    @tuner.autotune(f"__global__ void relu(float* x, int n) {{ {EACH} x[i] = x[i] < 0 ? 0 : x[i]; }}",
                    parameters="x, n", **ELEMENTWISE)  # fmt: skip
    def relu(x):
        np.maximum(x, 0, out=x)

    x = np.float32([-1, 2])
    assert (relu(np.float32([1, 2])), relu(x), x.tolist()) == (None, None, [0, 2])


@pytest.mark.slow
def test_each_type_is_tuned_and_the_source_can_name_it(emulated):
    source = (
        f"template <class T> __global__ void twice(T* out, const T* x, int n) {{ {EACH} out[i] = 2 * float(x[i]); }}"
    )

    @tuner.autotune(source, entry="twice<TYPE_x>", parameters="out, x, n", **ELEMENTWISE)
    def twice(x):
        return x + x

    for dtype in (bfloat16, np.float16, np.int16):
        assert (twice(np.array([1, 3], dtype)).dtype, twice(np.array([4, 3], dtype)).tolist()) == (dtype, [8, 6])
    assert (twice(np.zeros(0, np.int16)).shape, runs()) == ((0,), ["tune"] * 3)


def test_a_scalar_that_decides_the_outputs_shape_counts_as_a_shape(emulated):
    source = "__global__ void head(int* out, const int* x, int k) { for (int i = 0; i < k; ++i) out[i] = x[i]; }"

    @tuner.autotune(source, parameters="out, x, k", block=32, grid=1)
    def head(x, k):
        return x[:k].copy()

    assert [head(np.int32([5, 6, 7]), k).tolist() for k in (3, 2, 3)] == [[5, 6, 7], [5, 6], [5, 6, 7]]
    assert runs() == ["tune", "bench"]


@pytest.mark.slow
def test_what_only_the_body_sees_is_checked_for_each_value(emulated):
    @tuner.autotune(f"__global__ void f(int* out, const int* x, int n) {{ {EACH} out[i] = -x[i]; }}",
                    parameters="out, x, n", **ELEMENTWISE)  # fmt: skip
    def f(x, negate=True):
        return -x if negate else x + 0

    assert f(np.int32([1])) == -1
    with pytest.raises(tuner.TunerError, match="wrong"):
        f(np.int32([1]), negate=False)
    with pytest.warns(UserWarning, match="arrays of zeros"):
        assert f(np.int32([0, 0])).tolist() == [0, 0]
    assert f.variant(np.int32([0, 0])) is None


def test_a_body_that_advances_an_index_is_timed_within_bounds_and_overlaps_take_the_body(emulated):
    source = f"__global__ void push(int* x, int* at, int n) {{ {EACH} if (i == 0) x[at[0]] += 7, at[0] += 1; }}"

    @tuner.autotune(source, parameters="x, at, n", as_given="at", **ELEMENTWISE)
    def push(x, at):
        index = at[0]
        at += 1
        x[index] *= 2 if np.may_share_memory(x, at) else 1
        x[index] += 7

    x, at = np.int32([0, 1, 2]), np.int32([1])
    push(x, at)
    assert (x.tolist(), at.tolist()) == ([0, 8, 2], [2])
    push(x, x[:1])
    assert x.tolist() == [9, 8, 2]


def test_a_scalar_of_another_type_may_change_the_results(emulated):
    scale, (x, w) = scaler(), arrays()
    assert scale(x, w, 2.5).dtype == np.float32
    with pytest.raises(tuner.TunerError, match="out holds float64"):
        scale(x, w, np.float64(2.5))
    assert "SPEED=2" in scale.export().read_text()


def test_an_optional_array_may_be_none(emulated):
    source = f"""__global__ void shift(float* out, const float* x, const TYPE_bias* bias, int n) {{
      {EACH} out[i] = 2 * x[i] + (bias ? bias[i] : 0);
    }}"""

    @tuner.autotune(source, parameters="out, x, bias, n", **ELEMENTWISE | {"shapes": {"x": "n", "bias": "n"}})
    def shift(x, bias=None):
        return 2 * x if bias is None else 2 * x + bias

    x = np.float32([3, 1, 2])
    assert (shift(x, x).tolist(), shift(x).tolist()) == ([9, 3, 6], [6, 2, 4])
    assert (runs(), tuner.load("shift")(x=x).tolist()) == (["tune"] * 2, [6, 2, 4])
    header, out = shift.export().resolve(), np.zeros(3, "f")
    header.write_text(
        header.read_text() + 'extern "C" int run(float* x, float* out) { return tuned::shift(x, out, 3); }'
    )
    run = Exported.emulated(choose.tunable("shift", Workspace.at(".")), header).library.run
    assert (run(*(ctypes.c_void_p(one.ctypes.data) for one in (x, out))), out.tolist()) == (0, [6, 2, 4])


def test_the_body_may_be_a_partial_or_a_bound_method(emulated):
    class Scaler:
        def scale(self, x, w, factor):
            return factor * x * w

    x, w = arrays()
    fixed = tuner.autotune(SOURCE, **OPTIONS)(partial(Scaler.scale, None, factor=0.5))
    bound = tuner.autotune(SOURCE, **OPTIONS)(Scaler().scale)
    assert np.array_equal(fixed(x, w), 0.5 * x * w) and np.array_equal(partial(bound, w=w)(x, factor=3), 3 * x * w)
    assert (fixed.name, bool(fixed.variant(x, w)), bool(bound.variant(x, w, 3))) == ("scale", True, True)


def test_arrays_with_arithmetic_of_their_own_take_the_body(emulated):
    x, w = arrays()
    assert scaler()(np.ma.masked_less(x, 0.5), w).mask.tolist() == (x < 0.5).tolist()
    assert not Path("results").exists()


def test_rules_and_shared_memory_may_use_the_dimensions(emulated):
    scale = scaler(knobs=FLAWED, rules=["FLAW < 2", "FLAW == 0 or columns % 32 == 0"], shared_bytes="1000 * columns")
    assert is_right(scale, 4, 64) and is_right(scale, 4, 70)
    assert query("SELECT DISTINCT status, shared_bytes FROM trials") == [("ok", 64_000), ("ok", 70_000)]


@pytest.mark.slow
def test_it_gives_its_report_and_a_header_for_any_size(emulated, cli):
    Path("scale.cu").write_text(SOURCE.replace("\n", "\r\n"), encoding="utf-8-sig")
    scale = scaler("scale.cu")
    with pytest.raises(tuner.BadInput, match="no results yet"):
        scale.report()
    assert is_right(scale) and is_right(scale, 40, 64)
    report = scale.report().read_text()
    assert all(part in report for part in ("rows=4,columns=64", "rows=40,columns=64", "body"))
    assert "rows=4,columns=64" in cli("best", "scale", "--problem", "rows=5").out
    header, (x, w), out = (
        scale.export().resolve(),
        (np.ones((3, 8), np.float32), np.ones(8, np.float32)),
        np.zeros(24, "f"),
    )
    caller = 'extern "C" int run(float* x, float* w, float* out) { return tuned::scale(x, w, 5, out, 3, 8); }'
    header.write_text(header.read_text() + caller)
    run = Exported.emulated(choose.tunable("scale", Workspace.at(".")), header).library.run
    assert (run(*(ctypes.c_void_p(one.ctypes.data) for one in (x, w, out))), set(out)) == (0, {5})


@pytest.mark.slow
def test_nvcc_builds_its_header(emulated):
    scale = scaler()
    assert is_right(scale)
    Path("main.cu").write_text(f'#include "{scale.export()}"\nauto function = tuned::scale;\n')
    nvcc("-c", "main.cu", "-o", "main.o")
    assert Path("main.o").stat().st_size


@pytest.mark.slow
def test_the_ranks_of_a_job_share_one_tuning(emulated):
    code = "from support.decorated import *; x, w = arrays(); assert np.array_equal(scaler()(x, w), 2 * x * w)"
    ranks = [subprocess.Popen([sys.executable, "-c", code], env=child_environment()) for _ in range(3)]
    assert ([rank.wait() for rank in ranks], runs()) == ([0] * 3, ["tune"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "missing.cu"}, "Cannot read .*missing.cu"),
        ({"grid": "row"}, "grid: Unknown name 'row'. Did you mean rows"),
        ({"grid": lambda meta: 1}, "grid takes numbers or expressions"),
        ({"block": "columns"}, "block: Unknown name 'columns'"),
        ({"parameters": ["out", "X"]}, "parameters: Unknown name 'X'"),
        ({"shapes": {"y": "rows"}}, "Unknown argument 'y'"),
        ({"knobs": OPTIONS["knobs"] | {"VEC": [1, 2]}}, "uses the knob VEC"),
        ({"knobs": {"BLOCK": 32}}, "must be a list"),
        ({"knobs": {"BLOCK": ["1; oops"]}}, "no number or word"),
        ({"budget": "soon"}, "Cannot use the budget"),
        ({"rtol": -1}, "rtol must be"),
        ({"as_given": "y"}, "as_given: Unknown argument 'y'"),
        ({"backward": "scale_backward"}, "backward must be a function"),
        ({"flags": "-a b"}, "not one plain flag"),
    ],
)
def test_a_mistake_in_the_decorator_is_named_at_once(options, message):
    with pytest.raises(tuner.BadInput, match=message):
        scaler(**options)


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({}, (np.ones((2, 2, 2), "f"), np.ones(2, "f")), r'To fold leading axes .* "\*rows, columns"'),
        ({"shapes": {"x": "rows, columns", "w": "columns"}}, (arrays()[0], np.ones(1, "f")), r"must have \(64,\)"),
        ({}, (*arrays(), np.ones(1, "f")), "takes no pointer where `parameters` has factor"),
        ({}, (*arrays(), [2.0]), "factor must be an array or a number, not list"),
        ({}, (arrays()[0], 1.0), "takes a pointer where `parameters` has w"),
        ({}, [one.astype(complex) for one in arrays()], "complex128, which is not supported"),
        ({}, [one.astype(float) for one in arrays()], "holds float64, and the kernel takes a pointer to float"),
        ({"parameters": "out, x, w, columns"}, arrays(), "scale has 5 parameters"),
        ({"entry": "scal"}, arrays(), "The kernel scal does not compile"),
        ({"rules": "columns > 64"}, arrays(), "No variant of scale takes rows=4,columns=64"),
    ],
)
def test_a_call_that_cannot_work_says_why(emulated, options, given, message):
    with pytest.raises(tuner.TunerError, match=message):
        scaler(**options)(*given)
