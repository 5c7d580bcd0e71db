"""With no driver, and the recorded results that ship."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import start_tuner
from support.exported import UNOPTIMIZED, nvcc

import tuner
from tuner.compile.arch import ARCHITECTURES
from tuner.doors.template.catalog import builtin_kernels
from tuner.locate import shipped
from tuner.store.results import Target


def test_with_no_driver_tune_says_so_first_and_stores_nothing(cli):
    recorded = tuner.best()
    lines = cli("tune").out.splitlines()
    assert lines[0].startswith("No NVIDIA driver found")
    assert any(line.startswith("Compiled the winner for sm_90") for line in lines)
    assert f"best: {recorded.variant}" in lines
    assert f"Recorded on {recorded.gpu}" in Path("reports/aes128-ctr.html").read_text()
    assert recorded.gpu in Path("kernels/aes128_ctr.cuh").read_text()
    assert not Path("results").exists()


@pytest.mark.slow
def test_a_strategy_runs_over_the_recording(cli):
    result = cli("tune", "--replay", tuner.best().gpu, "--strategy", "random_sample", "--budget", "20", "--json")
    assert result.json["replayed"]
    assert "random_sample tried 20 of" in result.err


@pytest.mark.slow
def test_a_replay_keeps_to_the_settings():
    assert tuner.tune(max_shared="48KiB").best[0].shared_bytes <= 48 * 1024


@pytest.mark.parametrize(("arguments", "slurm"), [(["--device", "0"], ""), (["--no-replay"], ""), ([], "17")])
def test_when_a_real_gpu_was_meant_it_never_replays(cli, monkeypatch, arguments, slurm):
    monkeypatch.setenv("SLURM_JOB_ID", slurm)
    assert "No NVIDIA driver is installed" in cli("tune", *arguments, status=1).err
    assert list(Path().iterdir()) == []


def test_a_broken_driver_is_an_error(tmp_path, monkeypatch):
    source = "int mismatch() { return 803; } int cuGetProcAddress_v2(char* name, void** f) { *f = mismatch; return 0; }"
    subprocess.run(
        ["gcc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", "libcuda.so.1"], input=source.encode(), check=True
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", os.pathsep.join([str(tmp_path), os.environ.get("LD_LIBRARY_PATH", "")]))
    monkeypatch.delenv("TUNER_BACKEND")
    process = start_tuner("tune")
    out, err = process.communicate()
    assert (process.returncode, out) == (1, "")
    assert "installed but does not start" in err
    assert "Traceback" not in err


def test_a_template_with_no_recording_cannot_replay(cli, toy):
    assert "no recorded results" in cli("tune", toy, status=1).err


@pytest.mark.slow
@pytest.mark.parametrize("name", builtin_kernels())
def test_every_kernel_has_a_current_recording_and_advice_that_fits(name):
    best = tuner.best(name)
    assert (best.source, best.stale) == ("recorded", False), (
        "An edit changed this kernel's fingerprint, so users' results of it are stale too. "
        "See 'Editing a built-in template' in docs/internals.md."
    )
    for arch in ("sm_75", "sm_86"):
        advice = tuner.best(name, arch=arch)
        assert advice.match == "nearest"
        assert advice.shared_bytes <= ARCHITECTURES[arch].shared_per_block


@pytest.mark.slow
@pytest.mark.parametrize("name", builtin_kernels())
def test_every_recorded_best_compiles_and_fits_its_gpu(name):
    best = tuner.best(name)
    (row,) = tuner.check(name, best.variant, arch=best.arch, jobs=1, header=False)
    assert (row.variant, row.ok) == (best.variant, True)


@pytest.mark.slow
def test_nvcc_builds_the_recorded_best_of_every_mode():
    """Kernels that differ only in the size of a key or a digest have one source, so the last stands for them all."""
    modes = {re.sub(r"\d+", "", name): name for name in builtin_kernels()}
    bests = [tuner.best(name) for name in modes.values()]
    (arch,) = {best.arch for best in bests}
    headers = [tuner.export(best.kernel, best.variant, arch=arch, unchecked=True) for best in bests]
    Path("all.cu").write_text("".join(f'#include "{header}"\n' for header in headers))
    nvcc(f"-arch={arch}", UNOPTIMIZED, "-c", "all.cu")
    built = Path("all.o").read_bytes()
    assert [header.stem for header in headers if f"{header.stem}_detail".encode() not in built] == []


def test_the_recordings_stay_small():
    assert 0 < sum(path.stat().st_size for path in shipped("results/recorded").iterdir()) < 4e6


def test_a_size_that_was_only_compared_gives_way_to_one_that_was_searched():
    assert tuner.tune("aes128-ctr", size="1800KiB").best[0].problem == "size=1MiB"


@pytest.mark.parametrize("name", ["aes128-ctr", "aes128-gcm", "rmsnorm"])
def test_the_headline_kernels_are_recorded_on_two_gpus(name):
    assert [tuner.best(name, gpu=gpu).gpu for gpu in (None, "H100")] == ["NVIDIA H200", "NVIDIA H100 80GB HBM3"]


@pytest.mark.parametrize("name", ["aes128-ctr", "rmsnorm", "sha3-256"])
def test_an_h100_at_hand_gets_the_best_at_every_size(name, monkeypatch):
    h100 = Target(ARCHITECTURES["sm_90"], "NVIDIA H100 80GB HBM3")
    monkeypatch.setattr("tuner.select.target.local_target", lambda: h100)
    assert tuner.best(name).selection == tuner.best(name, gpu="H200").selection != ()
    assert tuner.best("aes128-ctr", size="64KiB").problem == "size=64KiB"


def test_a_second_recorded_gpu_answers_only_when_it_is_asked_for(tmp_path, monkeypatch):
    main = (shipped("results/recorded") / "transpose.jsonl").read_text()
    (tmp_path / "transpose.jsonl").write_text(main)
    later = re.sub(r'"started":"\d{4}', '"started":"2999', main)
    (tmp_path / "transpose.a.jsonl").write_text(later.replace("NVIDIA H200", "Later"))
    monkeypatch.setattr("tuner.store.recording.shipped", lambda _: tmp_path)
    assert tuner.best("transpose").gpu == tuner.best("transpose", arch="sm_90").gpu == "NVIDIA H200"
    assert tuner.best("transpose", gpu="Later").gpu == "Later"
