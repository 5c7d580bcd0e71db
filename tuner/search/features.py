"""Variants as rows of numbers, such that variants likely to run alike lie near each other."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tuner.model.expr import Value
from tuner.model.space import Knob, Variant
from tuner.search.surrogate import Matrix

Positions = NDArray[np.intp]  # A row for each variant: which of its values each knob has.

_MOST_VALUES_APART = 32  # A knob with more is known by their order alone.


def _views(values: Sequence[Value]) -> list[Matrix]:
    """Ways in which a knob's values may differ, each with a row for a value and distances of at most 1."""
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
    return views + [(column - column.min())[:, None] / np.ptp(column) for column in columns if np.ptp(column)]


class Features:
    """Encodes the variants of one space for the surrogate."""

    def __init__(self, knobs: Sequence[Knob]) -> None:
        self.knobs = [knob for knob in knobs if knob.values[1:]]
        views = [_views(knob.values) for knob in self.knobs]
        self._tables = [np.hstack(own) for own in views]
        self._positions = [{value: index for index, value in enumerate(knob.values)} for knob in self.knobs]
        self._known: dict[Variant, list[int]] = {}
        widths = [view.shape[1] for own in views for view in own]
        self.groups = np.repeat(np.arange(len(widths)), widths)

    def positions(self, variants: Sequence[Variant]) -> Positions:
        """A knob that does not apply counts as having its default."""
        return np.array([self._known.get(v) or self._learn(v) for v in variants], np.intp).reshape(len(variants), -1)

    def _learn(self, variant: Variant) -> list[int]:
        values, pairs = variant.values, zip(self.knobs, self._positions, strict=True)
        return self._known.setdefault(variant, [own.get(values.get(k.name, k.default), 0) for k, own in pairs])

    def of(self, positions: Positions) -> Matrix:
        return np.hstack([table[column] for table, column in zip(self._tables, positions.T, strict=True)])
