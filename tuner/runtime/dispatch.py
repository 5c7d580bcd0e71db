"""Which of a function's loaded variants takes a call."""

from collections.abc import Sequence
from functools import lru_cache

from tuner.runtime.launcher import REMEMBERED, Launcher, Pairs, Shapes, SizedCall
from tuner.spec.problem import Problem
from tuner.spec.selection import Selection
from tuner.spec.sizing import problem_of


class Dispatcher:
    """One launcher, or several and the selection among them. The first stands for all."""

    def __init__(self, launchers: Sequence[Launcher], selection: Selection | None = None) -> None:
        self.launchers, self._selection = {launcher.variant: launcher for launcher in launchers}, selection
        self.first = launchers[0]
        self.plan = lru_cache(REMEMBERED)(self._plan)

    def at(self, problem: Problem) -> Launcher:
        """If none takes it, the one whose refusal is to be shown."""
        if self._selection is None:
            return self.first
        nearest = [self.launchers[variant] for variant in self._selection.branch(problem).variants]
        return next((launcher for launcher in nearest if not launcher.refusal(problem)), nearest[0])

    def _plan(self, dimensions: Pairs, sizes: Pairs = (), shapes: Shapes = ()) -> tuple[Launcher, SizedCall]:
        launcher = self.first
        if self._selection:
            launcher = self.at(problem_of(launcher.kernel, dict(dimensions), dict(sizes), launcher.usual, dict(shapes)))
        return launcher, launcher.plan(dimensions, sizes, shapes)
