"""Versions, clocks, and the command that repeats it."""

from tuner.model.timing import TimingMethod
from tuner.report.document import Cell, Section, Table
from tuner.report.summary import Summary

PLACE = 130


def build(summary: Summary) -> Section:
    setup, trial = summary.results.setup, summary.winner.trial
    clock = f"{trial.clock_mhz:,} MHz" if trial.clock_mhz else "unknown"
    cache = "left warm between launches" if setup.warm_cache else "emptied before each launch"
    how, digits = f"Kernel time alone, with the L2 cache {cache}", 1
    if setup.timing is TimingMethod.GRAPH:
        how, digits = "A call's share of many in a CUDA graph, between which its data stays in the L2 cache", 2
    spread = f"{min(trial.samples_ns) / 1000:,.{digits}f} to {max(trial.samples_ns) / 1000:,.{digits}f} us"
    whose = "The best's" if summary.has_knobs else "Its"
    files = {profile.report: None for profile in summary.profiles.values() if profile.report}
    facts: dict[str, str | Cell] = {
        "Command": Cell(summary.run.command, code=True),
        "Run": f"{summary.run.id}, started {summary.run.started}",
        "GPU": f"{setup.gpu}, {setup.arch}, {setup.sm_count} SMs",
        "Clock": clock + (f", limited by {trial.throttle}" if trial.throttle else ""),
        "Timing": f"{how}. {whose} launches took {spread}.",
        "Driver": setup.driver,
        "Compiler": "" if summary.is_capture else trial.compiler or setup.compiler,
        "Capture" if summary.is_capture else "Template": setup.fingerprint,
        "Profiles": "" if summary.results.recorded else ", ".join(files),
    }
    if setup.imported:
        facts = {"Command": facts["Command"], "Run": facts["Run"], "GPU": f"{setup.gpu}, {setup.arch}"}
    return Section("How it was measured", [Table([], [[name, fact] for name, fact in facts.items() if fact], "<<")])
