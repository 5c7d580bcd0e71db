"""The CPU baselines, in a table of their own."""

from tuner.report.document import Cell, Section, Table, Text
from tuner.report.summary import Summary
from tuner.store.records import format_throughput

PLACE = 90


def build(summary: Summary) -> Section | None:
    baselines, unit = [one for one in summary.baselines if not one.library], summary.results.setup.unit
    if not baselines:
        return None
    fastest = max(baseline.throughput or 0 for baseline in baselines)
    rows: list[list[str | Cell]] = [
        [b.name, "", Cell("not run", note=b.reason), "", "", ""]
        if b.throughput is None
        else [
            b.name,
            str(b.cores),
            Cell(format_throughput(b.throughput), bar=b.throughput / fastest),
            f"{b.watts:,.0f}" if b.watts else "",
            format_throughput(b.throughput / b.watts) if b.watts else "",
            Cell(b.problem, code=True),
        ]
        for b in baselines
    ]
    how = (
        f"On {' and '.join({b.cpu: None for b in baselines})}, from host memory to host memory. The GPU's figures are "
        "kernel time on device memory, with no transfer, so the two are not ranked together. Watts are those of the "
        "CPU packages, and blank where RAPL cannot be read."
    )
    header = ["Baseline", "Cores", unit, "Watts", f"{unit}/W", "Each core was timed at"]
    return Section("The same job on the CPU", [Text(how, soft=True), Table(header, rows, "<>>>><")])
