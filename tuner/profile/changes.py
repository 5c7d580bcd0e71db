"""What an edit changed in a kernel's profile."""

from dataclasses import dataclass

from tuner.profile.diagnosis import describe_line
from tuner.profile.faults import worst_lines
from tuner.profile.metrics import Counters

# By the attribute of Counters: its label, and its format.
FIGURES = {
    "share_of_ceiling": ("share of the ceiling", "{:.0%}"),
    "registers": ("registers a thread", "{:,.0f}"),
    "spill_bytes": ("spilled bytes", "{:,.0f}"),
    "theoretical_occupancy": ("occupancy", "{:.1f}%"),
    "bank_conflicts": ("bank conflicts", "{:,.0f}"),
    "sectors": ("sectors", "{:,.0f}"),
}


@dataclass(frozen=True)
class FigureChange:
    """One figure of the two sides' profiles. None where it is not known."""

    name: str
    before: float | None
    after: float | None


@dataclass(frozen=True)
class WorstLine:
    """The source line that costs the most."""

    file: str
    line: int
    text: str
    cost: str


def figure_changes(before: Counters, after: Counters) -> tuple[FigureChange, ...]:
    """Of the launch that stands for each call."""
    every = (FigureChange(name, getattr(before, name), getattr(after, name)) for name in FIGURES)
    return tuple(one for one in every if one.before is not None or one.after is not None)


def worst_line(counters: Counters) -> WorstLine | None:
    main = counters.main_launch()
    lines = (WorstLine(one.file, one.line, one.text.strip(), describe_line(one, main)) for one in worst_lines(main))
    return next(lines, None)
