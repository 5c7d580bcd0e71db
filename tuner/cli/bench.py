from typer import Exit

from tuner.cli import options
from tuner.cli.output import Printer


def command(
    kernel: options.Kernel,
    variants: options.Variants = None,
    device: options.Device = None,
    size: options.Size = None,
    problem: options.Problem = None,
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
            seed=seed, listener=listener,
        )  # fmt: skip
    table = [["", rows[0].unit, "median", ""]]
    for row in rows:
        if row.throughput is None or row.time_ns is None:
            table.append([row.name, "failed", "", row.reason])
        else:
            table.append(
                [row.name, format_throughput(row.throughput), f"{row.time_ns / 1e3:,.1f} us", "tied" * row.tied]
            )
    printer.table(table, "<>><")
    printer.document(rows)
    raise Exit(1 if any(row.throughput is None for row in rows) else 0)
