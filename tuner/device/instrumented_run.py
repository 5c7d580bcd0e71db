"""What can be learnt of a variant's launches with no hardware counter."""

import math
import statistics
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tuner.compile.program import COUNT_COPIES, COUNTS
from tuner.device.device_case import DeviceCase
from tuner.device.loaded import LoadedVariant
from tuner.device.timer import CallTimer
from tuner.model.problem import Problem

_COUNTS_A_ROW = 4  # Requests, active lanes, cost and ideal cost.
_MOST_COPIED = 512 * 2**20  # A longer copy is no faster.
_COPIES_TIMED = 9

Counts = NDArray[np.uint64]


@dataclass(frozen=True)
class LaunchShape:
    """One launch of a call, as the driver is given it."""

    entry: str
    blocks: int
    threads: int
    dynamic_shared: int
    resident_blocks: int  # On one SM.


def launch_shapes(loaded: LoadedVariant, problem: Problem) -> list[LaunchShape]:
    launches = zip(loaded.plan.launches, loaded.at(problem), loaded.residents_at(problem), strict=True)
    return [
        LaunchShape(planned.entry, math.prod(sized.grid), planned.threads, sized.shared_bytes, resident)
        for planned, sized, resident in launches
    ]


def counts_by_launch(case: DeviceCase, instrumented: LoadedVariant) -> list[Counts]:
    """Makes one call, and raises Failure unless its answer is right."""
    address, size = instrumented.variable(COUNTS)
    totals = list[Counts]()

    def read() -> None:
        table = np.frombuffer(case.checker.device.download(address, size), np.uint64)
        totals.append(table.reshape(-1, COUNT_COPIES, _COUNTS_A_ROW).sum(axis=1))

    read()
    case.check(instrumented, after_each_launch=read)
    return list(np.diff(totals, axis=0))[-len(instrumented.plan.launches) :]  # Those before them fill scratch.


def copy_speed(case: DeviceCase, timer: CallTimer, moved_bytes: int) -> float:
    """Bytes read and written a second, by a plain copy that moves as many and is timed as the variants are."""
    checker = case.checker
    size = max(min(moved_bytes // 2, _MOST_COPIED, checker.device.free_memory() // 4), 1)
    to, source = checker.allocate(size), checker.allocate(size)
    try:
        with timer.repeating([checker.restoring(to, source)]) as copy:
            timer.warm_up([copy], timer.time)
            return 2e9 * size / statistics.median(timer.time([copy] * _COPIES_TIMED))
    finally:
        for buffer in (to, source):
            checker.device.release(buffer.base)
