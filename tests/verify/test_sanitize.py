"""`tuner tune --sanitize`, with a stand-in for the tool. test_gpu_tuning.py has the real one."""

import pytest
from conftest import edit, query, stand_in
from support.flaws import flaw_of, shipped, tune

import tuner

pytestmark = pytest.mark.usefixtures("fake_sanitizer")


@pytest.fixture
def fake_sanitizer(monkeypatch, tmp_path, emulated):
    monkeypatch.setenv("TUNER_SANITIZER", stand_in("fake_sanitizer.py", tmp_path / "compute-sanitizer"))


@pytest.mark.slow
def test_a_winner_that_fails_any_tool_is_passed_over(sly):
    notes = tune(sly, "none,races,reads_past_the_end,reads_unset_memory", sanitize=True)
    reasons = sorted(reason for (reason,) in query("SELECT reason FROM standings WHERE status = 'sanitizer_error'"))
    assert [reason.partition(":")[0] for reason in reasons] == ["initcheck", "memcheck", "racecheck"]
    assert ("sly.cu:7" in notes, shipped(sly)) == (True, {"none"})
    assert [flaw_of(variant) for (variant,) in query("SELECT variant FROM trials WHERE sanitized")] == ["none"]


@pytest.mark.slow
def test_measuring_afresh_without_it_does_not_clear_a_variant(sly):
    tune(sly, "none,races", sanitize=True)
    tune(sly, "none,races", fresh=True)
    assert shipped(sly) == {"none"}


@pytest.mark.slow
def test_after_an_edit_only_the_sanitizer_clears_its_fault(sly):
    tune(sly, "none,races", sanitize=True)
    edit(sly / "workload.py", "np.float32(2)", "np.float32(2.0 * 1)")
    assert "has not passed `tuner tune --sanitize` since" in tune(sly, "none,races")
    assert shipped(sly) == {"none"}
    assert "racecheck" in tune(sly, "none,races", sanitize=True)  # It is tried again, and fails again.
    assert len(query("SELECT * FROM trials WHERE status = 'sanitizer_error'")) == 2


@pytest.mark.slow
def test_the_winner_by_energy_is_held_to_it_too(sly, monkeypatch):
    monkeypatch.setenv("EMULATOR_WATTS", "300")
    monkeypatch.setenv("TUNER_ENERGY_WINDOW", "0.03")
    tune(sly, "none,races", sanitize=True, objective="energy", energy=True)
    assert shipped(sly, objective="energy") == {"none"}


def test_the_tools_own_trouble_blames_no_variant(sly, monkeypatch):
    monkeypatch.setenv("FAKE_SANITIZER", "1")
    with pytest.raises(tuner.TunerError, match="cannot run memcheck here: Error: Device not supported"):
        tune(sly, "none", sanitize=True)
    assert query("SELECT DISTINCT status FROM trials") == [("ok",)]


def test_where_it_is_missing_nothing_is_searched(sly, monkeypatch, cli):
    monkeypatch.setenv("TUNER_SANITIZER", "no-such-program")
    assert "needs compute-sanitizer" in cli("tune", sly, "--sanitize", status=1).err
    assert query("SELECT * FROM trials") == []
