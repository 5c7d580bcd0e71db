"""Requiring a tag, from the search to the header."""

import re
from pathlib import Path

import pytest
from conftest import edit, query
from support.made_up import add_run

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.model.status import Status
from tuner.store.database import Database
from tuner.store.records import Trial

QUICK = ["--set", "flaw=none,threads=64"]


@pytest.fixture
def tagged(toy):
    tags = '[tags.even]\nwhen = "speed % 2 == 0"\nhelp = "a */ b"\n[tags.odd]\nwhen = "speed % 2 == 1"\n'
    edit(toy / "template.toml", "[presets.slow]", f"{tags}[presets.slow]")
    return toy


def variants_in(header):
    return re.findall(r"^// Variant \d.*: (.*)$", Path(header).read_text(), re.MULTILINE)


@pytest.mark.slow
def test_only_tagged_variants_win(cli, tagged, emulated):
    (best,) = cli("tune", tagged, "--require", "even", *QUICK, "--json").json["best"]
    assert ("speed=2" in best["variant"], best["tags"]) == (True, ["even"])
    assert "--require even" in Path("kernels/toy.cuh").read_text()
    assert "speed=3" in cli("tune", tagged, *QUICK, "--json").json["best"][0]["variant"]
    assert "speed=2" in tuner.best(tagged, require="even").variant
    assert [best["tags"] for best in cli("best", tagged, "--all", "--require", "EVEN", "--json").json] == [["even"]]


def test_a_plain_search_takes_each_tags_leader_to_the_finals(tagged, emulated, monkeypatch):
    monkeypatch.setattr("tuner.search.finals.LEADERS", 1)
    tuner.tune(tagged, settings="flaw=none,threads=64,shared_kib=0")
    finalists = query("SELECT variant FROM trials WHERE stage = 'final' ORDER BY place")
    assert [re.search(r"speed=(.)", variant)[1] for (variant,) in finalists] == ["3", "2", "4"]


def test_a_tags_best_in_the_report_is_its_finalist_and_not_a_lucky_trial(tagged):
    kernel = load_kernel(str(tagged))
    winner, finalist, lucky = (str(kernel.space.parse(text)) for text in ("speed=3", "speed=2", "speed=2,threads=128"))
    run = add_run(kernel, {winner: 10, finalist: 20})
    with Database(Path("results/results.db"), write=True) as database:
        (setup,) = database.setups(kernel.name)
        database.add_trials(setup, [Trial(lucky, Status.OK, samples_ns=(19_980,), run=run)])
    page = tuner.report(tagged, format="md").read_text()
    assert re.search(r"^\| best even \| 50,000 ", page, re.MULTILINE)


def test_each_familys_leader_reaches_the_finals_and_is_named(toy, emulated, monkeypatch):
    monkeypatch.setattr("tuner.search.finals.LEADERS", 1)
    edit(toy / "template.toml", "values = [1, 2, 3, 4]", "values = [2, 3, 4]\nfamily = true")
    (tuned,) = tuner.tune(toy, settings="flaw=none,threads=64,shared_kib=0", energy=False).tuned
    assert [row.name for row in tuned.rows] == ["best", "best speed=2", "best speed=4 = slow"]
    assert query("SELECT count(*) FROM trials WHERE stage = 'final'") == [(3,)]


def test_the_headers_fallback_has_the_tag_too(tagged, emulated):
    tuner.tune(tagged, settings="flaw=none,threads=64")
    first, fallback = variants_in(tuner.export(tagged, "speed=4,shared_kib=120", require="even"))
    assert "speed=4" in first
    assert "speed=2" in fallback


def test_with_no_results_a_tagged_variant_answers(tagged):
    assert "speed=4" in tuner.best(tagged, require="even", unchecked=True).variant  # The preset.
    edit(tagged / "template.toml", "{ speed = 4 }", "{ speed = 3 }")
    assert "speed=2" in tuner.best(tagged, require="even", unchecked=True).variant


@pytest.mark.slow
def test_constant_time_aes_has_no_table(cli):
    assert "method=bitsliced" in cli("best", "aes256-ctr", "--constant-time", "--json").json["variant"]
    assert "method=bitsliced" in cli("tune", "--constant-time", "--json").json["best"][0]["variant"]
    bitsliced = tuner.export("aes128-xts-decrypt", "method=bitsliced", constant_time=True, unchecked=True)
    assert "//   constant-time: yes" in bitsliced.read_text()
    assert "//   constant-time: yes" in tuner.export("aes128-xts", constant_time=True).read_text()
    assert "//   constant-time: yes" not in tuner.export("aes128-xts", output="plain.cuh").read_text()
    assert cli("list", "aes128-search", "--json").json["tags"] == {"constant-time": 0, "timing-safe": 0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("best aes128-search --constant-time", "No variant of aes128-search is constant-time"),
        ("export aes128-ctr classic --constant-time", "classic is not constant-time"),
        ("export aes128-ctr tomoiaga-computed,sbox=global --constant-time", "is not constant-time"),
        ("export aes128-xts method=hybrid --constant-time", "is not constant-time"),
        ("export aes128-ctr --constant-time --format results", "cannot go with a required tag"),
        ("tune --constant-time --set method=ttable", "the tag constant-time is required"),
        ("tune --require constant", "Did you mean constant-time"),
        ("tune transpose --constant-time", "transpose has no tags"),
        ("best toy --require even,odd", "No variant of toy is even and odd"),
    ],
)
def test_what_cannot_be_had_is_refused(cli, tagged, arguments, message):
    assert message in cli(*arguments.split(), status=2).err
    assert not Path("kernels").exists()


def test_a_tag_with_an_unknown_knob(cli, tagged):
    edit(tagged / "template.toml", "speed % 2 == 0", "sped % 2 == 0")
    assert "tags.even.when: Unknown name 'sped'" in cli("check", tagged, status=2).err
