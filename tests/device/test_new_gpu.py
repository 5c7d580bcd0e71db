"""GPUs newer than our tables, older than CUDA 13, and shared with another process."""

import sys
from types import SimpleNamespace

import pytest
from conftest import query

import tuner
from tuner.api.doctor import needs_cu12
from tuner.compile.arch import ARCHITECTURES
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import program_for
from tuner.device import nvml
from tuner.device.interface import Gpu
from tuner.doors.template.catalog import load_kernel
from tuner.search import run
from tuner.search.plan import run_search

FAST = ["flaw=none", "speed=3", "threads=64"]


@pytest.mark.slow
def test_a_gpu_newer_than_the_tables_is_tuned_from_what_its_driver_says(cli, toy, emulated, monkeypatch):
    monkeypatch.setenv("EMULATOR_ARCH", "sm_130")
    tuned = tuner.tune(toy, settings=[*FAST, "shared_kib=120"], energy=False).tuned[0]
    assert (tuned.best.arch, tuned.best.shared_bytes) == ("sm_130", 120 << 10)
    assert [tuner.best(toy).match, tuner.best(toy, arch="sm_130").match] == ["gpu", "arch"]
    assert tuner.best(toy, arch="sm_86").shared_bytes <= ARCHITECTURES["sm_86"].shared_per_block
    assert cli("best", "aes128-ctr", "--json").json["match"] == "nearest"


def test_advice_for_an_architecture_that_nobody_has_met_fits_any_gpu(cli):
    best = tuner.best("aes128-ecb", arch="sm_130")
    assert (best.match, best.shared_bytes <= 48 << 10 < tuner.best("aes128-ecb").shared_bytes) == ("nearest", True)
    assert "Unknown architecture" in cli("best", "--arch", "sm_900", status=2).err


@pytest.mark.parametrize(("arch", "start"), [("sm_129", b"\x7fELF"), ("sm_990", b"//")])
def test_a_gpu_newer_than_nvrtc_gets_its_generations_cubin_or_else_ptx(arch, start):
    kernel = load_kernel("transpose")
    binary = Nvrtc().compile(program_for(kernel, kernel.default, arch))
    assert binary.image.startswith(start)
    assert binary.functions[0].symbol.encode() in binary.image


@pytest.mark.parametrize("history", [True, False])
def test_a_search_starts_from_another_gpus_leaders_that_fit(toy, emulated, monkeypatch, history):
    tuner.tune(toy, settings=[*FAST[:2], "threads=256", "shared_kib=60,120"], energy=False)
    monkeypatch.setenv("EMULATOR_ARCH", "sm_86")
    tuner.tune(toy, settings="flaw=none", budget=1, history=history, energy=False)
    first = query("SELECT variant FROM trials WHERE run = 2 ORDER BY id")[0][0]
    assert first == "flaw=none," + (
        "speed=3,threads=256,shared_kib=60" if history else "speed=1,threads=64,shared_kib=0"
    )


def test_a_leader_is_foreign_until_it_has_led_on_this_gpu(toy, emulated, monkeypatch):
    foreign = []
    monkeypatch.setattr(
        run, "run_search", lambda *given: (foreign.append(set(map(str, given[-1]))), run_search(*given))
    )
    tuner.tune(toy, settings=[*FAST[:2], "threads=256", "shared_kib=60"], energy=False)
    monkeypatch.setenv("EMULATOR_ARCH", "sm_86")
    for budget in (1, 2):
        tuner.tune(toy, settings="flaw=none", budget=budget, energy=False)
    assert foreign == [set(), {"flaw=none,speed=3,threads=256,shared_kib=60"}, set()]


@pytest.mark.parametrize(
    ("arch", "driver", "compiler", "reason"),
    [
        ("sm_61", "580.1 (CUDA 13.0)", "NVRTC 13.0", "compiles only for sm_75 and later"),
        ("sm_86", "550.1 (CUDA 12.4)", "NVRTC 13.0", "cannot run CUDA 13's code"),
        ("sm_61", "550.1 (CUDA 12.4)", "NVRTC 12.9", None),
        ("sm_75", "580.1 (CUDA 13.0)", "NVRTC 13.5", None),
    ],
)
def test_the_doctor_knows_when_cu12_is_needed(arch, driver, compiler, reason):
    found = needs_cu12(Gpu("G", ARCHITECTURES[arch], 1, 1, 1, driver), compiler)
    assert reason in found if reason else found is None


@pytest.mark.parametrize(
    ("processes", "loads", "warning"),
    [(1, [99], ""), (2, [99, 60, 3], ""), (2, [80], "another process kept the GPU 80% busy"), (0, [80], "80% busy")],
)
def test_a_load_that_outlasts_ours_is_another_processs(monkeypatch, processes, loads, warning):
    readings = iter(loads)
    library = SimpleNamespace(
        NVMLError=OSError,
        nvmlInit=str,
        nvmlSystemGetDriverVersion=str,
        nvmlDeviceGetHandleByUUID=str,
        nvmlDeviceGetComputeRunningProcesses=lambda _: [0] * processes,
        nvmlDeviceGetGraphicsRunningProcesses=lambda _: [],
        nvmlDeviceGetUtilizationRates=lambda _: SimpleNamespace(gpu=next(readings, loads[-1])),
    )
    monkeypatch.setitem(sys.modules, "pynvml", library)
    monkeypatch.setattr(nvml, "_LOAD_LINGERS_S", 0.5)
    rival = nvml.Monitor("0").rival()
    assert (rival.endswith(warning), bool(rival)) == (True, bool(warning))
