import csv
import importlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import edit
from support.made_up import add_run

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.store.records import Baseline, Energy, Profile

OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"


def variant(speed=3, threads=64, shared_kib=0, flaw="none"):
    return f"flaw={flaw},speed={speed},threads={threads},shared_kib={shared_kib}"


def profile(text, wavefronts, occupancy):
    metrics = {
        "memory_l1_wavefronts_shared": wavefronts,
        "memory_l1_wavefronts_shared_ideal": 100,
        OCCUPANCY: occupancy,
    }
    return Profile(text, metrics | {"smsp__inst_executed.sum": 10 * wavefronts})


@pytest.fixture
def kernel(toy):
    quote = '[[quoted]]\nsource = "Someone 1999"\ndevice = "Old card"\nthroughput = 7\nunit = "Ops/s"\n'
    edit(toy / "template.toml", "[presets.slow]", f"{quote}[presets.slow]")
    return load_kernel(str(toy))


@pytest.fixture
def results(kernel):
    best, slow, wide, roomy = variant(), variant(speed=4), variant(threads=128), variant(shared_kib=120)
    add_run(kernel, {roomy: 50, best: 80}, gpu="Big <b>card</b>")
    add_run(kernel, {best: 10, slow: 40}, size=256, arch="sm_86")
    records = [profile(best, 100, 75), profile(slow, 400, 50), profile(wide, 100, 40)]
    records += [Energy(best, 125_000, 2.0, 400, 0.05), Energy(slow, 400_000, 0.5, 250, 0.1)]
    records += [Baseline("libcpu", "Some CPU", 4, "size=8", 30, 1e6), Baseline("absent", "Some CPU", reason="no cc")]
    times = {best: 100, slow: 400, wide: 125, variant(4, 128): 500, variant(threads=256): 200}
    add_run(kernel, times, arch="sm_86", records=records, failures=[(variant(flaw="one_bit"), "=1+1 & 100% wrong_")])


def sections(markdown):
    article = markdown.split("\n# ")[0]
    return {text.partition("\n")[0]: text for text in article.split("\n## ")}


def test_a_tie_in_other_finals_is_no_tie_with_the_winner(kernel):
    add_run(kernel, {variant(speed=4): 400, variant(4, 128): 400.1}, tied=2)
    add_run(kernel, {variant(): 100, variant(threads=128): 100.1}, tied=2)
    answer = sections(tuner.report(format="md").read_text())["# toy on Card"]
    assert "tied with 1 of them" in answer
    (row,) = [line for line in answer.splitlines() if line.startswith("|") and "tied" in line]
    assert "9,990" in row


def test_each_section_has_the_right_figures(results):
    found = sections(tuner.report(format="md").read_text())
    expected = {
        "# toy on Card": [
            "**10,000 Ops/s**",
            "**4.00x** the speed of slow",
            "8,000 Ops/s** sustained at 400 W: 20 Ops/s/W",
        ],
        "Why: Nsight Compute": [
            "| slow | 2,500 | Bank conflicts cost 75%",
            "| Achieved occupancy | 75.0% | 50.0% (-25.0 pt)",
        ],
        "Bank conflicts and occupancy": ["| slow | 75.0 | 2,500 |", "| threads=128 | 40.0 | 8,000 |"],
        "What each knob is worth": ["| `threads=64` | 128 | -20.0% | 256 | -50.0% | occupancy -35.0 pt |"],
        "speed against threads": ["| 3 | **10,000** | 8,000 | 5,000 |", "| 4 | 2,500 | 2,000 |  |"],
        "Throughput against size": ["| slow | 256 | 25,000 |", "| best | 4096 | 10,000 |"],
        "Speed against energy": ["| slow | 2,500 | 2,500 | 250 | 10 | 0.5 s |"],
        "The same job on the CPU": ["| libcpu | 4 | 30 |  |  |", "not run (no cc)"],
        "GPUs side by side": ["| **10,000** | 12,500 (-37.5%) |", "| `shared_kib=120` | does not fit | **20,000** |"],
        "The papers' figures": ["| Someone 1999 | Old card | 7 Ops/s (quoted) |"],
        "Trials": ["6 variants: 5 ok, 1 wrong", r"=1+1 &amp; 100% wrong\_"],
        "How it was measured": ["tuner tune ", "| Driver | 1 |"],
    }
    assert list(found) == list(expected)
    assert [(title, part) for title, parts in expected.items() for part in parts if part not in found[title]] == []
    assert [title for title, text in found.items() if "libcpu" in text] == ["The same job on the CPU"]


def test_every_format_has_the_same_tables(results):
    html, markdown, latex = (tuner.report(output=f"r.{suffix}").read_text() for suffix in ("html", "md", "tex"))
    tables = len(re.findall(r"^\| ---", markdown, re.MULTILINE))
    assert tables == latex.count(r"\begin{longtable}") == html.count("<table") + html.count("<svg") > 20
    assert "<b>card" not in html + markdown + latex
    assert not re.search(r"https?:|src=|@import", html)
    assert tuner.report(output="again.html").read_text() == html


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
def test_the_latex_compiles(results):
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", tuner.report(format="tex")], capture_output=True
    )
    assert done.returncode == 0, done.stdout[-2000:]


def test_csv_and_the_frame_have_every_trial(results):
    frame = tuner.trials()
    rows = list(csv.DictReader(tuner.report(format="csv").read_text().splitlines()))
    assert (len(frame), len(rows), list(rows[0])) == (10, 10, list(frame.columns))
    assert frame.query("knob_threads == 128 and knob_speed == 3")[
        ["throughput", "achieved_occupancy"]
    ].values.tolist() == [[8000, 40]]
    assert frame["per_watt"].dropna().tolist() == [20, 10]
    assert [row["reason"] for row in rows if row["status"] == "wrong"] == ["'=1+1 & 100% wrong_"]


def test_one_run_against_another(cli, kernel):
    a, b, c, d = (variant(speed) for speed in (1, 2, 3, 4))
    first = add_run(kernel, {a: 100, b: 200, c: 300, d: 400})
    assert "No later run" in cli("report", "--against", first, status=2).err
    fine = add_run(kernel, {a: 101, b: 150, c: 300, d: 400}, driver="2")
    add_run(kernel, {a: 101, b: 150, c: 330}, driver="3", failures=[(d, "broken")])
    other_size = add_run(kernel, {a: 1}, size=16)
    changes = cli("report", "--against", first, "--json").json["changes"]
    assert [(change["name"], change["verdict"]) for change in changes] == [
        ("best", "within noise"), (a, "within noise"), (b, "faster"), (c, "slower"), (d, "slower"),
    ]  # fmt: skip
    assert "+33.3%" in cli("report", "--against", first, "--fail-on-slower", "-o", "ci.md", status=1).out
    assert "| Driver | 1 | 3 |" in Path("ci.md").read_text()
    cli("report", "--against", first, "--run", fine, "--fail-on-slower", "--format", "csv")
    assert "not two runs of one" in cli("report", "--against", first, "--run", other_size, status=2).err
    assert "Unknown run '99'" in cli("report", "--against", 99, status=2).err
    assert "needs --against" in cli("report", "--fail-on-slower", status=2).err


def test_variants_that_were_only_profiled_get_a_report(cli, toy, fake_ncu):
    cli("profile", toy, "speed=3", "slow")
    text = tuner.report(format="md").read_text()
    assert "no search has finished" in text
    assert "| Bank conflicts | 3 | 4 (+33.3%) |" in text


def test_tune_fills_the_templates_heat_map(toy, emulated):
    edit(toy / "template.toml", "[presets.slow]", '[[heat_maps]]\nrows = "threads"\ncolumns = "sped"\n[presets.slow]')
    with pytest.raises(tuner.BadInput, match="heat_maps: Unknown knob 'sped'"):
        tuner.tune(toy)
    edit(toy / "template.toml", "sped", "speed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(tuner.search.budget.EFFORTS, "normal", tuner.search.budget.Budget(2))
        tuner.tune(toy, settings="flaw=none,shared_kib=0")
    assert (
        len(re.findall(r"^\| (64|128|256)( \| [\d,.*]+){4} \|$", tuner.report(format="md").read_text(), re.MULTILINE))
        == 3
    )


def test_a_new_section_is_one_file(results, toy, tmp_path, monkeypatch):
    (folder := tmp_path / "more").mkdir()
    (folder / "mine.py").write_text(
        "from tuner.report.document import Section, Text\nPLACE = 15\n"
        "def build(summary): return Section('Mine', [Text(summary.winner.label)])\n"
    )
    package = importlib.import_module("tuner.report.sections")
    monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
    headings = re.findall(r"^## (.*)", tuner.report(toy, format="md").read_text(), re.MULTILINE)
    assert headings[headings.index("Mine") + 1] == "Why: Nsight Compute"


def test_other_methods_are_judged_by_their_best_and_finalists_by_their_own_method():
    page = tuner.report("aes128-ctr", format="md").read_text()
    assert "size=1GiB" in page.split("\n")[2]
    best = tuner.best("aes128-ctr")
    trials = tuner.trials("aes128-ctr").query(f"gpu == @best.gpu and problem == 'size={2**30}' and status == 'ok'")
    method = trials.query("variant == @best.variant")["knob_method"].iloc[0]
    others = trials.query("knob_method != @method and stage != 'bench'").sort_values("stage")
    runner_up = others.drop_duplicates("variant").nlargest(1, "throughput").iloc[0]  # A final outranks the sweep.
    row = f"| `method={method}` | {runner_up.knob_method} (its best variant) |"
    assert f"{row} {runner_up.throughput / best.throughput - 1:+.1%} |" in page.replace("\\_", "_")
    assert not re.search(r"best method=\w+, (but )?method=", page)
