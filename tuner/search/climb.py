"""Hill climbing in batches, which keeps a pool of compilers busy."""

from collections.abc import Collection

from tuner.model.expr import Value
from tuner.model.space import Variant
from tuner.search.candidates import Candidates
from tuner.search.ledger import Search, fastest_first

_WORTHWHILE = 0.997  # A smaller gain is noise.
_BUDGET_SHARE = 0.4  # The model needs the rest to find what lies further away.
_STRAGGLERS = 3  # It goes on without so many slow compiles. Among more, there is too often a better leader.
_WIDTHS_AT_ONCE = 4  # So that a budget of time is looked at now and then, however many the neighbours.


class Climb:
    """Goes on until no variant one knob away beats the leader, or its share of the budget is spent."""

    def __init__(self, search: Search, candidates: Candidates) -> None:
        self._search, self._candidates = search, candidates
        self._neighbours: dict[Variant, list[Variant]] = {}  # Of each leader so far.
        self._waiting, self._asked = list[Variant](), set[Variant]()
        self.has_ended = False

    def next_steps(self, pending: Collection[Variant]) -> list[Variant]:
        """Empty while it waits for `pending` variants, and the caller has other work for the cores meanwhile."""
        search = self._search
        self.has_ended = self.has_ended or not search.has_left(_BUDGET_SHARE)
        if self.has_ended:
            return []
        if not self._waiting:
            self._waiting = self._new(self._combinations(), pending)
            if len(self._waiting) < search.width and len(self._asked.intersection(pending)) <= _STRAGGLERS:
                self._waiting = self._new([*self._waiting, *self._around_the_leader()], pending)
        count = max(min(_WIDTHS_AT_ONCE * search.width, search.variants_left(_BUDGET_SHARE) - len(pending)), 0)
        steps, self._waiting = self._new(self._waiting[:count], pending), self._waiting[count:]
        self._asked.update(steps)
        self.has_ended = not self._waiting and self._asked <= search.trials.keys()
        return steps

    def _new(self, variants: list[Variant], pending: Collection[Variant]) -> list[Variant]:
        return [one for one in dict.fromkeys(variants) if one not in self._search.trials and one not in pending]

    def _around_the_leader(self) -> list[Variant]:
        ranked = fastest_first(self._search.trials)
        if not ranked or ranked[0] in self._neighbours:
            return []
        return self._neighbours.setdefault(ranked[0], self._candidates.neighbours(ranked[0]))

    def _combinations(self) -> list[Variant]:
        """Gains often add up: the best two changes to the last leader together, the best three, and so on."""
        if not self._neighbours:
            return []
        trials, (origin, neighbours) = self._search.trials, next(reversed(self._neighbours.items()))
        limit = _WORTHWHILE * trials[origin].time_ns
        changes: dict[str, Value] = {}
        combined = []
        for variant in fastest_first({v: trials[v] for v in neighbours if v in trials and trials[v].time_ns < limit}):
            merged = dict(set(variant.items) - set(origin.items)) | changes
            candidate = self._candidates.space.complete(origin.values | merged)
            if candidate in self._candidates:
                changes = merged
                combined.append(candidate)
        return combined
