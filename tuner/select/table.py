"""A selection as a table, the same in a terminal, a header and a report."""

from collections.abc import Sequence

from tuner.columns import in_columns
from tuner.select.best import SelectionRow
from tuner.store.records import format_throughput

HEADER = ["tuned at", "variant", "speed", "of its best", "rule"]
ALIGN = "<>>><"


def selection_lines(table: Sequence[SelectionRow], first: int = 0) -> list[str]:
    """In columns. Variants are numbered from `first`."""
    return in_columns([HEADER, *(cells(row, first) for row in table)], ALIGN)


def cells(row: SelectionRow, first: int = 0) -> list[str]:
    speed = (
        [f"{format_throughput(row.throughput)} {row.unit}", f"{row.share:.1%}"] if row.throughput else ["not timed", ""]
    )
    return [row.problem, str(first + row.number), *speed, row.rule]
