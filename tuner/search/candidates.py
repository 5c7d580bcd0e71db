"""The variants that a search may ask for."""

import random
from collections.abc import Callable, Sequence

from tuner.model.space import Space, Variant


class Candidates:
    """A space, less the variants that cannot fit the GPU or that a recording lacks."""

    def __init__(
        self, space: Space, only: Sequence[Variant] | None = None, fits: Callable[[Variant], bool] = bool
    ) -> None:
        """`only` is those that a recording has. Those for which `fits` is false are never suggested."""
        self.space, self.only, self._fits = space, only, fits
        self._available = space if only is None else set(only)
        self._neighbours: dict[Variant, list[Variant]] = {}

    @property
    def size(self) -> int:
        """More than any budget, where it is only estimated."""
        if self.only is not None:
            return len(self.only)
        return self.space.count if self.space.counted else 2**62

    def __contains__(self, variant: object) -> bool:
        return variant in self._available

    def everything(self) -> list[Variant]:
        return list(self.space if self.only is None else self.only)

    def sample(self, most: int, rng: random.Random) -> list[Variant]:
        if self.only is None and self.size > most:
            return list(filter(self._fits, self.space.sample(most, rng)))
        population = self.everything() if self.only is None else self.only
        return list(filter(self._fits, rng.sample(population, min(most, self.size))))

    def neighbours(self, origin: Variant) -> list[Variant]:
        if origin not in self._neighbours:
            near = self.space.neighbours(origin)
            self._neighbours[origin] = [v for v in near if (self.only is None or v in self) and self._fits(v)]
        return self._neighbours[origin]
