"""CuPy and PyTorch in a template: as its reference, and as baselines beside the winner."""

import shutil
import sys
from pathlib import Path

import pytest
from conftest import edit, query
from emulator.device import LIBRARY_CALL_NS
from support.gpu_baseline import (
    BASELINES,
    fake_cupy,  # noqa: F401  (a fixture)
)

import tuner
from tuner.locate import shipped

ONE = {"settings": ["flaw=none", "speed=3", "shared_kib=0", "threads=64"], "energy": False, "profile": False}


@pytest.fixture
def compared(emulated, toy):
    (toy / "baselines.py").write_text(BASELINES)
    return toy


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.mark.slow
def test_a_library_is_timed_as_variants_are_and_stands_beside_the_winner(compared, fake_cupy, cli):  # noqa: F811
    (tuned,) = tuner.tune(compared, **ONE).tuned
    (library,) = tuned.baselines
    assert (library.library, library.time_ns) == ("cupy 0.1", LIBRARY_CALL_NS)
    page, lead = tuned.files[0].read_text(), LIBRARY_CALL_NS / tuned.best.time_ns
    assert all(text in page for text in ("the speed of &lt;b&gt;CuPy", f"{lead:.3f}x", "cupy 0.1"))
    assert "The same job on the CPU" not in page
    tuner.tune(compared, **ONE)
    assert query("SELECT count(*) FROM baselines") == [(1,)]
    rows = cli("bench", compared, "speed=3", "--json").json
    assert [(row["on"], row["variant"], row["time_ns"]) for row in rows[1:]] == [("gpu", "", LIBRARY_CALL_NS)]


@pytest.mark.parametrize("top", ["", "import cupy\n"])
def test_a_missing_library_gets_a_row_that_says_so(compared, no_cupy, cli, top):
    edit(compared / "baselines.py", "def run", f"{top}def run")
    shown = cli("tune", compared, *(f"--set={one}" for one in ONE["settings"]), "--no-energy", "--no-profile")
    assert "is not run: cupy is not installed" in shown.out
    assert "cupy is not installed" in tuner.report(compared).read_text()
    assert "not run" in cli("bench", compared, "speed=3").out


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("+ 1}", "+ 2}", "'out' is wrong in"),
        ('{"out":', '{"other":', "gives no 'out'"),
        ("job.size", "job.sise", "baselines.py:3: the baseline '<b>CuPy' failed: AttributeError"),
        ('    return {"out"', "    inputs['in'] *= 2\n    return {\"out\"", "wrote into the input 'in'"),
    ],
)
def test_a_wrong_one_gets_no_time_and_is_tried_again(compared, fake_cupy, old, new, reason):  # noqa: F811
    edit(compared / "baselines.py", old, new)
    (library,) = tuner.tune(compared, **ONE).tuned[0].baselines
    assert (library.throughput, reason in library.reason) == (None, True)
    (compared / "baselines.py").write_text(BASELINES)
    assert [one.time_ns for one in tuner.tune(compared, **ONE).tuned[0].baselines] == [LIBRARY_CALL_NS]


def test_an_unknown_library_is_named(compared, cli):
    edit(compared / "baselines.py", '"gpu": "cupy"', '"gpu": "pytorch"')
    assert "Unknown GPU library 'pytorch'. Did you mean torch" in cli("bench", compared, "speed=3", status=2).err


def test_with_no_gpu_check_passes_over_a_workload_that_needs_one(toy, no_cupy, cli):
    edit(
        toy / "workload.py",
        "import numpy as np",
        "import numpy as np\nraise RuntimeError('No CUDA GPUs are available')",
    )
    assert "the workload is not tried" in cli("check", toy, "--no-header").out


ON_THE_GPU = {
    "torch": """
import torch
def inputs(job, rng):
    seeded = torch.Generator("cuda").manual_seed(int(rng.integers(2**31)))
    x = torch.randn(job.rows, job.columns, device="cuda", dtype=torch.bfloat16, generator=seeded)
    return {"x": x, "w": torch.full((job.columns,), 2.0, device="cuda", dtype=torch.bfloat16)}
def reference(job, inputs):
    return {"out": torch.nn.functional.rms_norm(inputs["x"], (job.columns,), inputs["w"], 1e-6)}
""",
    "cupy": """
import cupy
import numpy as np
def inputs(job, rng):
    return {"x": cupy.asarray(rng.integers(-9, 9, job.size).astype(np.float32))}
def reference(job, inputs):
    return {"total": inputs["x"].sum()}
""",
}


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("library", "name", "problem"), [("torch", "rmsnorm", "rows=64"), ("cupy", "reduce", "size=1Mi")]
)
def test_real_references_and_baselines(cli, library, name, problem):
    pytest.importorskip(library)
    folder = shutil.copytree(shipped("templates") / name, Path("own"))
    (folder / "workload.py").write_text(ON_THE_GPU[library])
    cli("check", folder, "--no-header")
    (tuned,) = tuner.tune(folder, problem=problem, budget=2, energy=False, profile=False).tuned
    assert (list(tuned.outcomes), [one.reason for one in tuned.baselines if library in one.library]) == (["ok"], [""])
    assert tuner.load(folder, problem=problem).variant == tuned.best.variant
    assert "known answer: right" in cli("export", folder, "--problem", problem, "--verify").out
