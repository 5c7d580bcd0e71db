from typing import Annotated

from typer import Argument, Context, Option

from tuner.cli import options
from tuner.cli.output import Printer
from tuner.errors import BadInput


def command(
    context: Context,
    kernel: options.Kernel,
    source: Annotated[str, Argument(metavar="IN", help="A file, or - for the standard input.")],
    destination: Annotated[str, Argument(metavar="OUT", help="A file, or - for the standard output.")],
    arguments: Annotated[
        list[str] | None, Option("--arg", metavar="NAME=HEX|@FILE", help="An argument. A secret one must be a file.")
    ] = None,
    variant: Annotated[str, Option("--variant", metavar="VARIANT", help="best, a preset, or knob=value,...")] = "best",
    force: Annotated[bool, Option("--force", help="Replace OUT if it exists.")] = False,
    verify: Annotated[bool, Option("--verify", help="Compute each chunk twice, and stop if the two differ.")] = False,
    chunk: Annotated[str | None, Option(metavar="SIZE", help="Default: from tune --transfer, or 16MiB.")] = None,
    streams: Annotated[int | None, Option(metavar="N", help="Default: from tune --transfer, or 3.")] = None,
    problem: options.Problem = None,
    require: options.Require = None,
    constant_time: options.ConstantTime = False,
    allow_timing_leaks: options.AllowTimingLeaks = False,
    device: options.Device = None,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Run a tuned kernel over a file. No AES mode here authenticates."""
    from tuner.api.run import run
    from tuner.cli.progress import showing_progress

    if context.args:  # The parser's own message would repeat them, and one may be a key.
        raise BadInput("There are words after KERNEL IN OUT. Give each argument as --arg NAME=VALUE.")
    if as_json and destination == "-":
        raise BadInput("--json and the output cannot both go to the standard output.")
    printer = Printer(as_json, on_stderr=True)
    with showing_progress(printer) as listener:
        ran = run(
            kernel, source, destination, arguments or [], variant=variant, workspace=workspace, device=device or 0,
            problem=problem or [], require=require or [], constant_time=constant_time, chunk=chunk, streams=streams,
            allow_timing_leaks=allow_timing_leaks, verify=verify, force=force, listener=listener,
        )  # fmt: skip
    speed = f"{ran.bytes_in / 1e9 / max(ran.seconds, 1e-9):.2f} GB/s"
    twice = ", each computed twice" if verify else ""
    printer.line(f"Wrote {ran.bytes_out:,} bytes in {ran.seconds:.2f} s, {speed}{twice}.")
    printer.document(ran)
