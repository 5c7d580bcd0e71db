from typing import TYPE_CHECKING, Annotated

from typer import Option

from tuner.cli import options
from tuner.cli.best import show_selection
from tuner.cli.output import Printer
from tuner.cli.tuned_program import outcomes_line, show_program
from tuner.errors import BadInput

if TYPE_CHECKING:
    from tuner.api.tune_outputs import Row, Tuned


def command(
    kernels: options.Kernels = None,
    device: Annotated[str | None, Option(metavar="N,M|all", help="The GPUs, as CUDA numbers them. Default: 0.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Use the GPUs of this Dask cluster.")] = None,
    size: options.Size = None,
    problem: options.Problem = None,
    problems: Annotated[str | None, Option(metavar="FILE", help="A CSV or JSON list of problems to tune.")] = None,
    typical: Annotated[bool, Option("--typical", help="Tune the problems that the template names.")] = False,
    max_variants: options.MaxVariants = None,
    effort: Annotated[str, Option(metavar="quick|normal|full", help="How long to search.")] = "normal",
    budget: Annotated[str | None, Option(metavar="90s|300", help="Seconds or variants, in place of --effort.")] = None,
    strategy: Annotated[str | None, Option(metavar="NAME", help="One of Kernel Tuner's, in place of ours.")] = None,
    transfer: Annotated[
        bool, Option("--transfer", help="Tune chunk size and streams for `tuner run` instead.")
    ] = False,
    objective: options.Objective = None,
    settings: Annotated[list[str] | None, Option("--set", metavar="KNOB=A,B", help="Search only these values.")] = None,
    max_shared: Annotated[str | None, Option(metavar="SIZE", help="The most dynamic shared memory a block.")] = None,
    require: options.Require = None,
    constant_time: options.ConstantTime = False,
    allow_timing_leaks: options.AllowTimingLeaks = False,
    no_history: Annotated[bool, Option("--no-history", help="Start from the presets alone.")] = False,
    fresh: Annotated[bool, Option("--fresh", help="Measure again what has been measured.")] = False,
    replay: Annotated[
        str | None, Option(metavar="GPU", help="Use this GPU's recorded trials; measure nothing.")
    ] = None,
    no_replay: Annotated[bool, Option("--no-replay", help="With no driver, fail rather than replay.")] = False,
    warm_cache: options.WarmCache = False,
    no_profile: Annotated[bool, Option("--no-profile", help="Skip Nsight Compute, and counting.")] = False,
    no_energy: Annotated[bool, Option("--no-energy", help="Skip the finalists' sustained speed and watts.")] = False,
    sanitize: Annotated[bool, Option("--sanitize", help="The winner must also pass compute-sanitizer.")] = False,
    no_baselines: options.NoBaselines = False,
    run: Annotated[str | None, Option(metavar="CMD", help="Tune the kernel inside this program.")] = None,
    build: Annotated[str | None, Option(metavar="CMD", help="The command that builds the program.")] = None,
    knob: options.Knob = None,
    rule: options.Rule = None,
    tolerance: Annotated[float | None, Option(metavar="SHARE", help="How far its floats may be off.")] = None,
    compare: Annotated[list[str] | None, Option(metavar="ARRAY", help="Compare only these of its outputs.")] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="The longest that a build or run may take.")
    ] = None,
    apply: Annotated[bool, Option("--apply", help="Also make the patch's changes in your files.")] = False,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Find the best variant, profile it, and write a report and a header or a patch."""
    from tuner.api.tune import tune
    from tuner.cli.progress import showing_progress
    from tuner.doors.template.catalog import DEFAULT_KERNEL

    if no_replay and replay is not None:
        raise BadInput("Give --replay or --no-replay, not both.")
    printer = Printer(as_json)
    if transfer:
        from tuner.api.transfer import tune_transfer
        from tuner.cli.transfer import show_transfer
        from tuner.measure.fleet import parse_devices

        search = [budget, strategy, settings, max_shared, replay, warm_cache, sanitize, problems, typical, max_variants]
        if (
            any([*search, run, build, knob, rule, compare, apply])
            or effort != "normal"
            or objective not in (None, "time")
        ):
            raise BadInput("--transfer uses the best known variant, so it takes none of the options of a search.")
        index, *more = parse_devices(0 if device is None else device) or [0, 0]
        if more or scheduler is not None:
            raise BadInput("--transfer times one GPU of this machine. Give --device one number, and no --scheduler.")
        with showing_progress(printer) as listener:
            paced = [
                tune_transfer(
                    kernel, workspace=workspace, device=index, size=size, problem=problem or [], require=require or [],
                    constant_time=constant_time, allow_timing_leaks=allow_timing_leaks, baselines=not no_baselines,
                    seed=seed, listener=listener,
                )
                for kernel in kernels or [DEFAULT_KERNEL]
            ]  # fmt: skip
        for one in paced:
            show_transfer(printer, one)
        printer.document({"replayed": False, "transfers": paced})
        return
    with showing_progress(printer) as listener:
        result = tune(
            *kernels or [],
            workspace=workspace,
            device=device,
            scheduler=scheduler,
            size=size,
            problem=problem or [],
            problems=problems,
            typical=typical,
            max_variants=max_variants,
            effort=effort,
            budget=budget,
            strategy=strategy,
            objective=objective,
            settings=settings or [],
            max_shared=max_shared,
            require=require or [],
            constant_time=constant_time,
            allow_timing_leaks=allow_timing_leaks,
            history=not no_history,
            fresh=fresh,
            warm_cache=warm_cache,
            profile=not no_profile,
            energy=not no_energy,
            baselines=not no_baselines,
            sanitize=sanitize,
            replay=False if no_replay else replay,
            jobs=jobs,
            seed=seed,
            listener=listener,
            run=run,
            build=build,
            knobs=knob or [],
            rules=rule or [],
            tolerance=tolerance,
            compare=compare or [],
            timeout=timeout,
            apply=apply,
        )
    for tuned in result.tuned:
        if result.program:
            show_program(printer, tuned, result.program)
        else:
            _show(printer, tuned, result.replayed)
    for selection in result.selections:
        printer.line(f"\n{selection.kernel} at every size, {'recorded ' if result.replayed else ''}on {selection.gpu}")
        show_selection(printer, selection.table)
        printer.lines(selection.warnings)
        printer.wrote(*selection.files)
    documents = [vars(one) | {"rows": list(map(_row_document, one.rows))} for one in result.tuned]
    document = {"replayed": result.replayed, "best": result.best, "tuned": documents, "selections": result.selections}
    of_a_program = {"speedup": result.speedup, "patch": result.patch, "program": result.program}
    printer.document(document | of_a_program if result.program else document)


def _row_document(row: "Row") -> dict[str, object]:
    from tuner.cli.counters import counters_document

    return vars(row) | {"counters": counters_document([row.counters])[0] if row.counters else None}


def _show(printer: Printer, tuned: "Tuned", replayed: bool) -> None:
    from tuner.cli.counters import conflicts_and_occupancy
    from tuner.profile.diagnosis import verdict
    from tuner.store.records import format_throughput

    best = tuned.best
    printer.line(f"\n{best.kernel}, {best.problem}, {'recorded ' if replayed else ''}on {best.gpu}")
    table: list[list[object]] = [["", best.unit, "best is", "sustained", "watts", "bank conflicts", "occupancy"]]
    for row in tuned.rows:
        sustained = format_throughput(row.sustained) if row.sustained else "n/a"
        watts = f"{row.watts:,.0f}" if row.watts else "n/a"
        cells = [sustained, watts, *conflicts_and_occupancy(row.counters)]
        table.append([row.name, format_throughput(row.throughput), f"{row.speed_up:.2f}x", *cells])
    table[2:2] = [  # Libraries stand right under the winner.
        [one.name, format_throughput(one.throughput), f"{best.throughput / one.throughput:.2f}x", *[""] * 4]
        for one in tuned.baselines
        if one.throughput and best.throughput
    ]
    printer.table(table, "<>>>>>>")
    printer.lines(f"{one.name} is not run: {one.reason}" for one in tuned.baselines if one.reason)
    printer.line(f"\nbest: {best.variant}")
    if best.chosen_by:
        printer.line(best.chosen_by)
    if counters := tuned.rows[0].counters:
        printer.line(verdict(counters))
    ties = f" The best is tied with {tuned.ties} of them." if tuned.ties else ""
    printer.line(outcomes_line(tuned) + ties)
    printer.lines(tuned.warnings)
    printer.wrote(*tuned.files)
