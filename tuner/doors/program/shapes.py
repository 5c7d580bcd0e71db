"""Totals for each shape of each kernel, in memory that does not grow with the launches."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.compile.arch import ARCHITECTURES
from tuner.doors.program.activity import durations
from tuner.doors.program.records import RECORD, Records, WatchedGpu
from tuner.profile.metrics import Counters
from tuner.store.survey import LaunchShape

MOST_SHAPES = 5000  # Besides each kernel's main one. A grid that follows the data may differ at every launch.
_SAMPLES = 200_000  # Times kept for all the medians together.
_MOST_SAMPLES = 4096  # Of one shape. Their median is then within about 1% of the middle rank.
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio.


class MainShapes:
    """Finds the shapes that take the most time. Its totals miss what a shape took before it was last dropped."""

    def __init__(self) -> None:
        self.keys = np.empty(0, np.uint64)  # Sorted.
        self.examples: Records = np.empty(0, RECORD)
        self.launches: NDArray[Any] = np.empty(0)
        self._time_ns: NDArray[Any] = np.empty(0)

    def add(self, launches: Records) -> None:
        keys, first, inverse = np.unique(np.concatenate([self.keys, _keys(launches)]), True, True)
        is_new = first >= len(self.keys)
        examples = np.empty(len(keys), RECORD)
        examples[~is_new] = self.examples
        examples[is_new] = launches.take(first[is_new] - len(self.keys))
        counts = np.bincount(inverse, np.concatenate([self.launches, np.ones(len(launches))]))
        time_ns = np.bincount(inverse, np.concatenate([self._time_ns, durations(launches)]))
        by_time = np.argsort(-time_ns, kind="stable")
        _, main_of_each_kernel = np.unique(examples["name"][by_time], return_index=True)
        kept = np.union1d(by_time[:MOST_SHAPES], by_time[main_of_each_kernel])
        self.keys = keys[kept]
        self.examples = examples[kept]
        self.launches = counts[kept]
        self._time_ns = time_ns[kept]


class ShapeTotals:
    """Exact totals of the main shapes, from a second reading of the same launches."""

    def __init__(self, main: MainShapes) -> None:
        self._main = main
        self._totals = np.zeros((3, len(main.keys)), np.int64)  # Launches, those in graphs, and time.
        self._quota = min(_MOST_SAMPLES, max(_SAMPLES // max(len(main.keys), 1), 40))
        self._random = np.random.default_rng(0)  # Every nth launch could fall in step with the program's loop.
        self._sampled_shapes = list[NDArray[np.intp]]()
        self._sampled_times = list[NDArray[np.int64]]()

    def add(self, launches: Records) -> None:
        keys = _keys(launches)
        shape = np.searchsorted(self._main.keys, keys).clip(max=len(self._main.keys) - 1)
        is_main = self._main.keys[shape] == keys
        shape = shape[is_main]
        time_ns = durations(launches)[is_main]
        for totals, weights in zip(self._totals, (None, launches["in_graph"][is_main], time_ns), strict=True):
            totals += np.bincount(shape, weights, len(totals)).astype(np.int64)
        is_sampled = self._random.random(len(shape)) * self._main.launches[shape] < self._quota
        self._sampled_shapes.append(shape[is_sampled])
        self._sampled_times.append(time_ns[is_sampled])

    def by_kernel(self, gpus: Sequence[WatchedGpu]) -> dict[int, list[LaunchShape]]:
        """Each kernel's by time."""
        medians = self._medians()
        shapes = defaultdict[int, list[LaunchShape]](list)
        for index in np.argsort(-self._totals[2], kind="stable"):
            example = self._main.examples[index]
            launches, in_graphs, time_ns = self._totals[:, index].tolist()
            shapes[int(example["name"])].append(
                LaunchShape(
                    tuple(example["grid"].tolist()), tuple(example["block"].tolist()), int(example["dynamic_shared"]),
                    launches, in_graphs, time_ns, float(medians[index]),
                    int(example["registers"]), int(example["static_shared"]),
                    *_occupancy(example, gpus[example["device"]]),
                )
            )  # fmt: skip
        return shapes

    def _medians(self) -> NDArray[np.float64]:
        shapes = np.concatenate(self._sampled_shapes)
        times = np.concatenate(self._sampled_times)
        times = times[np.lexsort((times, shapes))]
        counts = np.bincount(shapes, minlength=len(self._main.keys))
        first = np.cumsum(counts) - counts
        return np.asarray((times[first + (counts - 1) // 2] + times[first + counts // 2]) / 2)


def _keys(launches: Records) -> NDArray[np.uint64]:
    """A hash of the kernel and the shape, since NumPy sorts whole records a hundred times more slowly."""
    keys = np.zeros(len(launches), np.uint64)
    for column in (launches["name"], *launches["grid"].T, *launches["block"].T, launches["dynamic_shared"]):
        keys ^= column
        keys *= _MIXER
        keys ^= keys >> np.uint64(32)
    return keys


def _occupancy(launch: Records, gpu: WatchedGpu) -> tuple[float | None, str | None, float | None]:
    """With what limits it, and the waves."""
    arch = ARCHITECTURES.get(f"sm_{gpu.capability}")
    threads = math.prod(launch["block"].tolist())
    if arch is None or not threads:
        return None, None, None
    needs = threads, int(launch["registers"]), int(launch["static_shared"]) + int(launch["dynamic_shared"])
    limits = arch.block_limits(*needs)
    counters = Counters(
        "",
        limit_blocks=limits.blocks,
        limit_warps=limits.warps,
        limit_registers=limits.registers,
        limit_shared=limits.shared,
    )
    at_once = min(limits) * gpu.sm_count
    waves = math.prod(launch["grid"].tolist()) / at_once if at_once else None
    return arch.occupancy(*needs), counters.occupancy_limit, waves
