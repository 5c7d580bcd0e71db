"""Reports from stored results: of tuning, of imported profiles, or of one run against another."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.api import choose
from tuner.doors.template.catalog import DEFAULT_KERNEL, load_kernel
from tuner.errors import BadInput
from tuner.measure.listener import Listener
from tuner.report.against import Comparison, compare_runs
from tuner.report.report import Report, choose_format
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
        return Report(comparison=comparison).write(place, place.output(output, usual), format, say)
    if run is not None:
        raise BadInput("--run says which run to compare, so it needs --against.")
    with _opened(kernels, place) as opened:
        alone = len({known.kernel.name for known in opened.kernels}) == 1 and not opened.imports
        name = opened.kernels[0].kernel.name if alone else "comparison"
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
    """A name may also be that of an imported file."""
    references = [os.fspath(name) for name in names]
    with Database(workspace.database) as database:
        imports = [launches for launches in database.imports() if not names or launches[0].file in references]
        files = {launches[0].file for launches in imports}
        references = [r for r in references if r not in files] if names else _measured_here(database)
    with ExitStack() as stack:
        loaded = (choose.with_results(r, workspace) for r in references or ([] if imports else [DEFAULT_KERNEL]))
        kernels = (one for kernel in loaded for one in kernel.at_each_problem())
        yield Report([stack.enter_context(KnownResults(kernel, workspace)) for kernel in kernels], imports)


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
