"""The same job on the CPU, by the functions of a template's baselines.py."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.errors import BadInput
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Problem
from tuner.spec.script import Script
from tuner.spec.sources import read_text
from tuner.spec.workload import Inputs, Workload

_LONG_ENOUGH_NS = 0.1e9
_SAMPLES = 5


@dataclass(frozen=True)
class CpuTiming:
    name: str
    problem: Problem  # The one asked for, or a smaller one if that would take long.
    time_ns: float
    throughput: float


class Baselines:
    """The file is no part of the kernel's fingerprint, since it cannot change a variant's time."""

    def __init__(self, kernel: Kernel) -> None:
        self._workload, path = Workload(kernel), kernel.folder / "baselines.py"
        self._script = Script(path, read_text(path), "tuner_baselines", ["baselines"]) if path.exists() else None

    def time(self, problem: Problem, seed: int) -> Iterator[CpuTiming]:
        if (script := self._script) is None:
            return
        with script.blame("baselines()"):
            functions = dict(script.module.baselines(self._workload.job(problem)))
        for name, function in functions.items():
            with script.blame(f"the baseline {name!r}"):
                timing = self._time_one(str(name), function, problem, np.random.default_rng(seed))
            yield timing

    def _time_one(
        self, name: str, function: Callable[[Any, Inputs], Inputs], problem: Problem, rng: np.random.Generator
    ) -> CpuTiming:
        def run(size: Problem, inputs: Inputs) -> tuple[Inputs, int]:
            job, start = self._workload.job(size), time.perf_counter_ns()
            return function(job, inputs), max(time.perf_counter_ns() - start, 1)

        for size in reversed(self._halvings(problem)):
            inputs = self._workload.inputs(size, rng)
            outputs, first_ns = run(size, inputs)
            if first_ns > _LONG_ENOUGH_NS:
                break
        self._check(name, size, inputs, outputs)
        median = statistics.median(run(size, inputs)[1] for _ in range(_SAMPLES))
        return CpuTiming(name, size, median, self._workload.work(size) * 1e9 / median)

    def _halvings(self, problem: Problem) -> list[Problem]:
        """`problem` and ever smaller ones, as far as their speeds have the same unit."""
        workload, sizes = self._workload, [problem]
        while (half := workload.kernel.shrunk(sizes[-1])) != sizes[-1] and workload.unit(half) == workload.unit(
            problem
        ):
            sizes.append(half)
        return sizes

    def _check(self, name: str, problem: Problem, inputs: Inputs, outputs: Inputs) -> None:
        for argument, offset, right in self._workload.expected(problem, inputs):
            got = self._workload.raw(argument, outputs[argument.name])[offset : offset + right.size]
            if argument.code in "fd" and got.size == right.size:
                same = np.allclose(got.view(argument.code), right.view(argument.code), argument.rtol, argument.atol)
            else:
                same = np.array_equal(got, right)
            if not same:
                raise BadInput(f"The baseline {name!r} in baselines.py gives a wrong {argument.name!r}.")
