"""Nsight Compute's counters side by side, and what they say of each variant."""

from collections.abc import Sequence
from itertools import groupby

from tuner.nsight.comparison import compare
from tuner.nsight.diagnosis import diagnose
from tuner.nsight.metrics import Counters
from tuner.report.document import Cell, Row, Section, Table, Text
from tuner.report.summary import Entry, Summary
from tuner.store.records import format_throughput

PLACE = 20
TITLE = "Why: Nsight Compute"
MOST_PROFILED = 32  # Four tables of them.
_MOST_COLUMNS = 9  # As many as fit the page. The winner is repeated in each table.


def profiled(summary: Summary) -> list[Entry]:
    named = [entry.trial.variant for entry in summary.named if entry.counters]
    latest = sorted(summary.profiles, key=lambda variant: -summary.profiles[variant].run)
    return summary.entries_of(list(dict.fromkeys([*named, *latest]))[:MOST_PROFILED])


def counter_tables(launches: Sequence[Counters], caption: str, folded: bool = False) -> list[Table]:
    """The first launch is the baseline, and is repeated in each table."""
    tables, step = [], _MOST_COLUMNS - 1
    launches = [launch for counters in launches for launch in counters.by_launch()]
    for start in range(1, max(len(launches), 2), step):
        columns, rows = [launches[0], *launches[start : start + step]], list[list[str | Cell]]()
        for group, lines in groupby(compare(columns), lambda line: line.group):
            rows.append([group])
            rows += [[line.label, *map(_cell, line.texts, line.differences)] for line in lines]
        header = ["", *(counters.name for counters in columns)]
        title = caption if start == 1 else f"{caption}, continued"
        tables.append(Table(header, rows, "<" + ">" * len(columns), title, folded or start > 1))
    return tables


def _cell(text: str, difference: str) -> Cell:
    return Cell(text, note=difference)


def build(summary: Summary) -> Section:
    if not (entries := profiled(summary)):
        command = f"tuner profile {summary.results.kernel.reference}"
        command = "profile=True" if summary.results.setup.from_python else command
        return Section(TITLE, [Text("No counters were collected. To collect them:", command, soft=True)])
    rows: list[Row] = [
        [
            Cell(launch.name if e.counters.launches else e.label, code=not e.name, strong=e is summary.winner),
            format_throughput(e.throughput) if index == 0 else "",
            diagnose(launch),
        ]
        for e in entries
        if e.counters
        for index, launch in enumerate(e.counters.by_launch())
    ]
    first, *others = entries
    presets = [entry.counters for entry in (first, *(e for e in others if e.is_preset)) if entry.counters]
    rest = [entry.counters for entry in (first, *(e for e in others if not e.is_preset)) if entry.counters]
    tables = counter_tables(presets, f"{first.label} and the presets") if presets[1:] or not rest[1:] else []
    tables += counter_tables(rest, f"{first.label} and other variants", folded=bool(tables)) if rest[1:] else []
    whose = "'s first launch" if first.counters and first.counters.launches else ""
    how = (
        f"Small figures are differences from {first.label}{whose}. A shared load with no bank conflict takes one "
        "wavefront. Times taken under the profiler rank nothing."
    )
    diagnoses = Table(["Variant", summary.results.setup.unit, "Diagnosis"], rows, "<><")
    return Section(TITLE, [diagnoses, Text(how, soft=True), *tables])
