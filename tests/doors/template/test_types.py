"""Narrow floats, vectors, structs and shapes, through every way in and out."""

import math
import re
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import TESTS, edit, query
from support.exported import nvcc, run_example
from support.on_device import OnDevice

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.model.arguments import Argument, Kind
from tuner.model.case import as_bytes
from tuner.model.elements import ELEMENT_TYPES
from tuner.model.workload import known_answer

TYPED = TESTS / "kernels/typed"
X = (1 + np.arange(6).reshape(2, 3) / 8).astype(np.float16)
SHIFT = ((1, 2, 3), (4, -5))


def gaps(checker, name, got, right, rtol=0.0, atol=0.0):
    argument = Argument("out", Kind.OUTPUT, ELEMENT_TYPES[name], rtol=rtol, atol=atol)
    buffers = [checker.allocate(array.nbytes) for array in (got, right)]
    for buffer, array in zip(buffers, (got, right), strict=True):
        checker.device.upload(buffer.data, array.view(np.uint8))
    return checker.mismatches(argument, *buffers)


@pytest.mark.parametrize("name", ["half", "bfloat16", "fp8_e4m3", "fp8_e5m2", "float", "double"])
def test_the_gpus_comparison_agrees_with_numpy(checker, name):
    dtype, rng = ELEMENT_TYPES[name].numpy(), np.random.default_rng(0)
    bits = np.frombuffer(rng.bytes(20000 * dtype.itemsize), f"u{dtype.itemsize}")
    right, got = bits.view(dtype), (bits ^ rng.integers(4, size=bits.size).astype(bits.dtype)).view(dtype)
    rtol = 2 * float(ml_dtypes.finfo(dtype).eps)
    with np.errstate(all="ignore"):
        wide_got, wide_right = got.astype(float), right.astype(float)
        wrong = ~np.isclose(wide_got, wide_right, rtol, 0, equal_nan=True)
    assert [gap.wrong for gap in gaps(checker, name, got, right, rtol)] == [wrong.sum()]
    finite = np.isfinite(wide_got) & np.isfinite(wide_right) & (wide_right != 0)
    (gap,) = gaps(checker, name, got[finite], right[finite])
    differences = np.abs(wide_got[finite] - wide_right[finite])
    assert (gap.atol, gap.rtol) == (differences.max(), (differences / np.abs(wide_right[finite])).max())


@pytest.mark.parametrize("name", ["half", "bfloat16", "fp8_e4m3", "fp8_e5m2", "float", "double"])
def test_poisons_are_nan_then_very_high_then_very_low(name):
    element = ELEMENT_TYPES[name]
    nan, high, low = (float(np.frombuffer(bytes([b]) * element.size, element.numpy())[0]) for b in element.poisons)
    most = float(ml_dtypes.finfo(element.numpy()).max)
    assert (math.isnan(nan), most / 1e5 < high <= most, -most <= low < -most / 1e5) == (True, True, True)


@pytest.mark.slow
def test_it_tunes_and_each_flaw_is_shown(emulated):
    assert tuner.tune(TYPED, problem={"rows": 40}, energy=False, profile=False).best[0].variant == "flaw=none"
    stored = dict(query("SELECT substr(variant, 6), reason FROM standings WHERE status = 'wrong'"))
    assert stored["one_integer"].endswith("The worst is cells[0].tag.")
    rows = tuner.bench(TYPED, *(f"flaw={flaw}" for flaw in stored), problem={"rows": 40}, baselines=False)
    reasons = {row.variant[5:]: row.reason for row in rows}
    assert re.search(
        r"1 numbers .* y\[\d+, 0\] = 8, where the reference has [12].\d+. atol = .* or rtol", reasons["one_bfloat"]
    )
    assert "pairs[0][1] = 0.0" in reasons["one_lane"]
    assert ("cells[0].first = " in reasons["one_field"], "rtol = 0.51 would" in reasons["one_field"]) == (True, True)
    assert "cells[0].tag = -4, where the reference has -5. No tolerance" in reasons["one_integer"]


def test_the_tolerance_that_a_failure_names_does_pass(emulated, sly):
    edit(sly / "sly.cu", "2 * in[i];", "2.001f * in[i];")
    edit(sly / "workload.py", "rng.random(job.size, np.float32)", "np.ones(job.size, np.float32)")
    atol = re.search(r"atol = (\S+)", tuner.bench(sly, "default")[0].reason)[1]
    edit(sly / "template.toml", 'kind = "output"', f'kind = "output", atol = {atol}')
    assert (float(atol) < 0.00111, tuner.bench(sly, "default")[0].reason) == (True, "")


@pytest.mark.parametrize(("value", "passes"), [("(v - v) / (v - v)", True), ("v", False), ("out[i]", False)])
def test_nan_passes_where_the_reference_has_it_and_must_be_written(emulated, sly, value, passes):
    edit(sly / "sly.cu", "out[i] = v;", f"out[i] = v < 1 ? {value} : v;")
    edit(sly / "workload.py", "np.float32(2)", 'np.where(inputs["in"] < 0.5, np.nan, 2).astype(np.float32)')
    assert (tuner.bench(sly, "default")[0].throughput is not None) is passes
    if passes:
        assert np.isnan(tuner.load(sly)(np.float32([0.25]))[0])


def test_outputs_come_back_in_their_shape_and_type(emulated):
    typed = tuner.load(TYPED)
    y, small, pairs, cells, flags = typed(X, 2, SHIFT)
    assert (y.dtype, y.tolist(), small.dtype) == (ml_dtypes.bfloat16, (2 * X.T).tolist(), ml_dtypes.float8_e4m3fn)
    assert (pairs.tolist(), flags.tolist()) == ([[2, 4], [2.375, 4.375]], [False, False])
    assert (cells.dtype, cells["shift"]["steps"].tolist()) == (typed.dtypes["cells"], [[4, -5]] * 2)
    assert typed(X.ravel(), 2, SHIFT, rows=2)[0].shape == typed(None, X, gain=2, shift=SHIFT)[0].shape == (3, 2)
    assert typed(X, 2, SHIFT, y=y)[0] is y
    for arguments, named, message in [
        ((X, 2, SHIFT), {"rows": 3, "columns": 2}, r"x has the shape \(2, 3\), and must have \(3, 2\)"),
        ((X.astype(ml_dtypes.bfloat16), 2, SHIFT), {}, "must hold float16, and holds bfloat16"),
        ((X.astype(">f2"), 2, SHIFT), {}, "big-endian"),
        ((X, 2, {"by": (1, 2, 3)}), {}, "shift is no value that Shift can hold"),
        ((X, 2), {}, "needs"),
    ]:
        with pytest.raises(tuner.BadInput, match=message):
            typed(*arguments, **named)


def test_device_arrays_tell_their_dimensions_by_their_shapes(emulated):
    typed = tuner.load(TYPED)
    layouts = {"y": ((3, 2), "<V2"), "small": ((2, 3), "|V1"), "pairs": ((2, 2), "<f4"), "cells": ((2, 32), "|u1")}
    outputs = {
        name: OnDevice(typed, bytes(64), shape=shape, typestr=typestr)
        for name, (shape, typestr) in (layouts | {"flags": ((2,), "|b1")}).items()
    }
    y = typed(OnDevice(typed, X.tobytes(), shape=(2, 3), typestr="<f2"), 2, SHIFT, **outputs)[0]
    y.device.wait(1)
    assert y.read()[:12] == (2 * X.T).astype(ml_dtypes.bfloat16).tobytes()


@pytest.mark.slow
@pytest.mark.parametrize(("flaw", "verdict"), [("none", "right"), ("one_bfloat", "WRONG"), ("one_integer", "WRONG")])
def test_the_example_judges_them(flaw, verdict):
    assert (
        f"known answer: {verdict}"
        in run_example(tuner.export(TYPED, f"flaw={flaw}", example=True, unchecked=True)).stdout
    )


@pytest.mark.slow
@pytest.mark.parametrize("split", [False, True])
def test_nvcc_builds_the_example_and_lays_every_type_out_as_we_do(split):
    folder = tuner.export(TYPED, example=True, split=split, unchecked=True)
    types = {one.c_name: one for one in ELEMENT_TYPES.values() if not one.opaque}
    types |= {f"tuned::typed_types::{one}": one for one in load_kernel(str(TYPED)).cases.structs}
    claims = (f"static_assert(sizeof({n}) == {t.size} && alignof({n}) == {t.alignment});" for n, t in types.items())
    edit(folder / "main.cu", "int main()", "\n".join([*claims, "int main()"]))
    quiet = "-D__NV_NO_VECTOR_DEPRECATION_DIAG"  # CUDA 13 prefers other names for double4 and its like.
    nvcc("-arch=sm_90", quiet, '-DDATA_FOLDER="data"', *folder.glob("*.cu"), "-o", "program")
    assert tuner.check(TYPED, "default", header=False)[0].ok


@pytest.mark.parametrize(
    ("declared", "array", "advice"),
    [
        ("uint16_t", np.float16([0.5]), 'Declare it as type = "half", or make it as np.uint16'),
        ("float", np.float64([0.1]), 'Declare it as type = "double"'),
        ("unsigned", np.int32([-1]), 'Declare it as type = "int32_t"'),
        ("bfloat16", np.float32([0.5]), "Convert it with .astype(ml_dtypes.bfloat16)"),
        ("int", np.int64([7]), "Convert it with .astype(np.int32)"),
    ],
)
def test_a_conversion_is_advised_only_if_it_keeps_the_values(declared, array, advice):
    with pytest.raises(tuner.BadInput, match=re.escape(advice)):
        as_bytes(Argument("x", Kind.INPUT, ELEMENT_TYPES[declared]), array)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"float3"', '"flaot3"', r"template.toml:\d+: structs.Shift.by: Unknown type 'flaot3'. Did you mean float3"),
        ('"int8_t[2]"', '"int8_t[0]"', "write a type such as"),
        ("Shift = {", "float4 = {", "built-in type"),
        ('type = "half",', 'type = "half", count = 3,', "and then no count"),
        ('type = "int16_t"', 'type = "int2"', "a dimension is one whole number"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    copy = Path(shutil.copytree(TYPED, tmp_path / "copy"))
    edit(copy / "template.toml", old, new)
    with pytest.raises(tuner.BadInput, match=message):
        load_kernel(str(copy))


def test_check_sizes_are_less_work_than_the_problem(tmp_path):
    copy = Path(shutil.copytree(TYPED, tmp_path / "copy"))
    edit(copy / "template.toml", "{ default = 40 }", "{ default = 512, multiple_of = 64 }")
    edit(copy / "template.toml", "{ default = 24, min = 1,", "{ default = 512, min = 16, multiple_of = 16,")
    kernel = load_kernel(str(copy))
    workload = kernel.workload()
    problems = [case.problem for case in workload.edge_cases(kernel.problem(), np.random.default_rng(0))]
    assert (len(problems), known_answer(workload).problem) == (4, problems[0])
    assert max(map(workload.work, problems)) <= workload.work(kernel.problem()) / 4
    assert all(one.values["rows"] // 64 % 2 == one.values["columns"] // 16 % 2 == 1 for one in problems)


@pytest.mark.gpu
def test_on_a_gpu_and_with_pytorch():
    torch = pytest.importorskip("torch")
    assert tuner.tune(TYPED, energy=False, profile=False).tuned[0].outcomes == {"ok": 1, "wrong": 4}
    y, small, *_ = tuner.load(TYPED)(torch.from_numpy(X).cuda(), 2, SHIFT)
    assert (y.dtype, y.tolist(), small.dtype) == (torch.bfloat16, (2 * X.T).tolist(), torch.float8_e4m3fn)
