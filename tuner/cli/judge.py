from typing import Annotated

from typer import Argument, Exit, Option

from tuner.cli import options
from tuner.cli.capture import Timeout
from tuner.cli.output import Printer
from tuner.errors import BadInput, unknown

_FORMATS = ("text", "md")
_AGAINST = "A git revision, a folder or a capture. Default: HEAD."
_COMPARE = Option("--compare", metavar="ARRAY", help="Compare only this parameter's memory, or this variable.")
_TOLERANCE = Option("--tolerance", metavar="SHARE", help="How far a program's floats may be from the old side's.")


def command(
    kernel: Annotated[str, Argument(metavar="KERNEL", help="A template, or with --run a part of a kernel's name.")],
    against: Annotated[str, Option("--against", metavar="OLD", help=_AGAINST, show_default=False)] = "HEAD",
    variant: Annotated[str | None, Option("--variant", metavar="VARIANT", help="Both sides' knobs.")] = None,
    tune: Annotated[bool, Option("--tune", help="Give each side its best knobs first.")] = False,
    budget: Annotated[str | None, Option("--budget", metavar="B", help="For each search, as in 30s or 50.")] = None,
    size: options.Size = None,
    problem: options.Problem = None,
    warm_cache: options.WarmCache = False,
    run: Annotated[str | None, Option("--run", metavar="CMD", help="The program's command line.")] = None,
    build: Annotated[str | None, Option("--build", metavar="CMD", help="Builds a private copy of each side.")] = None,
    knob: options.Knob = None,
    rule: options.Rule = None,
    tolerance: Annotated[float | None, _TOLERANCE] = None,
    compare: Annotated[list[str] | None, _COMPARE] = None,
    timeout: Timeout = None,
    fresh: Annotated[bool, Option("--fresh", help="Record the program's old side again.")] = False,
    no_profile: Annotated[bool, Option("--no-profile", help="Skip the profiles.")] = False,
    form: Annotated[str, Option("--format", metavar="text|md", help="md suits a pull request.")] = "text",
    device: options.Device = None,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Say whether an edit left a kernel wrong, slower, the same or faster."""
    if form not in _FORMATS:
        raise unknown("format", form, _FORMATS)
    if as_json and form == "md":
        raise BadInput("Give --json or --format md, not both.")
    from tuner.api.judge import judge
    from tuner.cli.progress import showing_progress
    from tuner.report.verdict import verdict_lines, verdict_markdown

    with showing_progress(Printer(on_stderr=True)) as listener:
        judged = judge(
            kernel, against=against, variant=variant, tune=tune, budget=budget, profile=not no_profile,
            workspace=workspace, device=device, size=size, problem=problem or [], warm_cache=warm_cache, run=run,
            build=build, knobs=knob or [], rules=rule or [], tolerance=tolerance, compare=compare or [],
            timeout=timeout, fresh=fresh, listener=listener,
        )  # fmt: skip
    printer = Printer(as_json)
    printer.lines([verdict_markdown(judged)] if form == "md" else verdict_lines(judged))
    printer.document(judged)
    raise Exit(0 if judged.passes else 1)
