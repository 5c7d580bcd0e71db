import contextlib
import sqlite3
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import edit, query

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.model.status import Status
from tuner.store import recording
from tuner.store.connection import is_local
from tuner.store.database import Database
from tuner.store.records import Profile, Setup, Stage, Trial

DATABASE = Path("results/results.db")


@pytest.fixture
def store(toy):
    """Stores one run of the toy. `times` maps variants to nanoseconds; the first wins if there are finals."""
    kernel = load_kernel(str(toy))

    def add(times, gpu="Card A", arch="sm_90", size=4096, stage=Stage.FINAL, whole=True):
        setup = Setup("toy", f"size={size}", kernel.fingerprint, "c", "d", gpu, arch, 1, "", 1.0, "u")
        with Database(DATABASE, write=True) as database:
            key = database.add_setup(setup)
            run = database.start_run(key, "tune", "tuner tune", whole_space=whole)
            for place, (text, time) in enumerate(times.items(), 1):
                variant = kernel.space.parse(text)
                trial = Trial(str(variant), Status.OK, stage, shared_bytes=kernel.shared_bytes(variant), run=run)
                timed = replace(trial, samples_ns=(time,), place=place if stage is Stage.FINAL else None)
                database.add_trials(key, [timed if time else replace(trial, status=Status.WRONG)])
            database.add(key, [Profile(str(variant), {"m": 1.5}, "p.ncu-rep", run)])
            database.end_run(run, "done", 1.0)

    return add


def test_best_falls_back_from_model_to_architecture_to_what_fits(toy, store):
    assert (tuner.best(toy, unchecked=True).match, tuner.best(toy, unchecked=True).throughput) == ("default", None)
    store({"shared_kib=120": 100, "shared_kib=60": 200, "speed=2": 300})
    store({"speed=3": 50}, gpu="Card B")
    store({"speed=4": 10}, gpu="Card C", arch="sm_120")
    by_model, by_arch, nearest = (
        tuner.best(toy, gpu="card a"),
        tuner.best(toy, arch="90"),
        tuner.best(toy, arch="sm_100"),
    )
    assert (by_model.match, by_model.gpu, by_model.throughput) == ("gpu", "Card A", 1e7)
    assert (by_arch.match, by_arch.gpu) == ("arch", "Card B")
    assert (nearest.match, nearest.arch) == ("nearest", "sm_90")
    assert query("SELECT arch, gpu FROM best_configs ORDER BY arch") == [("sm_120", "Card C"), ("sm_90", "Card B")]
    with pytest.raises(tuner.BadInput, match="matches several GPUs"):
        tuner.best(toy, gpu="card")


def test_advice_for_a_smaller_gpu_fits_it(toy, store):
    store({"shared_kib=120": 100, "shared_kib=60": 200, "speed=2": 300})
    assert tuner.best(toy, arch="sm_80").shared_bytes == 120 * 1024
    assert tuner.best(toy, arch="sm_86").shared_bytes == 60 * 1024


def test_the_nearest_problem_answers(toy, store):
    store({"speed=1": 1}, size=1000)
    store({"speed=2": 1}, size=1_000_000)
    assert "speed=1" in tuner.best(toy, size=20_000).variant
    assert "speed=2" in tuner.best(toy, size=40_000).variant


def test_only_finals_crown_a_winner(toy, store):
    store({"speed=1": 100, "speed=2": 101})
    store({"speed=3": 90}, stage=Stage.SWEEP)
    store({"speed=4": 1}, stage=Stage.BENCH)
    store({"threads=128": 500}, whole=False)
    assert tuner.best(toy).throughput == 1e7
    store({"speed=2": 130})
    assert "speed=2" in tuner.best(toy).variant


def test_the_winner_of_a_narrowed_search_does_not_hide_a_much_faster_variant(toy, store):
    store({"speed=3": 98}, stage=Stage.SWEEP, whole=False)
    store({"speed=1": 100}, whole=False)
    assert "speed=1" in tuner.best(toy).variant
    store({"speed=2": 50}, stage=Stage.SWEEP, whole=False)
    assert query("SELECT variant FROM rankings WHERE rank = 1")[0][0].startswith("flaw=none,speed=2")
    assert "speed=1" in tuner.best(toy).variant  # The faster one has not had its finals.
    store({"speed=2": 50}, whole=False)
    assert "speed=2" in tuner.best(toy).variant


def test_a_tagged_winner_goes_ahead_of_a_lucky_tagged_trial(toy, store):
    edit(toy / "template.toml", "[presets.slow]", '[tags.even]\nwhen = "speed % 2 == 0"\n[presets.slow]')
    store({"speed=1": 10})
    store({"speed=4": 99}, stage=Stage.SWEEP)
    store({"speed=2": 100}, whole=False)
    assert "speed=2" in tuner.best(toy, require="even").variant
    assert "speed=1" in tuner.best(toy).variant


def test_a_winner_later_found_wrong_is_dropped(toy, store):
    store({"speed=1": 100, "speed=2": 101})
    store({"speed=1": None}, stage=Stage.BENCH)
    assert "speed=2" in tuner.best(toy).variant


def test_an_edited_templates_winner_stays_as_stale_advice(toy, store):
    store({"speed=3": 100})
    edit(toy / "toy.cu", "3 * in[i] + 1", "3 * in[i] + 1 + (added == 7)")
    edit(toy / "template.toml", "[presets.slow]", "[knobs.added]\nvalues = [5, 6]\ndefault = 6\n[presets.slow]")
    best = tuner.best(toy, unchecked=True)
    assert best.stale
    assert best.variant == "flaw=none,speed=3,threads=64,shared_kib=0,added=6"


def test_results_survive_the_text_format(toy, store):
    store({"speed=1": 100, "speed=2": None}, gpu='Robert"); DROP TABLE trials;--')
    store({"speed=3": 7}, size=64)
    path = tuner.export(toy, format="results")
    with Database(None) as copy, Database(DATABASE) as original:
        recording.load(copy, path.read_text())
        assert copy.setups() == original.setups()
        for key in copy.setups():
            assert (copy.trials(key), copy.runs(key)) == (original.trials(key), original.runs(key))
            assert copy.all(Profile, key) == original.all(Profile, key)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("PRAGMA user_version = 99", "newer release"),
        ("PRAGMA application_id = 1", "another program"),
        ("", "not a database"),
    ],
)
def test_a_database_we_cannot_use_is_refused_untouched(store, sql, message):
    store({"speed=1": 1})
    with contextlib.closing(sqlite3.connect(DATABASE)) as connection:
        connection.execute(sql)
    if not sql:
        DATABASE.write_bytes(b"junk" * 2000)
    before = DATABASE.read_bytes()
    with pytest.raises(tuner.TunerError, match=message):
        Database(DATABASE, write=True)
    assert DATABASE.read_bytes() == before


def test_wal_is_for_local_disks_only(tmp_path, monkeypatch):
    (tmp_path / "mounts").write_text("/dev/a / ext4 rw 0 0\nhost:/x /my\\040home nfs4 rw 0 0\n")
    assert is_local(Path("/data/results.db"), tmp_path / "mounts")
    assert not is_local(Path("/my home/me/results.db"), tmp_path / "mounts")
    for local, journal in ((False, False), (True, True)):
        monkeypatch.setattr("tuner.store.connection.is_local", lambda _, local=local: local)
        with Database(DATABASE, write=True) as database:
            database.setups()
            assert Path(f"{DATABASE}-wal").exists() is journal
    assert [path.name for path in DATABASE.parent.iterdir()] == ["results.db"]


def test_opening_waits_for_another_writer_before_it_switches_to_the_log(tmp_path):
    path = tmp_path / "results.db"
    with Database(path, write=True):
        pass
    with contextlib.closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        letting_go = threading.Timer(0.3, other.execute, ["COMMIT"])
        letting_go.start()
        try:
            with Database(path, write=True) as database:
                assert database.setups() == {}
        finally:
            letting_go.join()


@pytest.mark.parametrize("write", [False, True])
def test_a_database_whose_last_trials_are_cut_off_is_refused_untouched(tmp_path, write):
    path = tmp_path / "results.db"
    with Database(path, write=True) as database:
        database.add_trials(1, [Trial(f"a={n}", Status.OK, reason=" " * 3000, samples_ns=(5,)) for n in range(9)])
    path.write_bytes(cut := path.read_bytes()[:-100])
    with pytest.raises(tuner.TunerError, match="it is cut short"):
        Database(path, write=write)
    assert path.read_bytes() == cut
