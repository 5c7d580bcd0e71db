"""`tuner survey --ceilings`, with made-up profiles."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from support.fake_program import add_process, work

from tuner.errors import TunerError
from tuner.profile.metrics import Counters

pytestmark = pytest.mark.usefixtures("emulated")

SHARES = {"near": 0.9, "far": 0.2, "unknown": None}


def test_kernels_are_ranked_by_the_time_that_could_be_saved(cli, monkeypatch):
    asked = []

    def profile(symbol, grid, workspace, **_):
        asked.append((symbol, grid, Path(workspace)))
        if symbol not in SHARES:
            raise TunerError("it cannot be replayed.")
        return SimpleNamespace(profiles=[Counters("", share_of_ceiling=SHARES[symbol], least_ns={"dram": 1})])

    monkeypatch.setattr("tuner.api.survey_shares.profile", profile)
    names = ["near", "far", "unknown", "broken", "graphed", "small"]
    ends = [6000, 5000, 4000, 3000, 2000, 1000]
    command = add_process(names, work([0] * 6, ends, name=range(6), in_graph=[0, 0, 0, 0, 1, 0]))
    result = cli("survey", "--run", command, "--ceilings", 5, "--json")
    assert [one["savable_ns"] for one in result.json["kernels"]] == [600, 4000, None, None, None, None]
    assert [warning.split()[0] for warning in result.json["warnings"]] == ["unknown", "broken", "graphed"]
    assert "4 us 20% device memory far 600 ns 90% device memory near" in " ".join(result.err.split())
    assert [(symbol, grid, folder.exists()) for symbol, grid, folder in asked] == [
        (name, "1056x1x1", False) for name in names[:4]
    ]
    cli("report", "survey", "-o", "survey.md")
    assert "How much is left" in Path("survey.md").read_text()


def test_a_negative_count_is_refused(cli):
    assert "--ceilings is a number of kernels" in cli("survey", "--run", "true", "--ceilings", -1, status=2).err
