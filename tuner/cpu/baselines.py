"""Timing a template's CPU baselines, each in fresh processes so that it can have its own environment."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from tuner.cpu import host
from tuner.cpu.runner import Unavailable
from tuner.jit.cores import usable_cores
from tuner.process import Worker, WorkerDied, WorkerTimedOut, time_limit
from tuner.spec.baselines import Declared
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Problem
from tuner.spec.script_workload import ScriptWorkload
from tuner.store.records import Baseline

_TIMEOUT_S = 300.0  # Leaves room for the reference of a whole problem on one slow core.
_MOST_COPIES = 256  # Each is a process with inputs of its own.


def time_on_cpu(kernel: Kernel, problem: Problem, name: str, baseline: Declared, run: int) -> Baseline:
    try:
        return _time(kernel, problem, name, baseline, run)
    except (Unavailable, WorkerDied, WorkerTimedOut) as error:
        return Baseline(name, host.cpu_name(), reason=str(error), run=run)


def _time(kernel: Kernel, problem: Problem, name: str, baseline: Declared, run: int) -> Baseline:
    copies = max(1, min(baseline.copies, usable_cores(), _MOST_COPIES))
    with ThreadPoolExecutor(copies) as threads, ExitStack() as stack:
        workers = []
        for _ in range(copies):
            workers.append(Worker("tuner.cpu.runner:Runner", kernel, problem, name, environment=baseline.environment))
            stack.callback(workers[-1].close)

        def together(method: str, *arguments: object) -> list[Any]:
            return list(threads.map(lambda worker: worker.call(method, *arguments, timeout=_TIMEOUT_S), workers))

        size = workers[0].call("choose_size", timeout=_TIMEOUT_S)
        together("prepare", size)
        before, start = host.read_energy(), time.monotonic()
        counts = together("repeat", time_limit("TUNER_ENERGY_WINDOW", 1.0) / 2)
        watts = host.watts(before, host.read_energy(), time.monotonic() - start)
        together("check")
    rates = [calls / seconds for calls, seconds in counts]
    throughput, time_ns = ScriptWorkload(kernel).work(size) * sum(rates), 1e9 * copies / sum(rates)
    return Baseline(name, host.cpu_name(), copies, size.label(kernel.dimensions), throughput, time_ns, watts, run=run)
