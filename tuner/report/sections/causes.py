"""Throughput against the two usual suspects."""

from tuner.report.document import Chart, Point, Section, Tiles
from tuner.report.summary import Summary

PLACE = 30
_MOST_UNNAMED_LABELS = 4  # These are long lists of knobs, and more would cover the chart.
_AXES = {
    "bank conflicts": ("conflict_percent", "Shared-memory cycles lost to conflicts, %"),
    "occupancy": ("achieved_occupancy", "Achieved occupancy, %"),
}


def build(summary: Summary) -> Section | None:
    charts = []
    few = sum(not entry.name for entry in summary.profiled) <= _MOST_UNNAMED_LABELS
    for name, (attribute, axis) in _AXES.items():
        points = [
            Point(x, entry.throughput, entry.label, entry is summary.winner, labelled=bool(entry.name) or few)
            for entry in summary.profiled
            if (x := getattr(entry.counters, attribute)) is not None and entry.counters and entry.counters.exact
        ]
        if len(points) > 1:
            charts.append(Chart(f"Throughput against {name}", axis, summary.results.setup.unit, points))
    return Section("Bank conflicts and occupancy", [Tiles(charts)]) if charts else None
