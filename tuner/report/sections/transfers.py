"""Speed with the transfers included, which never ranks beside kernel time."""

from tuner.model.problem import format_size
from tuner.report.document import Cell, Row, Section, Table, Text
from tuner.report.summary import Summary
from tuner.store.records import Transfer, format_throughput

PLACE = 80


def build(summary: Summary) -> Section | None:
    results, setup = summary.results, summary.results.setup
    if not (transfers := results.database.all(Transfer, results.id)):
        return None
    times = {(one.chunk_bytes, one.streams): one.time_ns for one in transfers if one.run == transfers[-1].run}
    chunks, streams = (sorted(set(values)) for values in zip(*times, strict=True))
    shortest, duplex = min(times.values()), transfers[-1].duplex_ns

    def cell(time: float | None) -> str | Cell:
        if time is None:
            return ""
        return Cell(format_throughput(setup.throughput(time)), strong=time == shortest, shade=(shortest / time) ** 2)

    rows: list[Row] = [
        [format_size(chunk), *(cell(times.get((chunk, count))) for count in streams)] for chunk in chunks
    ]
    text = (
        f"In {setup.unit}, from pinned host memory to pinned host memory. The best is {duplex / shortest:.1%} of the "
        f"{setup.describe(duplex)} at which the same bytes are copied up and down at once."
    )
    table = Table(["chunk \\ streams", *map(str, streams)], rows, "<" + ">" * len(streams))
    return Section("With the transfers included", [Text(text, soft=True), table])
