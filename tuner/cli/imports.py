from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuner.cli import options
from tuner.cli.output import Printer


def command(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="The output of ncu --csv, or a .ncu-rep.")],
    metrics: options.Metrics = None,
    decimal: Annotated[str | None, Option(metavar="point|comma", help="For a file that does not tell.")] = None,
    format: options.ReportFormat = None,
    output: options.Output = None,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Read Nsight Compute output of any kernel, and report on it."""
    from tuner.api.imports import import_files
    from tuner.cli.counters import counters_document, show_counters

    printer = Printer(as_json)
    result = import_files(
        *files, workspace=workspace, metrics=metrics or [], decimal=decimal, format=format, output=output
    )
    show_counters(printer, result.profiles)
    printer.line(f"Wrote {result.report}")
    if as_json:
        printer.document({"profiles": counters_document(result.profiles), "report": result.report})
