"""Counters as lines for a terminal."""

import shutil
from collections.abc import Iterator, Sequence
from itertools import groupby

from tuner.columns import in_columns
from tuner.errors import shorten
from tuner.profile.diagnosis import describe_line, diagnose
from tuner.profile.faults import worst_lines
from tuner.profile.metrics import Counters
from tuner.profile.side_by_side import UNSEEN_NOTE, CounterRow, compare

_MOST_SHOWN = 32  # A terminal's worth of tables. The JSON has all.
_WORST_LINES = 3  # Of each launch. The report has more.
_LONGEST_HEADING = 24  # Longer names would leave room for few columns, so they are numbered instead.


def counter_lines(profiles: Sequence[Counters], baseline: int = 0) -> Iterator[str]:
    """A column for each launch, as many at a time as fit, and then a diagnosis of each, with its worst lines."""
    baseline = sum(len(counters.by_launch()) for counters in profiles[:baseline])
    profiles = [launch for counters in profiles for launch in counters.by_launch()]
    shown = profiles[: max(_MOST_SHOWN, baseline + 1)]
    names = [counters.name for counters in shown]
    numbered = len(set(names)) < len(names) or max(map(len, names)) > _LONGEST_HEADING
    headings = [f"#{number}" for number in range(1, len(shown) + 1)] if numbered else names
    lines = compare(shown, baseline)
    labels = _column("", lines, None)
    columns = [_column(heading, lines, index) for index, heading in enumerate(headings)]
    room = shutil.get_terminal_size((120, 0)).columns - max(map(len, labels))
    while columns:
        count = 1
        while count < len(columns) and sum(max(map(len, column)) + 2 for column in columns[: count + 1]) <= room:
            count += 1
        yield ""
        yield from in_columns(list(zip(labels, *columns[:count], strict=True)), "<" + ">" * count)
        columns = columns[count:]
    yield f"\nDifferences are from {headings[baseline]}.\n" if shown[1:] else ""
    for heading, counters in zip(headings, shown, strict=True):
        name = f"{heading} {shorten(counters.name, 200)}\n   " if numbered else f"{heading}:"
        yield f"{name} {diagnose(counters)}"
        yield from _line_rows(counters)
    if any(counters.approximate for counters in shown):
        yield "A figure with ~ is approximate: some accesses could not be counted as the GPU makes them."
    if any(counters.unseen for counters in shown):
        yield UNSEEN_NOTE
    if len(profiles) > len(shown):
        yield f"{len(profiles) - len(shown):,} more are not shown. --json has them all."


def _line_rows(counters: Counters) -> Iterator[str]:
    for line in worst_lines(counters)[:_WORST_LINES]:
        yield f"    {line.place}: {describe_line(line, counters)}"
        if line.text:
            yield f"        {shorten(line.text.strip(), 110)}"


def _column(heading: str, lines: Sequence[CounterRow], index: int | None) -> list[str]:
    """One launch's cells, or with no index the labels."""
    cells, width = [heading], max((len(line.differences[index or 0]) for line in lines), default=0)
    for group, own in groupby(lines, lambda line: line.group):
        if index is None:
            cells += [group, *(f"  {line.label}" for line in own)]
        else:
            cells += ["", *(f"{line.texts[index]} {line.differences[index]:>{width}}" for line in own)]
    cells[0] += "" if index is None else " " * (width + 1)
    return cells
