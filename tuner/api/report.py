"""Reports from stored results: of tuning, of imported profiles, or of one run against another."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.api import choose
from tuner.api.writing import writer_for
from tuner.doors.template.catalog import DEFAULT_KERNEL, load_kernel
from tuner.errors import BadInput, TunerError, unknown
from tuner.measure.listener import Listener
from tuner.outputs.formats import REPORTS
from tuner.outputs.writer import Output
from tuner.report.against import Comparison, compare_runs
from tuner.report.articles import comparison_article, imported_article, tuning_article
from tuner.report.document import Article
from tuner.report.html import render_html
from tuner.report.latex import render_latex
from tuner.report.markdown import render_markdown
from tuner.report.selection import selection_article
from tuner.report.summary import Summary
from tuner.select.by_size import SizeSelection, size_selection
from tuner.select.known import KnownResults
from tuner.select.leaders import check_objective, objective_for, winner
from tuner.select.objective import TIME
from tuner.store.database import Database
from tuner.store.records import ImportedLaunch
from tuner.store.results import Results
from tuner.workspace import PathLike, Workspace

if TYPE_CHECKING:
    import pandas as pd

_RENDERERS: dict[str, Callable[[Sequence[Article]], str]] = {
    "html": render_html,
    "md": render_markdown,
    "tex": render_latex,
}
FORMATS = (*_RENDERERS, "csv")


@dataclass(frozen=True)
class Contents:
    """What goes into one report, whatever its format."""

    kernels: Sequence[KnownResults] = ()
    imports: Sequence[Sequence[ImportedLaunch]] = ()
    comparison: Comparison | None = None
    objective: str | None = None  # By default, what each kernel was tuned for.

    def articles(self) -> list[Article]:
        articles = [comparison_article(self.comparison)] if self.comparison else []
        for known in self.kernels:
            summaries = _summaries(known, self.objective)
            selections = _selections(known, summaries, self.objective)
            by_problem = list(map(tuning_article, summaries))
            by_size = list(map(selection_article, selections))
            articles += by_size + by_problem if _replaces(selections, summaries[0]) else by_problem + by_size
        return articles + [imported_article(launches) for launches in self.imports]

    def frame(self) -> "pd.DataFrame":
        from tuner.report import frames  # pandas takes a while to load.

        if self.comparison:
            return frames.changes_frame(self.comparison)
        if self.kernels:
            return frames.trials_frame(results for known in self.kernels for results in _reported(known))
        return frames.launches_frame(launch for launches in self.imports for launch in launches)

    def render(self, format: str) -> str:
        if format != "csv":
            return _RENDERERS[format](self.articles())
        from tuner.report.frames import render_csv

        return render_csv(self.frame())

    def write(self, workspace: Workspace, path: Path, format: str, say: Callable[[str], None]) -> Path:
        writer = writer_for(workspace, [known.kernel for known in self.kernels])
        writer.write(Output(path, self.render(format), REPORTS[format]))
        for note in writer.notes:
            say(note)
        return path


def choose_format(format: str | None, output: PathLike | None) -> str:
    """With none given, the output's suffix decides."""
    if format is None:
        suffix = Path(output or "").suffix[1:].lower()
        return suffix if suffix in FORMATS else "html"
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    return format


def report(
    *kernels: PathLike,
    workspace: PathLike = ".",
    format: str | None = None,
    output: PathLike | None = None,
    against: int | None = None,
    run: int | None = None,
    objective: str | None = None,
    listener: Listener | None = None,
) -> Path:
    """Covers each GPU and problem that the workspace has results for, or else the recorded ones.

    With no kernels, it covers all that was measured or imported here. With `against`, it is `compare`'s result.
    """
    place, format = Workspace.at(workspace), choose_format(format, output)
    say = (listener or Listener()).note
    if against is not None and objective not in (None, TIME.name):
        raise BadInput("--against compares times, so it cannot go with --objective.")
    if against is not None:
        comparison = compare(against, run, workspace=workspace)
        new, setup = comparison.after
        if any(choose.tunable(name, place).name != setup.kernel for name in kernels):
            raise BadInput(f"Run {against} is of {setup.kernel}. Name that kernel, or none.")
        usual = place.report(f"{setup.kernel}-run{new.id}-against-run{against}", format)
        return Contents(comparison=comparison).write(place, place.output(output, usual), format, say)
    if run is not None:
        raise BadInput("--run says which run to compare, so it needs --against.")
    with _contents(kernels, place) as contents:
        alone = len({known.kernel.name for known in contents.kernels}) == 1 and not contents.imports
        name = contents.kernels[0].kernel.name if alone else "comparison"
        if objective is not None:
            check_objective(objective, (results for known in contents.kernels for results in known.results))
        path = place.output(output, place.report(name, format))
        return replace(contents, objective=objective).write(place, path, format, say)


def compare(against: int, run: int | None = None, *, workspace: PathLike = ".") -> Comparison:
    """`run`, by default the latest of that kernel and problem, against an earlier one."""
    with Database(Workspace.at(workspace).database) as database:
        return compare_runs(database, against, run)


def trials(*kernels: PathLike, workspace: PathLike = ".") -> "pd.DataFrame":
    """A row for each trial, as in `tuner report --format csv`."""
    with _contents(kernels, Workspace.at(workspace)) as contents:
        return contents.frame()


@contextmanager
def _contents(names: Sequence[PathLike], workspace: Workspace) -> Iterator[Contents]:
    """A name may also be that of an imported file."""
    references = [os.fspath(name) for name in names]
    with Database(workspace.database) as database:
        imports = [launches for launches in database.imports() if not names or launches[0].file in references]
        files = {launches[0].file for launches in imports}
        references = [r for r in references if r not in files] if names else _measured_here(database)
    with ExitStack() as stack:
        loaded = (choose.with_results(r, workspace) for r in references or ([] if imports else [DEFAULT_KERNEL]))
        kernels = (one for kernel in loaded for one in kernel.at_each_problem())
        yield Contents([stack.enter_context(KnownResults(kernel, workspace)) for kernel in kernels], imports)


def _measured_here(database: Database) -> list[str]:
    """A template is found again by the command that last ran it, if it is still there."""
    references = dict[str, str]()
    counts = database.trial_counts()
    imported = {setup.kernel: setup.kernel for setup in database.setups().values() if setup.imported}
    stored = {setup.kernel: setup.kernel for *_, setup in database.runs_with_a_kernel()}
    for key, setup in database.setups().items():
        for run in () if setup.imported or setup.from_python else reversed(database.runs(key)):
            if run.id in counts and setup.kernel not in references:
                with suppress(BadInput, ValueError, IndexError):
                    reference = shlex.split(run.command)[2]
                    references[load_kernel(reference).name] = reference
    return [reference for _, reference in sorted((imported | stored | references).items())]


def _reported(known: KnownResults) -> list[Results]:
    usable = [results for results in known.results if results.latest_trials]
    if not usable:
        name = known.kernel.reference
        raise TunerError(f"There are no results of {name} to report. Run `tuner tune {name}` on a GPU.")
    return [results for results in usable if not results.recorded] or usable


def _selections(known: KnownResults, summaries: Sequence[Summary], objective: str | None) -> list[SizeSelection]:
    """One for each GPU that has several problems in the report."""
    targets = Counter(summary.results.target for summary in summaries if summary.winner_trial.place)
    found, usual = list[SizeSelection | None](), known.kernel.problem
    for target in (target for target, count in targets.items() if count > 1):
        with suppress(BadInput):  # No variant takes the default problem, so an export needs another.
            found.append(size_selection(known, target, known.best(target, usual(), objective)))
    return list(filter(None, found))


def _replaces(selections: Sequence[SizeSelection], first: Summary) -> bool:
    """Whether an export runs another variant at the default problem than its winner. A report must lead with that."""
    results = first.results
    own = (one for one in selections if one.tuned[0].results.target == results.target)
    is_default = results.problem == results.kernel.problem()
    return is_default and any(str(one.variant_at(results.problem)) != first.winner_trial.variant for one in own)


def _summaries(known: KnownResults, objective: str | None) -> list[Summary]:
    """One for each GPU and problem that was tuned or profiled. A GPU with neither gets one for its last comparison.

    The default problem is first.
    """
    latest: dict[tuple[str, str], Summary] = {}
    compared: dict[str, Summary] = {}
    for results in sorted(_reported(known), key=lambda results: results.stale):
        others = [other for other in known.results if other is not results]
        working = [trial for trial in results.latest_trials.values() if trial.ok]
        if (results.setup.gpu, results.label) in latest or not working:
            continue
        goal = objective_for(results, objective)
        leader = winner(results, goal) if goal else None
        if goal is None or (leader is None and objective not in (None, TIME.name)):
            continue
        summary = (
            Summary(results, leader[1], others, goal)
            if leader
            else Summary(results, min(working, key=TIME.cost), others)
        )
        if leader or summary.profiles:
            latest[results.setup.gpu, results.label] = summary
        else:
            compared.setdefault(results.setup.gpu, summary)
    found = [*latest.values(), *(summary for gpu, summary in compared.items() if all(gpu != key[0] for key in latest))]
    if not found and objective not in (None, TIME.name):
        raise TunerError(f"No variant of {known.kernel.name} has had its {objective} measured here.")
    if not found:
        raise TunerError(f"No variant of {known.kernel.name} has worked here. --format csv lists the failures.")
    return sorted(found, key=lambda summary: summary.results.problem != known.kernel.problem())
