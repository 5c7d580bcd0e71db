"""A comparison report from stored results."""

import os
from contextlib import ExitStack
from pathlib import Path

from tuner.errors import TunerError, unknown
from tuner.report.frames import render_csv
from tuner.report.html import render_html
from tuner.report.summary import Summary, summarize
from tuner.spec.catalog import DEFAULT_KERNEL, builtin_kernels, load_kernel
from tuner.store.database import Database
from tuner.store.knowledge import Knowledge, Results
from tuner.workspace import PathLike, Workspace, write_file

FORMATS = {"html": render_html, "csv": render_csv}


def report(*kernels: PathLike, workspace: PathLike = ".", format: str = "html", output: PathLike | None = None) -> Path:
    """Covers each GPU and problem that the workspace has results for, or else the recorded ones.

    With no kernels, it covers the built-in ones that have been tuned here.
    """
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    place = Workspace.at(workspace)
    loaded = [load_kernel(os.fspath(name)) for name in kernels or _tuned_here(place) or [DEFAULT_KERNEL]]
    with ExitStack() as stack:
        summaries = [s for kernel in loaded for s in _summaries(stack.enter_context(Knowledge(kernel, place)))]
        name = loaded[0].name if len(loaded) == 1 else "comparison"
        return write_file(place.output(output, place.report(name, format)), FORMATS[format](summaries))


def _tuned_here(workspace: Workspace) -> list[str]:
    with Database(workspace.database) as database:
        tuned = {setup.kernel for key, setup in database.setups().items() if any(database.ranking(key))}
    return [name for name in builtin_kernels() if name in tuned]


def _summaries(knowledge: Knowledge) -> list[Summary]:
    usable = [results for results in knowledge.results if any(results.leaders())]
    if not usable:
        name = knowledge.kernel.reference
        raise TunerError(f"There are no results of {name} to report. Run `tuner tune {name}` on a GPU.")
    own = [results for results in usable if not results.recorded]
    latest: dict[tuple[str, str], Results] = {}
    for results in sorted(own or usable, key=lambda results: results.stale):
        latest.setdefault((results.setup.gpu, results.label), results)
    return [summarize(results, next(results.leaders())[1]) for results in latest.values()]
