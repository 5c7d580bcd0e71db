"""The `tuner` command. Commands import the API only when they run, so that help is instant."""

import atexit
import gc
import io
import signal
import sys
from typing import Annotated

import typer

from tuner import __version__
from tuner.cli import (
    bench,
    best,
    capture,
    check,
    doctor,
    export,
    imports,
    judge,
    listing,
    new,
    profile,
    report,
    run,
    runs,
    survey,
    tune,
)
from tuner.cli.output import Printer, printable
from tuner.errors import TunerError

app = typer.Typer(
    help="Find the fastest variant of a CUDA kernel for your GPU, see why it wins, and take it away.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command("tune")(tune.command)
app.command("list")(listing.command)
app.command("check")(check.command)
app.command("bench")(bench.command)
app.command("judge")(judge.command)
app.command("best")(best.command)
app.command("runs")(runs.command)
app.command("survey")(survey.command)
app.command("capture")(capture.command)
app.command("profile")(profile.command)
app.command("report")(report.command)
app.command("export")(export.command)
app.command("import")(imports.command)
app.command("run", context_settings={"allow_extra_args": True})(run.command)
app.command("new")(new.command)
app.command("doctor")(doctor.command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tuner {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # A template's text may be beyond the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)  # Collecting every module's objects at exit is a tenth of a quick command's time.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # A watched program would outlive a closed terminal.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        app(arguments, prog_name="tuner")
    except (TunerError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        Printer("--json" in arguments).document({"error": str(error)})
        sys.exit(error.exit_status if isinstance(error, TunerError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
