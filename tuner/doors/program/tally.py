"""From a program's records to totals. They are read a chunk at a time, and more than once, so memory stays flat."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tuner.doors.program.activity import Activity, durations
from tuner.doors.program.names import readable_names
from tuner.doors.program.records import COPY, FILL, KERNEL, Records, WatchedProcess
from tuner.doors.program.shapes import MainShapes, ShapeTotals
from tuner.doors.program.timeline import Intervals, TimeBins, union
from tuner.store.survey import GpuUse, Lane, MemoryOperations, SurveyedKernel

_KERNEL_LANES = 8  # The rest share one.
_ANY_WORK = 0  # A timeline's first lane.
_IN_AND_OUT, _ON_THE_DEVICE = ("host to device", "device to host"), "device to device"
# By CUpti_ActivityMemcpyKind. CUDA arrays are the device's memory too.
_DIRECTIONS = dict(enumerate([*_IN_AND_OUT * 2, *[_ON_THE_DEVICE] * 4, "host to host", "peer to peer"], 1))


class Tally:
    """One reading gives the totals, and tells later ones which shapes matter and where each chunk lies in time."""

    def __init__(self, processes: Sequence[WatchedProcess]) -> None:
        self._activity = Activity(processes)
        self._main_shapes = MainShapes()
        self._totals = defaultdict[tuple[int, int], NDArray[np.int64]](lambda: np.zeros(3, np.int64))
        self._extents = defaultdict[int, dict[int, tuple[int, int]]](dict)  # By GPU, and then by chunk.
        for index, records in enumerate(self._activity):
            self._main_shapes.add(records.compress(records["kind"] == KERNEL))
            self._add_totals(records)
            for gpu in np.unique(records["device"]).tolist():
                starts, ends = _intervals(records, gpu)
                self._extents[gpu][index] = int(starts.min()), int(ends.max())
        extents = [extent for own in self._extents.values() for extent in own.values()]
        self._start = min((start for start, _ in extents), default=0)
        self.span_ns = max((end for _, end in extents), default=0) - self._start
        symbols = self._activity.symbols
        self._by_time = sorted(range(len(symbols)), key=lambda name: (-self._totals[KERNEL, name][2], symbols[name]))
        self._names = readable_names(symbols)

    def _add_totals(self, records: Records) -> None:
        """A count, bytes and time, by a record's kind and name."""
        groups, inverse = np.unique(records["kind"].astype(np.int64) << 32 | records["name"], return_inverse=True)
        sums = [np.bincount(inverse, weights) for weights in (None, records["bytes"], durations(records))]
        for group, totals in zip(groups.tolist(), np.array(sums, np.int64).T, strict=True):
            self._totals[divmod(group, 2**32)] += totals

    def kernels(self) -> tuple[SurveyedKernel, ...]:
        if not self._by_time:
            return ()
        shape_totals = ShapeTotals(self._main_shapes)
        for records in self._activity:
            shape_totals.add(records.compress(records["kind"] == KERNEL))
        shapes = shape_totals.by_kernel(self._activity.gpus)
        all_time = sum(int(self._totals[KERNEL, name][2]) for name in self._by_time)
        symbols = self._activity.symbols
        kernels = []
        for name in self._by_time:
            launches, _, time_ns = self._totals[KERNEL, name].tolist()
            share = time_ns / all_time if all_time else 0.0
            kernels.append(
                SurveyedKernel(self._names[name], symbols[name], launches, time_ns, share, tuple(shapes[name]))
            )
        return tuple(kernels)

    def copies(self) -> tuple[MemoryOperations, ...]:
        by_direction = defaultdict[str, list[NDArray[np.int64]]](list)
        for (kind, name), totals in self._totals.items():
            if kind == COPY:
                by_direction[_DIRECTIONS.get(name, "unknown")].append(totals)
        copies = (_operations(direction, np.sum(totals, axis=0)) for direction, totals in by_direction.items())
        return tuple(sorted(copies, key=lambda copy: -copy.time_ns))

    def fills(self) -> MemoryOperations | None:
        return _operations("fill", self._totals[FILL, 0]) if (FILL, 0) in self._totals else None

    def gpus(self) -> tuple[GpuUse, ...]:
        return tuple(map(self._use_of, self._extents))

    def _use_of(self, gpu: int) -> GpuUse:
        leaders = self._by_time[:_KERNEL_LANES]
        names = ["Any work", *(self._names[name] for name in leaders), "Other kernels", "Copies", "Fills"]
        others, copies, fills = range(len(names) - 3, len(names))
        lane_of_kernel = np.full(len(self._by_time) + 1, others)
        lane_of_kernel[leaders] = range(1, 1 + len(leaders))
        bins = TimeBins(self._start, self._start + self.span_ns, len(names))
        extents = self._extents[gpu]
        binned = set[int]()

        def read(chunk: int) -> Intervals:
            records = self._activity.chunk(chunk)
            intervals = _intervals(records, gpu)
            if chunk not in binned:
                binned.add(chunk)
                kinds = records["kind"]
                lanes = np.where(kinds == COPY, copies, fills)
                lanes[kinds == KERNEL] = lane_of_kernel[records["name"][kinds == KERNEL]]
                bins.add(intervals, lanes[records["device"] == gpu])
            return intervals

        busy_ns = 0
        for starts, ends in union(read, extents):
            busy_ns += int((ends - starts).sum())
            bins.add((starts, ends), _ANY_WORK)
        span_ns = max(end for _, end in extents.values()) - min(start for start, _ in extents.values())
        timeline = (Lane(name, bins.shares(lane)) for lane, name in enumerate(names))
        watched = self._activity.gpus[gpu]
        used = tuple(lane for lane in timeline if any(lane.shares))
        return GpuUse(watched.name, watched.uuid, span_ns, span_ns - busy_ns, used)


def _intervals(records: Records, gpu: int) -> Intervals:
    own = records["device"] == gpu
    return records["start"][own].astype(np.int64), records["end"][own].astype(np.int64)


def _operations(direction: str, totals: NDArray[np.int64]) -> MemoryOperations:
    count, size, time_ns = totals.tolist()
    return MemoryOperations(direction, count, size, time_ns, size * 1e9 / time_ns if time_ns else None)
