"""Several GPUs, and a real Dask cluster on this machine's loopback, over the emulator."""

import contextlib
import json
import signal
import socket
from pathlib import Path

import psutil
import pytest
from conftest import TESTS, all_gone, query, start_tuner, stored, until
from support.local_cluster import Cluster

import tuner

pytestmark = pytest.mark.usefixtures("emulated")

SOUND = ["--set", "flaw=none", "--no-energy"]  # 36 variants.


@pytest.fixture
def log(monkeypatch, tmp_path):
    """Each timing's GPU, process, and number of variants."""
    path = tmp_path / "timings"
    path.touch()
    monkeypatch.setenv("EMULATOR_LOG", str(path))
    return lambda: [line.split() for line in path.read_text().splitlines()]


def assert_each_variant_was_swept_once():
    assert query("SELECT count(*), count(DISTINCT variant) FROM trials WHERE stage = 'sweep'") == [(36, 36)]
    assert query("SELECT DISTINCT status FROM trials") == [("ok",)]


@pytest.mark.slow
def test_like_gpus_share_a_sweep_and_one_holds_the_finals(cli, toy, monkeypatch, log):
    monkeypatch.setenv("EMULATOR_ARCH", "sm_90,sm_86,sm_90")
    result = cli("tune", toy, *SOUND, "--device", "0,2", "--json")
    assert "on 2 x Emulated sm_90" in result.err
    assert "speed=3" in result.json["best"][0]["variant"]
    assert_each_variant_was_swept_once()
    assert {gpu for gpu, _, _ in log()} == {"here-0", "here-2"}
    assert {gpu for gpu, _, variants in log() if variants != "1"} == {"here-0"}


@pytest.mark.slow
def test_unlike_gpus_are_each_tuned(toy, monkeypatch):
    monkeypatch.setenv("EMULATOR_ARCH", "sm_90,sm_86")
    result = tuner.tune(toy, device="all", settings=["flaw=none", "speed=3", "threads=64"], energy=False)
    assert [(one.best.arch, one.outcomes) for one in result.tuned] == [
        ("sm_90", {"ok": 4}),  # With the preset.
        ("sm_86", {"ok": 3, "unfit": 1}),
    ]
    assert sorted(path.name for path in Path("kernels").iterdir()) == [
        "toy-emulated-sm-86.cuh",
        "toy-emulated-sm-90.cuh",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "0,7"], "Unknown device '7'"),
        (["--device", "0,,1"], "Cannot read --device"),
        (["--device", "-1"], "Cannot read --device"),
        (["--device", "all", "--transfer"], "times one GPU"),
        (["--scheduler", "gone.json"], "no scheduler file"),
        (["--scheduler", "gone.json", "--replay", "H200"], "cannot go with"),
    ],
)
def test_a_wrong_choice_of_gpus_is_refused(cli, toy, arguments, message):
    assert message in cli("tune", toy, *arguments, status=2).err


@pytest.mark.slow
def test_two_tuners_on_one_gpu_take_turns(toy, monkeypatch, log):
    monkeypatch.setenv("EMULATOR_PAUSE", "0.01")
    first = start_tuner("tune", toy, *SOUND, "--workspace", "first")
    until(log)
    first.send_signal(signal.SIGSTOP)
    try:
        second = start_tuner("tune", toy, *SOUND, "--set", "speed=3", "--workspace", "second")
        assert "Another tuner is using GPU 0" in second.stdout.readline()
    finally:
        first.send_signal(signal.SIGCONT)
    assert [process.communicate(timeout=90) and process.returncode for process in (first, second)] == [0, 0]
    processes = [process for _, process, _ in log()]
    assert (processes, len(set(processes))) == (sorted(processes, key=processes.index), 2)


@pytest.mark.slow
def test_another_process_on_the_gpu_draws_a_warning_that_is_stored(cli, toy, monkeypatch):
    warning, few = "another process kept the GPU 97% busy", [*SOUND, "--set", "speed=3", "--set", "threads=64"]
    monkeypatch.setenv("EMULATOR_RIVAL", warning)
    assert cli("tune", toy, *few).out.count(f"Warning: {warning}") == 1
    assert query("SELECT DISTINCT disturbed, reason FROM trials") == [(1, warning)]
    assert f"In doubt: {warning}" in cli("best", toy).out
    assert f"In doubt: {warning}" in Path("reports/toy.html").read_text()
    monkeypatch.delenv("EMULATOR_RIVAL")
    assert cli("tune", toy, *few, "--json").json["best"][0]["warning"] == ""
    assert query("SELECT DISTINCT disturbed FROM standings") == [(0,)]


@pytest.fixture
def cluster(tmp_path, monkeypatch, log):
    monkeypatch.setenv("EMULATOR_PAUSE", "0.03")
    monkeypatch.syspath_prepend(TESTS / "support/loopback")
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["lead", "other"])
def test_a_cluster_finishes_its_sweep_when_a_worker_is_killed(toy, fake_ncu, cluster, log, victim):
    workers = dict(zip(("a-0", "b-0"), cluster.workers("a", "b"), strict=True))
    tuning = start_tuner("tune", toy, *SOUND, "--scheduler", cluster.address, "--json")
    until(lambda: len(stored()) >= 6 and {gpu for gpu, _, _ in log()} == workers.keys())
    texts = {
        gpu: (cluster.file.parent / gpu[0] / "log").read_text().partition("Start worker at:")[2].split()[0]
        for gpu in workers
    }
    order = sorted(workers, key=texts.get)  # The first address leads.
    lost, survivor = order if victim == "lead" else order[::-1]
    orphans = psutil.Process(workers[lost].pid).children(recursive=True)
    workers[lost].kill()
    out, err = tuning.communicate(timeout=120)
    assert tuning.returncode == 0, err
    assert f"Going on without GPU 0 of {texts[lost]}" in err
    assert "speed=3" in json.loads(out)["best"][0]["variant"]
    assert_each_variant_was_swept_once()
    assert {gpu for gpu, _, variants in log() if variants != "1"} == {survivor}
    assert Path("profiles/toy-run1.ncu-rep").exists()
    assert all_gone([*orphans, *psutil.Process(workers[survivor].pid).children(recursive=True)])
    assert [path.name for name in "ab" for path in Path(name).rglob("results*")] == []


@pytest.mark.slow
@pytest.mark.parametrize("end", ["interrupt", "kill", "lose the worker"])
def test_a_cluster_run_that_ends_early_keeps_its_trials_and_frees_the_gpu(toy, cluster, monkeypatch, end):
    monkeypatch.setenv("TUNER_CLUSTER_TIMEOUT", "6")
    (worker,) = cluster.workers("a")
    tuning = start_tuner("tune", toy, *SOUND, "--scheduler", cluster.file)
    before = until(stored)
    hosted = psutil.Process(worker.pid).children(recursive=True)
    (worker if end == "lose the worker" else tuning).send_signal(
        signal.SIGINT if end == "interrupt" else signal.SIGKILL
    )
    _, err = tuning.communicate(timeout=30)
    assert tuning.returncode == {"interrupt": 130, "kill": -9, "lose the worker": 1}[end]
    assert "Traceback" not in err
    assert hosted
    assert all_gone(hosted)
    assert stored()[: len(before)] == before


@pytest.mark.slow
def test_a_cluster_without_workers_or_a_scheduler_is_an_error(toy, cluster, monkeypatch):
    monkeypatch.setenv("TUNER_CLUSTER_TIMEOUT", "2")
    assert "had no worker within 2 s" in start_tuner("tune", toy, "--scheduler", cluster.address).communicate()[1]
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert "Cannot reach a Dask scheduler" in start_tuner("tune", toy, "--scheduler", address).communicate()[1]
