"""Which of a function's loaded variants takes a call."""

from collections.abc import Sequence
from functools import lru_cache

from tuner.model.problem import Problem
from tuner.model.sizing import problem_of
from tuner.runtime.launcher import REMEMBERED, Launcher, Pairs, Shapes, SizedCall
from tuner.select.selection import Selection


class Dispatcher:
    """One launcher, or several and the selection among them. The first stands for all."""

    def __init__(self, launchers: Sequence[Launcher], selection: Selection | None = None) -> None:
        self.launchers, self._selection = {launcher.variant: launcher for launcher in launchers}, selection
        self.first = launchers[0]
        self.plan = lru_cache(REMEMBERED)(self._plan)

    def at(self, problem: Problem) -> Launcher:
        if self._selection is None:
            return self.first
        launchers = self.launchers
        return launchers[self._selection.variant_at(problem, lambda variant, at: launchers[variant].refusal(at))]

    def _plan(self, dimensions: Pairs, sizes: Pairs = (), shapes: Shapes = ()) -> tuple[Launcher, SizedCall]:
        launcher = self.first
        if self._selection:
            launcher = self.at(problem_of(launcher.kernel, dict(dimensions), dict(sizes), launcher.usual, dict(shapes)))
        return launcher, launcher.plan(dimensions, sizes, shapes)
