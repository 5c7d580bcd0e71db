"""When a GPU was busy: the union of intervals that come only roughly in order, and time in bins."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

BINS = 200  # About five pixels each, on a report's page.
_MOST_PENDING = 2**18  # Intervals that wait for a chunk that may overlap them.

Times = NDArray[np.int64]
Intervals = tuple[Times, Times]  # Starts and ends.


class TimeBins:
    """How much of each of a span's equal parts some intervals cover, for several lanes."""

    def __init__(self, start: int, end: int, lanes: int) -> None:
        self._start = start
        self._width = max(end - start, 1) / BINS
        self._parts = np.zeros(lanes * BINS)  # Of a bin, from a start or an end in it to its own end.
        self._steps = np.zeros(lanes * BINS)  # Starts less ends.

    def add(self, intervals: Intervals, lanes: NDArray[np.intp] | int) -> None:
        for times, sign in zip(intervals, (1, -1), strict=True):
            position = (times - self._start) / self._width
            bins = position.astype(np.intp).clip(max=BINS - 1)
            self._parts += sign * np.bincount(lanes * BINS + bins, bins + 1 - position, len(self._parts))
            self._steps += sign * np.bincount(lanes * BINS + bins, minlength=len(self._steps))

    def shares(self, lane: int) -> tuple[float, ...]:
        """Where a lane's intervals overlap, they count up to the whole bin."""
        own = slice(lane * BINS, (lane + 1) * BINS)
        running_at_start = np.cumsum(self._steps[own]) - self._steps[own]
        shares = (running_at_start + self._parts[own]).clip(0, 1)
        return tuple(float(f"{share:.3g}") for share in shares.round(9))


def union(read: Callable[[int], Intervals], extents: Mapping[int, tuple[int, int]]) -> Iterator[Intervals]:
    """Of all chunks' intervals, in parts that do not overlap. `extents` has each chunk's first start and last end.

    Chunks are read by their first start, so what ends before the next one's is final. If too much has to wait, all
    beyond a horizon is left for another pass.
    """
    done = min(start for start, _ in extents.values())
    last = max(end for _, end in extents.values())
    while done < last:
        horizon = last
        starts = ends = np.empty(0, np.int64)
        for first, chunk in sorted((start, chunk) for chunk, (start, end) in extents.items() if end > done):
            if first >= horizon:
                break
            final = np.searchsorted(ends, first)
            yield starts[:final], ends[:final]
            new_starts, new_ends = read(chunk)
            starts, ends = _merged(
                np.concatenate([starts[final:], new_starts.clip(done, horizon)]),
                np.concatenate([ends[final:], new_ends.clip(done, horizon)]),
            )
            if len(starts) > _MOST_PENDING:
                horizon = int(starts[_MOST_PENDING])
                starts, ends = starts[:_MOST_PENDING], ends[:_MOST_PENDING]
        yield starts, ends
        done = horizon


def _merged(starts: Times, ends: Times) -> Intervals:
    """In order, with a gap between each two. Starts and ends can be sorted apart, which leaves the union as it is."""
    has_length = ends > starts
    starts = np.sort(starts[has_length], kind="stable")
    ends = np.sort(ends[has_length], kind="stable")
    gaps = np.flatnonzero(starts[1:] > ends[:-1])
    return np.concatenate([starts[:1], starts[gaps + 1]]), np.concatenate([ends[gaps], ends[-1:]])
