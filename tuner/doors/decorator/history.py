"""What the workspace knows of one decorated function, with one set of types, on one model of GPU."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tuner.doors.decorator.invocation import Invocation
from tuner.doors.decorator.kernels import kernel_for
from tuner.model.fixed_size import shape_of
from tuner.model.kernel import Kernel
from tuner.model.space import Variant
from tuner.select.leaders import checked_in_run
from tuner.store.database import Database
from tuner.store.findings import Findings

CLOSE = 1.0  # Doublings, of the array that differs most. From there on another variant often wins.
_MOST_BORROWED = 3  # Of another shape's finalists.


@dataclass(frozen=True)
class Choice:
    """A variant for one kernel, and what it needs of its arrays' alignment."""

    kernel: Kernel
    variant: Variant
    alignment: dict[str, int]


@dataclass(frozen=True)
class _Run:
    """One that tuned or checked at one shape."""

    id: int
    setup: int
    kernel: Kernel
    compiler: str


class History:
    """The runs of one version, the latest first."""

    def __init__(self, database: Database, name: str, fingerprint: str, gpu: str, compiler: str) -> None:
        self._database, self._compiler = database, compiler
        self._runs = [
            _Run(run, key, database.kernel(run), setup.compiler)
            for run, key, setup in database.runs_with_a_kernel(name)
            if (setup.fingerprint, setup.gpu) == (fingerprint, gpu)
        ]

    def __bool__(self) -> bool:
        return bool(self._runs)

    def checked(self, call: Invocation) -> Choice | None:
        """The best variant that has matched the body at this very shape, as this compiler makes it."""
        for run in self._runs:
            if run.compiler == self._compiler and _distance(run.kernel, call) == 0 and is_for(run.kernel, call):
                kernel = kernel_for(call, run.kernel)
                if choice := next(self._usable(run, kernel), None):
                    return choice
        return None

    def borrowed(self, call: Invocation, kernel: Kernel, within: float = CLOSE) -> list[Choice]:
        """The leaders of the nearest shape that was tuned, if it is that close."""
        for run in sorted(self._runs, key=lambda run: _distance(run.kernel, call)):
            if _distance(run.kernel, call) >= within:
                break
            was_tuned = any(trial.run == run.id for trial in self._database.winners_of_finals(run.setup))
            choices = list(self._usable(run, kernel)) if was_tuned else []
            if choices:
                return choices[:_MOST_BORROWED]
        return []

    def _usable(self, run: _Run, kernel: Kernel) -> Iterator[Choice]:
        findings = Findings(kernel, self._database)
        for variant in checked_in_run(kernel, self._database, run.setup, run.id):
            yield Choice(kernel, variant, findings.alignment(variant))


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
