from typing import Annotated

from typer import Argument, Option

from tuner.cli import options
from tuner.cli.output import Printer


def command(
    kernel: options.Kernel,
    variant: Annotated[str, Argument(metavar="[VARIANT]", help="best, a preset, or knob=value,...")] = "best",
    arch: Annotated[
        list[str] | None, Option("--arch", metavar="ARCH", help="Repeat it for several. Default: this GPU.")
    ] = None,
    format: Annotated[str, Option(metavar="header|results", help="A CUDA header, or the trials as text.")] = "header",
    output: options.Output = None,
    size: options.Size = None,
    problem: options.Problem = None,
    require: options.Require = None,
    constant_time: options.ConstantTime = False,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Write a tuned kernel, or the results, to take away. Needs no GPU."""
    from tuner.api.export import export

    path = export(
        kernel,
        variant,
        workspace=workspace,
        arch=arch or [],
        format=format,
        output=output,
        size=size,
        problem=problem or [],
        require=require or [],
        constant_time=constant_time,
    )
    Printer(as_json).written(path)
