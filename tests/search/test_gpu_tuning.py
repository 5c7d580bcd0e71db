"""Users' own kernels, a cluster and a busy neighbour, on a real GPU."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, edit, query, start_tuner
from support.flaws import shipped as shipped_flaws
from support.flaws import tune
from support.local_cluster import Cluster

import tuner
from tuner.locate import shipped

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

BARE = {"profile": False, "energy": False, "replay": False}
NEIGHBOUR = """
import cupy, time
data, end = cupy.ones(2**28), time.monotonic() + 60
while time.monotonic() < end:
    data.sum().get()
    print(flush=True)
"""


def test_a_new_template_tunes_to_a_header_that_runs(cli):
    tuner.new("saxpy")
    tuner.tune("./saxpy", budget="12", **BARE)
    assert query("SELECT DISTINCT status FROM trials") == [("ok",)]
    assert "known answer: right" in cli("export", "./saxpy", "--verify").out


def test_in_place_and_constant_arguments(cli):
    tuner.tune(TESTS / "kernels/own", problem="width=65536,height=40", **BARE)
    assert query("SELECT count(DISTINCT variant), max(status), min(status) FROM trials") == [(8, "ok", "ok")]
    assert "known answer: right" in cli("export", TESTS / "kernels/own", "--verify").out


def test_a_dask_worker_tunes_on_its_gpu(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.syspath_prepend(TESTS / "support/loopback")
    with contextlib.ExitStack() as stack:
        cluster = Cluster(stack, tmp_path)
        cluster.workers("a")
        tuning = start_tuner("tune", "histogram", "--budget", 12, "--no-energy", "--scheduler", cluster.address)
        out, err = tuning.communicate(timeout=300)
    assert tuning.returncode == 0, out + err
    assert query("SELECT DISTINCT status FROM trials") == [("ok",)]
    assert Path("kernels/histogram.cuh").exists()


def test_a_busy_neighbour_draws_a_warning_that_is_stored(cli, toy):
    pytest.importorskip("cupy")
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], stdout=subprocess.PIPE) as neighbour:
        try:
            assert neighbour.stdout.read(1000)
            result = cli("bench", toy, "flaw=none")
        finally:
            neighbour.kill()
    assert "Warning: another process kept the GPU" in result.out + result.err
    assert query("SELECT DISTINCT disturbed FROM trials") == [(1,)]


def test_a_new_knob_in_a_policy_keeps_the_times_of_its_default(tmp_path):
    copy = Path(shutil.copytree(shipped("templates") / "aes", tmp_path / "copy"))

    def measured():
        settings = ["method=hybrid", "sliced_percent=16,18", "tables=4", "in_flight=1", "table_warps=12"]
        options = {"energy": False, "profile": False, "baselines": False, "history": False, "size": "1MiB"}
        settings += ["unroll=full", "grid=persistent"]
        return tuner.tune(f"{copy}:aes128-ctr", settings=settings, **options).tuned[0].measured

    assert measured() == 2
    edit(copy / "knobs.toml", "[knobs.grid]", "[knobs.nap]\nvalues = [0, 100]\n[knobs.grid]")
    edit(copy / "knobs.cuh", "struct Policy {", "struct Policy {\n  static constexpr int nap = KNOB_nap;")
    edit(copy / "ctr.cuh", "  ctr<P, true>(", "  if constexpr (P::nap) __nanosleep(P::nap);\n  ctr<P, true>(")
    assert measured() == 2  # Of four.


def test_sly_variants_do_not_win(sly):
    flaws = "none,keeps_larger,keeps_smaller,drops_late_tail,wrong_past_tuned,wrong_in_between,wide_loads"
    notes = tune(sly, flaws, "unroll=1,8")
    assert ("raise `align` to 16 for 'in'" in notes, shipped_flaws(sly)) == (True, {"none"}), notes
    assert query("SELECT count(*) FROM standings WHERE status = 'wrong'") == [(10,)]


def test_a_variant_that_reads_shared_memory_it_never_wrote_fails_its_first_small_case(sly):
    tune(sly, "none,adds_unset_shared,keeps_larger_unset_shared")
    reasons = [reason for (reason,) in query("SELECT reason FROM standings WHERE status = 'wrong' ORDER BY variant")]
    assert ["size=1013" in reason for reason in reasons] == [True, True], reasons
    assert "shared memory held other bytes" in reasons[1]


def test_load_checks_an_edited_winner_while_its_caller_holds_the_gpu(sly):
    tune(sly, "none,wrong_when_large", size=1024)
    assert "wrong_when_large" in tuner.load(sly).variant
    edit(sly / "sly.cu", "i >= 2048", "i >= 1020")
    x = np.arange(1024, dtype=np.float32)
    assert np.array_equal(tuner.load(sly)(x), 2 * x)


def test_a_template_that_needs_more_alignment_gives_a_header_that_demands_it(sly, cli):
    assert "demand more" in tune(sly, "wide_loads", "unroll=1,8")
    assert tuner.best(sly).alignment == {"in": 16}
    assert "known answer: right" in cli("export", sly, "--verify").out


@pytest.mark.parametrize(
    ("flaw", "tool"), [("reads_past_the_end", "memcheck"), ("races", "racecheck"), ("reads_unset_memory", "initcheck")]
)
def test_compute_sanitizer_finds_what_right_answers_hide(sly, flaw, tool):
    notes = tune(sly, f"none,{flaw}", sanitize=True)
    print(notes)
    assert (f"passed over: {tool}: " in notes, "sly.cu:" in notes, shipped_flaws(sly)) == (True, True, {"none"})
