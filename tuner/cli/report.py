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
    from tuner.api.report import compare, report
    from tuner.report.against import change_cells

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
        listener=printer,
    )
    if against is None:
        printer.wrote(path)
        printer.document({"path": path})
        return
    comparison = compare(against, run, workspace=workspace)
    later, setup = comparison.after
    table = [[setup.unit, f"run {against}", f"run {later.id}", "", ""]]
    table += [[change.verdict, *change_cells(change), change.name] for change in comparison.changes]
    printer.table(table, "<>>><")
    printer.wrote(path)
    printer.document({"path": path, "against": against, "run": later.id, "changes": comparison.changes})
    raise Exit(int(fail_on_slower and any(change.verdict == "slower" for change in comparison.changes)))
