"""The end of a tuning job, measured or replayed: its table, its report and its header."""

from dataclasses import dataclass
from pathlib import Path

from tuner.api.exports.source import choices
from tuner.export.header import render_header
from tuner.nsight.metrics import Counters
from tuner.report.articles import tuning_article
from tuner.report.html import render_html
from tuner.report.summary import Summary
from tuner.spec.space import Variant
from tuner.spec.status import Status
from tuner.store.knowledge import Best, Knowledge, Results
from tuner.store.records import Trial
from tuner.workspace import Workspace, write_file


@dataclass(frozen=True)
class Row:
    name: str
    variant: str
    throughput: float
    speed_up: float  # The winner's, over this one.
    counters: Counters | None
    sustained: float | None
    watts: float | None


@dataclass(frozen=True)
class Tuned:
    """One kernel at one problem."""

    best: Best
    rows: tuple[Row, ...]  # The winner and the presets.
    ties: int
    outcomes: dict[Status, int]  # Of all variants tried on this setup, in any run.
    measured: int  # Variants that this run measured for the first time.
    files: tuple[Path, ...]


@dataclass(frozen=True)
class TuneResult:
    replayed: bool
    tuned: tuple[Tuned, ...]

    @property
    def best(self) -> list[Best]:
        return [tuned.best for tuned in self.tuned]


def conclude(
    results: Results,
    variant: Variant,
    trial: Trial,
    workspace: Workspace,
    suffix: str,
    command: str,
    measured: int,
    by_energy: bool,
) -> Tuned:
    """`suffix` tells apart the files of one kernel's several problems."""
    kernel, best = results.kernel, results.best(variant, trial)
    with Knowledge(kernel, workspace, results.setup.warm_cache) as knowledge:
        others = [other for other in knowledge.results if (other.recorded, other.id) != (results.recorded, results.id)]
        summary = Summary(results, trial, others, by_energy)
        files = [write_file(workspace.report(kernel.name + suffix, "html"), render_html([tuning_article(summary)]))]
        if not kernel.imported_as:
            text = render_header(kernel, choices(knowledge, [(best, results.target)], results.problem), command)
            files.append(write_file(workspace.header(kernel.identifier + suffix), text))
    if not (results.recorded or results.setup.imported):
        files += [workspace.root / summary.profiles[trial.variant].report] if trial.variant in summary.profiles else []
        files.append(workspace.database)
    rows = tuple(
        Row(
            e.name, e.trial.variant, e.throughput, e.speed_up, e.counters,
            results.setup.throughput(e.energy.time_ns) if e.energy else None, e.energy.watts if e.energy else None,
        )
        for e in summary.named
    )  # fmt: skip
    return Tuned(best, rows, summary.ties, summary.outcomes, measured, tuple(files))
