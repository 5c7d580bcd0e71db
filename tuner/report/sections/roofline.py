"""How near each profiled variant is to the GPU's ceilings, and what those are."""

from tuner.model.ceiling import Ceiling
from tuner.profile.metrics import Counters
from tuner.profile.share import LIMIT_NAMES, Limit
from tuner.report.document import Block, Cell, Chart, Point, Row, Section, Table, Text
from tuner.report.summary import Summary
from tuner.report.survey_tables import duration
from tuner.store.records import format_throughput

PLACE = 25
TITLE = "Roofline"
_MEMORY = (Limit.DRAM, Limit.L2)
_MOST_INTENSE = 1000  # A kernel that moves next to nothing is drawn here.
_RATES = {  # Each with its label, unit and divisor.
    Ceiling.DRAM_READ: ("Device memory, reading", "GB/s", 1e9),
    Ceiling.DRAM_WRITE: ("Device memory, writing", "GB/s", 1e9),
    Ceiling.DRAM_COPY: ("Device memory, copying", "GB/s", 1e9),
    Ceiling.L2: ("L2 cache", "GB/s", 1e9),
    Ceiling.SHARED: ("Shared memory", "GB/s", 1e9),
    Ceiling.INTEGER: ("Logic and integer", "TOP/s", 1e12),
    Ceiling.FP32: ("fp32", "TFLOP/s", 1e12),
    Ceiling.FP64: ("fp64", "TFLOP/s", 1e12),
    **{one: (f"Tensor cores, {one.removeprefix('tensor_')}", "TOP/s", 1e12) for one in Ceiling if one.is_tensor},
    Ceiling.LAUNCH: ("Launches, each between two events", "a ms", 1e3),
    Ceiling.GRAPH_LAUNCH: ("Launches in a graph", "a ms", 1e3),
}


def build(summary: Summary) -> Section | None:
    rows = list[Row]()
    points = list[Point]()
    ceilings = dict[str, float]()
    for entry in summary.profiled:
        counters = entry.counters
        if not (counters and counters.share_of_ceiling and counters.timed_ns and counters.limit):
            continue
        ceilings = ceilings or counters.ceilings
        label = summary.label_of(entry)
        is_best = entry is summary.winner
        share = Cell(f"{counters.share_of_ceiling:.0%}", strong=is_best, bar=counters.share_of_ceiling)
        times = map(duration, (counters.timed_ns, counters.least_ns[counters.limit]))
        rows.append([Cell(label, code=not entry.name, strong=is_best), *times, share, LIMIT_NAMES[counters.limit]])
        if place := _place(counters, counters.timed_ns):
            points.append(Point(*place, label, is_best, f"{place[0]:.3g}", labelled=bool(entry.name)))
    if not rows:
        return None
    header = ["Variant" if summary.has_knobs else "Kernel", "Time", "Least time", "Share of the ceiling", "Set by"]
    how = (
        "The least time is what a variant's own work takes at the measured ceilings. "
        "Each byte counts once, and bank conflicts do not count. "
        "A variant with more work may be slower at a higher share."
    )
    blocks: list[Block] = [Text(how, soft=True), Table(header, rows, "<>>><")]
    if points:
        caption = "Under the slope memory sets the least time, and under the flat roof the busiest unit of the SMs"
        blocks.append(Chart(caption, "Work a byte, where 1 is the ridge", "% of that unit's ceiling", points, roof=100))
    return Section(TITLE, [*blocks, _ceilings_table(ceilings)])


def _place(counters: Counters, time_ns: float) -> tuple[float, float] | None:
    """Both are relative to the variant's own busiest unit, so that variants which use different ones share a roof."""
    least = counters.least_ns
    memory_ns = max(least.get(limit, 0) for limit in _MEMORY)
    unit_ns = max((own for limit, own in least.items() if limit not in (*_MEMORY, Limit.LAUNCH)), default=0)
    if not unit_ns:
        return None
    return unit_ns / max(memory_ns, unit_ns / _MOST_INTENSE), min(100 * unit_ns / time_ns, 100)


def _ceilings_table(ceilings: dict[str, float]) -> Table:
    rows: list[Row] = [
        [label, format_throughput(ceilings[name] / divisor), unit]
        for name, (label, unit, divisor) in _RATES.items()
        if name in ceilings
    ]
    return Table(["", "Ceiling", ""], rows, "<><", "The ceilings, as measured on this GPU", folded=True)
