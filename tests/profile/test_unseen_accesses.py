"""A profile names the accesses that counting cannot see, and gives no figure that leaves them out."""

from dataclasses import replace

import pytest
from conftest import copy_of

import tuner
from tuner.compile.program import Site
from tuner.profile import without_counters
from tuner.profile.diagnosis import diagnose, verdict
from tuner.profile.metrics import Counters, by_metric
from tuner.store.lines import Origin, SourceLine
from tuner.store.records import Profile

SMALL = ["--problem", "n=4096", "--no-counters"]
SHARED_TOTALS = ("shared_loads", "wavefronts", "shared_cycles", "bank_conflicts", "shared_percent")
GLOBAL_TOTALS = ("sectors", "ideal_sectors", "bytes_per_second")
TEXTURE = SourceLine("k.cu", 7, exact=False, unseen="tex", unseen_spaces="global")
BARRIER = SourceLine("k.cu", 9, exact=False, unseen="mbarrier", unseen_spaces="shared")


@pytest.fixture
def with_unseen(emulated, monkeypatch):
    """The emulator has no PTX, so line 35 is said to have the instruction, which runs whenever line 33 does."""

    def kernel(instruction, *spaces):
        parts = without_counters._parts
        ran = [Site(3 * 33 + 1, "faults.cu", 35, space, instruction, exact=False) for space in spaces]
        never_ran = Site(0, "faults.cu", 36, "global", "prefetch", exact=False)
        monkeypatch.setattr(without_counters, "_parts", lambda sites, own: parts([*sites, *ran, never_ran], own))
        return copy_of("faults")

    return kernel


@pytest.mark.parametrize(
    ("instruction", "spaces", "absent"),
    [
        ("cp.async.bulk", ("shared", "global"), SHARED_TOTALS + GLOBAL_TOTALS),
        ("tex", ("global",), GLOBAL_TOTALS),
        ("mbarrier", ("shared",), SHARED_TOTALS),
    ],
)
def test_a_space_with_unseen_accesses_has_no_totals(cli, with_unseen, instruction, spaces, absent):
    result = cli("profile", with_unseen(instruction, *spaces), "bank_stride=32", *SMALL, "--json")
    (profile,) = result.json["profiles"]
    assert profile["unseen"] == [{"instruction": instruction, "file": "faults.cu", "line": 35}]
    assert {name for name in SHARED_TOTALS + GLOBAL_TOTALS if profile[name] is None} >= set(absent)
    assert all(profile[name] for name in ("sectors", "bytes_per_second", "bank_conflicts") if name not in absent)
    assert not profile["exact"]
    assert [line["unseen"] for line in profile["lines"]] == ["", "", instruction, ""]
    assert "faults.cu:34 takes 32 wavefronts a load." in profile["diagnosis"]
    assert f"Counting cannot see the accesses of {instruction} (faults.cu:35)." in result.err
    assert "Lines with unseen accesses" in result.err
    assert "~" not in result.err


@pytest.mark.slow
def test_the_report_names_them_after_a_results_file(with_unseen):
    kernel = with_unseen("tex", "global")
    tuner.tune(kernel, problem="n=4096", settings="bank_stride=1,word_stride=1,turns=1,blocks=2", energy=False)
    tuner.import_files(tuner.export(kernel, format="results", output="results.jsonl"), workspace="elsewhere")
    page = tuner.report(kernel.resolve(), format="md", workspace="elsewhere").read_text()
    assert "Counting cannot see the accesses of tex (faults.cu:35)." in page
    assert "| 35 | ? |" in page
    assert "tex not counted" in page
    assert "has no totals" in page


def counted(lines, **figures):
    return Counters.of("", by_metric(call_ns=1e3, copy_bytes_per_second=100, **figures), lines, Origin.COUNTING)


def test_memory_is_not_called_idle_if_some_of_its_work_is_unseen():
    figures = {"bytes_per_second": 5, "sectors": 8, "ideal_sectors": 8}
    assert diagnose(counted([], **figures)).startswith("Memory is at most 5% busy")
    expected = "Only counters can show what limits it. Counting cannot see the accesses of mbarrier (k.cu:9)."
    assert diagnose(counted([BARRIER], **figures)) == verdict(counted([BARRIER], **figures)) == expected


def test_nor_if_nothing_was_counted():
    assert diagnose(counted([], bytes_per_second=5)).startswith("Its accesses were not counted")


def test_counted_traffic_that_fills_the_bandwidth_is_still_the_limit():
    diagnosis = diagnose(counted([BARRIER], bytes_per_second=95, sectors=8, ideal_sectors=8))
    assert diagnosis.startswith("Bound by memory bandwidth, at 95% of a plain copy's. Counting cannot see")


def test_many_lines_of_one_kind_are_cut_short():
    lines = [replace(TEXTURE, line=line) for line in range(1, 6)]
    assert diagnose(counted([*lines, BARRIER])).endswith("tex (k.cu:1, k.cu:2, k.cu:3 and 2 more), mbarrier (k.cu:9).")


def test_the_launch_with_the_time_of_the_call_answers_for_all_of_it():
    main = by_metric(call_ns=1e3, bytes_per_second=5, copy_bytes_per_second=100, sectors=8)
    launches = (("first", main), ("second", {}))
    profile = Profile("", main, launches=launches, lines=(replace(BARRIER, launch=1),), origin=Origin.COUNTING)
    first, second = map(diagnose, Counters.of_profile("", profile).by_launch())
    assert first == "Only counters can show what limits it. Counting cannot see the accesses of mbarrier (k.cu:9)."
    assert second.startswith("Without counters, a launch has no time of its own. Counting cannot see")
