"""Cooperative launches and clusters. The emulator runs one block at a time, so here they are only compiled."""

import json

import numpy as np
import pytest
from conftest import copy_of, edit

import tuner
from tuner.doors.template.catalog import load_kernel

GRID = 'grid = ["ceil_div(size, threads)"]'


@pytest.fixture
def together():
    return copy_of("together")


@pytest.mark.slow
def test_a_grid_barrier_needs_its_declaration(together):
    def reasons():
        return [row.reason for row in tuner.check(together, "method=whole_grid", "method=clusters", header=False)]

    assert reasons() == ["", ""]
    edit(together / "template.toml", "cooperative = true", "")
    undeclared, other = reasons()
    assert ("across_the_grid synchronizes the whole grid" in undeclared, other) == (True, "")
    assert "`cooperative = true`" in undeclared
    edit(together / "together.cu", "  grid.sync();", "  if (grid.is_valid()) grid.sync();")
    assert reasons() == ["", ""]


@pytest.mark.slow
def test_check_warns_of_a_cluster_that_is_not_declared(together, cli):
    assert "Warning" not in cli("check", together, "method=clusters", "--no-header").out
    edit(together / "template.toml", 'cluster = ["blocks"]', "")
    assert "Give it `cluster = [N]`" in cli("check", together, "method=clusters", "--no-header").out


@pytest.mark.slow
def test_a_failure_names_the_declaration_that_may_be_missing(emulated, toy, monkeypatch):
    monkeypatch.setenv("TUNER_TRIAL_TIMEOUT", "2")
    edit(toy / "toy.cu", "__global__", "__device__ volatile int arrived;\n__global__")
    assert "needs `cooperative = true`" in tuner.bench(toy, "flaw=hang")[0].reason
    edit(toy / "toy.cu", "__global__", "#ifdef __CUDACC__\nauto all = cg::this_cluster;\n#endif\n__global__")
    assert "`cluster = [N]`" in tuner.bench(toy, "flaw=one_bit")[0].reason


@pytest.mark.parametrize(
    ("declared", "arch", "reason"),
    [
        ("cooperative = true", "sm_90", "has 16 blocks, but only 6 are resident at once"),
        ("cluster = [3]", "sm_90", "(16, 1, 1), is no multiple of its cluster, (3, 1, 1)"),
        ("cluster = [2]", "sm_80", "runs in clusters, which sm_80 does not have"),
        ("cluster = [1, 1]", "sm_80", ""),
    ],
)
def test_a_grid_that_cannot_be_launched_so_is_refused_with_its_figures(
    emulated, toy, monkeypatch, declared, arch, reason
):
    monkeypatch.setenv("EMULATOR_ARCH", arch)
    before = load_kernel(str(toy))
    edit(toy / "template.toml", GRID, f"{GRID}\n{declared}")
    (row,) = tuner.bench(toy, "threads=64")
    assert (reason in row.reason, row.throughput is None) == (True, bool(reason))
    assert not load_kernel(str(toy)).is_current(before.fingerprint)


@pytest.mark.slow
def test_a_manifest_says_how_to_launch(together):
    def manifest(variant):
        found = json.loads(
            tuner.export(together, variant, format="cubin", arch="sm_90", unchecked=True)
            .with_suffix(".json")
            .read_text()
        )
        return found["cooperative"], found["cluster"]

    assert [manifest("default"), manifest("method=clusters,blocks=16")] == [(True, None), (False, [16, 1, 1])]


@pytest.mark.slow
def test_nvcc_builds_their_headers(together):
    assert [row.header for row in tuner.check(together, "method=whole_grid", "method=clusters")] == [True, True]


@pytest.mark.gpu
@pytest.mark.parametrize("variant", ["method=whole_grid", "method=clusters,blocks=16"])
def test_on_a_gpu(together, cli, variant):
    assert tuner.tune(together, settings=variant, energy=False).tuned[0].outcomes == {"ok": 2}
    x = np.arange(300_001, dtype=np.int32)
    assert np.array_equal(tuner.load(together, variant)(x), x[::-1])
    assert "known answer: right" in cli("export", together, variant, "--verify").out


@pytest.mark.gpu
def test_a_gpu_fails_an_undeclared_cluster_and_says_why(together):
    edit(together / "template.toml", 'cluster = ["blocks"]', "")
    assert "`cluster = [N]`" in tuner.bench(together, "method=clusters")[0].reason
