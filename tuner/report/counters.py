"""Profiles side by side: as charts, and as tables of every figure."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from tuner.profile.diagnosis import PIPES, STALLS
from tuner.profile.metrics import Counters
from tuner.profile.side_by_side import compare
from tuner.report.document import Bars, Cell, Row, Table, Tiles

MOST_CHARTED = 3  # More bars in a group are hard to tell apart.
_MOST_GROUPS = 5  # Of pipes and of stalls. The rest are small.
_MOST_COLUMNS = 9  # As many as fit the page. The winner is repeated in each table.
_SPEED_OF_LIGHT = {
    "SM": "sm_percent",
    "Memory": "memory_percent",
    "L1": "l1_percent",
    "L2": "l2_percent",
    "DRAM": "dram_percent",
    "Bandwidth, of a plain copy's": "copy_percent",
    "Cycles with a shared wavefront": "shared_percent",
}


def counter_charts(profiles: Sequence[Counters]) -> list[Tiles]:
    """Of the first few, each by its main launch."""
    shown = {counters.name: counters.main_launch() for counters in profiles[:MOST_CHARTED]}
    light = {
        name: {label: value for label, key in _SPEED_OF_LIGHT.items() if (value := getattr(one, key)) is not None}
        for name, one in shown.items()
    }
    charts = [
        _bars("Speed of light, % of peak", light, list(_SPEED_OF_LIGHT)),
        _largest("Pipes, % busy", {name: one.pipes for name, one in shown.items()}, PIPES),
        _largest("Warps wait for, % of their time", {name: one.stalls for name, one in shown.items()}, STALLS),
    ]
    drawn = [chart for chart in charts if chart.groups]
    return [Tiles(drawn)] if drawn else []


def _bars(caption: str, shares: Mapping[str, Mapping[str, float]], labels: Sequence[str]) -> Bars:
    known = [label for label in labels if any(label in own for own in shares.values())]
    return Bars(caption, list(shares), {label: [own.get(label) for own in shares.values()] for label in known})


def _largest(caption: str, shares: Mapping[str, Mapping[str, float]], words: Mapping[str, str]) -> Bars:
    named = {name: {words.get(key, key).capitalize(): v for key, v in own.items()} for name, own in shares.items()}
    ranked = sorted((item for own in named.values() for item in own.items() if item[1] >= 1), key=lambda item: -item[1])
    return _bars(caption, named, list(dict(ranked))[:_MOST_GROUPS])


def counter_tables(launches: Sequence[Counters], caption: str, folded: bool = True) -> list[Table]:
    """The first launch is the baseline, and is repeated in each table."""
    tables, step = [], _MOST_COLUMNS - 1
    launches = [launch for counters in launches for launch in counters.by_launch()]
    for start in range(1, max(len(launches), 2), step):
        columns = [launches[0], *launches[start : start + step]]
        header = ["", *(counters.name for counters in columns)]
        title = caption if start == 1 else f"{caption}, continued"
        tables.append(Table(header, counter_rows(columns), "<" + ">" * len(columns), title, folded or start > 1))
    return tables


def counter_rows(launches: Sequence[Counters]) -> list[Row]:
    """In groups, with a column for each launch and its differences from the first."""
    rows = list[Row]()
    for group, lines in groupby(compare(launches), lambda line: line.group):
        rows.append([group])
        rows += [[line.label, *map(_cell, line.texts, line.differences)] for line in lines]
    return rows


def _cell(text: str, difference: str) -> Cell:
    return Cell(text, note=difference)
