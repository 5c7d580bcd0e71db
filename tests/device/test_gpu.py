"""What only a real GPU can show."""

import os
import zlib

import numpy as np
import pytest
from conftest import edit
from support.covering import covering
from support.exported import Exported

import tuner
from tuner.compile.nvcc import find_nvcc
from tuner.compile.nvrtc import Nvrtc
from tuner.device.checks import Checker
from tuner.device.session import checks_program
from tuner.doors.template.catalog import builtin_kernels, load_kernel

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]


@pytest.fixture(scope="module")
def checker():
    from tuner.device.cuda import CudaDevice

    device = CudaDevice(0)
    return Checker(device, Nvrtc().compile(checks_program(device.gpu.arch.name)))


@pytest.mark.parametrize("name", [name for name in builtin_kernels() if name != "transpose"])
def test_every_knob_value_is_right(name, checker):
    kernel, arch = load_kernel(name), checker.device.gpu.arch
    chosen = covering(kernel.space, zlib.crc32(name.encode()), pairs=name == "aes128-ctr")
    fitting = [v for v in chosen if not arch.misfit(kernel.threads(v), kernel.shared_bytes(v))]
    problem = "count=4Ki" if name.startswith("sha") else "keys=64Ki" if "search" in name else "size=1MiB"
    problem += ",size=1MiB" if name.endswith("mixed") else ""
    problem += ",length=1409" if "batch" in name else ""
    problem += ",block_length=4KiB" if name.startswith("parallelhash") else ""
    problem = {"rmsnorm": "rows=64", "aes128-chain": "steps=100"}.get(name, problem)
    rows = tuner.bench(name, *map(str, fitting), problem=problem, baselines=False)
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
@pytest.mark.parametrize(
    "name",
    [
        *("aes128-ctr", "aes192-cbc-decrypt", "aes256-xts", "aes256-search", "sha3-256", "shake128-mixed", "transpose"),
        *("aes128-gcm", "aes256-gcm-decrypt", "aes192-gcm-batch", "aes128-gcm-batch-decrypt"),
    ],
)
def test_the_header_is_right_at_awkward_sizes(name, checker):
    kernel = load_kernel(name)
    function = Exported.on_gpu(kernel, tuner.export(name).resolve(), checker.device.gpu.arch.name)
    workload, rng = kernel.workload(), np.random.default_rng(7)
    cases = list(workload.edge_cases(kernel.problem(), rng))
    roomy = min(checker.device.free_memory() / 3, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")) > 5 * 2**30
    if name in ("aes128-ctr", "aes256-xts", "aes128-gcm") and roomy:
        cases.append(workload.case(kernel.problem({"size": 2**32 + 2**20 + 21, "sector_size": 2**16}), rng))
    for case in cases:
        function.check(checker, case)


def profiles(*arguments, **options):
    """By ncu, or by counting where it is missing or refused."""
    return tuner.profile(*arguments, **options).profiles


def test_padding_removes_the_transposes_bank_conflicts():
    padded, unpadded = profiles("transpose", "padding=1", "unpadded", problem="rows=1024,columns=1024")
    assert padded.bank_conflicts == 0
    assert unpadded.bank_conflicts == 31 * unpadded.shared_loads


def test_the_presets_have_the_wavefronts_of_tezcans_table_7():
    found = profiles("aes128-search", "tezcan2021-1", "tezcan2021-2", "tezcan2021-3", problem="keys=1Gi")
    assert [counters.wavefronts_per_load for counters in found] == pytest.approx([2.75, 1.39, 1.00], rel=0.1)
