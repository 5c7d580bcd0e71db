"""One copy of one baseline, in a process of its own."""

import time
from contextlib import suppress
from itertools import takewhile

import numpy as np

from tuner.errors import BadInput, TunerError
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.workload import Workload, halvings

_LONG_ENOUGH_S = 0.02  # The cost of a call from Python is then lost in it.
_LARGE_ENOUGH_BYTES = 64 * 2**20  # Past a core's share of the caches, so a larger problem runs no differently.


class Unavailable(TunerError):
    """This machine lacks what the baseline needs."""


def _sizes(workload: Workload, whole: Problem) -> list[Problem]:
    """Smallest first: those whose speed is in the same unit."""
    halved = halvings(workload, whole, lambda _: False)
    return list(takewhile(lambda one: workload.unit(one) == workload.unit(whole), halved))[::-1]


def _is_large(kernel: Kernel, problem: Problem) -> bool:
    return sum(kernel.bytes_of(argument, problem) for argument in kernel.buffers) >= _LARGE_ENOUGH_BYTES


def can_be_small(workload: Workload, problem: Problem) -> bool:
    """Whether a baseline gets by with little memory."""
    with suppress(BadInput):  # The baseline meets the mistake again, and reports it.
        return not _is_large(workload.kernel, _sizes(workload, problem)[0])
    return False


class Runner:
    """Sizes, times and checks one baseline."""

    def __init__(self, workload: Workload, problem: Problem, name: str) -> None:
        baseline = workload.baselines(problem)[name]
        self._baseline, self._name = baseline, name
        self._workload, self._whole = workload, problem

    def choose_size(self) -> Problem:
        """The whole problem, or a smaller one that takes long enough to time."""
        for size in _sizes(self._workload, self._whole):
            self.prepare(size)
            if self.repeat(0)[1] > _LONG_ENOUGH_S or _is_large(self._workload.kernel, size):
                break
        return size

    def prepare(self, problem: Problem) -> None:
        self._case = self._workload.case(problem, np.random.default_rng(0))
        self.repeat(0)

    def repeat(self, seconds: float) -> tuple[int, float]:
        """Calls it once, and then until `seconds` have passed. Returns the calls and their seconds."""
        job, calls, start = self._baseline.job(self._case.problem), 0, time.perf_counter()
        with self._baseline.blame(f"the baseline {self._name!r}"):
            while calls == 0 or time.perf_counter() - start < seconds:
                try:
                    self._outputs = self._baseline.function(job, self._case.inputs)
                except (OSError, ImportError) as error:
                    raise Unavailable(str(error)) from error
                calls += 1
        return calls, time.perf_counter() - start

    def check(self) -> None:
        with self._baseline.blame(f"reading the result of the baseline {self._name!r}"):
            if wrong := self._case.first_wrong(self._outputs):
                raise BadInput(f"The baseline {self._name!r} in baselines.py gives a wrong {wrong!r}.")
