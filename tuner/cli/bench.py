from itertools import groupby

from typer import Exit

from tuner.cli import options
from tuner.cli.output import Printer


def command(
    kernel: options.Kernel,
    variants: options.Variants = None,
    device: options.Device = None,
    size: options.Size = None,
    problem: options.Problem = None,
    warm_cache: options.WarmCache = False,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Check variants and time them side by side."""
    from tuner.api.bench import bench
    from tuner.cli.progress import showing_progress
    from tuner.store.records import format_throughput

    printer = Printer(as_json)
    with showing_progress(printer) as listener:
        rows = bench(
            kernel, *variants or [], workspace=workspace, device=device, size=size, problem=problem or [], jobs=jobs,
            warm_cache=warm_cache, seed=seed, listener=listener,
        )  # fmt: skip
    for (label, unit), group in groupby(rows, lambda row: (row.problem, row.unit)):
        table = [[label, unit, "median", ""]]
        for row in group:
            if row.throughput is None or row.time_ns is None:
                table.append([row.name, "failed", "", row.reason])
            else:
                name, median = f"CPU: {row.name}" if row.on == "cpu" else row.name, f"{row.time_ns / 1e3:,.1f} us"
                table.append([name, format_throughput(row.throughput), median, "tied" if row.tied else row.reason])
        printer.line()
        printer.table(table, "<>><")
    printer.document(rows)
    raise Exit(1 if any(row.throughput is None for row in rows) else 0)
