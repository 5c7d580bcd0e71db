from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuner.cli import options
from tuner.cli.output import Printer


def command(
    files: Annotated[list[Path], Argument(metavar="FILE", help="ncu's output, our results, or another tuner's.")],
    metrics: options.Metrics = None,
    decimal: Annotated[str | None, Option(metavar="point|comma", help="For a file that does not tell.")] = None,
    kernel: Annotated[str | None, Option(metavar="NAME", help="What to call another tuner's kernel.")] = None,
    gpu: Annotated[str | None, Option(metavar="NAME", help="The GPU of such a file.")] = None,
    arch: options.Arch = None,
    higher_is_better: Annotated[
        bool | None, Option("--higher-is-better/--lower-is-better", help="Which way such a file's objective goes.")
    ] = None,
    format: options.ReportFormat = None,
    output: options.Output = None,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Read Nsight Compute output of any kernel, or the results of another machine or tuner."""
    from tuner.api.imports import import_files
    from tuner.cli.counters import counters_document
    from tuner.profile.terminal import counter_lines

    printer = Printer(as_json)
    result = import_files(
        *files,
        workspace=workspace,
        metrics=metrics or [],
        decimal=decimal,
        kernel=kernel,
        gpu=gpu,
        arch=arch,
        objective_higher_is_better=higher_is_better,
        format=format,
        output=output,
    )
    document: dict[str, object] = {}
    for one in result.results:
        counts = f"{one.trials:,} trials, {one.failed:,} failed, {one.new:,} new"
        printer.line(f"{', '.join(filter(None, [one.kernel, one.problem]))}, on {one.gpu}: {counts}")
    printer.lines(result.notes)
    if result.results or not result.profiles:
        for name in ("kernel", "gpu"):
            document[name] = ", ".join(dict.fromkeys(getattr(one, name) for one in result.results))
        document |= {name: sum(getattr(one, name) for one in result.results) for name in ("trials", "failed", "new")}
    if result.profiles:
        printer.lines(counter_lines(result.profiles))
        printer.wrote(result.report)
        document |= {"profiles": counters_document(result.profiles) if as_json else [], "report": result.report}
    printer.document(document | {"results": result.results, "notes": result.notes})
