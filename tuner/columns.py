"""Tables as plain aligned text."""

from collections.abc import Sequence


def in_columns(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """A line for each row. `align` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, align, widths, strict=True)).rstrip() for row in rows]
