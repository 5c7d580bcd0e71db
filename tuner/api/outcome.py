"""The end of a tuning job, measured or replayed: its table, its report and its header."""

from dataclasses import dataclass
from pathlib import Path

from tuner.api.exports.contents import Contents
from tuner.api.writing import common_tags
from tuner.export.header import render_header
from tuner.model.command_line import command_line, problem_option
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.status import Status
from tuner.outputs.formats import HEADER, REPORTS
from tuner.outputs.writer import Output, Writer
from tuner.profile.metrics import Counters
from tuner.report.articles import tuning_article
from tuner.report.html import render_html
from tuner.report.summary import Summary
from tuner.search.request import Request
from tuner.search.run import Winner
from tuner.select.best import Best, SelectionRow
from tuner.select.checked import STORED_ONLY, CheckedResults
from tuner.select.query import ChosenVariant, VariantSet
from tuner.store.records import Baseline
from tuner.workspace import Workspace


@dataclass(frozen=True)
class Row:
    """One line of the table that ends a tuning job."""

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
    shipped: tuple[str, ...] = ()  # The header's variants: the winner, and any for GPUs with less shared memory.
    warnings: tuple[str, ...] = ()  # What a user of that header must know.
    baselines: tuple[Baseline, ...] = ()  # Libraries on the GPU, timed as the rows are.


@dataclass(frozen=True)
class TunedSelection:
    """One kernel's several problems, as one header serves them."""

    kernel: str
    gpu: str
    table: tuple[SelectionRow, ...]
    files: tuple[Path, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class TuneResult:
    """What `tune` returns: a result for each kernel, problem and GPU model."""

    replayed: bool
    tuned: tuple[Tuned, ...]
    selections: tuple[TunedSelection, ...] = ()

    @property
    def best(self) -> list[Best]:
        return [tuned.best for tuned in self.tuned]


@dataclass(frozen=True)
class Task:
    """One kernel at one problem, as `tune` was asked for it."""

    request: Request
    given: dict[str, int]  # The dimensions that the user set.
    options: dict[str, object]  # As the command line spells them.
    suffix: str = ""  # Tells apart the files of one kernel's several problems and GPU models.

    def header(self, workspace: Workspace) -> Path:
        return workspace.header(self.request.kernel.identifier + self.suffix)

    def command(self, problem: Problem) -> str:
        kernel = self.request.kernel
        return command_line("tune", kernel, options=problem_option(kernel, problem) | self.options)


def write_header(task: Task, winner: Winner, writer: Writer, command: str) -> Path:
    """It needs only the finals, so a user can have it while the profiles are taken."""
    results = winner.results
    with CheckedResults(results.kernel, writer.workspace, results.setup.warm_cache, STORED_ONLY) as known:
        _, path = _write_header(task, winner, winner.best, known, writer, command)
    return path


def _write_header(
    task: Task, winner: Winner, best: Best, known: CheckedResults, writer: Writer, command: str
) -> tuple[Contents, Path]:
    results, kernel = winner.results, winner.results.kernel
    assert isinstance(kernel, Kernel)
    variant_set = VariantSet(results.target, [ChosenVariant(winner.variant, best, results.problem)])
    contents = Contents.of(kernel, known, [variant_set], results.problem)
    text = render_header(kernel, contents.choices, command)
    tags = common_tags(kernel, [choice.variant for choice in contents.choices])
    return contents, writer.write_or_divert(Output(task.header(writer.workspace), text, HEADER, tags))


def conclude(task: Task, winner: Winner, writer: Writer, command: str) -> Tuned:
    """Writes the report and the header."""
    workspace = writer.workspace
    results, trial, suffix = winner.results, winner.trial, task.suffix
    kernel, best = results.kernel, winner.best
    with CheckedResults(kernel, workspace, results.setup.warm_cache, STORED_ONLY) as known:
        best = known.judged(best, winner.variant)
        others = [other for other in known.results if (other.recorded, other.id) != (results.recorded, results.id)]
        summary = Summary(results, trial, others, winner.objective)
        page = render_html([tuning_article(summary)])
        files = [writer.write_or_divert(Output(workspace.report(kernel.name + suffix, "html"), page, REPORTS["html"]))]
        chosen, warnings = [], tuple[str, ...]()
        if not known.may_serve(best):
            warnings = (f"No header is written, since {best.variant} is not known to be right: {best.risk}.",)
        elif isinstance(kernel, Kernel):
            contents, header = _write_header(task, winner, best, known, writer, command)
            chosen, warnings = contents.choices, contents.notes
            files.append(header)
    warnings += tuple(writer.notes)
    if not (results.recorded or results.setup.imported):
        if (profile := summary.profiles.get(trial.variant)) and profile.report:
            files.append(workspace.root / profile.report)
        files.append(workspace.database)
    rows = tuple(
        Row(
            e.name, e.trial.variant, e.throughput, e.speed_up, e.counters,
            results.setup.throughput(e.energy.time_ns) if e.energy else None, e.energy.watts if e.energy else None,
        )
        for e in summary.named
    )  # fmt: skip
    shipped = tuple(str(one.variant) for one in chosen)
    libraries = tuple(summary.library_baselines)
    return Tuned(
        best, rows, summary.ties, summary.outcomes, winner.measured, tuple(files), shipped, warnings, libraries
    )
