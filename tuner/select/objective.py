"""What "best" means: what is measured, its score, when two are tied, and so who wins."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Generic, TypeVar

from tuner.compile.arch import Arch
from tuner.errors import unknown
from tuner.model.space import Variant
from tuner.store.records import Energy, Trial
from tuner.store.results import Results

# A sweep's trial must beat a winner of finals by this factor: the best of hundreds of short timings is partly luck.
# The view `champions` has the same figure.
_LUCK = 1.05
_SMALLEST_TIME_GAP = 0.003  # However steady the samples are, a smaller gap is not worth another export.
_SMALLEST_ENERGY_GAP = 0.01  # A reading is one mean over a window, with no spread to judge a smaller gap by.

_Measured = TypeVar("_Measured", Trial, Energy)
Leaders = Iterator[tuple[Variant, Trial]]


class Objective(ABC, Generic[_Measured]):
    """A quantity to make small."""

    name: str
    in_every_trial: bool  # Otherwise it is measured apart, and only for some variants.

    @abstractmethod
    def score(self, measured: _Measured) -> float:
        """Less is better. It is infinite where nothing was measured."""

    @abstractmethod
    def are_tied(self, a: _Measured, b: _Measured) -> bool: ...

    @abstractmethod
    def leaders(self, results: Results, arch: Arch | None = None) -> Leaders:
        """Best first: the stored variants that the kernel still has, that have the required tags, and fit `arch`."""

    def winner(self, results: Results, arch: Arch | None = None) -> tuple[Variant, Trial] | None:
        return self.to_ship(results, self.leaders(results, arch))

    def to_ship(self, results: Results, leaders: Leaders) -> tuple[Variant, Trial] | None:
        """The first that has had its finals, if any has, and of those the first that needs no more alignment."""
        first = next(leaders, None)
        if first is None or not results.rechecked:
            return first
        if first[1].variant in results.rechecked and not results.alignment(first[0]):
            return first
        proven = [(variant, trial) for variant, trial in (first, *leaders) if trial.variant in results.rechecked]
        plain = [(variant, trial) for variant, trial in proven if not results.alignment(variant)]
        return self._first_of(plain or proven or [first])

    def _first_of(self, leaders: Sequence[tuple[Variant, Trial]]) -> tuple[Variant, Trial]:
        return leaders[0]

    def ranked(self, measured: Mapping[Variant, _Measured], incumbent: Variant | None = None) -> list[Variant]:
        """Best first. An incumbent that ties with the best stays first, so that noise never changes an export."""
        scores = {variant: self.score(one) for variant, one in measured.items()}
        order = sorted((variant for variant in scores if scores[variant] < math.inf), key=scores.__getitem__)
        if incumbent is not None and incumbent in order and self.are_tied(measured[incumbent], measured[order[0]]):
            order.insert(0, order.pop(order.index(incumbent)))
        return order


class TimeObjective(Objective[Trial]):
    """The median time of a call, in a burst."""

    name, in_every_trial = "time", True

    def score(self, measured: Trial) -> float:
        return measured.time_ns if measured.ok else math.inf

    def are_tied(self, a: Trial, b: Trial) -> bool:
        noise = 2 * math.hypot(median_error(a.samples_ns), median_error(b.samples_ns))
        return abs(a.time_ns - b.time_ns) <= max(noise, _SMALLEST_TIME_GAP * min(a.time_ns, b.time_ns))

    def award_places(self, trials: Mapping[Variant, Trial], incumbent: Variant | None) -> dict[Variant, Trial]:
        """Of finalists that were timed in turns. The winner comes first."""
        order = self.ranked(trials, incumbent)
        tied = {variant for variant in order[1:] if self.are_tied(trials[variant], trials[order[0]])}
        if tied:
            tied.add(order[0])
        return {v: replace(trials[v], place=place, tied=v in tied) for place, v in enumerate(order, 1)}

    def leader(self, trials: Iterable[Trial], any_finalist: bool = False) -> Trial | None:
        """Of trials that were not timed together. A winner of finals, or any finalist, goes ahead of a lucky one."""

        def discounted(trial: Trial) -> float:
            proven = trial.place is not None if any_finalist else trial.place == 1
            return trial.time_ns / _LUCK if proven else trial.time_ns

        return min(trials, key=discounted, default=None)

    def _first_of(self, leaders: Sequence[tuple[Variant, Trial]]) -> tuple[Variant, Trial]:
        leader = self.leader(trial for _, trial in leaders)
        return next(item for item in leaders if item[1] is leader)

    def leaders(self, results: Results, arch: Arch | None = None) -> Leaders:
        ranked, near = results.ranking(arch), list[tuple[Variant, Trial]]()
        if not (results.kernel.required or results.kernel.safety_rule):
            return ranked
        for variant, trial in ranked:  # The champion may lack the tags. Then the first is only the fastest trial.
            near.append((variant, trial))
            if near[0][1].place == 1 or trial.time_ns > _LUCK * near[0][1].time_ns:
                break
        leader = self.leader(trial for _, trial in near)
        return chain(sorted(near, key=lambda item: item[1] is not leader), ranked)


class EnergyObjective(Objective[Energy]):
    """The joules of a call, when calls run back to back."""

    name, in_every_trial = "energy", False

    def score(self, measured: Energy) -> float:
        return measured.joules or math.inf

    def are_tied(self, a: Energy, b: Energy) -> bool:
        less, more = sorted((self.score(a), self.score(b)))
        return less > (1 - _SMALLEST_ENERGY_GAP) * more

    def leaders(self, results: Results, arch: Arch | None = None) -> Leaders:
        """The latest winner by energy, and then by joules the others whose energy is known."""
        joules = {variant: energy.joules for variant, energy in results.energies.items() if energy.joules}
        winners = [energy.variant for energy in results.database.all(Energy, results.id) if energy.place == 1][-1:]
        known = [(variant, trial) for variant, trial in results.ranking(arch) if trial.variant in joules]
        return iter(sorted(known, key=lambda item: (item[1].variant not in winners, joules[item[1].variant])))


TIME, ENERGY = TimeObjective(), EnergyObjective()
AnyObjective = Objective[Any]


def objective_named(name: str) -> AnyObjective:
    objectives: dict[str, AnyObjective] = {TIME.name: TIME, ENERGY.name: ENERGY}
    if name not in objectives:
        raise unknown("objective", name, objectives)
    return objectives[name]


def median_error(samples: Sequence[float]) -> float:
    """The standard error of the median, estimated so that an outlier does not inflate it."""
    median = statistics.median(samples)
    sigma = 1.4826 * statistics.median(abs(sample - median) for sample in samples)  # For a normal distribution.
    return 1.2533 * sigma / math.sqrt(len(samples))  # The square root of pi / 2.
