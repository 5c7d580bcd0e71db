"""A report, apart from its format. Every string here is plain text, which each format escapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from tuner.store.records import format_throughput


@dataclass(frozen=True)
class Cell:
    """One cell of a table."""

    text: str
    code: bool = False  # Knob values or a command.
    note: str = ""  # Shown smaller, after the text.
    strong: bool = False
    bar: float | None = None  # From 0 to 1.
    shade: float | None = None  # From 0 to 1.


Row = Sequence[str | Cell]


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header."""

    header: Sequence[str]  # Empty for none.
    rows: Sequence[Row]  # In a table of several columns, a row of one cell heads a group.
    align: str  # A < or a > for each column.
    caption: str = ""
    folded: bool = False  # On a screen, it opens on a click.
    all_rows: Sequence[Sequence[str]] | None = None  # Makes it sortable and filterable. Empty if `rows` are all.

    @property
    def cells(self) -> list[list[Cell]]:
        return [[cell if isinstance(cell, Cell) else Cell(cell) for cell in row] for row in self.rows]


@dataclass(frozen=True)
class Point:
    """One measurement in a chart."""

    x: float
    y: float
    name: str  # Points of one name make a line.
    best: bool = False
    x_text: str = ""
    labelled: bool = True  # In a picture.


@dataclass(frozen=True)
class Chart:
    """Points on two axes."""

    caption: str
    x_label: str
    y_label: str
    points: Sequence[Point]
    lines: bool = False  # Along a logarithmic x.
    roof: float | None = None  # For a roofline: the y from x = 1 on, which falls in step with x before that.

    @property
    def table(self) -> Table:
        """For formats with no pictures."""
        rows = [[point.name, point.x_text or f"{point.x:,.1f}", format_throughput(point.y)] for point in self.points]
        return Table(["", self.x_label, self.y_label], rows, "<>>", self.caption)


@dataclass(frozen=True)
class Bars:
    """A bar chart of percentages, in groups that have a bar for each name."""

    caption: str
    names: Sequence[str]
    groups: Mapping[str, Sequence[float | None]]

    @property
    def table(self) -> Table:
        rows = [[label, *("n/a" if v is None else f"{v:.1f}" for v in own)] for label, own in self.groups.items()]
        return Table(["", *self.names], rows, "<" + ">" * len(self.names), self.caption)


@dataclass(frozen=True)
class Timeline:
    """Lanes along one span of time, each with its share of every equal bin."""

    caption: str
    lanes: Sequence[tuple[str, Sequence[float]]]
    ticks: Sequence[str]  # Evenly spaced, from the start to the end. They split the bins evenly too.

    @property
    def table(self) -> Table:
        """In percent, from each tick to the next."""
        periods = len(self.ticks) - 1
        rows = list[Row]()
        for name, shares in self.lanes:
            step = len(shares) // periods
            means = (fmean(shares[at : at + step]) for at in range(0, len(shares), step))
            rows.append([name, *(f"{mean:.0%}" if mean else "" for mean in means)])
        return Table(["Up to", *self.ticks[1:]], rows, "<" + ">" * periods, self.caption)


@dataclass(frozen=True)
class ListedLine:
    """A line of source, and its margin."""

    number: int
    text: str
    work: str  # Its wavefronts and sectors.
    heat: float  # Of those, from 0 to 1.
    stalls: float  # Its share, from 0 to 1.
    wasteful: bool
    note: str


@dataclass(frozen=True)
class Listing:
    """One profile's source."""

    name: str
    origin: str
    files: Mapping[str, Sequence[ListedLine]]

    @property
    def table(self) -> Table:
        rows = list[Row]()
        for file, lines in self.files.items():
            rows.append([file])
            rows += [[str(n.number), n.work, Cell(n.text, code=True), Cell(n.note, strong=n.wasteful)] for n in lines]
        return Table(["Line", "Wavefronts and sectors", "Source", ""], rows, ">><<", f"{self.name}, {self.origin}")


@dataclass(frozen=True)
class Listings:
    """Side by side, where there is room."""

    caption: str
    items: Sequence[Listing]
    folded: bool = False


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str
    command: str = ""  # Follows the text.
    soft: bool = False


@dataclass(frozen=True)
class Tiles:
    """Side by side, where there is room."""

    items: Sequence[Table | Chart | Bars]


Block = Text | Table | Chart | Tiles | Listings | Timeline


@dataclass(frozen=True)
class Section:
    """A heading, and the texts, tables and charts under it."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Figure:
    """A headline number."""

    value: str
    meaning: str


@dataclass(frozen=True)
class Article:
    """The report on one kernel, GPU and problem, or on one comparison."""

    title: str
    subtitle: str
    sections: Sequence[Section]  # The first may have no title.
    figures: Sequence[Figure] = ()  # The answer at a glance.
    notices: Sequence[str] = ()


def flat_blocks(section: Section) -> list[Text | Table]:
    blocks = list[Text | Table | Chart | Bars | Listing | Timeline]()
    for block in section.blocks:
        blocks.extend(block.items if isinstance(block, Tiles | Listings) else [block])
    return [block if isinstance(block, Text | Table) else block.table for block in blocks]
