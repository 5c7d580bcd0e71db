"""GPUs side by side: what one GPU's winner loses on another."""

from tuner.model.requirements import Platform, nvrtc_version
from tuner.report.document import Cell, Row, Section, Table, Text
from tuner.report.summary import Summary, changes
from tuner.select.leaders import winner
from tuner.store.records import Trial, format_throughput
from tuner.store.results import Results

PLACE = 100
_MOST_GPUS = 8  # Each is a column.


def build(summary: Summary) -> Section | None:
    own = summary.results
    winners = {own.setup.gpu: (own, summary.winner.trial)}
    for results in sorted(summary.others, key=lambda results: (results.stale, not results.thorough)):
        same_job = results.setup.job == own.setup.job
        if not same_job or results.setup.gpu in winners:
            continue
        if leader := winner(results, summary.objective):
            winners[results.setup.gpu] = results, leader[1]
    if len(winners) < 2:
        return None
    shown = list(winners.values())[:_MOST_GPUS]
    if not summary.has_knobs:
        times: list[Row] = [[_name(results), f"{trial.time_ns / 1e3:,.2f} us"] for results, trial in shown]
        return Section("GPUs side by side", [Table(["GPU", "Time"], times, "<>")])
    rows: list[Row] = [
        [
            _name(home),
            Cell(changes(trial.variant, summary.winner.trial.variant), code=True),
            *(_speed_on(away, theirs, home, trial) for away, theirs in shown),
        ]
        for home, trial in shown
    ]
    header = ["The winner of", "Differs in", *(f"on {results.setup.gpu}" for results, _ in shown)]
    how = Text(f"In {own.setup.unit}. Small figures are the loss against that GPU's own winner.", soft=True)
    return Section("GPUs side by side", [how, Table(header, rows, "<<" + ">" * len(shown))])


def _name(results: Results) -> Cell:
    notes = [results.setup.arch]
    if results.recorded:
        notes.append("recorded")
    if results.stale:
        notes.append("stale")
    return Cell(results.setup.gpu, note=", ".join(notes))


def _speed_on(away: Results, theirs: Trial, home: Results, ours: Trial) -> str | Cell:
    if ours.variant == theirs.variant:
        return Cell(format_throughput(away.setup.throughput(theirs.time_ns)), strong=True)
    if (trial := away.latest_trials.get(ours.variant)) is None:
        variant = home.kernel.space.adopt(ours.variant)
        misfit = variant and away.target.arch.misfit(home.kernel.threads(variant), home.shared_bytes(variant, ours))
        if variant and home.kernel.unmet(variant, Platform(away.setup.capability, nvrtc_version(away.setup.compiler))):
            return "requirement not met"
        return "does not fit" if misfit else "not measured"
    if not trial.ok:
        return "does not fit" if trial.status == "unfit" else trial.status.replace("_", " ")
    return Cell(
        format_throughput(away.setup.throughput(trial.time_ns)), note=f"{theirs.time_ns / trial.time_ns - 1:+.1%}"
    )
