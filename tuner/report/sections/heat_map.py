"""Two knobs against each other, with all others held."""

from collections import defaultdict

from tuner.model.report_settings import HeatMap
from tuner.model.space import knob_values
from tuner.report.document import Block, Cell, Section, Table, Text
from tuner.report.summary import Summary, changes
from tuner.store.records import Trial, format_throughput

PLACE = 50
_MOST_VALUES = 12  # On each axis, so that the map fits the page.

Plane = dict[tuple[str, str], Trial]


def build(summary: Summary) -> Section | None:
    """Without a heat map of the template's own, it takes the first two knobs that are numbers."""
    kernel = summary.results.kernel
    numeric = [k.name for k in kernel.space.knobs if len(k.values) > 1 and all(isinstance(v, int) for v in k.values)]
    wanted = kernel.heat_maps or ([HeatMap(numeric[0], numeric[1], ())] if numeric[1:] else [])
    blocks = [block for heat_map in wanted for block in _draw(summary, heat_map)]
    return Section(" and ".join(f"{m.rows} against {m.columns}" for m in wanted), blocks) if blocks else None


def _fullest_plane(summary: Summary, heat_map: HeatMap) -> tuple[str, Plane]:
    """The other knobs' values, and the trials that have them. Of planes that are as full, the fastest."""
    planes: dict[str, Plane] = defaultdict(dict)
    for trial in summary.trials.values():
        values = knob_values(trial.variant)
        row, column = values.pop(heat_map.rows, None), values.pop(heat_map.columns, None)
        if row is not None and column is not None:
            planes[",".join(map("=".join, values.items()))][row, column] = trial

    def merit(held: str) -> tuple[int, float]:
        return sum(trial.ok for trial in planes[held].values()), -min(t.time_ns for t in planes[held].values())

    held = max(planes, key=merit, default="")
    return held, planes[held]


def _draw(summary: Summary, heat_map: HeatMap) -> list[Block]:
    setup, space = summary.results.setup, summary.results.kernel.space
    held, plane = _fullest_plane(summary, heat_map)
    tried = [{key[axis] for key in plane} for axis in (0, 1)]
    rows, columns = (
        [text for text in space.knob(name).by_text if text in tried[axis]][:_MOST_VALUES]
        for axis, name in enumerate((heat_map.rows, heat_map.columns))
    )
    speeds = {key: setup.throughput(trial.time_ns) for key, trial in plane.items() if trial.ok}
    if len(rows) < 2 or len(columns) < 2 or not speeds:
        return []
    low, high = min(speeds.values()), max(speeds.values())

    def cell(key: tuple[str, str]) -> str | Cell:
        if key not in speeds:
            return plane[key].status.replace("_", " ") if key in plane else ""
        # A spread of under 5% stays pale, so that noise does not look like a result.
        shade = (speeds[key] - low) / max(high - low, 0.05 * high)
        return Cell(format_throughput(speeds[key]), strong=speeds[key] == high, shade=shade)

    body = [[row, *(cell((row, column)) for column in columns)] for row in rows]
    differing = changes(held, summary.winner.trial.variant)
    text = f"In {setup.unit}; an empty cell is ruled out or untried. Other knobs are as in the best"
    return [
        Text(f"{text}, but for" if differing else f"{text}.", differing, soft=True),
        Table([f"{heat_map.rows} \\ {heat_map.columns}", *columns], body, "<" + ">" * len(columns)),
    ]
