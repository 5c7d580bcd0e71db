"""Timing a template's CPU baselines, each in fresh processes so that it can have its own environment."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, Self

from tuner.compile.cores import usable_cores
from tuner.measure.cpu import host
from tuner.measure.cpu.runner import Unavailable, can_be_small
from tuner.model.baselines import BaselineFunction
from tuner.model.problem import Problem
from tuner.model.workload import Workload
from tuner.process import Worker, WorkerDied, WorkerTimedOut, time_limit
from tuner.store.records import Baseline

_TIMEOUT_S = 300.0  # Leaves room for the reference of a whole problem on one slow core.
_MOST_COPIES = 256  # Each is a process with inputs of its own.
_MOST_AHEAD = 2  # Processes for each core that may hold their inputs at once.
_DELAY_S = 3.0  # ncu's program first computes its reference on all cores, and then needs only one.


class CpuBaselines:
    """Where their inputs are small, all get ready at once, in the background and after a delay. Each is timed alone."""

    def __init__(self, workload: Workload, problem: Problem, wanted: Mapping[str, BaselineFunction]) -> None:
        self._workload, self._problem, self._wanted = workload, problem, wanted
        self._started = dict[str, _Copies]()
        processes = sum(map(_copies_of, wanted.values()))
        together = 0 < processes <= _MOST_AHEAD * usable_cores() and can_be_small(workload, problem)
        self._ahead, self._timer = list(wanted) if together else [], threading.Timer(_DELAY_S, self._start_ahead)

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_timer()
        for copies in self._started.values():
            copies.close()

    def _stop_timer(self) -> None:
        self._timer.cancel()
        self._timer.join()

    def _start_ahead(self) -> None:
        while self._ahead:
            self._start(self._ahead.pop(0))

    def _start(self, name: str) -> None:
        self._started[name] = _Copies(self._workload, self._problem, name, self._wanted[name])

    def time(self, name: str, run: int) -> Baseline:
        self._stop_timer()
        self._start_ahead()
        if name not in self._started:
            self._start(name)
        wait([copies.size for copies in self._started.values()])
        try:
            return self._started[name].time(run)
        except (Unavailable, WorkerDied, WorkerTimedOut) as error:
            return Baseline(name, host.cpu_name(), reason=str(error), run=run)
        finally:
            self._started.pop(name).close()


def _copies_of(baseline: BaselineFunction) -> int:
    return max(1, min(baseline.copies, usable_cores(), _MOST_COPIES))


class _Copies:
    """One baseline's processes. `size` is done when they have their inputs."""

    def __init__(self, workload: Workload, problem: Problem, name: str, baseline: BaselineFunction) -> None:
        self._workload, self._name, self._workers = workload, name, list[Worker]()
        with ExitStack() as stack:
            self._threads = stack.enter_context(ThreadPoolExecutor(_copies_of(baseline) + 1))
            for _ in range(_copies_of(baseline)):
                worker = Worker(
                    "tuner.measure.cpu.runner:Runner", workload, problem, name, environment=baseline.environment
                )
                stack.callback(worker.close)
                self._workers.append(worker)
            self.size: Future[Problem] = self._threads.submit(self._prepare)
            self.close = stack.pop_all().close

    def _together(self, method: str, *arguments: object) -> list[Any]:
        return list(self._threads.map(lambda one: one.call(method, *arguments, timeout=_TIMEOUT_S), self._workers))

    def _prepare(self) -> Problem:
        size: Problem = self._workers[0].call("choose_size", timeout=_TIMEOUT_S)
        self._together("prepare", size)
        return size

    def time(self, run: int) -> Baseline:
        size, copies = self.size.result(), len(self._workers)
        before, start = host.read_energy(), time.monotonic()
        counts = self._together("repeat", time_limit("TUNER_ENERGY_WINDOW", 1.0) / 2)
        watts = host.watts(before, host.read_energy(), time.monotonic() - start)
        self._together("check")
        rate, label = sum(calls / seconds for calls, seconds in counts), size.label(self._workload.kernel.dimensions)
        throughput = self._workload.work(size) * rate
        return Baseline(self._name, host.cpu_name(), copies, label, throughput, 1e9 * copies / rate, watts, run=run)
