"""Timing a whole problem from pinned host memory to pinned host memory, beside plain copies of the same bytes."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import cycle

import numpy as np

from tuner.errors import TunerError
from tuner.model.problem import Problem
from tuner.runtime.chunks import Chunks, Lane, Pace, same_bytes, stream_of, view
from tuner.runtime.launcher import Launcher
from tuner.runtime.memory import pin

_SAMPLES = 3  # The fewest with a median that ignores an outlier. Each moves the whole problem.
_COPY_CHUNKS = (16 * 2**20, 64 * 2**20, 2**62)  # Plain copies get their best of these.


class TransferBenchmark:
    """Use it inside `device.current()`. What it allocates goes with `stack`."""

    def __init__(self, launcher: Launcher, problem: Problem, seed: int, stack: ExitStack) -> None:
        self._launcher, self._device, self._problem = launcher, launcher.device, problem
        stream, kernel, workload = stream_of(launcher.kernel), launcher.kernel, launcher.host_side.workload
        self._dimensions = {name: value for name, value in problem.items if name != stream.dimension}
        self._sizes = {array.name: kernel.bytes_of(array, problem) for array in (stream.input, stream.output)}
        in_bytes, out_bytes = self._sizes.values()
        self._source = pin(self._device, in_bytes, stack)
        self._to = pin(self._device, out_bytes, stack)
        self._output = np.frombuffer(view(self._to, out_bytes), np.uint8)
        case = workload.case(problem, np.random.default_rng(seed))
        np.frombuffer(view(self._source, in_bytes), np.uint8)[:] = case.given(stream.input)
        self._values = {a.name: case.inputs[a.name] for a in kernel.given_on_host}
        self._time(Pace(), 0)
        if case.first_wrong({stream.output.name: self._output.view(stream.output.type.numpy())}):
            raise TunerError(
                f"{kernel.name} gives a wrong answer in chunks. Check its [stream] and `advance` functions."
            )
        self._right = self._output.copy()

    def time(self, pace: Pace) -> float:
        """Nanoseconds, once the output has been found to equal that which was checked against the reference."""
        self._output.fill(0xA5)
        median = self._time(pace, _SAMPLES)
        if not same_bytes(self._output.data, self._right.data):
            raise TunerError(f"{self._launcher.kernel.name} gives another answer with {pace}.")
        return median

    def time_duplex(self) -> float:
        (up, up_size), (down, down_size) = self._sizes.items()
        with ExitStack() as stack:
            lanes = Lane(self._device, {up: up_size}, stack), Lane(self._device, {down: down_size}, stack)

            def copy(chunk: int) -> None:
                for at in range(0, max(up_size, down_size), chunk):
                    upward, downward = (max(min(chunk, size - at), 0) for size in (up_size, down_size))
                    self._device.copy(lanes[0].addresses[up] + at, self._source + at, upward, lanes[0].stream)
                    self._device.copy(self._to + at, lanes[1].addresses[down] + at, downward, lanes[1].stream)
                for lane in lanes:
                    self._device.wait(lane.stream)

            return min(_median_ns(partial(copy, chunk), _SAMPLES) for chunk in _COPY_CHUNKS)

    def _time(self, pace: Pace, samples: int) -> float:
        chunks = Chunks(self._launcher, self._dimensions, pace.chunk_bytes)
        total = next(iter(self._sizes.values()))
        with ExitStack() as stack:
            lanes = [Lane(self._device, chunks.full.sizes, stack) for _ in range(pace.streams)]

            def send_all() -> None:
                values = self._values
                for (number, at), lane in zip(enumerate(range(0, total, chunks.in_bytes)), cycle(lanes), strict=False):
                    plan = chunks.plan(min(chunks.in_bytes, total - at))
                    chunks.send(lane, plan, values, self._source + at, self._to + number * chunks.out_bytes)
                    values = chunks.following(plan, values, self._source + at)
                for lane in lanes:
                    self._device.wait(lane.stream)

            return _median_ns(send_all, samples)


def _median_ns(job: Callable[[], None], samples: int) -> float:
    """By the host's clock, after one run to warm up."""
    times = []
    for _ in range(1 + samples):
        start = time.perf_counter_ns()
        job()
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times[1:] or times)
