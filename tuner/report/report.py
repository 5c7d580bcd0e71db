"""One report: which results go into it, and in which format."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.errors import BadInput, TunerError, unknown
from tuner.outputs.formats import REPORTS
from tuner.outputs.writer import Output, writer_for
from tuner.report.across_kernels import kernels_article
from tuner.report.against import Comparison
from tuner.report.articles import comparison_article, imported_article, tuning_article
from tuner.report.document import Article
from tuner.report.html import render_html
from tuner.report.latex import render_latex
from tuner.report.markdown import render_markdown
from tuner.report.selection import selection_article
from tuner.report.summary import Summary
from tuner.report.survey import survey_article
from tuner.select.by_size import SizeSelection, size_selection
from tuner.select.known import KnownResults
from tuner.select.leaders import objective_for, winner
from tuner.select.objective import TIME
from tuner.store.records import ImportedLaunch
from tuner.store.results import Results
from tuner.store.survey import Survey
from tuner.workspace import PathLike, Workspace

if TYPE_CHECKING:
    import pandas as pd

_RENDERERS: dict[str, Callable[[Sequence[Article]], str]] = {
    "html": render_html,
    "md": render_markdown,
    "tex": render_latex,
}
FORMATS = (*_RENDERERS, "csv")
SURVEY = "survey"  # As a kernel's name, it asks for the latest survey.


@dataclass(frozen=True)
class Report:
    """What goes into one report, whatever its format."""

    kernels: Sequence[KnownResults] = ()
    imports: Sequence[Sequence[ImportedLaunch]] = ()
    comparison: Comparison | None = None
    objective: str | None = None  # By default, what each kernel was tuned for.
    survey: Survey | None = None

    def articles(self) -> list[Article]:
        articles = [comparison_article(self.comparison)] if self.comparison else []
        all_summaries = [_summaries(known, self.objective) for known in self.kernels]
        by_kernel = defaultdict[str, list[Summary]](list)
        for known, summaries in zip(self.kernels, all_summaries, strict=True):
            by_kernel[known.kernel.name] += summaries
        articles += filter(None, [kernels_article(list(by_kernel.values()))])
        articles += [survey_article(self.survey)] if self.survey else []
        for known, summaries in zip(self.kernels, all_summaries, strict=True):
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
        if self.survey and not self.imports:
            return frames.survey_frame(self.survey)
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


def _reported(known: KnownResults) -> list[Results]:
    usable = [results for results in known.results if results.latest_trials]
    if not usable:
        name = known.kernel.reference
        verb = "tune" if known.kernel.space.knobs else "bench"
        raise TunerError(f"There are no results of {name} to report. Run `tuner {verb} {name}` on a GPU.")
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
        trial = leader[1] if leader else min(working, key=TIME.cost)
        summary = Summary(results, trial, others, goal if leader else TIME)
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
