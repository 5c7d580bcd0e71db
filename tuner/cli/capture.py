import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tuner.cli import options
from tuner.cli.output import Printer

if TYPE_CHECKING:
    from tuner.api.capture import Captured

Build = Annotated[
    str | None, Option("--build", metavar="CMD", help="Builds a private copy with line information, to run instead.")
]
LAUNCH = Option("--launch", metavar="N", help="The kernel's Nth launch, from 1.")
GRID = Option("--grid", metavar="X,Y,Z", help="Its first launch with this grid.")
Stop = Annotated[bool, Option("--stop", help="End the program as soon as the launch is recorded.")]
Timeout = Annotated[
    float | None, Option("--timeout", metavar="S", help="Fail if a run or the build takes longer. Default: 600.")
]


def command(
    name: Annotated[str, Argument(metavar="NAME", help="Any unambiguous part of the kernel's name.")],
    run: Annotated[str, Option("--run", metavar="CMD", help="The program's command line.")],
    output: Annotated[
        str | None, Option("--output", "-o", metavar="DIR", help="A new folder. Default: results/captures/NAME.")
    ] = None,
    build: Build = None,
    launch: Annotated[list[int] | None, LAUNCH] = None,
    grid: Annotated[list[str] | None, GRID] = None,
    stop: Stop = False,
    timeout: Timeout = None,
    device: options.Device = None,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Record a launch of an unchanged program, to time and profile without it."""
    from tuner.api.capture import capture
    from tuner.cli.progress import showing_progress

    printer = Printer(as_json)
    with showing_progress(printer, beside_a_program=True) as listener:
        found = capture(
            name, run=run, output=output, build=build, launch=launch or [], grid=grid or [], stop=stop,
            timeout=seconds(timeout), device=device, workspace=workspace, listener=listener,
        )  # fmt: skip
    for one in found:
        printer.lines(_described(one))
        printer.wrote(one.path)
    printer.line("It holds the program's data, so only you can read it.")
    printer.line(f"Next: tuner profile {shlex.quote(str(found[0].path))}")
    printer.document(found)


def seconds(timeout: float | None) -> float:
    """The default is looked up only now, since its module is too slow to import for `--help`."""
    from tuner.doors.program.settings import USUAL_TIMEOUT_S

    return USUAL_TIMEOUT_S if timeout is None else timeout


def _described(one: "Captured") -> list[str]:
    from tuner.report.survey_tables import byte_size

    shape = " blocks of ".join(" x ".join(map(str, extents)) for extents in (one.grid, one.block))
    usual = f", and in the program {one.program_time_ns / 1e3:,.1f} us" if one.program_time_ns else ""
    how = "to the bit" if one.exact else "within rounding"
    return [
        f"\n{one.name}, launch {one.launch:,}: {shape}, with {byte_size(one.memory_bytes)} of memory",
        f"A replay gives the recorded outputs {how}. It takes {one.time_ns / 1e3:,.1f} us{usual}.",
    ]
