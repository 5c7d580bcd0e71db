"""Kernels with wmma and wgmma. The emulator has neither, so with no GPU they are only compiled."""

import numpy as np
import pytest
from conftest import copy_of

import tuner


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), [("wmma", "sm_90"), ("wgmma", "sm_90a")])
def test_they_compile_and_so_do_their_headers(name, target):
    assert [(row.arch, row.header) for row in tuner.check(copy_of(name), arch="sm_90")] == [(target, True)]


@pytest.mark.gpu
def test_a_wmma_gemm(cli):
    (tuned,) = tuner.tune(folder := copy_of("wmma"), settings=["MINB=1", "WX=2", "WY=2"], energy=False).tuned
    assert (tuned.best.unit, list(tuned.outcomes)) == ("TFLOP/s", ["ok"])
    a, b = np.eye(64, dtype=np.float16), np.arange(128 * 64, dtype=np.float16).reshape(128, 64)
    assert np.array_equal(tuner.load(folder)(a, b, K=64).reshape(64, 128), b.T)
    assert "known answer: right" in cli("export", folder, "--verify").out


@pytest.mark.gpu
def test_a_wgmma_kernel(cli):
    if tuner.check(folder := copy_of("wgmma"), header=False)[0].arch != "sm_90a":
        pytest.skip("only Hopper has wgmma")
    assert tuner.tune(folder, energy=False).tuned[0].outcomes == {"ok": 3}
    assert tuner.load(folder)(np.ones(5, np.float32)).tolist() == [2] * 5
    assert "known answer: right" in cli("export", folder, "--verify").out
