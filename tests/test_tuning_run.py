"""The order of one tuning run, on the emulator."""

from pathlib import Path

import pytest
from conftest import edit

import tuner
from tuner.sweep.budget import EFFORTS, Budget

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


@pytest.mark.slow
def test_a_leader_that_the_survey_finds_has_its_own_neighbours_tried(toy, monkeypatch):
    """The search gets only the default, from which the best is two knobs away."""
    monkeypatch.setitem(EFFORTS, "normal", Budget(variants=1))
    edit(toy / "toy.cu", "size * 100 *", "size * (100 - shared_kib / 2) *")
    edit(toy / "template.toml", "values = [0, 60, 120]\nlaunch_only = true", "values = [0, 60]")
    result = tuner.tune(toy, settings="flaw=none,threads=64", energy=False, profile=False)
    assert result.best[0].variant == "flaw=none,speed=3,threads=64,shared_kib=60"
