"""What is worth trying before any time is known. Pure functions."""

from collections.abc import Sequence

import numpy as np

from tuner.model.space import Knob
from tuner.search.features import Positions
from tuner.search.surrogate import Matrix, squared_distances

_SMALLEST_SIZE = 64  # A knob that goes this high is a block or a tile, and no count of turns or percentage.
_FEWEST_POWERS = 3  # With fewer powers of two among its values, keeping to them would leave too little.
_ODD_SIZE_COST = 6  # In standard deviations of nearness, so that an odd size is taken only where there is no other.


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
