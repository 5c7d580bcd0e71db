"""Searching by a model of speed, which is fitted again after each batch and picks the next."""

import math
import random
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tuner.model.space import Variant
from tuner.search import small_budget
from tuner.search.candidates import Candidates
from tuner.search.climb import Climb
from tuner.search.convergence import has_converged, has_gained
from tuner.search.features import Features, Positions, odd_sizes, spread_out
from tuner.search.ledger import Search, fastest_first
from tuner.search.surrogate import Matrix, Priors, Surrogate
from tuner.store.records import Trial

_FIRST_SAMPLE = 24  # Random variants, so that the first fit has seen more than the leader's neighbours.
_FIRST_SHARE = 0.25  # Of a small budget, in place of that.
_SMALLEST_BATCH = 12  # A fit takes as long however few it picks.
_BUILDS_AHEAD = 1.25  # Variants under way for each core, where each needs a program's build and run.
_SIDE_SHARE = 1 / 8  # Of a batch, for each of two regions away from the leader.
_PATIENCE = 32  # Trials with no gain, after which the losing methods get most of each batch.
_LEAST_GAIN = 0.995  # Of the leader's time.
_CLIMBING_SHARE = 7 / 8  # The rest still looks for a better leader.
_ORIGINS = 8  # The leaders whose neighbours are candidates.
_METHOD_ORIGINS = 2  # Likewise in a losing method. One alone is often a local optimum, and more spread it too thin.
_FIRST_CANDIDATES = 2000  # Enough to cover the pairs of most spaces' knob values.
_NEW_CANDIDATES = 100  # For each batch, so that the pool does not close in on the leaders.
_MOST_CANDIDATES = 4000  # Predicting is linear in these, and must not keep the compilers waiting.
_MOST_FITTED = 400  # Fitting is cubic in the trials, and must not keep them waiting either.
_FIRST_STEPS, _LATER_STEPS = 20, 8  # A later fit starts where the last one ended.
_LEAST_WEIGHT = 0.05  # A knob value whose trials all failed may still be drawn as a side region.
_EMPHASIS = 2  # Speeds are raised to this power, since only the fast ones need to be predicted well.
_ODD_SIZE_APPEAL = 0.02  # A size that is no power of two must promise 50 times as much.
_ROUND_SHARE = 0.5  # Of the batches, that hold to that. The others find a winner such as 384 threads.
_SMALL_PRIORS = Priors(weights=2.0, noise=0.002, likeness=0.7)  # Few trials can teach only a simple model.


class _Region(NamedTuple):
    """The variants that have one value of one knob."""

    knob: int
    position: int  # Of the value among the knob's.
    best_row: int  # The fastest of them among the fitted trials.


def _leading_rows(region: _Region, tried: Positions) -> list[int]:
    """The fitted trials begin with the fastest."""
    return [int(row) for row in np.flatnonzero(tried[:, region.knob] == region.position)[:_METHOD_ORIGINS]]


class BayesianSearch:
    """Spends what is left of a budget on the variants with the most expected improvement."""

    def __init__(
        self, search: Search, candidates: Candidates, rng: random.Random, foreign: Collection[Variant]
    ) -> None:
        """From a good start it first climbs. A small budget would then go on one leader, which may be a poor one
        here, so each of its batches has just one of the leader's neighbours. `foreign` are other GPUs' leaders.
        """
        self._search, self._candidates, self._rng, self._foreign = search, candidates, rng, foreign
        self._is_small = small_budget.is_small(search, candidates)
        self._features = features = Features(candidates.space.knobs, for_few_trials=self._is_small)
        self._has_good_start = len(self._guiding()) > 1  # A default alone is no better a start than any other variant.
        self._width, self._has_sampled = 1 if self._is_small else search.width, False
        # A program's last variants of a batch are running and not building, so the next batch must come before that.
        self._busy = round(_BUILDS_AHEAD * self._width) if search.has_long_builds and not self._is_small else 0
        self._climb = Climb(search, candidates) if self._has_good_start and not self._is_small else None
        self._model = Surrogate(features.groups, features.owners, _SMALL_PRIORS if self._is_small else Priors())
        self._steps = _FIRST_STEPS
        self._pool: dict[Variant, None] = {}

    def run(self, until_converged: bool = False) -> None:
        search, batch = self._search, list[Variant]()
        while search.has_left() and not (until_converged and has_converged(search, self._candidates.space)):
            batch += self._climb.next_steps(batch) if self._climb else []
            batch += self._next_batch(batch) if len(batch) < max(self._width, self._busy + 1) else []
            if not batch:
                return
            # The slowest compiles go on while the model is fitted, and join the next batch.
            search.evaluate(
                batch, unfinished=max(min(self._width, len(batch)) // 2, min(self._busy, len(batch) * 2 // 3))
            )
            batch = [variant for variant in batch if variant not in search.trials]

    def _guiding(self) -> Mapping[Variant, Trial]:
        return small_budget.guiding_trials(self._search, self._foreign) if self._is_small else self._search.trials

    def _next_batch(self, pending: list[Variant]) -> list[Variant]:
        search = self._search
        if not self._has_sampled:
            self._has_sampled, sample = True, [one for one in self._first_sample() if one not in pending]
            count = _MOST_CANDIDATES if self._is_small else _FIRST_CANDIDATES
            self._consider(self._candidates.sample(count, self._rng))
            if sample:
                return sample
        size = max(_SMALLEST_BATCH, 2 * self._width - len(pending), len(search.trials) // 16)
        size = small_budget.BATCH if self._is_small else size
        with threadpool_limits(1):  # The compilers have the cores.
            return self._propose(min(size, search.variants_left() - len(pending)), pending)

    def _first_sample(self) -> list[Variant]:
        search = self._search
        usual = small_budget.FIRST_SAMPLE if self._is_small else max(_FIRST_SAMPLE, search.width)
        count = min(usual, max(round(_FIRST_SHARE * search.variants_left()), 1))
        drawn = self._candidates.sample(small_budget.FIRST_CANDIDATES if self._is_small else 4 * count, self._rng)
        new = [variant for variant in drawn if variant not in search.trials]
        if not (self._is_small and new):
            return new[:count]
        features = Features(self._features.knobs)  # The plain ones, with no products.
        positions = features.positions([*new, *self._guiding()])
        rows, odd = features.of(positions), odd_sizes(features.knobs, positions[: len(new)])
        return [new[index] for index in spread_out(rows[: len(new)], rows[len(new) :], odd, count)]

    def _consider(self, variants: Iterable[Variant]) -> None:
        for variant in variants:
            self._pool.pop(variant, None)
            self._pool[variant] = None

    def _open_pool(self, origins: Iterable[Variant], pending: list[Variant]) -> list[Variant]:
        """The origins' neighbours, a few at random, and the latest of those considered before."""
        self._consider(self._candidates.sample(_NEW_CANDIDATES, self._rng))
        for origin in origins:
            if self._search.has_left():  # Among many long knobs, listing one's neighbours takes a while.
                self._consider(self._candidates.neighbours(origin))
        taken = {*self._search.trials, *pending}
        found = list(islice((v for v in reversed(self._pool) if v not in taken), _MOST_CANDIDATES))
        self._pool = dict.fromkeys(reversed(found))
        return found or [v for v in self._candidates.sample(_FIRST_CANDIDATES, self._rng) if v not in taken]

    def _propose(self, count: int, pending: list[Variant]) -> list[Variant]:
        trials, features = self._guiding(), self._features
        if not (ranked := fastest_first(trials)) or count < 1:
            return self._open_pool((), pending)[: max(count, 0)]
        fitted = ranked[: _MOST_FITTED // 2]
        rest = [*ranked[len(fitted) :], *(variant for variant, trial in trials.items() if not trial.ok)]
        fitted += self._rng.sample(rest, min(len(rest), _MOST_FITTED - len(fitted)))
        speeds = trials[ranked[0]].time_ns / np.array([trials[variant].time_ns for variant in fitted])
        tried = features.positions(fitted)
        targets = small_budget.ranks(speeds) if self._is_small else speeds**_EMPHASIS
        self._model.fit(features.of(tried), targets, self._steps)
        self._steps = _LATER_STEPS

        leader_is_served = self._has_settled() or (self._climb and not self._climb.has_ended)
        steps = self._next_steps(fitted, tried, speeds, pending) if leader_is_served else {}
        share = 0 if steps else int(count * _SIDE_SHARE + 0.5)
        regions = self._side_regions(tried, speeds) if share else []
        rows = [*(region.best_row for region in regions), *(row for one in steps for row in _leading_rows(one, tried))]
        origins = [*ranked[:_ORIGINS], *(fitted[row] for row in rows)]
        pool = self._open_pool(origins, pending)
        if not pool:
            return []
        positions, free = features.positions(pool), np.ones(len(pool), bool)
        prefers_round = self._is_small or self._rng.random() < _ROUND_SHARE
        appeal = _ODD_SIZE_APPEAL ** odd_sizes(features.knobs, positions) if prefers_round else np.ones(len(pool))
        doubt = small_budget.doubt(self._search) if self._is_small else 1.0

        def choose(where: Positions, most: int, to_beat: int) -> list[Variant]:
            if not where.size:
                return []
            chosen = where[self._model.choose(features.of(positions[where]), most, to_beat, appeal[where], doubt)]
            free[chosen] = False
            return [pool[index] for index in chosen]

        climbing, room = list[Variant](), int(count * _CLIMBING_SHARE)
        for done, (region, near) in enumerate(sorted(steps.items(), key=lambda pair: len(pair[1]))):
            most = math.ceil((room - len(climbing)) / (len(steps) - done))  # What one method leaves goes to the rest.
            climbing += choose(np.flatnonzero(free & [variant in near for variant in pool]), most, region.best_row)
        takes_a_neighbour = self._is_small and (self._has_good_start or small_budget.is_closing(self._search))
        if takes_a_neighbour and len(climbing) < count:
            near = set(self._candidates.neighbours(ranked[0]))
            climbing += choose(np.flatnonzero(free & [variant in near for variant in pool]), 1, 0)
        main = choose(np.flatnonzero(free), count - share * len(regions) - len(climbing), 0)
        aside = [
            variant
            for knob, position, best in regions
            for variant in choose(np.flatnonzero(free & (positions[:, knob] == position)), share, best)
        ]
        return [*main, *climbing, *aside]

    def _has_settled(self) -> bool:
        return not has_gained([trial.time_ns for trial in self._guiding().values()], _PATIENCE, _LEAST_GAIN)

    def _next_steps(
        self, fitted: list[Variant], tried: Positions, speeds: Matrix, pending: list[Variant]
    ) -> dict[_Region, set[Variant]]:
        """For each losing method, the untried neighbours of its leaders. Users export those too, for a tag or a GPU.

        The model alone would leave them rough, since their differences are small beside their lag.
        """
        steps, taken = {}, {*self._search.trials, *pending}
        for region in self._regions(tried, speeds):
            if (knob := self._features.knobs[region.knob]).family and speeds[region.best_row]:
                leaders = [fitted[row] for row in _leading_rows(region, tried)]
                near = {v for leader in leaders for v in self._candidates.neighbours(leader)} - taken
                steps[region] = {v for v in near if (knob.name, knob.values[region.position]) in v.items}
        return {region: near for region, near in steps.items() if near}

    def _regions(self, tried: Positions, speeds: Matrix) -> list[_Region]:
        """Each knob value that was tried and that the leader lacks."""
        return [
            _Region(index, position, int(np.where(column == position, speeds, -1).argmax()))
            for index, column in enumerate(tried.T)
            for position in set(column.tolist()) - {column[0]}
        ]

    def _side_regions(self, tried: Positions, speeds: Matrix) -> list[_Region]:
        """Two knob values that the leader lacks, each with the best row that has it. One is a family, if any is.

        Gains are sought there against that row, since they would never promise to beat the leader at once.
        """
        knobs = self._features.knobs
        weights = {
            region: (speeds[region.best_row] ** _EMPHASIS + _LEAST_WEIGHT) / len(knobs[region.knob].values) ** 2
            for region in self._regions(tried, speeds)
        }
        families = {region: weight for region, weight in weights.items() if knobs[region.knob].family}
        return [
            self._rng.choices(list(some), list(some.values()))[0] for some in (families or weights, weights) if some
        ]
