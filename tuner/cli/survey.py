from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tuner.cli import options
from tuner.cli.output import Printer
from tuner.errors import BadInput

if TYPE_CHECKING:
    from tuner.store.survey import Survey

_USUAL_TOP = 15  # With the rest of the output, a screenful.


def command(
    run: Annotated[str, Option("--run", metavar="CMD", help="The program's command line, for the shell.")],
    seconds: Annotated[
        float | None, Option(metavar="N", help="Stop the program after N seconds, and report on what ran.")
    ] = None,
    timeout: Annotated[
        float | None, Option(metavar="S", help="Without --seconds, fail if it runs for longer. Default: 600.")
    ] = None,
    top: Annotated[
        int | None, Option(metavar="N", help=f"How many kernels to list. Default: {_USUAL_TOP}, and all in JSON.")
    ] = None,
    ceilings: Annotated[
        int, Option(metavar="N", help="Profile the N top kernels too, and rank them by the time that could be saved.")
    ] = 0,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Run a CUDA program, and list its kernels by GPU time."""
    from tuner.api.survey import survey

    if top is not None and top < 1:
        raise BadInput(f"--top must be at least 1, not {top}.")
    printer = Printer(as_json)
    result = survey(run, seconds=seconds, timeout=timeout, ceilings=ceilings, workspace=workspace, listener=printer)
    _show(printer, result, top or _USUAL_TOP)
    printer.wrote(result.report)
    printer.lines(f"Next: {command}" for command in result.next_commands)
    if any(kernel.tunable for kernel in result.kernels):
        printer.line("To tune a tunable kernel, give its build too: tuner tune NAME --build CMD --run CMD")
    gpus = [{name: value for name, value in asdict(gpu).items() if name != "timeline"} for gpu in result.gpus]
    printer.document(vars(result) | {"kernels": result.kernels[:top], "gpus": gpus})


def _show(printer: Printer, survey: "Survey", top: int) -> None:
    from tuner.report import survey_tables as tables

    printer.line(f"{tables.outcome(survey)}\n")
    rows = [["Share", "Time", "Launches", "Shapes", *tables.SHAPE_HEADER, "From", "Kernel"]]
    for kernel in survey.kernels[:top]:
        totals = [f"{kernel.share:.1%}", tables.duration(kernel.time_ns), f"{kernel.launches:,}"]
        main_shape = tables.shape_cells(kernel.shapes[0])
        rows.append([*totals, tables.shape_count(kernel), *main_shape, tables.origin(kernel), kernel.name])
    printer.table(rows, f">>>>{tables.SHAPE_ALIGN}<<")
    if rest := survey.kernels[top:]:
        printer.line(f"{tables.the_rest(rest)} --top lists more.")
    for table in (tables.savings_table(survey), tables.memory_table(survey)):
        if table.rows:
            printer.line()
            printer.table([table.header, *([cell.text for cell in row] for row in table.cells)], table.align)
    printer.lines(["", *tables.idle_sentences(survey)])
