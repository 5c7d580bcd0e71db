"""Short calls are timed as their share of a CUDA graph, and such times never meet those of events."""

import pytest
from conftest import TESTS, copy_of, edit, query
from emulator.device import LIBRARY_CALL_NS
from support.gpu_baseline import BASELINES, fake_cupy  # noqa: F401

import tuner
from tuner.errors import BadInput

EVENTS_NS = 5000
SMALL = {"size": 8, "settings": ["flaw=none", "shared_kib=0", "threads=64"], "energy": False, "profile": False}


@pytest.fixture
def cached(emulated, monkeypatch):
    """A GPU whose L2 holds the toy's buffers, and whose events take time."""
    monkeypatch.setenv("EMULATOR_L2", "65536")
    monkeypatch.setenv("EMULATOR_EVENTS_NS", str(EVENTS_NS))


def bench(template, variant, size, workspace, **options):
    return tuner.bench(template, variant, problem=size, workspace=workspace, **options)[0]


@pytest.mark.slow
def test_a_short_call_is_its_share_of_a_graph(cached, toy, monkeypatch, cli):
    (best,) = tuner.tune(toy, **SMALL).best
    assert "in a CUDA graph" in cli("best", toy, "--size", 8).out
    assert "share of many in a CUDA graph" in tuner.report(toy).read_text()
    monkeypatch.setenv("EMULATOR_L2", "16")
    alone = bench(toy, best.variant, "size=8", "other")
    assert (best.timing, alone.timing, "speed=3" in best.variant) == ("graph", "events", True)
    assert best.time_ns == alone.time_ns - EVENTS_NS + EVENTS_NS / 50


@pytest.mark.parametrize(("size", "l2"), [(4096, 65536), (8, 32)], ids=["long", "too large for the L2"])
def test_other_calls_keep_to_events(cached, toy, monkeypatch, size, l2):
    monkeypatch.setenv("EMULATOR_L2", str(l2))
    assert bench(toy, "speed=3", f"size={size}", ".").timing == "events"


@pytest.mark.slow
def test_a_setup_keeps_its_method_and_its_trials(cached, toy, monkeypatch):
    tuner.tune(toy, **SMALL)
    monkeypatch.setenv("EMULATOR_EVENTS_NS", "20000")
    assert tuner.tune(toy, **SMALL).tuned[0].measured == 0
    assert query("SELECT timing FROM setups") == [("graph",)]


@pytest.mark.slow
def test_what_resets_an_output_between_calls_is_not_the_variants_time(cached, monkeypatch):
    monkeypatch.setenv("EMULATOR_EVENTS_NS", "0")
    monkeypatch.setenv("EMULATOR_L2", str(2**20))
    own = copy_of("own")
    in_a_graph = bench(own, "default", "width=8,height=2", ".")
    monkeypatch.setenv("EMULATOR_L2", "16")
    alone = bench(own, "default", "width=8,height=2", "other")
    assert (in_a_graph.timing, alone.timing, in_a_graph.time_ns) == ("graph", "events", alone.time_ns)


def test_a_library_is_timed_in_a_graph_too(cached, toy, fake_cupy):  # noqa: F811
    (toy / "baselines.py").write_text(BASELINES)
    _, library = tuner.bench(toy, "speed=3", size=8)
    assert (library.timing, library.time_ns) == ("graph", LIBRARY_CALL_NS + EVENTS_NS)  # So slow that one is a graph.


@pytest.mark.slow
def test_runs_of_two_methods_are_not_compared(cached, toy, monkeypatch):
    tuner.tune(toy, **SMALL)
    monkeypatch.setenv("EMULATOR_L2", "16")
    edit(toy / "toy.cu", "3 * in[i] + 1) ^", "1 + 3 * in[i]) ^")
    tuner.tune(toy, **SMALL)
    with pytest.raises(BadInput, match="timed by graph and run 2 by events"):
        tuner.compare(1, 2)


def test_a_results_file_keeps_the_method(cached, toy):
    tuner.tune(toy, **SMALL)
    tuner.import_files(tuner.export(toy, format="results"), workspace="other")
    assert query("SELECT timing FROM setups", "other/results/results.db") == [("graph",)]


@pytest.mark.slow
def test_the_chart_of_sizes_says_where_the_method_changes(cached, toy):
    tuner.tune(toy, **SMALL | {"size": "8,4096"})
    assert "Calls at 8 were timed in a graph" in tuner.report(toy).read_text()


@pytest.mark.gpu
@pytest.mark.xdist_group("gpu")
@pytest.mark.parametrize(
    ("name", "problem", "variants"),
    [
        ("reduce", "size=64Ki", ["launches=1", "launches=2"]),
        ("rmsnorm", "rows=16,columns=8192", ["default"]),
        (TESTS / "kernels/own", "width=4096,height=4", ["default"]),
        (TESTS / "kernels/together", "n=4096", ["method=whole_grid", "method=clusters"]),
    ],
)
def test_real_graphs_hold_every_kind_of_launch_and_the_libraries(name, problem, variants):
    rows = [row for row in tuner.bench(name, *variants, problem=problem) if row.on == "gpu"]
    assert [(row.name, row.timing) for row in rows if row.time_ns] == [(row.name, "graph") for row in rows], rows
