"""What only a real GPU can show."""

import os

import numpy as np
import pytest
from conftest import edit
from covering import covering
from exported import Exported, arguments_of, find_nvcc

import tuner
from tuner.device.case import Case
from tuner.device.checks import Checker
from tuner.device.session import checks_program
from tuner.jit.nvrtc import Nvrtc
from tuner.nsight.ncu import find_ncu
from tuner.spec.catalog import load_kernel
from tuner.spec.workload import Workload

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]


@pytest.fixture(scope="module")
def checker():
    from tuner.device.cuda import CudaDevice

    device = CudaDevice(0)
    return Checker(device, Nvrtc().compile(checks_program(device.gpu.arch.name)))


@pytest.mark.parametrize("name", ["aes128-ctr", "aes128-ecb"])
def test_every_pair_of_knob_values_is_right(name, checker):
    kernel, arch = load_kernel(name), checker.device.gpu.arch
    fitting = [v for v in covering(kernel.space) if not arch.misfit(kernel.threads(v), kernel.shared_bytes(v))]
    rows = tuner.bench(name, *map(str, fitting), size="4MiB")
    assert [(row.variant, row.reason) for row in rows if row.throughput is None] == []


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("one_bit", "is wrong in 1 bytes"),
        ("skips_last", "is wrong in 4 bytes"),
        ("past_the_end", "bytes outside 'out'"),
        ("into_input", "wrote into the input 'in'"),
        ("crash", "CUDA_ERROR_"),
    ],
)
def test_a_flawed_variant_costs_one_trial(toy, flaw, reason):
    flawed, sound = tuner.bench(toy, f"flaw={flaw}", "flaw=none", size=100_000)
    assert flawed.throughput is None
    assert reason in flawed.reason
    assert sound.throughput > 0


def test_a_spin_times_out_and_the_next_variant_runs(toy, monkeypatch):
    monkeypatch.setenv("TUNER_TRIAL_TIMEOUT", "2")
    stuck, sound = tuner.bench(toy, "flaw=hang", "flaw=none")
    assert "hung" in stuck.reason
    assert sound.throughput > 0


def test_parameters_that_do_not_match_the_kernel_are_refused(toy):
    edit(toy / "template.toml", '"in", "out", "size"]', '"in", "out"]')
    with pytest.raises(tuner.BadInput, match=r"takes parameters of \[8, 8, 8\]"):
        tuner.bench(toy, "flaw=none")


@pytest.mark.skipif(not find_nvcc(), reason="no nvcc")
@pytest.mark.parametrize("name", ["aes128-ctr", "aes128-ecb", "transpose"])
def test_the_header_is_right_at_awkward_sizes(name, checker):
    kernel = load_kernel(name)
    function = Exported.on_gpu(kernel, tuner.export(name).resolve(), checker.device.gpu.arch.name)
    workload, rng = Workload(kernel), np.random.default_rng(7)
    cases = workload.edge_cases(kernel.problem(), rng)
    roomy = min(checker.device.free_memory() / 3, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")) > 5 * 2**30
    if name == "aes128-ctr" and roomy:
        cases.append((kernel.problem({"size": 2**32 + 2**20 + 5}), {}))
    for problem, fixed in cases:
        inputs = workload.inputs(problem, rng, fixed)
        case = Case(checker, workload, problem, inputs)
        case.poison()
        assert function(*arguments_of(kernel, case, inputs)) == 0
        case.compare()
        case.release()


@pytest.mark.skipif(not find_ncu(), reason="no ncu")
def test_padding_removes_the_transposes_bank_conflicts():
    try:
        result = tuner.profile("transpose", "padding=1", "unpadded", problem="rows=1024,columns=1024")
    except tuner.TunerError as error:
        if "ERR_NVGPUCTRPERM" not in str(error):
            raise
        pytest.skip("counters are forbidden")
    padded, unpadded = result.profiles
    assert padded.bank_conflicts == 0
    assert unpadded.bank_conflicts == 31 * unpadded.shared_loads
