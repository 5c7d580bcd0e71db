"""Printing: plain aligned text for people, JSON for scripts."""

import dataclasses
import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from tuner.columns import in_columns
from tuner.measure.listener import Listener


class Printer(Listener):
    """With --json, stdout gets the document alone. As a listener, it prints notes and shows no progress."""

    def __init__(self, as_json: bool = False, on_stderr: bool = False) -> None:
        self._as_json = as_json
        self._stream = sys.stderr if as_json or on_stderr else sys.stdout

    def line(self, text: str = "") -> None:
        print(printable(text), file=self._stream, flush=True)

    note = line

    def lines(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.line(text)

    def wrote(self, *paths: Path | None) -> None:
        self.lines(f"Wrote {path}" for path in paths if path)

    def table(self, rows: Sequence[Sequence[object]], align: str) -> None:
        """`align` has a < or a > for each column."""
        cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
        self.lines(in_columns(cells, align))

    def document(self, value: object) -> None:
        if self._as_json:
            print(json.dumps(value, indent=2, default=_plain))


def printable(text: str) -> str:
    """Users' text cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return str(value)
