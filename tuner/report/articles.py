"""The kinds of report, each as an article."""

from collections.abc import Sequence

from tuner.errors import shorten
from tuner.profile.diagnosis import diagnose
from tuner.profile.metrics import Counters
from tuner.report.against import NOISE, Comparison, change_cells
from tuner.report.counters import counter_charts, counter_tables
from tuner.report.document import Article, Block, Cell, Figure, Row, Section, Table, Text
from tuner.report.listings import source_blocks
from tuner.report.sections import all_sections, answer, trials
from tuner.report.summary import MOST_PROFILED, Summary
from tuner.store.records import ImportedLaunch

_LONGEST_NAME = 300  # Names of C++ templates run to thousands of characters.


def tuning_article(summary: Summary) -> Article:
    results, setup, notices = summary.results, summary.results.setup, []
    if results.recorded:
        notices.append(f"Recorded on {setup.gpu}. Nothing here was measured on the machine that wrote this report.")
    if setup.imported:
        notices.append(f"Imported from {setup.compiler}. This tool has neither checked nor timed these variants.")
    elif summary.is_stale and summary.is_capture:
        notices.append("Stale: these times are of an earlier capture in this folder. Bench or profile it again.")
    elif summary.is_stale:
        notices.append("Stale: the template has changed since these times were taken. Tune again for current ones.")
    if setup.unchecked:
        notices.append("These results are unchecked: tune_kernel had no `answer` or `verify`, so any may be wrong.")
    if doubt := summary.winner_trial.doubt:
        notices.append(f"In doubt: {doubt}. {'Tune' if summary.has_knobs else 'Time it'} again.")
    subtitle = "; ".join(filter(None, [results.kernel.description, results.label, summary.run.started[:10]]))
    return Article(f"{setup.kernel} on {setup.gpu}", subtitle, all_sections(summary), answer.figures(summary), notices)


def imported_article(launches: Sequence[ImportedLaunch]) -> Article:
    files = {launch.file: None for launch in launches}
    counters = [Counters.of(f"#{number}", one.metrics, one.lines) for number, one in enumerate(launches, 1)]
    rows = [
        [
            f"{one.name} {launch.file}" if len(files) > 1 else one.name,
            shorten(launch.name, _LONGEST_NAME),
            f"{one.duration_ns / 1e3:,.2f}" if one.duration_ns else "n/a",
            diagnose(one),
        ]
        for launch, one in zip(launches, counters, strict=True)
    ]
    listed: list[Row] = [[number, Cell(name, code=True), *rest] for number, name, *rest in rows[: trials.MOST_LISTED]]
    everything = rows if len(rows) > len(listed) else [] if len(rows) > MOST_PROFILED else None
    overview: list[Block] = [Table(["", "Kernel", "Duration, us", "Diagnosis"], listed, "<<><", all_rows=everything)]
    if everything:
        overview.insert(0, Text(f"{trials.MOST_LISTED} are listed at once. The CSV format has them all.", soft=True))
    longest = sorted(counters, key=lambda one: -(one.duration_ns or 0))[:MOST_PROFILED]
    chosen = counters if len(longest) == len(counters) else longest
    charts = counter_charts(chosen)
    caption = "All launches" if chosen is counters else f"The {len(chosen)} longest launches"
    tables = counter_tables(chosen, caption, folded=bool(charts))
    how = [Text(f"Small figures are differences from {chosen[0].name}.", soft=True)] if chosen[1:] else []
    on = ", ".join({launch.gpu: None for launch in launches if launch.gpu})
    subtitle = f"{len(launches):,} imported {'launches' if launches[1:] else 'launch'}" + (f" on {on}" if on else "")
    sections = [Section("", overview), Section("Nsight Compute", [*charts, *how, *tables])]
    if source := source_blocks(counters):
        sections.append(Section("Where in the source", source))
    return Article(", ".join(files), subtitle, sections)


def comparison_article(comparison: Comparison) -> Article:
    (old_run, old), (new_run, new) = comparison.before, comparison.after
    rows: list[Row] = [
        [
            Cell(change.name, code=True),
            *change_cells(change),
            Cell(change.verdict, strong=change.verdict == "faster", note=change.reason),
        ]
        for change in comparison.changes
    ]
    facts = {
        "Command": (old_run.command, new_run.command),
        "Started": (old_run.started, new_run.started),
        "GPU": (old.gpu, new.gpu),
        "Driver": (old.driver, new.driver),
        "Compiler": (old.compiler, new.compiler),
        "Template": (old.fingerprint, new.fingerprint),
    }
    runs = [f"Run {old_run.id}", f"Run {new_run.id}"]
    how = Text(f"In {new.unit}. A change within {NOISE:.0%}, or within two standard errors, is noise.", soft=True)
    differences = [[name, before, after if before != after else "the same"] for name, (before, after) in facts.items()]
    sections = [
        Section("", [how, Table(["Variant", *runs, "Change", "Verdict"], rows, "<>>><")]),
        Section("What differs", [Table(["", *runs], differences, "<<<")]),
    ]
    verdicts = [change.verdict for change in comparison.changes]
    figures = [Figure(str(verdicts.count(verdict)), verdict) for verdict in ("faster", "within noise", "slower")]
    return Article(f"{new.kernel}: run {new_run.id} against run {old_run.id}", new.problem, sections, figures)
