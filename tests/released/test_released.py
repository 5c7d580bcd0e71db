"""What each release promised still holds. A failure here is a break: mend the code, and leave the fixtures."""

import contextlib
import json
import os
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from conftest import edit, query
from released import surface

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.store.schema import MIGRATIONS

RELEASES = sorted(path.parent for path in surface.HERE.glob("*/results.db"))
DATABASE = Path("results/results.db")
KERNELS = {"./plain:plain": "plain.jsonl", "./sharing": "sharing.jsonl"}

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@pytest.fixture(autouse=True)
def _templates(_isolated):
    surface.copy_templates()


@pytest.fixture
def database(release):
    DATABASE.parent.mkdir()
    return shutil.copy(release / "results.db", DATABASE)


def rows(path, columns=None):
    """Of every table and view, in all its columns or in those that `columns` has for it."""
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as connection:
        names = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type != 'index'")]
        columns = columns or {
            name: [row[1] for row in connection.execute(f"PRAGMA table_info({name})")] for name in names
        }
        found = {
            name: connection.execute(f"SELECT {', '.join(own)} FROM {name} ORDER BY 1, 2").fetchall()
            for name, own in columns.items()
        }
    return columns, found


@pytest.mark.parametrize("part", surface.PARTS, ids=lambda part: part.__name__)
@pytest.mark.usefixtures("fake_ncu")
def test_the_interface_only_grows(release, part):
    released, today = json.loads((release / f"{part.__name__}.json").read_text()), part()
    lost = {name: sorted(set(words) - set(today.get(name, ()))) for name, words in released.items()}
    assert {name: words for name, words in lost.items() if words} == {}


def test_the_database_keeps_every_row_when_it_is_migrated(release, database):
    columns, before = rows(database)
    assert all(before.values())
    os.utime(shutil.copy(release / "foreign.json", "foreign.json"), (0, 0))  # A later file would date its trials anew.
    tuner.import_files("foreign.json")  # It writes, and adds nothing that was not there.
    assert query("PRAGMA user_version") == [(len(MIGRATIONS),)]
    assert (query("PRAGMA integrity_check"), query("PRAGMA foreign_key_check")) == ([("ok",)], [])
    assert rows(database, columns)[1] == before


def test_reading_the_database_gives_the_same_answers_and_leaves_it_alone(release, database, emulated, cli):
    for kernel, released in json.loads((release / "best.json").read_text()).items():
        today = cli("best", kernel, "--json").json
        assert {key: today.get(key) for key in released} == released
        assert tuner.report(kernel, format="md").stat().st_size
    assert DATABASE.read_bytes() == (release / "results.db").read_bytes()


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_results_file_imports_whole_and_is_fresh(release, kernel):
    released = release / KERNELS[kernel]
    tuner.import_files(released)
    assert (tuner.best(kernel).source, tuner.best(kernel).stale) == ("workspace", False)
    again = tuner.export(kernel, format="results").read_text()

    def records(text):
        lines = [next(iter(json.loads(line).items())) for line in text.splitlines()[1:]]
        return [(kind, {k: v for k, v in values.items() if k not in ("id", "run")}) for kind, values in lines]

    assert records(again) == records(released.read_text())


def test_a_results_file_adds_nothing_to_the_database_that_it_came_from(release, database):
    merged = tuner.import_files(*(release / name for name in KERNELS.values())).results
    assert [(one.trials > 0, one.new) for one in merged] == [(True, 0)] * len(KERNELS)


@pytest.mark.parametrize("kernel", KERNELS)
def test_results_of_an_unchanged_template_are_fresh(database, kernel):
    assert (tuner.best(kernel).source, tuner.best(kernel).stale) == ("workspace", False)


def test_results_of_a_built_in_kernel_are_fresh(database):
    best = tuner.best("aes128-ctr", size=4096)
    assert (best.source, best.stale) == ("workspace", False)


def test_results_of_a_changed_template_are_stale(database):
    edit(Path("sharing/sharing.cu"), "in[i], 8", "in[i], 16")
    assert tuner.best("./sharing", unchecked=True).stale


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_finished_search_is_not_repeated(database, fake_ncu, cli, kernel):
    _as_if_compiled_here(database, kernel)
    counts = "SELECT count(*), (SELECT count(*) FROM setups) FROM trials WHERE stage = 'sweep'"
    before = query(counts)
    result = cli("tune", kernel)
    assert "has been done" in result.out + result.err
    assert query(counts) == before


def _as_if_compiled_here(database, kernel):
    tuner.bench(kernel, "default", workspace="here")
    ((compiler,),) = query("SELECT compiler FROM setups", "here/results/results.db")
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE setups SET compiler = ?", [compiler])  # The emulator's is this machine's g++.
    return compiler


@pytest.mark.usefixtures("emulated")
def test_results_from_before_inputs_were_stored_are_not_trusted_for_a_workload_that_reads_files(release, toy):
    def measured():
        settings = ["flaw=none", "speed=4", "threads=64", "shared_kib=0"]
        return tuner.tune(toy, settings=settings, energy=False, profile=False).tuned[0].measured

    edit(toy / "workload.py", "rng.integers(0, 2**32, job.size, np.uint32)", "np.resize(np.load('data.npy'), job.size)")
    np.save("data.npy", np.ones(3, np.uint32))
    assert measured() == 1
    with contextlib.closing(sqlite3.connect(DATABASE)) as connection, connection:
        released = load_kernel(str(toy)).template.released_fingerprint
        connection.execute("UPDATE setups SET inputs = '', fingerprint = ?", [released])
        connection.execute("UPDATE trials SET digest = ''")
    assert not tuner.best(toy).stale
    np.save("data.npy", np.zeros(3, np.uint32))
    assert measured() == 1


@pytest.mark.slow
def test_once_tuned_again_its_results_outlive_a_comment_and_are_not_imported_twice(release, database, fake_ncu):
    compiler = _as_if_compiled_here(database, "./sharing")
    tuner.export("./sharing", format="results", output="before.jsonl")
    tuner.tune("./sharing")
    edit(Path("sharing/workload.py"), "def inputs", "# A comment.\ndef inputs")
    assert tuner.tune("./sharing").tuned[0].measured == 0
    assert compiler in Path("before.jsonl").read_text()
    assert {one.new for one in tuner.import_files("before.jsonl").results} == {0}
