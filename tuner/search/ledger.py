"""The ledger of one search: what it has asked for, and what is left of its budget."""

import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing

from tuner.measure.listener import Progress
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.search.budget import Budget
from tuner.select.objective import TIME
from tuner.store.records import Trial

Measure = Callable[[Sequence[Variant]], Generator[tuple[Variant, Trial]]]

LARGEST_BATCH = 512  # All of a batch are queued for compiling, and their binaries held, at once.


def fastest_first(trials: Mapping[Variant, Trial]) -> list[Variant]:
    """A search goes by time whatever the objective is, since only time is in every trial."""
    return TIME.ranked(trials)


class Search:
    """Measures what a strategy asks for, each variant once, within a budget."""

    def __init__(
        self,
        measure: Measure,
        budget: Budget,
        size: int,
        width: int = 1,
        report: Callable[[Progress], None] | None = None,
        describe: Callable[[float], str] = str,
        has_long_builds: bool = False,
    ) -> None:
        """`size` is the number of variants there are, and `width` how many can be under way at once.

        `describe` words a time for the progress that goes to `report`.
        """
        self.width, self.has_long_builds = width, has_long_builds
        self.trials: dict[Variant, Trial] = {}
        self.budget, self._size = budget, size
        self.charged = 0  # Variants that cannot fit cost nothing, and are not counted.
        self._measure, self._report, self._describe = measure, report, describe
        self._started: float | None = None  # At the first trial, since cold compilers and workers take long to start.
        self._best_ns = float("inf")

    @property
    def _elapsed(self) -> float:
        return 0.0 if self._started is None else time.monotonic() - self._started

    @property
    def spent(self) -> float:
        by_budget = self.budget.spent(self.charged, self._elapsed)
        return max(by_budget, len(self.trials) / max(self._size, 1))

    def variants_left(self, until: float = 1.0) -> int:
        if self.budget.variants is None:
            return self._size - len(self.trials)
        return max(round(self.budget.variants * until) - self.charged, 0)

    def has_left(self, until: float = 1.0) -> bool:
        return self.spent < until and self.variants_left(until) > 0

    def evaluate(self, variants: Iterable[Variant], until: float = 1.0, unfinished: int = 0) -> None:
        """Measures those that are new, until that share of the budget is spent or only `unfinished` are left."""
        waiting = [variant for variant in dict.fromkeys(variants) if variant not in self.trials]
        while waiting and self.has_left(until):
            count = min(self.variants_left(until), LARGEST_BATCH)
            batch, waiting = waiting[:count], waiting[count:]
            with closing(self._measure(batch)) as results:
                for done, (variant, trial) in enumerate(results, 1):
                    self._enter(variant, trial)
                    if not self.has_left(until) or len(batch) + len(waiting) - done <= unfinished:
                        return

    def _enter(self, variant: Variant, trial: Trial) -> None:
        self.trials[variant] = trial
        if trial.status is not Status.UNFIT:
            self.charged += 1
            self._started = self._started or time.monotonic()
        self._best_ns = min(self._best_ns, trial.time_ns)
        spent, elapsed = self.spent, self._elapsed
        left = elapsed * (1 - spent) / spent if spent > 0.02 else self.budget.seconds
        best = self._describe(self._best_ns) if self._best_ns < float("inf") else ""
        if self._report:
            self._report(Progress(self.charged, spent, left, best))
