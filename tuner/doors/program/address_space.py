"""A paused program's allocations, and the pointers into them that parameters and memory hold."""

from bisect import bisect_right
from collections.abc import Iterable

import numpy as np

from tuner.doors.program.description import Unreplayable
from tuner.doors.program.paused_launch import Allocation, PausedLaunch
from tuner.doors.program.records import WatchedProcess
from tuner.model.parameter import POINTER_BYTES

_ADDRESSES = range(2**20, 2**57)  # Any other word is a plain number.
# Where a word lies, in bytes, and the start of the allocation that it points into.
FOUND = np.dtype([("offset", "<u8"), ("start", "<u8")])
Found = np.ndarray[tuple[int], np.dtype[np.void]]


class AddressSpace:
    """Any word that lies in an allocation, or just at its end, is taken for a pointer."""

    def __init__(self, launch: PausedLaunch, process: WatchedProcess) -> None:
        self._launch = launch
        plain = self._still_there(process.allocated)
        self._known = {one.start: one for one in (*plain, *_joined(self._still_there(process.mapped)))}

    def _still_there(self, addresses: Iterable[int]) -> list[Allocation]:
        found = set(map(self._launch.allocation_at, addresses))
        return sorted(one for one in found if one and not one.place)

    def allocation(self, start: int) -> Allocation:
        return self._known[start]

    def in_parameter(self, data: bytes) -> Found:
        """The driver is asked about each word, so this also knows memory that is not the GPU's own."""
        for word in map(int, _words(data)):
            if word in _ADDRESSES and self._around(word) is None and (found := self._launch.allocation_at(word)):
                if found.place:
                    raise Unreplayable(f"it is given a pointer to {found.place}")
                self._known[found.start] = found
        return self.in_memory(data)

    def _around(self, address: int) -> Allocation | None:
        starts = sorted(self._known)
        before = bisect_right(starts, address)
        nearest = self._known[starts[before - 1]] if before else None
        return nearest if nearest and address < nearest.stop else None

    def in_memory(self, data: bytes, offset: int = 0) -> Found:
        """`offset` is that of `data` in its array. Safe from several threads."""
        if not self._known:
            return np.empty(0, FOUND)
        starts, stops = np.array(sorted((one.start, one.stop) for one in self._known.values()), np.uint64).T
        words = _words(data)
        places = np.flatnonzero(words - starts[0] <= stops.max() - starts[0])
        nearest = np.searchsorted(starts, words[places], side="right") - 1
        inside = words[places] <= stops[nearest]
        found = np.empty(np.count_nonzero(inside), FOUND)
        found["offset"] = offset + POINTER_BYTES * places[inside]
        found["start"] = starts[nearest[inside]]
        return found


def _words(data: bytes) -> np.ndarray[tuple[int], np.dtype[np.uint64]]:
    return np.frombuffer(data, np.uint64, len(data) // POINTER_BYTES)


def _joined(parts: Iterable[Allocation]) -> list[Allocation]:
    """An array may lie across parts of virtual memory that were mapped one after another."""
    joined = list[Allocation]()
    for part in parts:
        if joined and joined[-1].stop == part.start:
            joined[-1] = joined[-1]._replace(size=joined[-1].size + part.size)
        else:
            joined.append(part)
    return joined
