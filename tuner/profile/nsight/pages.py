"""Launches from any page that ncu prints or exports, with their numbers in base units."""

import re
from collections.abc import Iterator, Sequence

from tuner.errors import BadInput, shorten
from tuner.profile.metrics import DURATION, ProfiledLaunch, is_standard
from tuner.profile.nsight import printed_numbers as numbers
from tuner.profile.nsight.console_page import console_launches
from tuner.profile.nsight.csv_pages import csv_tables, gui_export
from tuner.profile.nsight.printed_launch import GPU_NAME, METRIC_NAME, PrintedLaunch

MOST_LAUNCHES = 100_000  # All are held in memory, and each gets a row in the report.
_MOST_UNASKED = 40  # A file with no more other metrics than this was made for their sake, so they are kept.

_NO_MEASURE = re.compile(r"(device|profiler|numa|nvlink|c2clink|derived)_")
_COUNTS = ("launch__block_size", "launch__grid_size", "launch__thread_count")
_STAND_INS = {
    "gpu__time_duration.avg": DURATION,
    "gpu__time_active.sum": DURATION,
    "gpu__time_active.avg": DURATION,
    "dram__throughput.avg.pct_of_peak_sustained_elapsed": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "sm__cycles_elapsed.avg.per_second": "gpc__cycles_elapsed.avg.per_second",
    "sm__cycles_elapsed.max": "gpc__cycles_elapsed.max",
    "sass__inst_executed_shared_loads": "smsp__inst_executed_op_shared_ld.sum",
}


def read_launches(
    text: str, asked: Sequence[str] | None = None, decimal: str | None = None, notes: list[str] | None = None
) -> list[ProfiledLaunch]:
    """Keeps the standard metrics and those `asked` for; a name with no suffix stands for all of its suffixes.

    `decimal` is the mark before a fraction. Without it, each table's own numbers must tell. `notes` gets a line for
    each row that is left out.
    """
    lines, notes = re.split(r"\r\n|\r|\n", text), [] if notes is None else notes
    tables = list(csv_tables(lines, notes)) or [gui_export(lines) or console_launches(lines, notes)]
    if sum(map(len, tables)) > MOST_LAUNCHES:
        raise BadInput(f"it has over {MOST_LAUNCHES:,} launches. Export fewer, with ncu's --launch-count.")
    return [launch for printed in tables for launch in _convert(printed, asked, decimal)]


def _convert(
    printed: list[PrintedLaunch], asked: Sequence[str] | None, decimal: str | None
) -> Iterator[ProfiledLaunch]:
    names = [name for name in {name: None for one in printed for name in one.cells} if not _NO_MEASURE.match(name)]
    others = [name for name in names if METRIC_NAME.fullmatch(name) and not is_standard(name)]
    if asked is not None or len(others) > _MOST_UNASKED:
        others = [name for name in others if f"{name}.".startswith(tuple(f"{stem}." for stem in asked or ()))]
    kept = {name: name for name in names if is_standard(name) or name in others}
    for name, real in _STAND_INS.items():  # The first that is there.
        if name in names and real not in kept.values():
            kept[name] = real

    def numerals(of: Sequence[str]) -> Iterator[str]:
        texts = {one.cells[name][0]: None for one in printed for name in of if name in one.cells}
        return filter(None, map(numbers.numeral, texts))

    marks = [decimal] if decimal else numbers.decimal_marks(numerals(names), numerals(_COUNTS))
    for one in printed:
        metrics, kernel = {}, one.kernel
        for name, (cell, unit) in one.cells.items():
            if name in kept and (text := numbers.numeral(cell)):
                what = f"{name} of {shorten(kernel)!r}"
                if kept[name] == DURATION and not numbers.is_time(unit):
                    raise BadInput(f"{what} has the unit {shorten(unit)!r}, which is no unit of time.")
                metrics[kept[name]] = float(numbers.value(text, marks, what) * numbers.to_base(unit))
        capability = re.fullmatch(r"([0-9]+)[.,]?([0-9])?", one.capability)
        architecture = f"sm_{capability[1]}{capability[2] or 0}" if capability else ""
        yield ProfiledLaunch(kernel, metrics, gpu=one.cells.get(GPU_NAME, (architecture, ""))[0])
