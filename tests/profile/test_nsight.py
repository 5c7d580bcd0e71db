import contextlib
import re
from pathlib import Path

import psutil
import pytest
from conftest import query, until

import tuner
from tuner.api.doctor import counter_permission
from tuner.profile import collecting
from tuner.profile.collecting import start_ncu
from tuner.search import run

SETTINGS = ["--set", "flaw=none,speed=3,4,threads=64,shared_kib=0"]


@pytest.mark.slow
def test_counters_follow_their_variant_whatever_the_order(cli, toy, fake_ncu):
    result = cli("profile", toy, "speed=2", "slow", "speed=1", "--json").json
    assert [(p["name"], p["bank_conflicts"]) for p in result["profiles"]] == [
        ("speed=2", 2),
        ("slow", 4),
        ("speed=1", 1),
    ]
    assert Path(result["report"]).is_file()


@pytest.mark.slow
def test_a_profile_that_cannot_take_its_usual_name_is_named_where_it_is(cli, toy, fake_ncu):
    mine = Path("profiles/toy-run1.ncu-rep")
    mine.parent.mkdir()
    mine.write_text("mine")
    out = cli("profile", toy, "slow").out
    assert "is no profile of ours. It stays as it is" in out
    assert "Wrote profiles/toy-run1.new.ncu-rep" in out
    assert mine.read_text() == "mine"


@pytest.mark.slow
def test_the_top_few_against_a_baseline_with_more_metrics(cli, toy, fake_ncu):
    assert "--top needs results" in cli("profile", toy, "--top", 2, status=2).err
    tuner.tune(toy, settings="flaw=none,threads=64,shared_kib=0", profile=False)
    out = cli("profile", toy, "--top", 2, "--baseline", "slow", "--metrics", "sm__speed,sm__absent.sum").out
    assert re.search(r"best +top 2 +slow\n.*Bank conflicts +3 -25.0% +1 -75.0% +4\n", out, re.DOTALL)
    assert re.search(r"sm__speed.sum +3 -25.0%", out)
    assert "ncu has no value for sm__absent.sum" in out
    assert "Fastest outside the profiler: best." in out
    for name, message in (("derived__x", "only inside a section"), ("--kill", "no metric's name")):
        assert message in cli("profile", toy, f"--metrics={name}", status=2).err


@pytest.mark.parametrize(("longest_ns", "asked"), [(1e12, True), (1, False)])
def test_what_patches_most_instructions_is_not_asked_of_long_calls(cli, toy, fake_ncu, monkeypatch, longest_ns, asked):
    monkeypatch.setattr(collecting, "_LONGEST_PATCHED_NS", longest_ns)
    out = cli("profile", toy, "slow").out
    assert ("thread_inst_executed_true" in Path("metrics.txt").read_text()) == asked
    assert ("too long for ncu to count sectors" in out) != asked


def test_a_wrong_variant_is_not_profiled(toy, fake_ncu):
    with pytest.raises(tuner.TunerError, match=r"cannot be profiled \(wrong\)"):
        tuner.profile(toy, "flaw=one_bit")


@pytest.mark.slow
def test_tuning_profiles_the_winner_its_neighbours_and_the_presets_once(cli, toy, fake_ncu):
    for _ in range(2):
        (tuned,) = cli("tune", toy, *SETTINGS, "--set", "speed=1", "--json").json["tuned"]
        assert [(row["name"], row["counters"]["bank_conflicts"]) for row in tuned["rows"]] == [("best", 3), ("slow", 4)]
    assert [re.search("speed=.", text)[0][-1] for (text,) in query("SELECT variant FROM profiles")] == ["3", "4", "1"]


def ncu_and_its_target():
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "tuner.profile.nsight.target" in process.cmdline():
                found.append(process)
    return found if len(found) == 2 else []


@pytest.mark.slow
@pytest.mark.parametrize("interrupted", [False, True])
def test_ncu_starts_during_the_energy_windows_and_then_waits(toy, fake_ncu, monkeypatch, interrupted):
    measure_energy, waiting = run.measure_energy, []

    def watching_ncu(*arguments):
        waiting.extend(until(ncu_and_its_target))
        if interrupted:
            raise KeyboardInterrupt
        found = measure_energy(*arguments)
        assert not psutil.wait_procs(waiting, timeout=1)[0]
        return found

    monkeypatch.setattr(run, "measure_energy", watching_ncu)
    with pytest.raises(KeyboardInterrupt) if interrupted else contextlib.nullcontext():
        tuner.tune(toy, settings=SETTINGS[1])
    assert not psutil.wait_procs(waiting, timeout=20)[1]
    assert interrupted or Path("starts.txt").read_text() == "started\n"
    assert bool(query("SELECT variant FROM profiles")) != interrupted


@pytest.mark.slow
def test_an_ncu_that_did_not_wait_is_started_again(toy, fake_ncu, monkeypatch):
    def start_and_outlast(*arguments):
        started = start_ncu(*arguments)
        until(lambda: not any(map(started.can_profile, (False, True))))
        return started

    monkeypatch.setenv("FAKE_NCU", "no input")
    monkeypatch.setattr("tuner.search.after_finals.start_ncu", start_and_outlast)
    tuner.tune(toy, settings=SETTINGS[1])
    assert Path("starts.txt").read_text() == "started\n" * 2
    assert ("counters",) in query("SELECT origin FROM profiles")


@pytest.mark.parametrize(
    ("mode", "advice"),
    [
        ("forbidden", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("hangs", "TUNER_NCU_TIMEOUT"),
        ("garbage", "no launch of"),
    ],
)
def test_no_ncu_failure_costs_the_sweep(cli, toy, fake_ncu, monkeypatch, mode, advice):
    monkeypatch.setenv("FAKE_NCU", mode)
    monkeypatch.setenv("TUNER_NCU_TIMEOUT", "1" if mode == "hangs" else "60")
    assert advice in cli("tune", toy, *SETTINGS).out
    assert Path("kernels/toy.cuh").exists()


@pytest.mark.parametrize(("restricted", "powers", "ok"), [(0, "0", True), (1, "0", False), (1, "200000", True)])
def test_counter_permission(tmp_path, restricted, powers, ok):
    (tmp_path / "params").write_text(f"Other: 1\nRmProfilingAdminOnly: {restricted}\n")
    (tmp_path / "status").write_text(f"CapEff:\t{powers}\n")
    finding = counter_permission(tmp_path / "params", tmp_path / "status")
    assert (finding.ok, bool(finding.remedy)) == (ok, not ok)
