"""Published figures, apart from the measured ones."""

from tuner.report.document import Cell, Section, Table, Text
from tuner.report.summary import Summary
from tuner.store.records import format_throughput

PLACE = 110


def build(summary: Summary) -> Section | None:
    if not (quoted := summary.results.kernel.quoted):
        return None
    rows = [
        [
            quote.source,
            quote.device,
            Cell(f"{format_throughput(quote.throughput)} {quote.unit}", note="quoted"),
            Cell(format_throughput(quote.per_watt), note="quoted") if quote.per_watt else "",
        ]
        for quote in quoted
    ]
    how = Text("Quoted, not measured here: each has its own hardware and its own way of timing.", soft=True)
    return Section("The papers' figures", [how, Table(["Source", "Device", "Throughput", "Per watt"], rows, "<<>>")])
