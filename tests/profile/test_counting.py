"""Profiles with no counters, on the emulator."""

from pathlib import Path

import pytest
from conftest import copy_of, edit, query

import tuner
from tuner.profile.diagnosis import diagnose

SMALL = ["--problem", "n=4096"]
SWEEP = [*SMALL, "--set", "word_stride=1,turns=1,blocks=2", "--no-energy"]


@pytest.fixture
def faults(emulated):
    return copy_of("faults")


def test_the_json_has_each_line_that_touches_memory_and_says_where_its_figures_are_from(cli, faults, fake_ncu):
    result = cli("profile", faults, "bank_stride=32,word_stride=8", *SMALL, "--no-counters", "--json")
    (profile,) = result.json["profiles"]
    names = ("file", "line", "wavefronts", "bank_conflicts", "sectors", "ideal_sectors", "exact")
    assert [[line[name] for name in names] for line in profile["lines"]] == [
        ["faults.cu", 33, 0, 0, 4096, 512, True],
        ["faults.cu", 34, 4096, 3968, 0, 0, True],
        ["faults.cu", 39, 0, 0, 4096, 512, True],
    ]
    assert (profile["origin"], profile["bank_conflicts"], result.json["report"]) == ("counting", 3968, None)
    origins = [profile["origins"][name] for name in ("sectors", "registers", "waves", "copy_bytes_per_second")]
    assert origins == ["counting", "compiler", "launch", "timing"]
    assert "faults.cu:34: 32 wavefronts a load\n        uint32_t x = SHARED(load, *mine);" in result.err
    assert not list(Path().glob("profiles/*"))


def test_a_kernel_with_no_shared_memory_has_no_conflicts(emulated, toy):
    assert tuner.profile(toy, "slow", counters=False).profiles[0].bank_conflicts == 0


@pytest.mark.slow
@pytest.mark.parametrize("ncu", ["missing", "forbidden"])
def test_counting_stands_in_for_ncu(cli, faults, request, monkeypatch, ncu):
    if ncu == "forbidden":
        request.getfixturevalue("fake_ncu")
        monkeypatch.setenv("FAKE_NCU", ncu)
    result = cli("profile", faults, "bank_stride=32", *SMALL, "--json")
    assert result.json["profiles"][0]["bank_conflicts"] == 3968
    assert ("ERR_NVGPUCTRPERM" if ncu == "forbidden" else "ncu was not found") in result.err
    assert "No Nsight Compute counters" in cli("profile", faults, "turns=1", *SMALL, "--metrics", "a__b", status=1).err


def test_metrics_need_counters(cli, faults):
    assert "cannot go with --no-counters" in cli("profile", faults, "--no-counters", "--metrics", "a__b", status=2).err


@pytest.mark.slow
def test_a_tuning_run_counts_once_and_takes_counters_when_it_can(cli, faults, request):
    for _ in range(2):
        (tuned,) = cli("tune", faults, *SWEEP, "--json").json["tuned"]
        assert tuned["rows"][0]["counters"]["lines"][0]["sectors"] == 512
    assert query("SELECT origin, count(*) = count(DISTINCT variant) FROM profiles") == [("counting", 1)]
    assert all(Path(file).is_file() for file in tuned["files"])
    page = Path("reports/faults.html").read_text()
    assert "Why: counted with no hardware counters" in page
    assert "extra_blocks=0 ends that" in page
    request.getfixturevalue("fake_ncu")
    cli("tune", faults, *SWEEP)
    assert query("SELECT DISTINCT origin FROM profiles") == [("counting",), ("counters",)]


@pytest.mark.slow
def test_a_cure_is_found_among_the_sweeps_variants(faults):
    tuner.tune(faults, problem="n=4096", settings=SWEEP[3], energy=False, profile=False)
    (profile,) = tuner.profile(faults, "extra_blocks=1", problem="n=4096").profiles
    assert diagnose(profile).endswith("extra_blocks=0 ends that, and is 10% faster.")


def test_a_copy_with_a_wrong_answer_gives_no_counts(cli, faults):
    edit(faults / "faults.cu", "    GLOBAL(store", "#ifdef INSTRUMENTED\n    ++x;\n#endif\n    GLOBAL(store")
    result = cli("profile", faults, "bank_stride=32", *SMALL, "--no-counters", "--json")
    (profile,) = result.json["profiles"]
    assert "its instrumented copy failed" in result.err
    assert (profile["lines"], profile["sectors"], profile["registers"]) == ([], None, 32)
    assert query("SELECT DISTINCT status FROM trials") == [("ok",)]


@pytest.mark.slow
def test_lines_keep_their_text_through_an_edit_and_a_results_file(faults):
    tuner.tune(faults, problem="n=4096", settings=SWEEP[3], energy=False)
    results = tuner.export(faults, format="results", output="results.jsonl")
    edit(faults / "faults.cu", "// Scrambles", "\n\n\n// Scrambles")
    tuner.import_files(results, workspace="elsewhere")
    for workspace in (".", "elsewhere"):
        page = tuner.report(faults.resolve(), format="md", workspace=workspace).read_text()
        assert r"| 34 | 128 |  uint32\_t x = SHARED(load, \*mine); | 1 wavefront a load |" in page


def test_doctor_says_what_works_without_permission(cli, emulated):
    out = cli("doctor").out
    assert "bank conflicts, sectors and active lanes by line work without permission" in out
    assert "Counters would add stalls" in out
