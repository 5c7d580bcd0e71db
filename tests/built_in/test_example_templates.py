"""The built-in reduce and rmsnorm."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, edit
from ml_dtypes import bfloat16
from support.covering import covering
from support.emulated_variants import check_edge_cases, load
from support.exported import run_example

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.locate import shipped

SMALL = {"reduce": {"size": 50_000}, "rmsnorm": {"rows": 6, "columns": 4096}}


@pytest.mark.parametrize("name", SMALL)
def test_every_knob_value_is_right(checker, thin_guards, name):
    kernel = load_kernel(name)
    check_edge_cases(checker, kernel, list(load(checker, kernel, covering(kernel.space))), SMALL[name], share=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_they_pass_the_finals_at_any_alignment_and_export(emulated, name):
    (tuned,) = tuner.tune(name, problem=SMALL[name], budget=2, history=False, energy=False, baselines=False).tuned
    assert (list(tuned.outcomes), tuned.best.unit, dict(tuned.best.alignment)) == (["ok"], "GB/s", {})
    assert "known answer: right" in run_example(tuner.export(name, example=True, problem=SMALL[name])).stdout


@pytest.mark.slow
def test_they_compute_what_their_names_say(emulated):
    assert tuner.load("reduce")(np.arange(1001, dtype=np.float32)).tolist() == [500_500]
    x, w = np.array([[3, 4, 0, 0], [1, 1, 1, 1]], bfloat16), np.array([5, 5, 1, 2], bfloat16)
    out = tuner.load("rmsnorm")(x, w)
    assert (out.dtype, out.tolist()) == (bfloat16, [[6, 8, 0, 0], [5, 5, 1, 2]])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("reduce", "threadIdx.x < size - 4 * count", "threadIdx.x + 1 < size - 4 * count"),
        ("rmsnorm", "squares += sum_of_squares(x[at])", "squares += at + 1 < loads ? sum_of_squares(x[at]) : 0"),
        ("rmsnorm", "columns) + epsilon", "columns)"),
    ],
)
def test_their_workloads_notice_a_small_slip(emulated, name, old, new):
    folder = shutil.copytree(shipped("templates") / name, Path("copy"))
    edit(folder / f"{name}.cu", old, new)
    (row,) = tuner.bench(folder, "default", problem=SMALL[name], baselines=False)
    assert "is wrong" in row.reason


def test_the_package_has_no_word_of_them():
    files = [path for path in (TESTS.parent / "tuner").rglob("*.*") if path.suffix != ".pyc"]
    in_ptx = '"bulk", "reduce"'  # Modifiers of cp.reduce.async.bulk, which counting must know.
    texts = {path: path.read_text().replace(in_ptx, "") for path in files}
    assert [path for path, text in texts.items() if "rmsnorm" in text.lower() or '"reduce"' in text] == []


@pytest.mark.parametrize("name", ["reduce", "transpose"])
def test_a_users_kernel_or_import_of_a_built_in_name_means_theirs(emulated, toy, cli, name):
    edit(toy.rename(name) / "template.toml", "[kernels.toy]", f"[kernels.{name}]")
    assert (tuner.best(name).source, "flaw=" in tuner.best(name).variant) == ("template", True)
    tuner.bench(name, "speed=3")
    assert "flaw=none" in tuner.report().read_text()
    Path("cache.json").write_text(
        '{"device_name": "NVIDIA A100", "kernel_name": "rmsnorm", "problem_size": 8, "tune_params_keys": ["a"], '
        '"tune_params": {"a": [1]}, "objective": "time", "cache": {"1": {"a": 1, "time": 0.5}}}'
    )
    cli("import", "cache.json")
    assert tuner.best("rmsnorm").variant == "a=1"


def test_a_launch_that_starts_early_must_wait_for_the_one_before():
    folder = shutil.copytree(shipped("templates") / "reduce", Path("copy"))

    def reason(arch):
        return tuner.check(folder, "launches=2", arch=arch, header=False)[0].reason

    assert reason("sm_90") == ""
    edit(folder / "reduce.cu", "  gpu::wait_for_earlier_launch();\n", "")
    assert ("never waits for the launch before it" in reason("sm_90"), reason("sm_80")) == (True, "")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "variant"), [("reduce", "launches=2"), ("reduce", "launches=1"), ("rmsnorm", "default")]
)
def test_their_headers_are_right_on_a_gpu(cli, name, variant):
    assert "known answer: right" in cli("export", name, variant, "--verify").out
