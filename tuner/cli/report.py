from typing import Annotated

from typer import Option

from tuner.cli import options
from tuner.cli.output import Printer


def command(
    kernels: options.Kernels = None,
    format: Annotated[str, Option(metavar="html|csv", help="A page to read, or a row for each variant.")] = "html",
    output: options.Output = None,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Write a comparison report from stored results."""
    from tuner.api.report import report

    Printer(as_json).written(report(*kernels or [], workspace=workspace, format=format, output=output))
