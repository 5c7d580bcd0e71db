"""Printing: plain aligned text for people, JSON for scripts."""

import dataclasses
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from tuner.columns import in_columns
from tuner.measure.listener import Listener


class NotesOnStderr(Listener):
    """For a command that seldom has anything to say on the way, and whose output scripts read."""

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)


class Printer:
    """With --json, stdout gets the document alone."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.stream = sys.stderr if as_json else sys.stdout

    def line(self, text: str = "") -> None:
        print(printable(text), file=self.stream, flush=True)

    def table(self, rows: Sequence[Sequence[object]], align: str) -> None:
        """`align` has a < or a > for each column."""
        cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
        for line in in_columns(cells, align):
            self.line(line)

    def document(self, value: object) -> None:
        if self.as_json:
            print(json.dumps(value, indent=2, default=_plain))

    def written(self, path: Path) -> None:
        self.line(f"Wrote {path}")
        self.document({"path": path})


def printable(text: str) -> str:
    """Users' text cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return str(value)
