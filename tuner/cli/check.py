from typing import Annotated

from typer import Exit, Option

from tuner.cli import options
from tuner.cli.output import Printer


def command(
    kernel: options.Kernel,
    variants: options.Variants = None,
    arch: options.Arch = None,
    no_header: Annotated[bool, Option("--no-header", help="Skip compiling their headers with nvcc.")] = False,
    jobs: options.Jobs = None,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Validate a template and compile variants. Needs no GPU."""
    from tuner.api.check import check
    from tuner.cli.progress import showing_progress

    printer = Printer(as_json)
    with showing_progress(printer) as listener:
        checked = check(
            kernel, *variants or [], workspace=workspace, arch=arch, jobs=jobs, header=not no_header, listener=listener
        )
    table: list[list[object]] = [[checked[0].arch, "", "registers", "shared bytes", "spilled bytes", "occupancy"]]
    for row in checked:
        occupancy = f"{row.occupancy:.0f}%" if row.occupancy else None
        outcome = "skipped" if row.skipped else "ok" if row.ok else "FAILS"
        table.append([row.name, outcome, row.registers, f"{row.shared_bytes:,}", row.spill_bytes, occupancy])
    printer.table(table, "<<>>>>")
    printer.lines(dict.fromkeys(f"\n{row.reason}" for row in checked if row.reason))
    tried = [row for row in checked if not row.skipped]
    if tried and all(row.header for row in tried):
        printer.line("nvcc compiles the exported headers.")
    printer.lines(dict.fromkeys(row.note for row in checked if row.note))
    printer.document(checked)
    raise Exit(0 if all(row.ok for row in checked) else 1)
