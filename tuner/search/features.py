"""Variants as rows of numbers, near each other if likely to run alike, and which are worth trying first."""

import math
from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from tuner.model.expr import Value
from tuner.model.space import Knob, Variant
from tuner.search.surrogate import Matrix, squared_distances

Positions = NDArray[np.intp]  # A row for each variant: which of its values each knob has.

_MOST_VALUES_APART = 32  # A knob with more is known by their order alone.
_LESS_APART = 0.45  # A fifth of the weight, since distances are squared.
_MOST_PAIRED = 12  # Among more counting knobs, only those that are declared side by side are multiplied.
_SMALLEST_SIZE = 64  # A knob that goes this high is a block or a tile, and no count of turns or percentage.
_FEWEST_POWERS = 3  # With fewer powers of two among its values, keeping to them would leave too little.
_ODD_SIZE_COST = 6  # In standard deviations of nearness, so that an odd size is taken only where there is no other.


def _views(values: Sequence[Value], apart: float) -> list[Matrix]:
    """Ways in which a knob's values may differ, each with a row for a value and distances of at most 1.

    In the first, any two values differ alike: by `apart`, if they are numbers that have other views.
    """
    views = [np.eye(len(values)) / math.sqrt(2)] if len(values) <= _MOST_VALUES_APART else []
    numbers = [value for value in values if isinstance(value, int)]
    if len(values) < 3:
        return views
    if len(numbers) < len(values):
        return views or [np.linspace(0, 1, len(values))[:, None]]
    shift = max(1 - min(numbers), 0)
    columns = [np.array([math.log(number + shift) for number in numbers])]
    if any(number & (number - 1) for number in numbers):  # Warps, vectors and banks come in powers of two.
        columns.append(np.array([math.log2(number & -number or 1) for number in numbers]))
        columns.append(np.array([number & (number - 1) == 0 for number in numbers], float))
    ordered = [(column - column.min())[:, None] / np.ptp(column) for column in columns if np.ptp(column)]
    return [apart * view for view in views] + ordered


def _logarithms(knobs: Sequence[Knob]) -> dict[int, Matrix]:
    """Of the values of each knob that counts something, from 0 up, by the knob's number."""
    counts = {index: [v for v in knob.values if isinstance(v, int) and v > 0] for index, knob in enumerate(knobs)}
    return {
        index: np.array([math.log(count) - math.log(min(own)) for count in own])
        for index, own in counts.items()
        if len(own) == len(knobs[index].values) > 2
    }


class Features:
    """Encodes the variants of one space for the surrogate."""

    def __init__(self, knobs: Sequence[Knob], for_few_trials: bool = False) -> None:
        """Few trials cannot teach each value's own effect, nor how knobs act together. So numbers then go mainly by
        their size, and the products of two knobs are features too: a block's threads, a tile's area.
        """
        self.knobs = [knob for knob in knobs if knob.values[1:]]
        views = [_views(knob.values, _LESS_APART if for_few_trials else 1.0) for knob in self.knobs]
        self._tables = [np.hstack(own) for own in views]
        self._positions = [{value: index for index, value in enumerate(knob.values)} for knob in self.knobs]
        self._known: dict[Variant, list[int]] = {}
        self._logs = _logarithms(self.knobs) if for_few_trials else {}
        self._pairs = list(combinations(self._logs, 2) if len(self._logs) <= _MOST_PAIRED else pairwise(self._logs))
        widths = [view.shape[1] for own in views for view in own] + [1] * len(self._pairs)
        self.groups = np.repeat(np.arange(len(widths)), widths)
        self.owners = np.repeat(np.arange(len(views) + 1), [*map(len, views), len(self._pairs)])  # Products have one.

    def positions(self, variants: Sequence[Variant]) -> Positions:
        """A knob that does not apply counts as having its default."""
        return np.array([self._known.get(v) or self._learn(v) for v in variants], np.intp).reshape(len(variants), -1)

    def _learn(self, variant: Variant) -> list[int]:
        values, pairs = variant.values, zip(self.knobs, self._positions, strict=True)
        return self._known.setdefault(variant, [own.get(values.get(k.name, k.default), 0) for k, own in pairs])

    def of(self, positions: Positions) -> Matrix:
        views, logs = [table[column] for table, column in zip(self._tables, positions.T, strict=True)], self._logs
        products = [
            (logs[a][positions[:, a]] + logs[b][positions[:, b]]) / (logs[a].max() + logs[b].max())
            for a, b in self._pairs
        ]
        return np.column_stack([*views, *products])


def odd_sizes(knobs: Sequence[Knob], positions: Positions) -> Matrix:
    """How many of each variant's sizes are no power of two. Warps, sectors and banks all are, so those mostly lose."""
    counts = np.zeros(len(positions))
    for knob, column in zip(knobs, positions.T, strict=True):
        numbers = [value for value in knob.values if isinstance(value, int)]
        odd = np.array([number & (number - 1) != 0 for number in numbers])
        if len(numbers) == len(knob.values) and max(numbers) >= _SMALLEST_SIZE and (~odd).sum() >= _FEWEST_POWERS:
            counts += odd[column]
    return counts


def spread_out(features: Matrix, tried: Matrix, odd: Matrix, count: int) -> list[int]:
    """Rows of `features`, each as far as can be from those before it and from the `tried` ones."""
    nearness, chosen = np.exp(-squared_distances(features, tried)).sum(1), list[int]()
    for _ in range(min(count, len(features))):
        costs = _ODD_SIZE_COST * odd + nearness / (nearness.std() or 1)
        costs[chosen] = np.inf
        chosen.append(int(costs.argmin()))
        nearness = nearness + np.exp(-squared_distances(features, features[chosen[-1:]]))[:, 0]
    return chosen
