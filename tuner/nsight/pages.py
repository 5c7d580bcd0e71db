"""Reading the CSV of ncu's raw page and details page, whatever else was printed around it."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tuner.errors import BadInput, shorten
from tuner.nsight import numbers
from tuner.nsight.metrics import DURATION, is_standard, metric_labelled

MOST_LAUNCHES = 100_000  # All are held in memory, and each gets a row in the report.
_MOST_UNASKED = 40  # A file with no more other metrics than this was made for their sake, so they are kept.

_HEADER = re.compile(r'"?(?:ID|Process ID)"?([,;\t]).*Kernel Name')
_METRIC_NAME = re.compile(r"\w+__\w+\S*|memory_\w+")
_NO_MEASURE = re.compile(r"(device|profiler|numa|nvlink|c2clink|derived)_")
_COUNTS = ("launch__block_size", "launch__grid_size", "launch__thread_count")
_GPU = "device__attribute_display_name"
_STAND_INS = {
    "gpu__time_duration.avg": DURATION,
    "dram__throughput.avg.pct_of_peak_sustained_elapsed": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "sm__cycles_elapsed.avg.per_second": "gpc__cycles_elapsed.avg.per_second",
    "sm__cycles_elapsed.max": "gpc__cycles_elapsed.max",
    "sass__inst_executed_shared_loads": "smsp__inst_executed_op_shared_ld.sum",
}


@dataclass(frozen=True)
class Launch:
    """One profiled launch, as a page of ncu's has it."""

    name: str
    gpu: str  # Its name or else its architecture; empty if the file has neither.
    metrics: dict[str, float]  # By ncu's names, in base units.


@dataclass
class _Cells:
    """One launch as it was printed."""

    about: dict[str, str]
    cells: dict[str, tuple[str, str]] = field(default_factory=dict)  # Text and unit, by metric or label.


def read_launches(text: str, asked: Sequence[str] | None = None, decimal: str | None = None) -> list[Launch]:
    """Keeps the standard metrics and those `asked` for; a name with no suffix stands for all of its suffixes.

    `decimal` is the mark before a fraction. Without it, each table's own numbers must tell.
    """
    launches = list[Launch]()
    for header, rows in _tables(text):
        printed = list(_details(header, rows) if "Metric Name" in header else _raw(header, rows))
        if len(launches) + len(printed) > MOST_LAUNCHES:
            raise BadInput(f"it has over {MOST_LAUNCHES:,} launches. Export fewer, with ncu's --launch-count.")
        launches += _convert(printed, asked, decimal)
    return launches


def _tables(text: str) -> Iterator[tuple[list[str], list[list[str]]]]:
    """Lines are split one by one, so that a stray quote in a program's output spoils nothing."""
    header, rows, delimiter = list[str](), list[list[str]](), ","
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        if "Kernel Name" in line and (match := _HEADER.search(line[:4096])):
            if header:
                yield header, rows
            delimiter, rows = match[1], []
            header = [name.strip() for name in _split(line[match.start() :], delimiter)]
        elif header and (opening := re.match(rf'("?)[0-9]*\1{delimiter}', line)):
            cells = _split(line, delimiter)
            last = next((name for name in ("Metric Value", "Average") if name in header), header[-1])
            if len(cells) > header.index(last):
                rows.append([*cells, *[""] * len(header)][: len(header)])
            elif opening[1]:
                raise BadInput(f"line {number:,} is cut short. Remove it, or export the file again.")
    if header:
        yield header, rows


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, strict=True))
    except csv.Error:
        return []


def _raw(header: list[str], rows: list[list[str]]) -> Iterator[_Cells]:
    units = next((row for row in rows if not row[0]), [""] * len(header))
    columns = [index for index, name in enumerate(header) if _METRIC_NAME.fullmatch(name)]
    for row in rows:
        if row[0]:
            about = {name: cell for name, cell in zip(header, row, strict=True) if name in ("Kernel Name", "CC")}
            yield _Cells(about, {header[index]: (row[index], units[index].strip()) for index in columns})


def _details(header: list[str], rows: list[list[str]]) -> Iterator[_Cells]:
    """A summary of each kernel has no ids, and has averages in place of values."""
    launches: dict[tuple[str, ...], _Cells] = {}
    for row in (dict(zip(header, cells, strict=True)) for cells in rows):
        if label := row["Metric Name"].strip():
            key = tuple(row.get(name, "") for name in ("ID", "Process ID", "Kernel Name", "Block Size", "Grid Size"))
            unit, text = row.get("Metric Unit", "").strip(), row.get("Metric Value", row.get("Average", ""))
            launches.setdefault(key, _Cells(row)).cells[metric_labelled(label, unit) or label] = text, unit
    return iter(launches.values())


def _convert(printed: list[_Cells], asked: Sequence[str] | None, decimal: str | None) -> Iterator[Launch]:
    names = [name for name in {name: None for one in printed for name in one.cells} if not _NO_MEASURE.match(name)]
    others = [name for name in names if _METRIC_NAME.fullmatch(name) and not is_standard(name)]
    if asked is not None or len(others) > _MOST_UNASKED:
        others = [name for name in others if f"{name}.".startswith(tuple(f"{stem}." for stem in asked or ()))]
    kept = {name: name for name in names if is_standard(name) or name in others}
    kept |= {name: real for name, real in _STAND_INS.items() if name in names and real not in names}

    def numerals(of: Sequence[str]) -> Iterator[str]:
        texts = {one.cells[name][0]: None for one in printed for name in of if name in one.cells}
        return filter(None, map(numbers.numeral, texts))

    marks = [decimal] if decimal else numbers.decimal_marks(numerals(names), numerals(_COUNTS))
    for one in printed:
        metrics, kernel = {}, one.about.get("Kernel Name", "")
        for name, (cell, unit) in one.cells.items():
            if name in kept and (text := numbers.numeral(cell)):
                what = f"{name} of {shorten(kernel)!r}"
                if kept[name] == DURATION and not numbers.is_time(unit):
                    raise BadInput(f"{what} has the unit {shorten(unit)!r}, which is no unit of time.")
                metrics[kept[name]] = float(numbers.value(text, marks, what) * numbers.to_base(unit))
        capability = re.fullmatch(r"([0-9]+)[.,]?([0-9])?", one.about.get("CC", ""))
        architecture = f"sm_{capability[1]}{capability[2] or 0}" if capability else ""
        yield Launch(kernel, one.cells.get(_GPU, (architecture, ""))[0], metrics)
