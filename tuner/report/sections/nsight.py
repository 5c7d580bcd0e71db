"""What the profiles say of each variant, and their figures side by side."""

from dataclasses import replace

from tuner.profile.diagnosis import diagnose
from tuner.profile.faults import faults
from tuner.profile.metrics import Counters
from tuner.profile.side_by_side import UNSEEN_NOTE
from tuner.report.counters import counter_charts, counter_tables
from tuner.report.document import Cell, Row, Section, Table, Text
from tuner.report.summary import Entry, Summary
from tuner.store.lines import Origin
from tuner.store.records import format_throughput

PLACE = 20
TITLE = "Why: Nsight Compute"


def most_telling(summary: Summary) -> list[Counters]:
    """The first, and then those with a line at fault, with a cure, with any fault, and with a name."""

    def rank(entry: Entry, counters: Counters) -> tuple[bool, ...]:
        own = faults(counters.main_launch())
        return not any(fault.file for fault in own), not counters.cures, not own, not entry.name

    found = [(entry, entry.counters) for entry in summary.profiled if entry.counters]
    return [counters for _, counters in (*found[:1], *sorted(found[1:], key=lambda one: rank(*one)))]


def build(summary: Summary) -> Section:
    if not (entries := summary.profiled):
        command = f"tuner profile {summary.results.kernel.reference}"
        command = "profile=True" if summary.results.lacks_its_arrays else command
        return Section(TITLE, [Text("No counters were collected. To collect them:", command, soft=True)])
    telling = most_telling(summary)
    origins = {counters.origin for counters in telling}
    rows: list[Row] = [
        [
            Cell(
                launch.name if e.counters.launches else summary.label_of(e), code=not e.name, strong=e is summary.winner
            ),
            format_throughput(e.throughput) if index == 0 else "",
            Cell(diagnose(launch), note="by counting" if len(origins) > 1 and launch.origin is Origin.COUNTING else ""),
        ]
        for e in entries
        if e.counters
        for index, launch in enumerate(e.counters.by_launch())
    ]
    first, *others = entries
    presets = [entry.counters for entry in (first, *(e for e in others if e.is_preset)) if entry.counters]
    rest = [entry.counters for entry in (first, *(e for e in others if not e.is_preset)) if entry.counters]
    tables = counter_tables(presets, f"{first.label} and the presets") if presets[1:] or not rest[1:] else []
    tables += counter_tables(rest, f"{first.label} and other variants") if rest[1:] else []
    base = summary.label_of(first)
    whose = "'s first launch" if first.counters and first.counters.launches else ""
    how = f"Every figure is in the tables below, where small ones are differences from {base}{whose}. "
    if not summary.has_knobs:
        tables = counter_tables(presets, "Every figure", folded=False)
        how = how if whose else ""
    how += "A shared load with no bank conflict takes one wavefront. Times taken under the profiler rank nothing."
    if any(counters.approximate for counters in telling):
        how += " A figure with ~ is approximate."
    if any(counters.unseen for counters in telling):
        how += f" {UNSEEN_NOTE}"
    header = ["Variant" if summary.has_knobs else "Kernel", summary.results.setup.unit, "Diagnosis"]
    is_said_already = not summary.has_knobs and len(rows) == 1  # By the verdict at the top.
    diagnoses = [] if is_said_already else [Table(header, rows, "<><")]
    charts = counter_charts([counters for counters in telling if counters.origin is telling[0].origin])
    section = Section(TITLE, [*diagnoses, *charts, Text(how, soft=True), *tables])
    return section if Origin.COUNTERS in origins else replace(section, title="Why: counted with no hardware counters")
