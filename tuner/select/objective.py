"""What "best" means: a score for what was measured, when two are tied, and so who wins. Pure functions."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Generic, TypeVar

from tuner.model.space import Variant
from tuner.store.records import Energy, Trial

# A sweep's trial must beat a winner of finals by this factor: the best of hundreds of short timings is partly luck.
LUCK = 1.05
SMALLEST_TIME_GAP = 0.003  # However steady the samples are, a smaller gap is not worth another export.
_SMALLEST_ENERGY_GAP = 0.01  # A reading is one mean over a window, with no spread to judge a smaller gap by.

_Measured = TypeVar("_Measured")
_Row = TypeVar("_Row", bound=Mapping[str, object])


@dataclass(frozen=True)
class Objective(ABC, Generic[_Measured]):
    """A quantity that variants are ranked by."""

    name: str
    higher_is_better: bool = False

    @abstractmethod
    def cost(self, measured: _Measured) -> float:
        """Less is better. It is infinite where nothing was measured."""

    def are_tied(self, a: _Measured, b: _Measured) -> bool:
        return self.cost(a) == self.cost(b)

    def ranked(self, measured: Mapping[Variant, _Measured], incumbent: Variant | None = None) -> list[Variant]:
        """Best first. An incumbent that ties with the best stays first, so that noise never changes an export."""
        costs = {variant: self.cost(one) for variant, one in measured.items()}
        order = sorted((variant for variant in costs if costs[variant] < math.inf), key=costs.__getitem__)
        if incumbent is not None and incumbent in order and self.are_tied(measured[incumbent], measured[order[0]]):
            order.insert(0, order.pop(order.index(incumbent)))
        return order


class TimeObjective(Objective[Trial]):
    """The median time of a call, in a burst."""

    def cost(self, measured: Trial) -> float:
        return measured.time_ns if measured.ok else math.inf

    def are_tied(self, a: Trial, b: Trial) -> bool:
        noise = 2 * math.hypot(median_error(a.samples_ns), median_error(b.samples_ns))
        return abs(a.time_ns - b.time_ns) <= max(noise, SMALLEST_TIME_GAP * min(a.time_ns, b.time_ns))

    def award_places(self, trials: Mapping[Variant, Trial], incumbent: Variant | None) -> dict[Variant, Trial]:
        """Of finalists that were timed in turns. The winner comes first."""
        order = self.ranked(trials, incumbent)
        tied = {variant for variant in order[1:] if self.are_tied(trials[variant], trials[order[0]])}
        if tied:
            tied.add(order[0])
        return {v: replace(trials[v], place=place, tied=v in tied) for place, v in enumerate(order, 1)}

    def by_place(self, trials: Iterable[Trial]) -> list[Trial]:
        """Of one run: the finalists as they finished, and then the others by time."""
        return sorted(trials, key=lambda trial: (trial.place or math.inf, trial.time_ns))

    def leader(self, trials: Iterable[Trial], any_finalist: bool = False) -> Trial | None:
        """Of trials that were not timed together. A winner of finals, or any finalist, goes ahead of a lucky one."""

        def discounted(trial: Trial) -> float:
            proven = trial.place is not None if any_finalist else trial.place == 1
            return trial.time_ns / LUCK if proven else trial.time_ns

        return min(trials, key=discounted, default=None)

    def champion(self, winners: Mapping[Trial, bool], whole_space_runs: set[int], fastest: Trial) -> Trial | None:
        """The fastest winner since the last finals of a whole space, those included.

        `winners` are those of all finals, oldest first, each with whether it is still the last word on its variant.
        Before any finals of a whole space, the winner of a part counts only if nothing is clearly faster.
        """
        of_whole_spaces = [place for place, trial in enumerate(winners) if trial.run in whole_space_runs]
        if of_whole_spaces:
            eligible = list(winners)[of_whole_spaces[-1] :]
        else:
            eligible = [trial for trial in winners if trial.time_ns <= LUCK * fastest.time_ns]
        return min((trial for trial in eligible if winners[trial]), key=self.cost, default=None)


class EnergyObjective(Objective[Energy]):
    """The joules of a call, when calls run back to back."""

    def cost(self, measured: Energy) -> float:
        return measured.joules or math.inf

    def are_tied(self, a: Energy, b: Energy) -> bool:
        less, more = sorted((self.cost(a), self.cost(b)))
        return less > (1 - _SMALLEST_ENERGY_GAP) * more


class MetricObjective(Objective[object]):
    """A number that a script or another tuner gave each variant."""

    def cost(self, measured: object) -> float:
        if not (isinstance(measured, Real) and math.isfinite(measured)):
            return math.inf
        return -float(measured) if self.higher_is_better else float(measured)


TIME = TimeObjective("time")
ENERGY = EnergyObjective("energy")
AnyObjective = Objective[Any]


def ranked_rows(rows: Iterable[_Row], objectives: Sequence[MetricObjective]) -> list[_Row]:
    """Those that have a number for the first objective, the best first. Each later objective breaks ties."""

    def costs(row: _Row) -> list[float]:
        return [objective.cost(row.get(objective.name)) for objective in objectives]

    return sorted((row for row in rows if costs(row)[0] < math.inf), key=costs)


def median_error(samples: Sequence[float]) -> float:
    """The standard error of the median, estimated so that an outlier does not inflate it."""
    median = statistics.median(samples)
    sigma = 1.4826 * statistics.median(abs(sample - median) for sample in samples)  # For a normal distribution.
    return 1.2533 * sigma / math.sqrt(len(samples))  # The square root of pi / 2.
