"""What the workspace knows of one decorated function, with one set of types, on one model of GPU."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from tuner.doors.decorator.declaration import Declaration
from tuner.doors.decorator.invocation import Invocation
from tuner.doors.decorator.kernels import is_declared_by, kernel_for
from tuner.model.fixed_size import shape_of
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.select.leaders import checked_in_run
from tuner.store.database import Database
from tuner.store.findings import Findings

CLOSE = 1.0  # Doublings, of the array that differs most. From there on another variant often wins.
_MOST_BORROWED = 3  # Of another shape's finalists.
ENOUGH_TRIED = 48  # A search that its time ended before so many variants, or before all, was cut short.


@dataclass(frozen=True)
class Choice:
    """A variant for one kernel, and what it needs of its arrays' alignment."""

    kernel: Kernel
    variant: Variant
    alignment: dict[str, int]
    tried: frozenset[Variant] | None = None  # All so far, if its search was cut short.


@dataclass(frozen=True)
class _Run:
    """One that tuned or checked at one shape."""

    id: int
    setup: int
    kernel: Kernel
    compiler: str


class History:
    """The runs of one version, the latest first."""

    def __init__(
        self, database: Database, name: str, fingerprint: str, gpu: str, compiler: str, is_timed: bool
    ) -> None:
        """`is_timed` says that the budget is a time. One that is a number of variants cuts no search short."""
        self._database, self._name, self._compiler, self._is_timed = database, name, compiler, is_timed
        self._version = fingerprint, gpu

    def __bool__(self) -> bool:
        return bool(self._all_runs)

    @cached_property
    def _all_runs(self) -> list[_Run]:
        return self._runs(None)

    def _runs(self, problem: Problem | None) -> list[_Run]:
        stored = self._database.runs_with_a_kernel(self._name, None if problem is None else str(problem))
        return [
            _Run(run, key, self._database.kernel(run), setup.compiler)
            for run, key, setup in stored
            if (setup.fingerprint, setup.gpu) == self._version
        ]

    def checked(self, call: Invocation) -> Choice | None:
        """The best variant that has matched the body at this very shape, as this compiler makes it."""
        for run in self._runs(Problem(tuple(call.problem.items()))):
            if run.compiler != self._compiler or not is_for(run.kernel, call):
                continue
            if choice := next(self._usable(run, kernel_for(call, run.kernel)), None):
                return replace(choice, tried=self._tried_if_too_few(run))
        return None

    def borrowed(self, call: Invocation, kernel: Kernel, within: float = CLOSE) -> list[Choice]:
        """The leaders of the nearest shape whose search was finished, if it is that close."""
        for run in sorted(self._all_runs, key=lambda run: _distance(run.kernel, call)):
            if _distance(run.kernel, call) >= within:
                break
            is_finished = self._was_tuned(run) and self._tried_if_too_few(run) is None
            choices = list(self._usable(run, kernel)) if is_finished else []
            if choices:
                return choices[:_MOST_BORROWED]
        return []

    def _was_tuned(self, run: _Run) -> bool:
        return any(trial.run == run.id and trial.place == 1 for trial in self._database.trials(run.setup, run.id))

    def _tried_if_too_few(self, run: _Run) -> frozenset[Variant] | None:
        """In all searches at its problem, of the space that it had."""
        if not (self._is_timed and self._was_tuned(run)):
            return None
        kernel, problem = run.kernel, run.kernel.problem()
        setups = {other.setup for other in self._runs(problem)}
        texts = {text for setup in setups for text in self._database.variants(setup)}
        tried = frozenset(filter(None, map(kernel.space.adopt, texts)))
        taken = islice(kernel.space.narrow({}, kernel.rules_at(problem)), ENOUGH_TRIED)
        return tried if len(tried) < len(list(taken)) else None

    def _usable(self, run: _Run, kernel: Kernel) -> Iterator[Choice]:
        findings = Findings(kernel, self._database)
        for variant in checked_in_run(kernel, self._database, run.setup, run.id):
            yield Choice(kernel, variant, findings.alignment(variant))


def latest_version(database: Database, name: str, declared: Declaration) -> str | None:
    """The fingerprint of the latest run with this very kernel. Other functions may have the same name."""
    seen = set[str]()
    for run, _, setup in database.runs_with_a_kernel(name):
        if setup.fingerprint not in seen and is_declared_by(database.kernel(run), declared):
            return setup.fingerprint
        seen.add(setup.fingerprint)
    return None


def is_for(kernel: Kernel, call: Invocation) -> bool:
    shapes = {one.name: shape_of(one) for one in kernel.buffers if one.name in call.shapes}
    return shapes == call.shapes and kernel.problem().values == call.problem and call.has_scalars(kernel.fixed_scalars)


def _distance(kernel: Kernel, call: Invocation) -> float:
    def doublings(theirs: tuple[int, ...], ours: tuple[int, ...]) -> float:
        if len(theirs) != len(ours):
            theirs, ours = (math.prod(theirs),), (math.prod(ours),)
        return sum(abs(math.log2(max(a, 1) / max(b, 1))) for a, b in zip(theirs, ours, strict=True))

    of_arrays = (doublings(shape_of(one), call.shapes[one.name]) for one in kernel.buffers if one.name in call.shapes)
    return max(doublings(tuple(kernel.problem().values.values()), tuple(call.problem.values())), *of_arrays)
