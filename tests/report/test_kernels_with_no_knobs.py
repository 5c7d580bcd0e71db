"""Reports of kernels that were only timed or profiled, as captures are, and of several side by side."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from support.made_up import add_run

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.model.machine_code import MachineCode
from tuner.model.space import Space
from tuner.model.status import Status
from tuner.report.report import Report
from tuner.select.known import KnownResults
from tuner.store.database import Database
from tuner.store.records import Profile, Setup, Stage, Trial
from tuner.workspace import Workspace

OF_TUNING = r"(?i)knob|preset|search|export|variant|best|winner|finalist|tune\b|template"


def metrics(dram_percent):
    return {"gpu__time_duration.sum": 9000, "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": dram_percent}


def capture(name, time_ns, dram_percent=None):
    """With the results of `profile`, or of `bench` if there is no counter."""
    code = MachineCode(Path("code.cubin"), "digest", 90)
    plain = {"space": Space((), (), {}), "presets": {}, "tags": {}, "heat_maps": (), "description": "k<3>, launch 1"}
    kernel = replace(load_kernel("histogram"), name=name, reference=f"./{name}", machine_code=code, **plain)
    setup = Setup(name, str(kernel.problem()), kernel.fingerprint, "cc", "1", "Card", "sm_90", 2, "", 1, "launches/s")
    with Database(Path("results/results.db"), write=True) as database:
        key = database.add_setup(setup)
        kind = "profile" if dram_percent else "bench"
        run = database.start_run(key, kind, f"tuner {kind} ./{name}")
        database.add_trials(key, [Trial("", Status.OK, Stage.BENCH, "", (time_ns,) * 3, registers=40, run=run)])
        database.add(key, [Profile("", metrics(dram_percent), run=run)] if dram_percent else [])
        database.end_run(run, "done", 1)
    return kernel


def markdown(*kernels):
    known = [KnownResults(kernel, Workspace.at(".")) for kernel in kernels]
    try:
        return Report(known).render("md")
    finally:
        for one in known:
            one.__exit__()


@pytest.mark.parametrize("dram_percent", [None, 90], ids=["bench", "profile"])
def test_a_capture_is_reported_with_no_talk_of_tuning(dram_percent):
    text = markdown(capture("blur", 12_340, dram_percent))
    assert "**12.34 us** a launch" in text
    assert "equals what it gave in the program" in text
    assert ("| DRAM | 90.0% |" if dram_percent else "`tuner profile ./blur`") in text
    assert re.findall(OF_TUNING, text) == []


def test_kernels_with_profiles_open_the_report_side_by_side():
    kernels = capture("one", 10_000, 40), capture("timed", 1000), capture("two", 5000, 80)
    first = markdown(*kernels).split("\n# ")[0]
    assert first.startswith("# 2 kernels side by side")
    assert "|  | one | two |" in first
    assert "| Time | 10.00 us | 5.00 us (-50.0%) |" in first
    assert "| DRAM | 40.0% | 80.0% (+40.0 pt) |" in first
    assert re.findall(OF_TUNING, first) == []
    assert "side by side" not in markdown(*kernels[:2])


def test_tuned_kernels_stand_side_by_side_by_their_winners():
    for name in ("aes128-ctr", "sha3-256"):
        kernel = load_kernel(name)
        add_run(kernel, {str(kernel.default): 7}, size=2**20, records=[Profile(str(kernel.default), metrics(50))])
    first = tuner.report("aes128-ctr", "sha3-256", format="md").read_text().split("\n# ")[0]
    assert "|  | aes128-ctr | sha3-256 |" in first
    assert re.search(r"\| Variant \| best.* \| best.* \|", first)
