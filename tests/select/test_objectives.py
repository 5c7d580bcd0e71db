"""An objective other than time holds for every command that names a winner."""

import json
from pathlib import Path

import pytest
from conftest import query
from support.kernel_tuner_scripts import tune

import tuner
from tuner.select.objective import MetricObjective, ranked_rows

ROWS = {1: (1.0, 100.0), 2: (1.5, 150.0), 4: (2.0, 400.0)}  # By tile: milliseconds, and the objective.


def cache(objective, rows=ROWS, **header):
    entries = {str(tile): {"tile": tile, "time": ms, objective: value} for tile, (ms, value) in rows.items()}
    about = {"kernel_name": "stencil", "device_name": "NVIDIA A100", "tune_params_keys": ["tile"]}
    return saved(about | {"objective": objective} | header | {"cache": entries})


def t4(objective):
    def result(tile, ms, value):
        measured = {"times": {"runtimes": [ms]}, "measurements": [{"name": objective, "value": value, "unit": ""}]}
        return {"configuration": {"tile": tile}, "objectives": [objective]} | measured

    return saved({"results": [result(tile, *row) for tile, row in ROWS.items()]})


def saved(document):
    Path("stencil.json").write_text(json.dumps(document))
    return "stencil.json"


def test_rows_rank_either_way_and_later_objectives_break_ties():
    rows = [{"a": 1, "b": 1}, {"a": float("nan"), "b": 0}, {"a": 2, "b": 2}, {"a": 2, "b": 1}, {"a": "x"}, {}]
    assert ranked_rows(rows, [MetricObjective("a", True), MetricObjective("b")]) == [rows[3], rows[2], rows[0]]
    assert ranked_rows(rows, [MetricObjective("a"), MetricObjective("b", True)]) == [rows[0], rows[2], rows[3]]


@pytest.mark.parametrize("file", [cache, t4])
def test_an_imported_objective_holds_for_every_command_and_travels(cli, file):
    cli("import", file("GFLOP/s"))
    shown = cli("best", "stencil").out
    assert (shown.splitlines()[0], "Chosen for the highest GFLOP/s: 400." in shown) == ("tile=4", True)
    assert [one["variant"] for one in cli("best", "stencil", "--all", "--json").json] == ["tile=4"]
    assert "chosen for the highest GFLOP/s" in tuner.report("stencil", format="md").read_text()
    assert json.loads(tuner.export("stencil", format="wisdom").read_text().splitlines()[1])["config"] == [4]
    assert tuner.tune("stencil", replay=True).best[0].variant == "tile=4"
    assert query("SELECT variant FROM best_configs") == [("tile=4",)]
    assert list(tuner.trials("stencil")["score_GFLOP/s"]) == [100, 150, 400]
    assert tuner.best("stencil", objective="time").variant == "tile=1"
    assert "chosen for" not in tuner.report("stencil", format="md", objective="time").read_text()
    assert "Unknown objective 'loss'" in cli("best", "stencil", "--objective", "loss", status=2).err
    for format in ("results", "t4"):
        tuner.import_files(tuner.export("stencil", format=format), workspace=format)
        there = tuner.best("stencil", workspace=format)
        assert (there.variant, there.objective, there.higher_is_better, there.score) == ("tile=4", "GFLOP/s", True, 400)


def test_an_import_asks_which_way_an_unknown_objective_goes(cli):
    assert "--higher-is-better or --lower-is-better" in cli("import", cache("merit"), status=2).err
    assert not Path("results").exists()
    cli("import", cache("merit"), "--higher-is-better")
    assert tuner.best("stencil").variant == "tile=4"
    cli("import", cache("merit"), "--lower-is-better")
    assert tuner.best("stencil").variant == "tile=1"


def test_a_score_goes_with_the_trial_that_a_later_file_replaces():
    tuner.import_files(cache("fitness"))
    tuner.import_files(cache("fitness", {4: (2.5, 120.0)}))
    assert (tuner.best("stencil").variant, tuner.best("stencil").score) == ("tile=2", 150)


def test_a_scripts_objective_chooses_among_checked_variants_for_every_command(emulated, cli):
    """The best by it is wrong, and the next is too slow for the finals by time."""
    knobs = {"block_size_x": [32, 64, 96, 128], "speed": [1, 2, 3], "flaw": [0, 1]}
    options = {"metrics": {"merit": "block_size_x + 1000 * (speed == 3) + flaw"}, "cache": "add.json"}
    options["restrictions"] = ["flaw == 0 or (speed == 3 and block_size_x == 128)"]
    with pytest.warns(UserWarning, match="cannot win"):
        chosen = tune(knobs, objective="merit", objective_higher_is_better=True, **options)[1]["best_config"]
    variant = "block_size_x=128,speed=3,flaw=0"
    assert ",".join(f"{name}={chosen[name]}" for name in knobs) == variant
    best = tuner.best("add")
    assert (best.variant, best.score, best.risk) == (variant, 1128, "")
    header = tuner.export("add").read_text()
    assert (variant in header, "Chosen for the highest merit: 1,128." in header) == (True, True)
    report = tuner.report("add", format="md").read_text()
    assert report.index(variant) < report.index("chosen for the highest merit") < report.index("speed=2")
    assert query("SELECT variant, objective FROM champions JOIN trials USING (id)") == [(variant, "merit")]
    assert "speed=2" in tuner.best("add", objective="time").variant
    assert tuner.load("add").variant == variant
    with pytest.raises(tuner.BadInput, match="constant-time"):  # It has no tags, so it cannot promise one.
        tuner.load("add", constant_time=True)
    tuner.import_files(tuner.export("add", format="results"), workspace="there")
    assert (tuner.best("add", workspace="there").variant, tuner.best("add", workspace="there").score) == (variant, 1128)
    tuner.import_files("add.json", workspace="other")  # Our cache says which way it goes.
    assert tuner.best("add", workspace="other").variant == variant


@pytest.mark.slow
def test_the_latest_call_says_what_ranks_and_other_objectives_can_be_named(emulated):
    knobs = {"speed": [1, 2, 3]}
    tune(knobs, objectives={"time": False, "speed": True})
    assert [tuner.best("add", objective=name).variant for name in (None, "speed")] == ["speed=2", "speed=3"]
    tune(knobs, objective="speed", objective_higher_is_better=False)
    assert tuner.best("add").variant == "speed=1"
    tune(knobs, metrics={"GB/s": "1 / time"}, objective="GB/s")
    assert (tuner.best("add").variant, tuner.best("add").objective) == ("speed=2", "time")
    with pytest.raises(tuner.BadInput, match="'kind' must be a finite number"):
        tune(knobs, metrics={"kind": lambda _: "a"}, objective="kind", objective_higher_is_better=True)


@pytest.mark.slow
def test_a_leader_from_the_cache_is_checked_before_it_wins(emulated):
    """It is too slow to be run again for the finals by time, and this workspace has no trial of it."""
    knobs = {"block_size_x": [32, 64, 96, 128], "speed": [1, 2, 3]}
    tune(knobs, cache="add.json", workspace="elsewhere")
    metrics = {"merit": "block_size_x + 1000 * speed"}
    _, environment = tune(knobs, cache="add.json", metrics=metrics, objective="merit", objective_higher_is_better=True)
    best = tuner.best("add")
    assert (environment["best_config"]["merit"], best.variant, best.risk) == (3128, "block_size_x=128,speed=3", "")
