"""The other forms in which people have ncu's numbers: its console page, its GUI's export, and CSV saved again."""

import csv
import random
from pathlib import Path

import pytest
from conftest import TESTS
from support.ncu_pages import SAMPLES, as_csv, imported, raw, with_samples

import tuner
from tuner.profile.diagnosis import diagnose

PAGES = TESTS / "support/pages"


@pytest.mark.parametrize("name", ["pandas_index.csv", "pandas_no_index.csv", "glued.csv"])
def test_no_launch_is_shifted_or_dropped(name):
    result = tuner.import_files(PAGES / name)
    assert [(one.duration_ns, one.block_size, one.registers) for one in result.profiles] == [
        (duration, 128, 31) for duration in (1_072_800, 1_001_376, 677_600)
    ]
    assert not any("left out" in note for note in result.notes)


@pytest.mark.parametrize("name", ["console_page.txt", "gui_export.csv", "label_name.csv", "embedded_table.csv"])
def test_other_layouts(name):
    result = tuner.import_files(PAGES / name)
    assert [(one.name[:5], one.duration_ns, one.achieved_occupancy) for one in result.profiles] == [
        ("scale", 12_500, 77.3)
    ]
    assert result.notes == (
        f"{PAGES / name} has no bank conflicts. To get them: ncu --csv --page raw --set full PROGRAM",
    )


def test_old_names():
    old, active = tuner.import_files(PAGES / "old_sol_tex.csv", PAGES / "time_active.csv").profiles
    assert (old.l1_percent, active.duration_ns) == (91.5, 12_500)
    assert diagnose(old).startswith("Bound by the L1 cache")


@with_samples
def test_a_real_console_page():
    result = tuner.import_files(SAMPLES / "console-page.txt")
    assert [(one.duration_ns, one.achieved_occupancy) for one in result.profiles] == [(966_300, 24.73), (3.82e6, 49.05)]
    assert (result.profiles[0].bank_conflicts, result.profiles[0].dram_bytes_per_second) == (0, 2.2e12)
    assert result.notes == ()


def test_a_console_page_of_an_old_version_and_a_summary():
    rule = "    " + "-" * 20 + " " + "-" * 11 + " " + "-" * 12
    old = ["  k(int), 2020-Jan-01 00:00:00, Context 1, Stream 7", rule, f"    {'Duration':20} {'usecond':>11} {2.5:12}"]
    wide = rule + (" " + "-" * 12) * 2
    summary = ["  j() (1, 1, 1)x(2, 1, 1), Device 0, CC 8.6, Invocations 4", wide, "    Metric Name", wide]
    summary += [f"    {'Duration':20} {'us':>11} {1.5:12} {9.5:12} {4.5:12}", wide, "    OPT   Advice on 2 things."]
    launches = imported("\n".join([*old, rule, *summary]))
    assert [(one.name, one.duration_ns) for one in launches] == [("k(int)", 2500), ("j()", 4500)]


def test_a_gui_export_of_several_launches_with_decimal_commas():
    text = "ID;0;1\nFunction Name;a;b\ngpu__time_duration.sum [us];1,5;2,5\nID;2\nFunction Name;c\n"
    launches = imported(text + "gpu__time_duration.sum [ms];1,25 {4}\n")
    assert [(one.name, one.duration_ns) for one in launches] == [("a", 1500), ("b", 2500), ("c", 1_250_000)]


@pytest.mark.parametrize("name", ["pandas_no_index.csv", "label_name.csv"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
@pytest.mark.parametrize("seed", range(4))
def test_columns_in_any_order_and_letter_case(name, quoting, seed):
    header, *rows = csv.reader((PAGES / name).read_text().splitlines())
    order = random.Random(seed).sample(range(len(header)), len(header))
    shuffled = [[row[index] for index in order] for row in ([cell.upper() for cell in header], *rows)]
    assert imported(as_csv(shuffled, quoting=quoting)) == tuner.import_files(PAGES / name).profiles


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (raw("5", quoting=csv.QUOTE_MINIMAL) + "1,other,9.0,G\n", 4),
        (raw("5", quoting=csv.QUOTE_MINIMAL) + "1,other<1, 2>,9.0,G,7,50\n", 4),
        (raw("5") + 'no line end"1","other","9.0"\n', 4),
        ((PAGES / "console_page.txt").read_text().replace("Elapsed Cycles    ", "Elapsed Cycles"), 10),
    ],
)
def test_a_row_that_does_not_fit_is_reported(text, line):
    Path("page.csv").write_text(text)
    result = tuner.import_files("page.csv")
    assert len(result.profiles) == 1
    assert result.notes[0].startswith(f"In page.csv, line {line} ")
