"""Charts as inline SVG that takes its colours from the page."""

import io
import re
import warnings
from collections.abc import Sequence
from itertools import cycle, groupby

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from tuner.errors import shorten
from tuner.report.document import Chart, Point

# Stand-ins, which become the page's CSS variables.
_COLOURS = {name: f"#01010{n}" for n, name in enumerate(("ink", "soft", "line", "accent", "blue", "amber", "plum"))}
_FONT_POINTS = 8.5  # A little under the page's text.
_LONGEST_LABEL = 28  # A longer one finds no free place beside its point.
_MOST_TICKS = 9  # More sizes than this would overlap on the axis.
_ROOF_MARGIN = 4  # Times the outermost x, so that both parts of the roof show.

Box = tuple[float, float, float, float]


def draw(chart: Chart, wide: bool, salt: str) -> str:
    """`salt` keeps one chart's ids apart from another's."""
    settings = {
        "svg.fonttype": "none", "svg.hashsalt": salt, "text.parse_math": False, "font.size": _FONT_POINTS,
        "axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "axes.axisbelow": True,
        "grid.color": _COLOURS["line"], "axes.edgecolor": _COLOURS["soft"], "axes.labelcolor": _COLOURS["soft"],
        "xtick.color": _COLOURS["soft"], "ytick.color": _COLOURS["soft"], "text.color": _COLOURS["ink"],
    }  # fmt: skip
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of glyphs that Matplotlib's font lacks. The browser draws the text.
        figure, text = Figure(figsize=(10.4 if wide else 5.2, 3.6), dpi=72), io.StringIO()
        margin = 0.8 / figure.get_figwidth()
        axes = figure.add_axes((margin, 0.14, 0.98 - margin, 0.83), xlabel=chart.x_label, ylabel=chart.y_label)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axes.set_ylim(0, 1.1 * max(point.y for point in chart.points))
        if chart.roof:
            _roofline(axes, chart.points, chart.roof)
        else:
            (_lines if chart.lines else _scatter)(axes, chart.points)
        figure.savefig(text, format="svg", transparent=True)
    svg = text.getvalue()
    size = re.findall(r'viewBox="[^"]*"', svg)[0]
    svg = re.sub(r' id="\w+_\d+"|<style.*?</style>', "", svg.partition("</metadata>")[2], flags=re.DOTALL)
    for name, colour in _COLOURS.items():
        svg = re.sub(f"(fill|stroke): {colour}", rf"\1: var(--{name})", svg)
    return f'<svg {size} role="img">' + re.sub(r">\s+<", "><", svg.replace("xlink:href", "href"))


def _lines(axes: Axes, points: Sequence[Point]) -> None:
    others = cycle(("soft", "blue", "amber", "plum"))
    for name, group in groupby(points, lambda point: point.name):
        line = list(group)
        colour = _COLOURS["accent" if line[0].best else next(others)]
        axes.plot([p.x for p in line], [p.y for p in line], "o-", color=colour, markersize=4, label=f" {name}")
    ticks = sorted({point.x: point.x_text for point in points}.items())
    ticks = ticks[:: -(-len(ticks) // _MOST_TICKS)]
    axes.set_xscale("log")
    axes.set_xticks([x for x, _ in ticks], [text for _, text in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.legend(frameon=False, loc="best")


def _roofline(axes: Axes, points: Sequence[Point], roof: float) -> None:
    left = min(1, *(point.x for point in points)) / _ROOF_MARGIN
    right = max(1, *(point.x for point in points)) * _ROOF_MARGIN
    bottom = min(roof * left, *(point.y / 2 for point in points))
    axes.set(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, 2 * roof))
    for axis, span in ((axes.xaxis, right / left), (axes.yaxis, roof / bottom)):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if span < 1000 else (1,)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.set_minor_locator(NullLocator())
    axes.plot([left, 1, right], [roof * left, roof, roof], color=_COLOURS["blue"])
    _labelled_points(axes, points)


def _scatter(axes: Axes, points: Sequence[Point]) -> None:
    widest = max(point.x for point in points) or 1
    axes.set_xlim(-0.03 * widest, 1.1 * widest)
    _labelled_points(axes, points)


def _labelled_points(axes: Axes, points: Sequence[Point]) -> None:
    spots = [tuple(map(float, axes.transData.transform((point.x, point.y)))) for point in points]
    taken: list[Box] = [(x - 3, y - 3, x + 3, y + 3) for x, y in spots]
    for point, (x, y) in zip(points, spots, strict=True):
        colour = _COLOURS["accent" if point.best else "soft"]
        axes.plot(point.x, point.y, "o", color=colour, markersize=8 if point.best else 5, zorder=3 + point.best)
        label = shorten(point.name, _LONGEST_LABEL) if point.labelled else ""
        if label and (offset := _free_place(x, y, 0.56 * _FONT_POINTS * len(label), taken, axes.bbox.extents)):
            leader = {"arrowstyle": "-", "color": _COLOURS["soft"], "linewidth": 0.4, "relpos": (offset[0] < 0, 0.5)}
            axes.annotate(
                label, (point.x, point.y), offset, textcoords="offset points", va="center",
                ha="left" if offset[0] > 0 else "right", color=_COLOURS["accent" if point.best else "ink"],
                arrowprops=leader if abs(offset[0]) > 8 else None,
            )  # fmt: skip


def _free_place(x: float, y: float, width: float, taken: list[Box], frame: Sequence[float]) -> tuple[int, int] | None:
    """The nearest offset at which a label covers nothing, which it then takes."""
    for rise in sorted(range(-66, 67, 3), key=abs):
        for side in (1, -1):
            run = side * (7 if abs(rise) <= 3 else 16)
            left = x + run - (width if side < 0 else 0)
            box = (left, y + rise - 5, left + width, y + rise + 5)
            inside = frame[0] <= box[0] and frame[1] <= box[1] and box[2] <= frame[2] and box[3] <= frame[3]
            if inside and not any(a < box[2] and box[0] < c and b < box[3] and box[1] < d for a, b, c, d in taken):
                taken.append(box)
                return run, rise
    return None
