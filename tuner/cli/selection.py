"""Printing a selection."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tuner.cli.output import Printer

if TYPE_CHECKING:
    from tuner.select.best import SelectionRow


def show_selection(printer: Printer, table: Sequence["SelectionRow"]) -> None:
    from tuner.select.table import selection_lines

    for line in selection_lines(table):
        printer.line(line)
    for number, variant in sorted({row.number: row.variant for row in table}.items()):
        printer.line(f"variant {number}: {variant}")
