"""Burst and sustained speed, and what each costs in energy."""

from tuner.report.document import Block, Cell, Chart, Point, Row, Section, Table, Text
from tuner.report.summary import Summary
from tuner.store.records import format_throughput

PLACE = 70
TITLE = "Speed against energy"
_MOST_ROWS = 64  # Room for the finalists and a whole search by energy.


def build(summary: Summary) -> Section | None:
    results, setup = summary.results, summary.results.setup
    entries = summary.entries_of(list(results.energies))[:_MOST_ROWS]
    if not entries and (results.lacks_its_arrays or summary.is_capture):
        return None
    if not entries:
        command = f"tuner bench {results.kernel.reference} --energy"
        return Section(TITLE, [Text("No energy was measured. To measure it:", command, soft=True)])
    most = max(setup.per_watt(entry.energy) or 0 for entry in entries)
    rows, points = list[Row](), []
    for entry, energy in ((entry, entry.energy) for entry in entries if entry.energy):
        speed = setup.throughput(energy.time_ns)
        per_watt = setup.per_watt(energy)
        is_best = entry is summary.winner
        power: Row = [Cell("unknown", note=energy.reason), "unknown"]
        if per_watt is not None:
            text = format_throughput(per_watt)
            power = [f"{energy.watts:,.0f}", Cell(text, strong=per_watt == most, bar=per_watt / most)]
            points.append(Point(per_watt, speed, entry.label, is_best, text, labelled=bool(entry.name)))
        name = Cell(summary.label_of(entry), code=not entry.name, strong=is_best)
        sustained = Cell(format_throughput(speed), note=energy.throttle)
        rows.append([name, format_throughput(entry.throughput), sustained, *power, f"{energy.seconds:.1f} s"])
    how = "Sustained is the mean of launches back to back. Watts are the whole card's, from NVML's energy counter."
    header = [
        "Variant" if summary.has_knobs else "Kernel",
        f"Burst, {setup.unit}",
        "Sustained",
        "Watts",
        f"{setup.unit}/W",
        "Window",
    ]
    blocks: list[Block] = [Text(how, soft=True), Table(header, rows, "<>>>>>")]
    if len(points) > 1:
        blocks.append(Chart("Up is faster, and right takes less energy", header[4], f"Sustained {setup.unit}", points))
    return Section(TITLE, blocks)
