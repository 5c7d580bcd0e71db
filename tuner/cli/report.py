from typing import Annotated

from typer import Exit, Option

from tuner.cli import options
from tuner.cli.output import Printer
from tuner.errors import BadInput


def command(
    kernels: options.Kernels = None,
    format: options.ReportFormat = None,
    output: options.Output = None,
    against: Annotated[int | None, Option(metavar="RUN", help="Compare a later run with this one.")] = None,
    run: Annotated[int | None, Option("--run", metavar="RUN", help="That later run. Default: the latest.")] = None,
    fail_on_slower: Annotated[bool, Option("--fail-on-slower", help="Exit with 1 if a variant got slower.")] = False,
    objective: options.Objective = None,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Write a comparison report from stored results."""
    from tuner.api.caller import CallerListener
    from tuner.api.report import compare, report
    from tuner.store.records import format_throughput

    if fail_on_slower and against is None:
        raise BadInput("--fail-on-slower needs --against RUN. `tuner runs` lists the runs.")
    printer = Printer(as_json)
    path = report(
        *kernels or [],
        workspace=workspace,
        format=format,
        output=output,
        against=against,
        run=run,
        objective=objective,
        listener=CallerListener(printer.line),
    )
    if against is None:
        printer.written(path)
        return
    comparison = compare(against, run, workspace=workspace)
    later, setup = comparison.after
    table = [[setup.unit, f"run {against}", f"run {later.id}", "", ""]]
    for change in comparison.changes:
        speeds = ["failed" if speed is None else format_throughput(speed) for speed in (change.before, change.after)]
        table.append([change.verdict, *speeds, "" if change.change is None else f"{change.change:+.1%}", change.name])
    printer.table(table, "<>>><")
    printer.line(f"Wrote {path}")
    printer.document({"path": path, "against": against, "run": later.id, "changes": comparison.changes})
    raise Exit(int(fail_on_slower and any(change.verdict == "slower" for change in comparison.changes)))
