from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tuner.cli import options
from tuner.cli.output import Printer
from tuner.errors import BadInput

if TYPE_CHECKING:
    from tuner.select.best import Best, SelectionRow

_MATCHES = {
    "gpu": "",
    "arch": " That GPU has the architecture asked for.",
    "nearest": " That is the nearest architecture with results, and this is its best variant that fits.",
}


def command(
    kernel: options.OptionalKernel = None,
    arch: options.Arch = None,
    gpu: Annotated[str | None, Option(metavar="NAME", help="A GPU with results, by part of its name.")] = None,
    everywhere: Annotated[bool, Option("--all", help="Every GPU and problem with results.")] = False,
    size: options.Size = None,
    problem: options.Problem = None,
    require: options.Require = None,
    constant_time: options.ConstantTime = False,
    allow_timing_leaks: options.AllowTimingLeaks = False,
    unchecked: options.Unchecked = False,
    warm_cache: options.WarmCache = False,
    objective: options.Objective = None,
    max_variants: options.MaxVariants = None,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Show the best known variant, and where its figures come from."""
    from tuner.api.best import best, best_everywhere
    from tuner.doors.template.catalog import DEFAULT_KERNEL

    printer = Printer(as_json)
    notes = Printer(on_stderr=True)  # Scripts read the variant from stdout.
    name = DEFAULT_KERNEL if kernel is None else kernel
    if not everywhere:
        found = best(
            name, workspace=workspace, arch=arch, gpu=gpu, size=size, problem=problem or [], warm_cache=warm_cache,
            require=require or [], constant_time=constant_time, objective=objective, max_variants=max_variants,
            allow_timing_leaks=allow_timing_leaks, unchecked=unchecked, listener=notes,
        )  # fmt: skip
        printer.line(_describe(found))
        if found.passed_over:
            printer.line(f"Passed over: {found.passed_over}.")
        if found.selection:
            printer.line("\nWith no --size or --problem, an export and tuner.load choose by the problem:")
            show_selection(printer, found.selection)
        printer.document(found)
    elif arch or gpu or size or problem:
        raise BadInput("--all covers every GPU and problem, so it cannot go with --arch, --gpu, --size or --problem.")
    elif max_variants is not None:
        raise BadInput("--all lists each problem's own best. Ask for one GPU to see a selection.")
    else:
        answers = best_everywhere(
            name, workspace=workspace, require=require or [], constant_time=constant_time, objective=objective,
            allow_timing_leaks=allow_timing_leaks, unchecked=unchecked, listener=notes,
        )  # fmt: skip
        printer.line("\n\n".join(map(_describe, answers)) or f"There are no results of {name}.")
        printer.document(answers)


def show_selection(printer: Printer, table: Sequence["SelectionRow"]) -> None:
    from tuner.select.best import selection_lines

    printer.lines(selection_lines(table))
    for number, variant in sorted({row.number: row.variant for row in table}.items()):
        printer.line(f"variant {number}: {variant}")


def _describe(best: "Best") -> str:
    from tuner.store.records import format_throughput

    if best.throughput is None:
        doubt = f" In doubt: {best.risk}." if best.risk else ""
        return (
            f"{best.variant}\nNo results of {best.kernel} apply, so this is from its template.{doubt} Run `tuner tune`."
        )
    origin = {"workspace": "measured", "imported": "measured by another tool"}.get(best.source, best.source)
    speed = f"{format_throughput(best.throughput)} {best.unit}"
    speed += f" ({best.time_ns / 1e6:.4f} ms)" if best.time_ns and best.source == "imported" else ""
    speed += " in a CUDA graph" if best.timing == "graph" else ""
    stale = " Stale: the template or its data has changed since." if best.stale and best.source != "imported" else ""
    stale += f" In doubt: {best.warning}." if best.warning else ""
    stale += "".join(f" It needs {name} aligned to {size} bytes." for name, size in best.alignment.items())
    tags = f" Tags: {', '.join(best.tags)}." if best.tags else ""
    facts = f"{best.kernel}, {best.problem}: {speed}, {origin} on {best.gpu} ({best.arch})."
    facts += f" {best.chosen_by}" if best.chosen_by else ""
    match = _MATCHES[best.match]
    if best.match == "nearest" and best.source == "imported":
        match = (
            " That is the nearest architecture with results. They do not say what a variant needs, so it may not fit."
        )
    held = f"\nSustained: {format_throughput(best.sustained)} {best.unit}" if best.sustained else ""
    if best.sustained and best.per_watt:
        held += f" at {best.watts:,.0f} W, {format_throughput(best.per_watt)} {best.unit}/W"
    elif best.joules:
        held = f"\nEnergy: {best.joules:{'.2f' if best.joules >= 0.1 else '.2g'}} J a launch"
    return f"{best.variant}\n{facts}{match}{stale}{tags}{held and held + '.'}"
