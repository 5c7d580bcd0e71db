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
from released import from_python, surface

import tuner
from tuner.model.fixed_size import shape_of
from tuner.select.known import EDITED
from tuner.store.kernel_format import kernel_from_json
from tuner.store.restamped import RESTAMPED
from tuner.store.schema import MIGRATIONS

RELEASES = sorted(path.parent for path in surface.HERE.glob("*/results.db"))
DATABASE = Path("results/results.db")
KERNELS = {"./plain:plain": "plain.jsonl", "./sharing": "sharing.jsonl"}
# Each is in the changelog. This one is time still, except for results that were tuned for another objective.
NEW_DEFAULTS = {"objective='time'": "objective=None"}

FIRST = "4b76cbc"  # Its fingerprints hashed a template's whole text, so its results are stale.
NAME = {"ids": lambda path: path.name}

since_0_2 = pytest.mark.parametrize("release", [path for path in RELEASES if path.name != FIRST], **NAME)


@pytest.fixture(params=RELEASES, **NAME)
def release(request):
    return request.param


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


def as_upgraded(promises):
    """After the changelog's step: `export` does all that `export_files` did."""
    for name in [name for name in promises if "export_files" in name]:
        promises[name.replace("export_files", "export")] = promises.pop(name)
    return {name: [word for word in words if word != "export_files"] for name, words in promises.items()}


@pytest.mark.slow
@pytest.mark.parametrize("part", surface.PARTS, ids=lambda part: part.__name__)
@pytest.mark.usefixtures("fake_ncu")
def test_the_interface_only_grows(part):
    today = part()
    lost = {}
    for release in RELEASES:
        released = as_upgraded(json.loads((release / f"{part.__name__}.json").read_text()))
        for name, words in released.items():
            lost[release.name, name] = {NEW_DEFAULTS.get(word, word) for word in words} - set(today.get(name, ()))
    assert {name: words for name, words in lost.items() if words} == {}


def test_the_database_keeps_every_row_when_it_is_migrated(release, database):
    columns, before = rows(database)
    assert all(before.values())
    os.utime(shutil.copy(release / "foreign.json", "foreign.json"), (0, 0))  # A later file would date its trials anew.
    tuner.import_files("foreign.json")  # It writes, and adds nothing that was not there.
    assert query("PRAGMA user_version") == [(len(MIGRATIONS),)]
    assert (query("PRAGMA integrity_check"), query("PRAGMA foreign_key_check")) == ([("ok",)], [])
    for name in ("setups", "best_configs"):
        before[name] = [tuple(RESTAMPED.get(value, value) for value in row) for row in before[name]]
    after = rows(database, columns)[1]
    for (run, old), (same_run, new) in zip(before.pop("definitions", []), after.pop("definitions", []), strict=True):
        assert run == same_run
        assert_same_kernel(json.loads(old), kernel_from_json(json.loads(new)))
    assert after == before


def assert_same_kernel(old, kernel):
    """`old` is as database 4 stored a call of tune_kernel."""
    assert (kernel.name, kernel.fingerprint, kernel.only_at.values) == (old["name"], old["fingerprint"], old["problem"])
    assert {knob.name: list(knob.values) for knob in kernel.space.knobs} == old["knobs"]
    arguments = [[one.name, one.kind, one.type.name, list(shape_of(one)), one.atol] for one in kernel.arguments]
    assert arguments == [[one[key] for key in ("name", "kind", "type", "shape", "atol")] for one in old["arguments"]]
    assert sorted(map(str, kernel.space)) == sorted(old["listed"])
    for variant in kernel.space:
        recipe = old["listed"][str(variant)]
        (launch,) = kernel.launches_of(variant.values)
        assert (launch.entry, list(launch.parameters)) == (recipe["entry"], old["parameters"])
        assert [extent.text for extent in (*launch.block, *launch.grid)] == recipe["block"] + recipe["grid"]
        assert kernel.macros(variant) == recipe["macros"]
        assert kernel.sources_of(variant) == old["sources"][recipe["sources"]]


def test_reading_the_database_gives_the_same_answers_and_leaves_it_alone(release, database, emulated, cli):
    for kernel, released in json.loads((release / "best.json").read_text()).items():
        stale = release.name == FIRST and released["source"] == "workspace"
        today = cli("best", kernel, "--json", *["--unchecked"] * stale).json  # Or it would check that, and store it.
        if stale:
            released |= {"stale": True, "warning": EDITED}
        assert {key: today.get(key) for key in released} == released
        assert tuner.report(kernel, format="md").stat().st_size
    assert DATABASE.read_bytes() == (release / "results.db").read_bytes()


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_results_file_imports_whole(release, kernel):
    released = release / KERNELS[kernel]
    tuner.import_files(released)
    best = tuner.best(kernel, unchecked=True)
    assert (best.source, best.stale) == ("workspace", release.name == FIRST)
    again = tuner.export(kernel, format="results").read_text()

    def records(text):
        lines = [next(iter(json.loads(line).items())) for line in text.splitlines()[1:]]
        return [(kind, {k: v for k, v in values.items() if k not in ("id", "run")}) for kind, values in lines]

    assert records(again) == records(released.read_text())


def test_a_results_file_adds_nothing_to_the_database_that_it_came_from(release, database):
    merged = tuner.import_files(*(release / name for name in KERNELS.values())).results
    assert [(one.trials > 0, one.new) for one in merged] == [(True, 0)] * len(KERNELS)


@since_0_2
@pytest.mark.parametrize("kernel", KERNELS)
def test_results_of_an_unchanged_template_are_fresh(database, kernel):
    assert (tuner.best(kernel).source, tuner.best(kernel).stale) == ("workspace", False)


@since_0_2
def test_results_of_a_built_in_kernel_are_fresh(database):
    best = tuner.best("aes128-ctr", size=4096)
    assert (best.source, best.stale) == ("workspace", False)


@since_0_2
def test_a_results_file_of_a_built_in_kernel_is_fresh(release):
    tuner.import_files(release / "aes128-ctr.jsonl")
    best = tuner.best("aes128-ctr", size=4096, gpu="Emulated")
    assert (best.source, best.stale) == ("workspace", False)


@since_0_2
def test_a_results_file_of_a_built_in_kernel_adds_nothing_to_its_migrated_database(release, database):
    (merged,) = tuner.import_files(release / "aes128-ctr.jsonl").results
    assert (merged.trials > 0, merged.new) == (True, 0)


@since_0_2
@pytest.mark.usefixtures("emulated")
def test_a_tune_kernel_call_is_fresh_and_has_its_source(database):
    best = tuner.best("fill")
    assert (best.variant, best.stale) == ("block_size_x=64", False)
    assert "out[threadIdx.x] = 1;" in tuner.export("fill").read_text()


@since_0_2
@pytest.mark.usefixtures("emulated")
def test_a_decorated_function_is_not_tuned_again(release):
    DATABASE.parent.mkdir()
    _as_if_compiled_here(shutil.copy(release / "decorated.db", DATABASE), "./sharing")
    before = query("SELECT count(*) FROM trials")
    assert np.array_equal(from_python.decorated()(from_python.X), 2 * from_python.X)
    assert query("SELECT count(*) FROM trials") == before
    assert not tuner.best("doubled").stale


def test_results_of_a_changed_template_are_stale(database):
    edit(Path("sharing/sharing.cu"), "in[i], 8", "in[i], 16")
    assert tuner.best("./sharing", unchecked=True).stale


@pytest.mark.slow
@since_0_2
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


@pytest.mark.slow
def test_once_tuned_again_its_results_outlive_a_comment_and_are_not_imported_twice(release, database, fake_ncu):
    compiler = _as_if_compiled_here(database, "./sharing")
    tuner.export("./sharing", format="results", output="before.jsonl")
    tuner.tune("./sharing")
    edit(Path("sharing/workload.py"), "def inputs", "# A comment.\ndef inputs")
    assert tuner.tune("./sharing").tuned[0].measured == 0
    assert compiler in Path("before.jsonl").read_text()
    assert {one.new for one in tuner.import_files("before.jsonl").results} == {0}
