"""One copy of one baseline, in a process of its own."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tuner.errors import BadInput, TunerError
from tuner.spec.case import Inputs
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Problem
from tuner.spec.script import Script
from tuner.spec.script_workload import ScriptWorkload
from tuner.spec.text import read_text

_LONG_ENOUGH_S = 0.02  # The cost of a call from Python is then lost in it.
_LARGE_ENOUGH_BYTES = 64 * 2**20  # Past a core's share of the caches, so a larger problem runs no differently.


class Unavailable(TunerError):
    """This machine lacks what the baseline needs."""


@dataclass(frozen=True)
class Declared:
    """One baseline, as baselines.py gives it."""

    function: Callable[[Any, Inputs], Inputs]
    copies: int = 1  # At most this many run side by side, each on a core and a problem of its own.
    environment: Mapping[str, str] = field(default_factory=dict)


def declared(kernel: Kernel, problem: Problem) -> tuple[Script | None, dict[str, Declared]]:
    """The file is no part of the kernel's fingerprint, since it cannot change a variant's time."""
    if kernel.template is None or not (path := kernel.template.folder / "baselines.py").exists():
        return None, {}
    script = Script(path, read_text(path), ["baselines"])
    with script.blame("baselines()"):
        given = dict(script.module.baselines(ScriptWorkload(kernel).job(problem)))
        return script, {str(name): Declared(one) if callable(one) else Declared(**one) for name, one in given.items()}


class Runner:
    """Sizes, times and checks one baseline."""

    def __init__(self, kernel: Kernel, problem: Problem, name: str) -> None:
        script, baselines = declared(kernel, problem)
        assert script is not None
        self._script, self._function, self._name = script, baselines[name].function, name
        self._workload, self._whole = ScriptWorkload(kernel), problem

    def choose_size(self) -> Problem:
        """The whole problem, or a smaller one that takes long enough to time."""
        kernel, unit, sizes = self._workload.kernel, self._workload.unit, [self._whole]
        while (half := self._workload.shrunk(sizes[-1])) != sizes[-1] and unit(half) == unit(self._whole):
            sizes.append(half)
        for size in reversed(sizes):
            self.prepare(size)
            footprint = sum(kernel.bytes_of(argument, size) for argument in kernel.buffers)
            if self.repeat(0)[1] > _LONG_ENOUGH_S or footprint >= _LARGE_ENOUGH_BYTES:
                break
        return size

    def prepare(self, problem: Problem) -> None:
        self._case = self._workload.case(problem, np.random.default_rng(0))
        self.repeat(0)

    def repeat(self, seconds: float) -> tuple[int, float]:
        """Calls it once, and then until `seconds` have passed. Returns the calls and their seconds."""
        job, calls, start = self._workload.job(self._case.problem), 0, time.perf_counter()
        with self._script.blame(f"the baseline {self._name!r}"):
            while calls == 0 or time.perf_counter() - start < seconds:
                try:
                    self._outputs = self._function(job, self._case.inputs)
                except OSError as error:
                    raise Unavailable(str(error)) from error
                calls += 1
        return calls, time.perf_counter() - start

    def check(self) -> None:
        with self._script.blame(f"reading the result of the baseline {self._name!r}"):
            if wrong := self._case.first_wrong(self._outputs):
                raise BadInput(f"The baseline {self._name!r} in baselines.py gives a wrong {wrong!r}.")
