import shlex
from typing import Annotated

from typer import Option

from tuner.cli import capture, options
from tuner.cli.output import Printer


def command(
    kernel: options.Kernel,
    variants: options.Variants = None,
    top: Annotated[int | None, Option(metavar="N", help="The N best known variants, before any named.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="VARIANT", help="What differences are from. Default: the first.")
    ] = None,
    metrics: options.Metrics = None,
    no_counters: Annotated[
        bool, Option("--no-counters", help="Count accesses in an instrumented copy, and run no ncu.")
    ] = False,
    run: Annotated[
        str | None, Option("--run", metavar="CMD", help="Capture it from this program first. KERNEL is then its name.")
    ] = None,
    build: capture.Build = None,
    launch: Annotated[int | None, capture.LAUNCH] = None,
    grid: Annotated[str | None, capture.GRID] = None,
    stop: capture.Stop = False,
    timeout: capture.Timeout = None,
    device: options.Device = None,
    size: options.Size = None,
    problem: options.Problem = None,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Compare variants' counters, and name their worst lines."""
    from tuner.api.profile import profile
    from tuner.cli.counters import counters_document
    from tuner.cli.progress import showing_progress
    from tuner.profile.diagnosis import verdict
    from tuner.profile.terminal import counter_lines

    printer = Printer(as_json)
    with showing_progress(printer, beside_a_program=run is not None) as listener:
        result = profile(
            kernel, *variants or [], top=top, baseline=baseline, metrics=metrics or [], workspace=workspace,
            device=device, size=size, problem=problem or [], jobs=jobs, seed=seed, listener=listener,
            counters=not no_counters, run=run, build=build, launch=launch, grid=grid, stop=stop,
            timeout=capture.seconds(timeout),
        )  # fmt: skip
    names = list(result.variants)
    fastest = result.profiles[names.index(result.fastest)]
    printer.lines(counter_lines(result.profiles, names.index(result.baseline)))
    winner = f"Fastest outside the profiler: {result.fastest}. " if any(result.variants.values()) else ""
    printer.line(f"\n{winner}{verdict(fastest)}")
    printer.wrote(result.report, result.capture)
    if result.capture:
        printer.line(f"Next: tuner report {shlex.quote(str(result.capture))}")
    printer.document(vars(result) | {"profiles": counters_document(result.profiles)})
