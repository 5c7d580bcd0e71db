"""The order of one tuning run, on the emulator."""

from pathlib import Path

import pytest
from conftest import edit, query

import tuner
from tuner.device.replies import Failure
from tuner.device.session import GpuSession
from tuner.model.status import Status
from tuner.search.budget import EFFORTS, Budget

pytestmark = pytest.mark.usefixtures("emulated")


class CtrlCWhileProfiling(tuner.Listener):
    def step(self, text):
        if text.startswith("Counting"):
            raise KeyboardInterrupt


def test_the_header_is_there_before_the_profiles_are_taken(toy):
    options = {"settings": "flaw=none,threads=64,shared_kib=0", "energy": False}
    with pytest.raises(KeyboardInterrupt):
        tuner.tune(toy, listener=CtrlCWhileProfiling(), **options)
    assert "flaw=none,speed=3,threads=64,shared_kib=0" in Path("kernels/toy.cuh").read_text()
    assert not Path("reports/toy.html").exists()


@pytest.mark.parametrize(("failing", "winner"), [(None, 3), (3, 1), (4, 3)])
def test_the_header_waits_for_its_winner_to_last_and_for_no_other_finalist(toy, monkeypatch, failing, winner):
    header = Path("kernels/toy.cuh")
    sustain = GpuSession.sustain
    had_header = {}

    def watched(session, variant, *arguments):
        had_header[variant.values["speed"]] = header.exists() and f"speed={winner}," in header.read_text()
        if variant.values["speed"] == failing:
            raise Failure(Status.WRONG, "it fails back to back")
        return sustain(session, variant, *arguments)

    monkeypatch.setattr(GpuSession, "sustain", watched)
    result = tuner.tune(toy, settings="flaw=none,threads=64,shared_kib=0", budget=4, profile=False)
    assert result.best[0].variant == f"flaw=none,speed={winner},threads=64,shared_kib=0"
    assert had_header == {speed: speed not in (3, winner) for speed in (1, 2, 3, 4)}


@pytest.mark.parametrize("throttle", ["", "power cap"])
def test_finals_at_a_lowered_clock_say_so(cli, toy, monkeypatch, throttle):
    monkeypatch.setenv("EMULATOR_THROTTLE", throttle)
    result = cli("tune", toy, "--set", "flaw=none,speed=3,threads=64,shared_kib=0", "--no-energy", "--no-profile")
    assert ("throttled in the finals (power cap, 1,000 MHz)" in result.out) == bool(throttle)


class Steps(tuner.Listener):
    def __init__(self):
        self.steps = []

    def step(self, text):
        self.steps.append(text)


@pytest.mark.slow
@pytest.mark.parametrize(("throttle", "early"), [("", ["speed=4", "speed=2"]), ("power cap", ["speed=4"])])
def test_presets_get_their_energy_while_the_gpu_waits_unless_that_slows_its_clock(toy, monkeypatch, throttle, early):
    monkeypatch.setenv("EMULATOR_THROTTLE", throttle)
    monkeypatch.setenv("TUNER_CACHE_DIR", str(toy / "empty"))
    edit(toy / "template.toml", "{ speed = 4 }", "{ speed = 4 }\n[presets.other]\nknobs = { speed = 2 }")
    settings = "flaw=none,one_bit,threads=64,shared_kib=0"
    tuner.tune(toy, settings=settings, profile=False, jobs=1, listener=(listener := Steps()))
    measured = [variant.split(",")[1] for (variant,) in query("SELECT variant FROM energies ORDER BY id")]
    assert measured[: len(early) + 1] == [*early, "speed=3"]
    assert sorted(measured) == ["speed=1", "speed=2", "speed=3", "speed=4"]
    assert f"Measuring sustained speed and energy: 1 of {3 - len(early)}" in listener.steps


@pytest.mark.slow
def test_a_leader_that_the_survey_finds_has_its_own_neighbours_tried(toy, monkeypatch):
    """The search gets only the default, from which the best is two knobs away."""
    monkeypatch.setitem(EFFORTS, "normal", Budget(variants=1))
    edit(toy / "toy.cu", "size * 100 *", "size * (100 - shared_kib / 2) *")
    edit(toy / "template.toml", "values = [0, 60, 120]\nlaunch_only = true", "values = [0, 60]")
    result = tuner.tune(toy, settings="flaw=none,threads=64", energy=False, profile=False)
    assert result.best[0].variant == "flaw=none,speed=3,threads=64,shared_kib=60"
