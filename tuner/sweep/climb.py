"""Hill climbing in batches, which keeps a pool of compilers busy."""

from collections.abc import Container

from tuner.spec.space import Space, Variant
from tuner.sweep.search import Search, fastest_first

_WORTHWHILE = 0.997  # A smaller gain is noise.
_ORIGINS_AT_ONCE = 3  # So that the GPU does not wait for the compilers after every few variants.


class Climb:
    def __init__(self, search: Search, space: Space, available: Container[Variant]) -> None:
        self._search, self._space, self._available = search, space, available
        self._expanded: set[Variant] = set()

    def to_the_top(self, until: float) -> None:
        """Until no variant one knob away beats the leader."""
        while self._search.has_left(until):
            leader = next(iter(fastest_first(self._search.trials)), None)
            if leader is None or leader in self._expanded:
                return
            self._expand(leader, until)

    def around_the_leaders(self) -> None:
        """Spends the rest of the budget next to the best variants whose neighbours are untried."""
        while self._search.has_left():
            origins = [v for v in fastest_first(self._search.trials) if v not in self._expanded][:_ORIGINS_AT_ONCE]
            if not origins:
                return
            self._search.evaluate(variant for origin in origins for variant in self._neighbours(origin))
            for origin in origins:
                self._expand(origin, 1.0)

    def _neighbours(self, origin: Variant) -> list[Variant]:
        return [variant for variant in self._space.neighbours(origin) if variant in self._available]

    def _expand(self, origin: Variant, until: float) -> None:
        search, trials = self._search, self._search.trials
        neighbours = self._neighbours(origin)
        search.evaluate(neighbours, until)
        if all(variant in trials for variant in neighbours):
            self._expanded.add(origin)
        gains = {
            v: trials[v] for v in neighbours if v in trials and trials[v].time_ns < _WORTHWHILE * trials[origin].time_ns
        }
        search.evaluate(self._combinations(origin, fastest_first(gains)), until)

    def _combinations(self, origin: Variant, better: list[Variant]) -> list[Variant]:
        """Gains often add up: the best two changes together, the best three, and so on."""
        changes: dict[str, int | str] = {}
        combined = []
        for variant in better:
            merged = dict(set(variant.items) - set(origin.items)) | changes
            candidate = self._space.complete(origin.values | merged)
            if candidate in self._available:
                changes = merged
                combined.append(candidate)
        return combined
