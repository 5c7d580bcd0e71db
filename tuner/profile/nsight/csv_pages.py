"""The CSV of ncu's raw and details pages, whatever was printed around it, and the CSV that its GUI exports."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tuner.errors import BadInput
from tuner.profile.nsight.printed_launch import GPU_NAME, METRIC_NAME, PrintedLaunch

_KERNEL = "kernel name"
_BESIDE_KERNEL = re.compile(r'([,;\t])[" ]*kernel name[" ]*(?:\1|$)|^[" ]*kernel name[" ]*([,;\t])', re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"[0-9]+([.,]0)?")  # pandas saves a column with gaps as floats.
_GUI_OPENING = re.compile(r'"?ID"?([,;\t])"?[0-9]', re.IGNORECASE)
_GUI_NAMES = ("function name", "demangled name", "mangled name")
_UNIT = re.compile(r"(.*?)(?: \[(.*)\])?", re.DOTALL)

Row = dict[str, str]


@dataclass
class _Table:
    """A header in lower case, and the rows under it."""

    header: list[str]
    delimiter: str
    quoted: bool  # As ncu prints it, so that a line with no quotes is the program's own output.
    rows: list[Row] = field(default_factory=list)
    inner_width: int = 0  # Of a table that a section has printed among the rows.

    def take(self, number: int, line: str, notes: list[str]) -> None:
        opening = re.search(rf'"[0-9]*"{self.delimiter}', line) if self.quoted else None
        glued = opening and not line.startswith('"')
        cells = _split(line[opening.start() :] if opening and glued else line, self.delimiter)
        row = dict(zip(self.header, [*cells, *[""] * len(self.header)], strict=False))
        key = row.get("id", row.get("process id", "0")).strip()
        last = next((name for name in ("metric value", "average") if name in self.header), self.header[-1])
        is_whole = len(cells) > self.header.index(last)
        if is_whole and (not key or _WHOLE_NUMBER.fullmatch(key)) and not any(cells[len(self.header) :]):
            self.rows.append(row)
        elif cells and len(cells) == self.inner_width:
            return
        elif not is_whole and cells[1:] and all(re.match(r"[A-Z]", cell) for cell in cells):
            self.inner_width = len(cells)
        elif not is_whole and opening and opening.start() == 0:
            raise BadInput(f"line {number:,} is cut short. Remove it, or export the file again.")
        elif row[_KERNEL] and (not self.quoted or opening):
            notes.append(f"line {number:,} looks like a row but does not fit the header, and is left out.")


def csv_tables(lines: Sequence[str], notes: list[str]) -> Iterator[list[PrintedLaunch]]:
    """Lines are split one by one, so that a stray quote in a program's output spoils nothing."""
    tables = list[_Table]()
    for number, line in enumerate(lines, 1):
        if table := _header(line):
            tables.append(table)
        elif tables:
            tables[-1].take(number, line, notes)
    return (list(_details(table) if "metric name" in table.header else _raw(table)) for table in tables)


def _header(line: str) -> _Table | None:
    if _KERNEL not in line.lower() or not (match := _BESIDE_KERNEL.search(line)):
        return None
    delimiter = match[1] or match[2]
    first = re.search(rf'"(ID|Process ID)"{delimiter}"', line)
    if first and not line[: first.start()].endswith(f'"{delimiter}'):  # What is before it had no line end.
        line = line[first.start() :]
    header = [name.strip().lower() for name in _split(line, delimiter)]
    is_page = _KERNEL in header and ("metric name" in header or any(map(METRIC_NAME.fullmatch, header)))
    return _Table(header, delimiter, quoted=line.startswith('"')) if is_page else None


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, strict=True))
    except csv.Error:
        return []


def _raw(table: _Table) -> Iterator[PrintedLaunch]:
    units = next((row for row in table.rows if not row[_KERNEL] and not row.get("id")), {})
    metrics = [name for name in table.header if METRIC_NAME.fullmatch(name)]
    for row in table.rows:
        if row[_KERNEL]:
            cells = {name: (row[name], units.get(name, "").strip()) for name in metrics}
            yield PrintedLaunch(row[_KERNEL], row.get("cc", ""), cells)


def _details(table: _Table) -> Iterator[PrintedLaunch]:
    """A summary of each kernel has no ids, and has averages in place of values."""
    launches = dict[tuple[str, ...], PrintedLaunch]()
    for row in (row for row in table.rows if row["metric name"].strip()):
        key = tuple(row.get(name, "") for name in ("id", "process id", _KERNEL, "block size", "grid size"))
        launch = launches.setdefault(key, PrintedLaunch(row[_KERNEL], row.get("cc", "")))
        launch.add(row["metric name"], row.get("metric value", row.get("average", "")), row.get("metric unit", ""))
    return iter(launches.values())


def gui_export(lines: Sequence[str]) -> list[PrintedLaunch]:
    """It has a line for each metric, with the unit in brackets, and a column for each launch."""
    launches, current, delimiter = list[PrintedLaunch](), list[PrintedLaunch](), ""
    for line in lines:
        if opening := _GUI_OPENING.match(line):
            delimiter = opening[1]
            current = [PrintedLaunch("") for cell in _split(line, delimiter)[1:] if cell]
            launches += current
        elif current and (cells := _split(line, delimiter)) and (parts := _UNIT.fullmatch(cells[0].strip())):
            label, unit = parts[1].lower(), parts[2] or ""
            for launch, text in zip(current, cells[1:], strict=False):
                if label in _GUI_NAMES:
                    launch.kernel = launch.kernel or text
                elif label == "device name" or METRIC_NAME.fullmatch(label):
                    launch.add(GPU_NAME if label == "device name" else label, text, unit)
    return [launch for launch in launches if launch.kernel]
