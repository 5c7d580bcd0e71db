"""What a tuning job returns, and the reports and headers that it writes, measured or replayed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.export.contents import Contents
from tuner.export.write_source import tuned_header
from tuner.model.expr import Value
from tuner.model.kernel import Kernel
from tuner.model.status import Status
from tuner.outputs.formats import HEADER, REPORTS
from tuner.outputs.writer import Output, Writer, writer_for
from tuner.profile.metrics import Counters
from tuner.report.articles import tuning_article
from tuner.report.document import Article
from tuner.report.html import load_renderers, render_html
from tuner.report.selection import selection_article
from tuner.report.summary import Entry, Summary
from tuner.search.run import Winner
from tuner.search.series import Series, Task, WinnerListener
from tuner.select.best import Best, SelectionRow
from tuner.select.checked import STORED_ONLY, CheckedResults
from tuner.select.query import ChosenVariant, VariantSet
from tuner.select.total_time import ShapeTimes
from tuner.store.records import Baseline, Setup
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

    @classmethod
    def of(cls, entry: Entry, setup: Setup) -> "Row":
        energy = entry.energy
        sustained = setup.throughput(energy.time_ns) if energy else None
        watts = energy.watts if energy else None
        return cls(entry.name, entry.trial.variant, entry.throughput, entry.speed_up, entry.counters, sustained, watts)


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

    @classmethod
    def of(cls, best: Best, summary: Summary, measured: int, workspace: Workspace, files: Sequence[Path]) -> "Tuned":
        return cls(
            best=best,
            rows=tuple(Row.of(entry, summary.results.setup) for entry in summary.named),
            ties=summary.ties,
            outcomes=summary.outcomes,
            measured=measured,
            files=(*files, *_measured_files(summary, workspace)),
            baselines=tuple(summary.library_baselines),
        )


@dataclass(frozen=True)
class ProgramResult:
    """Of a kernel that was tuned inside its program. With no gain, it has no `changes` and no times."""

    speedup: float  # The total time of the original's calls, over the winner's.
    patch: Path | None
    changes: dict[str, tuple[Value, Value]]  # By knob, its old value and its new one.
    shapes: tuple[ShapeTimes, ...]
    program_s: tuple[float, float] | None  # A whole run, before and after.
    build: str | None  # The winner's commands, if knobs in them have changed.
    run: str | None
    command: str  # That repeats the job, with its knobs named.
    root: Path  # The patch's paths start there.
    found_knobs: bool
    applied: tuple[Path, ...]  # The user's files that `apply` has changed.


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
    program: ProgramResult | None = None

    @property
    def speedup(self) -> float | None:
        return self.program.speedup if self.program else None

    @property
    def patch(self) -> Path | None:
        return self.program.patch if self.program else None

    @property
    def best(self) -> list[Best]:
        return [tuned.best for tuned in self.tuned]


class SeriesOutputs(WinnerListener):
    """Writes each problem's files as its winner is known, and at the end those for all sizes."""

    def __init__(self, series: Series, command: str, gpu_suffix: str = "") -> None:
        """`command` repeats the whole job, and `gpu_suffix` tells apart the files of several GPU models."""
        self.series = series
        self.gpu_suffix = gpu_suffix
        self._command = command
        self._tuned = dict[Task, Tuned]()
        self._early_writer: Writer | None = None  # It has written the header of the task that is running.

    @property
    def tuned(self) -> list[Tuned]:
        return [self._tuned[task] for task in self.series.tasks if task in self._tuned]

    def prepare(self) -> None:
        load_renderers()

    def decided(self, task: Task, winner: Winner, command: str) -> None:
        """The header needs only the winner, so a user can have it while the profiles are taken."""
        self._early_writer = self._writer()
        with self._known(winner) as known:
            _, header = self._header(known, task, winner, winner.best, command)
        path = self._early_writer.write_or_divert(header)
        if task.request.measuring.profile and not task.request.brief:
            self.series.listener.note(f"The header is ready while the rest is measured: {path}")

    def finished(self, task: Task, winner: Winner, command: str) -> None:
        results = winner.results
        writer = self._early_writer or self._writer()
        shipped = tuple[str, ...]()
        warnings = tuple[str, ...]()
        with self._known(winner) as known:
            best = known.judged(winner.best, winner.variant)
            others = [one for one in known.results if (one.recorded, one.id) != (results.recorded, results.id)]
            summary = Summary(results, winner.trial, others, winner.objective)
            files = [writer.write_or_divert(self._page(task.suffix + self.gpu_suffix, tuning_article(summary)))]
            if not known.may_serve(best):
                warnings = (f"No header is written, since {best.variant} is not known to be right: {best.risk}.",)
            elif isinstance(results.kernel, Kernel):
                contents, header = self._header(known, task, winner, best, command)
                files.append(writer.write_or_divert(header))
                shipped = tuple(str(choice.variant) for choice in contents.choices)
                warnings = contents.notes
        tuned = Tuned.of(best, summary, winner.measured, self.series.workspace, files)
        self._tuned[task] = replace(tuned, shipped=shipped, warnings=(*warnings, *writer.notes))

    def drop_barred(self) -> None:
        """A winner that has since proved wrong elsewhere loses its header, and its own problem gets new finals."""
        for task, tuned in list(self._tuned.items()):
            if self.series.reopen_if_barred(task, map(self.series.kernel.space.parse, tuned.shipped)):
                header = next(path for path in tuned.files if path.suffix == ".cuh")
                if not self._writer().remove(header, HEADER):
                    self.series.listener.note(f"Warning: {header} holds a wrong variant. It was edited, so it stays.")
                del self._tuned[task]

    def write_selection(self) -> TunedSelection | None:
        """The header that has the best at every size, and its report."""
        with self.series.selection() as found:
            if found is None:
                return None
            known, selected = found
            target = selected.tuned[0].results.target
            path = self.series.workspace.header(known.kernel.identifier + self.gpu_suffix)
            contents, header = tuned_header(known, VariantSet.of(selected, target), self._command, path)
            page = self._page(f"{self.gpu_suffix}-selection", selection_article(selected))
            writer = self._writer()
            files = tuple(map(writer.write_or_divert, (page, header)))
            gpu = selected.tuned[0].results.setup.gpu
            return TunedSelection(known.kernel.name, gpu, selected.table, files, (*contents.notes, *writer.notes))

    def _writer(self) -> Writer:
        return writer_for(self.series.workspace, [self.series.kernel])

    def _known(self, winner: Winner) -> CheckedResults:
        results = winner.results
        return CheckedResults(results.kernel, self.series.workspace, results.setup.warm_cache, STORED_ONLY)

    def _page(self, suffix: str, article: Article) -> Output:
        return report_page(self.series.workspace, self.series.kernel.name + suffix, article)

    def _header(
        self, known: CheckedResults, task: Task, winner: Winner, best: Best, command: str
    ) -> tuple[Contents, Output]:
        chosen = VariantSet(winner.results.target, [ChosenVariant(winner.variant, best, winner.results.problem)])
        path = self.series.workspace.header(known.kernel.identifier + task.suffix + self.gpu_suffix)
        return tuned_header(known, chosen, command, path)


def report_page(workspace: Workspace, name: str, article: Article) -> Output:
    return Output(workspace.report(name, "html"), render_html([article]), REPORTS["html"])


def _measured_files(summary: Summary, workspace: Workspace) -> list[Path]:
    """The winner's profile and the database, unless this was a replay of results from elsewhere."""
    if summary.results.recorded or summary.results.setup.imported:
        return []
    profile = summary.profiles.get(summary.winner_trial.variant)
    reports = [workspace.root / profile.report] if profile and profile.report else []
    return [*reports, workspace.database]
