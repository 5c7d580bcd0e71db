"""Reports from stored results: of tuning, of a survey, of imported profiles, or of one run against another."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.api import choose
from tuner.doors.template.catalog import DEFAULT_KERNEL
from tuner.errors import BadInput
from tuner.measure.listener import Listener
from tuner.model.tunable import Tunable
from tuner.report.against import Comparison, compare_runs
from tuner.report.report import SURVEY, Report, choose_format
from tuner.select.known import KnownResults
from tuner.select.leaders import check_objective
from tuner.select.objective import TIME
from tuner.store.database import Database
from tuner.workspace import PathLike, Workspace

if TYPE_CHECKING:
    import pandas as pd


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

    With no kernels, it covers all that was measured or imported here, and the latest survey, whose name is "survey".
    With `against`, it is `compare`'s result.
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
        return Report(comparison=comparison).write(place, place.output(output, usual), format, say)
    if run is not None:
        raise BadInput("--run says which run to compare, so it needs --against.")
    with _opened(kernels, place) as opened:
        names = {known.kernel.name for known in opened.kernels} | ({SURVEY} if opened.survey else set())
        name = min(names) if len(names) == 1 and not opened.imports else "comparison"
        check_objective(objective, (results for known in opened.kernels for results in known.results))
        path = place.output(output, place.report(name, format))
        return replace(opened, objective=objective).write(place, path, format, say)


def compare(against: int, run: int | None = None, *, workspace: PathLike = ".") -> Comparison:
    """`run`, by default the latest of that kernel and problem, against an earlier one."""
    with Database(Workspace.at(workspace).database) as database:
        return compare_runs(database, against, run)


def trials(*kernels: PathLike, workspace: PathLike = ".") -> "pd.DataFrame":
    """A row for each trial, as in `tuner report --format csv`."""
    with _opened(kernels, Workspace.at(workspace)) as opened:
        return opened.frame()


@contextmanager
def _opened(names: Sequence[PathLike], workspace: Workspace) -> Iterator[Report]:
    """A name may also be that of an imported file. A kernel that is called "survey" is meant only if there is none."""
    references = [os.fspath(name) for name in names]
    with Database(workspace.database) as database:
        imports = [launches for launches in database.imports() if not names or launches[0].file in references]
        files = {launches[0].file for launches in imports}
        survey = database.latest_survey() if not names or SURVEY in references else None
        taken = files | ({SURVEY} if survey else set())
        references = [r for r in references if r not in taken] if names else _measured_here(database)
    if not references and not imports and not survey:
        references = [DEFAULT_KERNEL]
    with ExitStack() as stack:
        loaded = (_kernel(reference, workspace) for reference in references)
        kernels = (one for kernel in loaded for one in kernel.at_each_problem())
        known = [stack.enter_context(KnownResults(kernel, workspace)) for kernel in kernels]
        yield Report(known, imports, survey=survey)


def _kernel(reference: str, workspace: Workspace) -> Tunable:
    try:
        return choose.with_results(reference, workspace)
    except BadInput as error:
        if reference != SURVEY or Path(reference).exists():
            raise
        raise BadInput("There is no survey in this workspace. Run `tuner survey --run CMD` on a GPU.") from error


def _measured_here(database: Database) -> list[str]:
    """A template or a capture is found again by the command that last ran it, if it is still there."""
    references = dict[str, str]()
    counts = database.trial_counts()
    imported = {setup.kernel: setup.kernel for setup in database.setups().values() if setup.imported}
    stored = {setup.kernel: setup.kernel for *_, setup in database.runs_with_a_kernel()}
    for key, setup in database.setups().items():
        for run in () if setup.imported or setup.from_python else reversed(database.runs(key)):
            if run.id in counts and setup.kernel not in references:
                with suppress(BadInput, ValueError, IndexError):
                    reference = shlex.split(run.command)[2]
                    references[choose.kernel(reference).name] = reference
    return [reference for _, reference in sorted((imported | stored | references).items())]
