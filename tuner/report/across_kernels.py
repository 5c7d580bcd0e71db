"""Several kernels side by side: their times and counters in one table."""

from collections.abc import Sequence
from dataclasses import replace

from tuner.profile.diagnosis import diagnose
from tuner.profile.side_by_side import difference
from tuner.report.counters import counter_rows
from tuner.report.document import Article, Cell, Row, Section, Table, Text
from tuner.report.summary import Summary


def kernels_article(by_kernel: Sequence[Sequence[Summary]]) -> Article | None:
    """Each kernel gets a column, for its first problem that has a profile. None unless two have one."""
    with_profiles = (next((summary for summary in own if summary.profiled), None) for own in by_kernel)
    summaries = list(filter(None, with_profiles))
    if len(summaries) < 2:
        return None
    setups = [summary.results.setup for summary in summaries]
    entries = [summary.profiled[0] for summary in summaries]
    names = [setup.kernel for setup in setups]
    launches = [entry.counters.main_launch() for entry in entries if entry.counters]
    launches = [replace(launch, name=name) for launch, name in zip(launches, names, strict=True)]
    times = [entry.trial.time_ns for entry in entries]
    facts = {
        "Variant": [entry.label if s.has_knobs else "" for entry, s in zip(entries, summaries, strict=True)],
        "Problem": [summary.results.label for summary in summaries],
        "GPU": [summary.results.setup.gpu + " (recorded)" * summary.results.recorded for summary in summaries],
        "L2 cache": ["warm" if summary.had_a_warm_cache else "emptied" for summary in summaries],
    }
    rows: list[Row] = [
        ["Outside the profiler"],
        ["Time", *(Cell(f"{time / 1e3:,.2f} us", note=difference(time, times[0], False)) for time in times)],
        *([label, *values] for label, values in facts.items() if any(values)),
        *counter_rows(launches),
    ]
    how = f"Small figures are differences from {names[0]}."
    if any(entry.counters and entry.counters.launches for entry in entries):
        how += " Where a call has several launches, the time is the call's, and the counters are its main launch's."
    diagnoses: list[Row] = [[Cell(launch.name, code=True), diagnose(launch)] for launch in launches]
    sections = [
        Section("", [Text(how, soft=True), Table(["", *names], rows, "<" + ">" * len(names))]),
        Section("What limits each", [Table(["Kernel", "Diagnosis"], diagnoses, "<<")]),
    ]
    stale = [summary.results.setup.kernel for summary in summaries if summary.is_stale]
    notices = [f"Stale, since they have changed: {', '.join(stale)}."] if stale else []
    return Article(f"{len(names)} kernels side by side", ", ".join(names), sections, notices=notices)
