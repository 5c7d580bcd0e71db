"""What the workspace knows of one decorated function, with one set of types, on one model of GPU."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tuner.doors.decorator.defining import kernel_for
from tuner.doors.decorator.invocation import Invocation
from tuner.model.defined import DefinedKernel
from tuner.model.definition import Definition
from tuner.model.space import Variant
from tuner.store.database import Database
from tuner.store.findings import Findings
from tuner.store.records import Stage, Trial

CLOSE = 1.0  # Doublings, of the array that differs most. From there on another variant often wins.
_MOST_BORROWED = 3  # Of another shape's finalists.


@dataclass(frozen=True)
class Choice:
    """A variant for one kernel, and what it needs of its arrays' alignment."""

    kernel: DefinedKernel
    variant: Variant
    alignment: dict[str, int]


@dataclass(frozen=True)
class _Run:
    """One that tuned or checked at one shape."""

    id: int
    setup: int
    definition: Definition
    compiler: str


class History:
    """The runs of one version, the latest first."""

    def __init__(self, database: Database, name: str, fingerprint: str, gpu: str, compiler: str) -> None:
        self._database, self._compiler = database, compiler
        self._runs = [
            _Run(run, key, database.definition(run), setup.compiler)
            for run, key, setup in database.defined_runs(name)
            if (setup.fingerprint, setup.gpu) == (fingerprint, gpu)
        ]

    def __bool__(self) -> bool:
        return bool(self._runs)

    def checked(self, call: Invocation) -> Choice | None:
        """The best variant that has matched the body at this very shape, as this compiler makes it."""
        for run in self._runs:
            if run.compiler == self._compiler and _distance(run.definition, call) == 0 and is_for(run.definition, call):
                kernel = kernel_for(call, run.definition)
                if choice := next(self._usable(run, kernel), None):
                    return choice
        return None

    def borrowed(self, call: Invocation, kernel: DefinedKernel, within: float = CLOSE) -> list[Choice]:
        """The leaders of the nearest shape that was tuned, if it is that close."""
        for run in sorted(self._runs, key=lambda run: _distance(run.definition, call)):
            was_tuned = _distance(run.definition, call) < within and any(one.place for one in self._trials(run))
            if was_tuned and (choices := list(self._usable(run, kernel))):
                return choices[:_MOST_BORROWED]
        return []

    def _trials(self, run: _Run) -> list[Trial]:
        proven = (one for one in self._database.trials(run.setup, run.id) if one.ok and one.stage is not Stage.SWEEP)
        return sorted(proven, key=lambda trial: (trial.place or math.inf, trial.time_ns))

    def _usable(self, run: _Run, kernel: DefinedKernel) -> Iterator[Choice]:
        findings = Findings(kernel, self._database)
        for trial in self._trials(run):
            variant = kernel.space.adopt(trial.variant)
            if variant is not None and not kernel.refusal(variant, kernel.problem()) and not findings.faults(variant):
                yield Choice(kernel, variant, findings.alignment(variant))


def is_for(definition: Definition, call: Invocation) -> bool:
    shapes = {one.name: one.shape for one in definition.arguments if one.name in call.shapes}
    return shapes == call.shapes and definition.problem == call.problem and call.has_settings(definition.settings)


def _distance(definition: Definition, call: Invocation) -> float:
    def doublings(theirs: tuple[int, ...], ours: tuple[int, ...]) -> float:
        if len(theirs) != len(ours):
            theirs, ours = (math.prod(theirs),), (math.prod(ours),)
        return sum(abs(math.log2(max(a, 1) / max(b, 1))) for a, b in zip(theirs, ours, strict=True))

    of_arrays = (doublings(one.shape, call.shapes[one.name]) for one in definition.arguments if one.name in call.shapes)
    return max(doublings(tuple(definition.problem.values()), tuple(call.problem.values())), *of_arrays)
