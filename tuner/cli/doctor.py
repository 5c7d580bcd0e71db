from typer import Exit

from tuner.cli import options
from tuner.cli.output import Printer


def command(workspace: options.Workspace = options.HERE, as_json: options.Json = False) -> None:
    """Check the driver, GPUs, NVRTC, ncu and counter permission."""
    from tuner.api.doctor import doctor

    printer, findings = Printer(as_json), doctor(workspace=workspace)
    rows = []
    for finding in findings:
        rows.append(["ok" if finding.ok else "FAIL" if finding.fatal else "warn", finding.name, finding.detail])
        rows += [["", "", finding.remedy]] if finding.remedy else []
    printer.table(rows, "<<<")
    printer.document(findings)
    raise Exit(1 if any(finding.fatal for finding in findings) else 0)
