"""The HTML report in headless Chromium."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.fake_program import add_process, work
from support.made_up import add_many, add_run

import tuner
from tuner.doors.template.catalog import load_kernel

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium")
FLAGS = "headless no-sandbox disable-gpu disable-quic no-first-run disable-background-networking"
FLAGS += " disable-component-update disable-sync no-pdf-header-footer virtual-time-budget=20000"
HELPERS = """
const all = selector => [...document.querySelectorAll(selector)];
const column = n => all(".interactive tbody tr").map(row => row.cells[n].textContent);
const type = text => Object.assign(all("input")[0], {value: text}).dispatchEvent(new Event("input"));
const lightness = colour => colour.match(/\\d+/g).slice(0, 3).reduce((sum, n) => sum + +n, 0) / 765;
"""


def chromium(page, *flags):
    command = [CHROMIUM, *(f"--{flag}" for flag in FLAGS.split()), f"--user-data-dir={Path('chromium').resolve()}"]
    return subprocess.run(
        [*command, *flags, page.resolve().as_uri()], capture_output=True, text=True, timeout=120
    ).stdout


def in_page(report, script, *flags):
    """What the body of a function returns, once the page's own script is done."""
    driver = f"ready.then(() => {{ {HELPERS} {script} }}).catch(String).then(x => document.title = JSON.stringify(x))"
    Path("driven.html").write_text(f"{report.read_text()}<script>{driver}</script>")
    return json.loads(
        html.unescape(re.search("<title>(.*?)</title>", chromium(Path("driven.html"), "--dump-dom", *flags))[1])
    )


@pytest.mark.slow
def test_the_recorded_report_in_light_and_dark_and_on_paper():
    report = tuner.report("aes128-ctr")
    script = """return {
        paper: lightness(getComputedStyle(document.body).backgroundColor),
        label: lightness(getComputedStyle(all("svg text").find(text => text.textContent == "classic")).fill),
        charts: all("svg").length, fetched: performance.getEntriesByType("resource").length,
        overflow: document.documentElement.scrollWidth - innerWidth};"""
    light = in_page(report, script, "--window-size=1280,900")
    dark = in_page(report, script, "--window-size=500,900", "--blink-settings=preferredColorScheme=0")
    assert light["label"] < 0.3 < 0.9 < light["paper"]
    assert dark["paper"] < 0.2 < 0.7 < dark["label"]
    assert light["charts"] >= 4
    assert (light["fetched"], light["overflow"] <= 0, dark["overflow"] <= 0) == (0, True, True)
    chromium(report, "--print-to-pdf=report.pdf")
    pages, articles = re.findall(rb"/Type /Page\b", Path("report.pdf").read_bytes()), report.read_text().count("<h1>")
    assert 3 <= len(pages) / articles <= 7


def test_a_long_table_sorts_and_filters_all_of_its_rows():
    kernel = load_kernel("aes128-ctr")
    add_many(kernel, 2000)
    hostile = "<img src=x onerror=\"document.body.innerHTML=''\"></script>"
    add_run(kernel, {}, failures=[(str(kernel.default), hostile)])
    script = """
        all(".interactive th")[1].click(); const fastest = column(1)[0];
        all(".interactive th")[1].click(); const slowest = column(1)[0];
        type("WRONG first"); const count = all("[role=status]")[0].textContent;
        type("onerror"); return [fastest, slowest, count, column(5), all("img").length];"""
    speeds = tuner.trials()["throughput"]
    assert in_page(tuner.report(), script) == [
        f"{speeds.max():,.0f}",
        f"{speeds.min():,.0f}",
        "100 of 2,001",
        [hostile],
        0,
    ]


@pytest.mark.usefixtures("emulated")
def test_a_surveys_timeline_draws_when_the_gpu_was_busy_and_fits_a_narrow_window():
    hostile = "<img src=x>" + "long" * 40
    report = tuner.survey(add_process([hostile, "late"], work([0, 7500], [2500, 10_000], name=[0, 1]))).report
    script = """const painted = path => [25, 100, 175].map(x => path.isPointInFill(new DOMPoint(x, 50)));
        const fits = document.documentElement.scrollWidth <= innerWidth;
        return [all(".timeline path").map(painted), all("img").length, fits];"""
    lanes = [[True, False, True], [True, False, False], [False, False, True]]
    assert in_page(report, script, "--window-size=500,900") == [lanes, 0, True]
