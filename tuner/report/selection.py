"""A selection as an article: each variant against size, and what one alone would lose."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from tuner.model.problem import Dimension, format_size
from tuner.model.space import Variant
from tuner.report.document import Article, Block, Cell, Chart, Figure, Point, Row, Section, Table, Text
from tuner.select.best import SELECTION_ALIGN, SELECTION_HEADER
from tuner.select.by_size import SizeSelection, TunedProblem, with_search_times


def selection_article(selected: SizeSelection) -> Article:
    results, alone = selected.tuned[0].results, selected.anew(1)
    shown = list(dict.fromkeys([*selected.variants, *alone.variants]))
    names = {v: f"variant {n}" if v in selected.variants else "best single" for n, v in enumerate(shown)}
    count = len(selected.variants)
    figures = [Figure(str(count), f"{'variants' if count > 1 else 'variant'} for {len(selected.tuned)} tuned problems")]
    figures += _loss(selected, "more time than each problem's own best, at most")
    if count > 1:
        figures += _loss(alone, "more at worst, with the best single variant")
    rules = Table(SELECTION_HEADER, [row.cells() for row in selected.table], SELECTION_ALIGN)
    knobs = Table([], [[names[variant], Cell(str(variant), code=True)] for variant in shown], "<<")
    take = Text("A header and tuner.load follow these rules:", f"tuner export {selected.kernel.reference}", soft=True)
    best = selected.best_at(selected.kernel.problem())
    lead = Text("At the default problem, an export runs:", best.variant)
    sections = [
        Section("", [lead, rules, knobs, take]),
        Section("Each variant against size", _against_size(selected, names)),
    ]
    recorded = [one.results.label for one in selected.tuned if one.results.recorded]
    notices = [f"Recorded on {results.setup.gpu}, and not measured here: {'; '.join(recorded)}."] if recorded else []
    return Article(f"{results.setup.kernel} on {results.setup.gpu}", "at every size", sections, figures, notices)


def _loss(selected: SizeSelection, meaning: str) -> list[Figure]:
    return [Figure(f"{selected.worst - 1:+,.1%}", meaning)] if selected.worst < math.inf else []


def _against_size(selected: SizeSelection, names: dict[Variant, str]) -> list[Block]:
    kernel, tuned = selected.kernel, with_search_times(selected.tuned)
    varying = [d for d in kernel.dimensions if len({one.problem.values.get(d.name) for one in tuned}) > 1]

    def size(one: TunedProblem) -> int:
        return math.prod(max(one.problem.values.get(dimension.name, 1), 1) for dimension in varying)

    by_size, spell = sorted(tuned, key=size), format_size if any(d.in_bytes for d in varying) else "{:,}".format
    points = [
        Point(size(one), 100 / one.slowdowns[variant], name, variant == selected.variants[0], spell(size(one)))
        for variant, name in names.items()
        for one in by_size
        if variant in one.slowdowns
    ]
    blocks: list[Block] = [Chart("", " x ".join(d.name for d in varying), "% of the best speed", points, lines=True)]
    blocks += _crossings(selected, by_size, varying[0], names) if len(varying) == 1 else []
    rows: list[Row] = [[one.results.label, *(_share(selected, one, variant) for variant in names)] for one in by_size]
    blocks.append(Table(["", *names.values()], rows, "<" + ">" * len(names), "Share of each problem's best speed"))
    in_turns = [replace(one, from_search=()) for one in tuned]
    if any(v not in one.slowdowns and not kernel.refusal(v, one.problem) for one in in_turns for v in names):
        remedy = "Some times are missing, or a search's short ones. Tuning the problems in one command mends that."
        blocks.append(Text(remedy, soft=True))
    return blocks


def _share(selected: SizeSelection, one: TunedProblem, variant: Variant) -> Cell:
    if variant not in one.slowdowns:
        return Cell("cannot take it" if selected.kernel.refusal(variant, one.problem) else "not timed")
    share = 1 / one.slowdowns[variant]
    return Cell(f"{share:.1%}", strong=variant == selected.variant_at(one.problem), bar=share)


def _crossings(
    selected: SizeSelection, by_size: Sequence[TunedProblem], dimension: Dimension, names: dict[Variant, str]
) -> Iterator[Text]:
    for below, above in pairwise(by_size):
        old, new = selected.variant_at(below.problem), selected.variant_at(above.problem)
        if old != new and all(variant in one.slowdowns for one in (below, above) for variant in (old, new)):
            low, high = (one.problem.values[dimension.name] for one in (below, above))
            span = f"{dimension.format(low)} and {dimension.format(high)}"
            yield Text(f"{names[new].capitalize()} overtakes {names[old]} between {span}.")
