"""The fewest variants that serve several problems, and the rules that choose among them. Pure functions."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import combinations, pairwise
from operator import or_
from statistics import geometric_mean
from typing import NamedTuple

from tuner.model.expr import Expr
from tuner.model.problem import Dimension, Problem
from tuner.model.space import Variant

WITHIN = 1.03  # Of a problem's best time. A smaller gain is not worth another variant's code and compile.
_MOST_COMPARISONS = 100_000  # Of sets times problems, which take a tenth of a second. Past that, sets grow greedily.
_CUT_BITS = 6  # A cut keeps this many at least, so rounding it to KiB, MiB or GiB moves it by 3% at most.
_NARROW = 1.25  # Where two variants cross is known well enough within this ratio.

# Each variant's time over the best at that problem. A variant is absent where it has no time.
Slowdowns = Mapping[Problem, Mapping[Variant, float]]


class Question(NamedTuple):
    """Which of two variants is the faster at a problem between two tuned ones."""

    below: Problem  # The tuned one that the first variant serves.
    variants: tuple[Variant, Variant]
    problem: Problem


Answers = Callable[[Question], float | None]  # The first variant's time over the second's, if that is known.


@dataclass(frozen=True, order=True)
class Range:
    """The values of one dimension that are over `above` and at most `up_to`."""

    name: str
    above: float = -math.inf
    up_to: float = math.inf

    @property
    def is_bounded(self) -> bool:
        return self != Range(self.name)

    def text(self, dimension: Dimension | None = None) -> str:
        """An expression, or with its `dimension` the same for people."""
        low, high = (
            "" if math.isinf(end) else dimension.format(int(end)) if dimension else str(end)
            for end in (self.above, self.up_to)
        )
        if low and high:
            return f"{low} < {self.name} <= {high}"
        return f"{self.name} > {low}" if low else f"{self.name} <= {high}"


@dataclass(frozen=True)
class Branch:
    """One rule: a range of each dimension, and what runs there."""

    ranges: tuple[Range, ...]
    problems: tuple[Problem, ...]  # The tuned ones that it has.
    variants: tuple[Variant, ...]  # Its own, and then the nearest others, for a problem that its own cannot take.

    @cached_property
    def when(self) -> Expr:
        return Expr(" and ".join(one.text() for one in self.ranges if one.is_bounded) or "1")

    def label(self, dimensions: Sequence[Dimension]) -> str:
        by_name = {dimension.name: dimension for dimension in dimensions}
        return " and ".join(one.text(by_name[one.name]) for one in self.ranges if one.is_bounded) or "always"


@dataclass(frozen=True)
class Selection:
    """From any problem to a variant. Exactly one branch holds for each."""

    branches: tuple[Branch, ...]
    questions: tuple[Question, ...] = ()  # Their answers would move the cuts between the branches.

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(dict.fromkeys(branch.variants[0] for branch in self.branches))

    def branch(self, problem: Problem) -> Branch:
        return next(branch for branch in self.branches if branch.when(problem.values))

    def variant_at(self, problem: Problem, refusal: Callable[[Variant, Problem], object]) -> Variant:
        """The nearest that takes it. If none does, the one whose refusal is to be shown."""
        nearest = self.branch(problem).variants
        return next((variant for variant in nearest if not refusal(variant, problem)), nearest[0])


def select(
    slowdowns: Slowdowns, dimensions: Sequence[str], most: int | None = None, answers: Answers = lambda _: None
) -> Selection:
    """With at `most` so many variants. The problems must differ in `dimensions`, which the rules may use."""
    chosen = fewest(list(slowdowns.values()), most)
    served = {
        problem: min(timed, key=row.__getitem__)
        for problem, row in slowdowns.items()
        if (timed := [variant for variant in chosen if variant in row])
    }

    def with_the_others(branch: Branch) -> Branch:
        by_nearness = sorted(served, key=lambda other: min(map(other.distance, branch.problems)))
        return replace(branch, variants=tuple(dict.fromkeys([*branch.variants, *map(served.__getitem__, by_nearness)])))

    cutter = _Cutter(answers)
    branches = _branches(served, tuple(map(Range, dimensions)), cutter)
    return Selection(tuple(map(with_the_others, branches)), tuple(cutter.unanswered))


def fewest(rows: Sequence[Mapping[Variant, float]], most: int | None = None) -> tuple[Variant, ...]:
    """The smallest set that keeps every row WITHIN its best. If that is over `most`, the set that loses least."""
    candidates = _undominated(rows)
    # Every `load` comes here, so a variant is its place in that list, and the rows that it serves are a bit each.
    columns = [[row.get(variant, math.inf) for row in rows] for variant in candidates]
    serves = [sum(1 << bit for bit, loss in enumerate(column) if loss <= WITHIN) for column in columns]

    def as_a_compromise(places: Collection[int]) -> tuple[float, ...]:
        losses = map(min, zip(*(columns[place] for place in places), strict=True))
        known = [loss for loss in losses if loss < math.inf]
        return -len(known), max(known, default=0), sum(known)

    def missed(places: Collection[int]) -> int:
        return len(rows) - reduce(or_, map(serves.__getitem__, places), 0).bit_count()

    chosen, everyone = tuple[int, ...](), range(len(candidates))
    while missed(chosen) and len(chosen) < min(len(candidates), most or math.inf):
        size = len(chosen) + 1
        if math.comb(len(candidates), size) * len(rows) <= _MOST_COMPARISONS:
            sets = list(combinations(everyone, size))
        else:
            sets = [(*chosen, place) for place in everyone if place not in chosen]
        if size != most:
            least = min(misses := list(map(missed, sets)))
            sets = [one for one, count in zip(sets, misses, strict=True) if count == least]
        chosen = min(sets, key=as_a_compromise)
    for place in chosen:  # Later greedy choices may have made an earlier one needless.
        if not missed(others := tuple(one for one in chosen if one != place)):
            chosen = others
    return tuple(candidates[place] for place in chosen)


def _undominated(rows: Sequence[Mapping[Variant, float]]) -> list[Variant]:
    """Without those that another is as good as everywhere."""
    columns = {variant: [row.get(variant, math.inf) for row in rows] for row in rows for variant in row}
    kept = list[Variant]()
    for variant in sorted(columns, key=columns.__getitem__):
        if not any(all(a <= b for a, b in zip(columns[other], columns[variant], strict=True)) for other in kept):
            kept.append(variant)
    return kept


@dataclass
class _Cutter:
    """Halves a gap for as long as there are answers, and keeps the questions that have none."""

    answers: Answers
    unanswered: list[Question] = field(default_factory=list)

    def cut(self, served: Mapping[Problem, Variant], name: str, low: int, high: int) -> int:
        """Only problems that face each other across the gap, and are alike otherwise, can say where to cut it."""
        facing = ((one, _moved(one, name, high)) for one in served if one.values[name] == low)
        pairs = {one: (served[one], served[far]) for one, far in facing if served.get(far, served[one]) != served[one]}
        while (cut := _between(low, high)) > low and pairs and high > _NARROW * low:
            questions = (Question(one, pair, _moved(one, name, cut)) for one, pair in pairs.items())
            ratios = {question: self.answers(question) for question in questions}
            self.unanswered += [question for question, ratio in ratios.items() if ratio is None]
            ratio = geometric_mean([ratio or 1 for ratio in ratios.values()])
            if None in ratios.values() or 1 / WITHIN <= ratio <= WITHIN:
                break
            low, high = (cut, high) if ratio < 1 else (low, cut)
        return cut


def _moved(problem: Problem, name: str, value: int) -> Problem:
    return Problem(tuple((problem.values | {name: value}).items()))


def _branches(served: Mapping[Problem, Variant], ranges: tuple[Range, ...], cutter: _Cutter) -> list[Branch]:
    """Cuts the gap between the problems that is the widest by ratio, until each part has one variant."""
    if len(variants := set(served.values())) == 1:
        return [Branch(ranges, tuple(served), tuple(variants))]
    gaps = (
        (axis, low, high)
        for axis, one in enumerate(ranges)
        for low, high in pairwise(sorted({problem.values[one.name] for problem in served}))
    )
    axis, low, high = max(gaps, key=lambda gap: gap[2] / max(gap[1], 1))
    whole, cut = ranges[axis], cutter.cut(served, ranges[axis].name, low, high)
    below, above = (
        _branches(
            {one: variant for one, variant in served.items() if part.above < one.values[part.name] <= part.up_to},
            _with(ranges, axis, part),
            cutter,
        )
        for part in (replace(whole, up_to=cut), replace(whole, above=cut))
    )
    for place, first in enumerate(below):
        if second := next((one for one in above if _continues(first, one, axis)), None):
            above.remove(second)
            joined = replace(first.ranges[axis], up_to=second.ranges[axis].up_to)
            below[place] = Branch(_with(first.ranges, axis, joined), first.problems + second.problems, first.variants)
    return below + above


def _between(low: int, high: int) -> int:
    """Halfway by ratio, and round enough to read: 45MiB, not 47453132."""
    middle = min(math.isqrt(max(low, 1) * high), high - 1)
    step = 1 << max(middle.bit_length() - _CUT_BITS, 0) // 10 * 10
    return max(middle - middle % step, low)


def _continues(first: Branch, second: Branch, axis: int) -> bool:
    """Whether the two can be one rule."""
    touching = first.ranges[axis].up_to == second.ranges[axis].above
    alike = _with(first.ranges, axis, second.ranges[axis]) == second.ranges
    return touching and alike and first.variants == second.variants


def _with(ranges: tuple[Range, ...], axis: int, new: Range) -> tuple[Range, ...]:
    return (*ranges[:axis], new, *ranges[axis + 1 :])
