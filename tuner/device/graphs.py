"""Timing a short call as its share of many in a CUDA graph."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tuner.device.interface import Device, Launch, Queued, Timed

_MOST_CALLS = 50  # The events and the graph's own start then add about 0.1 us to each.
_LONGEST_GRAPH_NS = 5e6  # A slow variant gets fewer calls. It is far from the best anyway.
_RESET_SAMPLES = 15

Timer = Callable[[Sequence[Timed]], list[float]]


@dataclass(frozen=True)
class RepeatedCall:
    """What to put between two events, and how many calls that is."""

    timed: Timed
    calls: int = 1
    resets_ns: float = 0.0  # Of the launches between those calls, which are not the variant's.

    def call_ns(self, between_events: float) -> float:
        return (between_events - self.resets_ns) / self.calls


class GraphMaker:
    """Makes graphs of calls. What the resets between them take is measured once, so all variants lose the same."""

    def __init__(self, device: Device, timer: Timer) -> None:
        self._device, self._timer = device, timer
        self._resets_ns = dict[tuple[int, tuple[Launch, ...]], float]()

    @contextmanager
    def repeating(self, call: Sequence[Queued], once_ns: float, resets: Sequence[Launch]) -> Iterator[RepeatedCall]:
        """`once_ns` is about what one call takes."""
        calls = max(1, min(_MOST_CALLS, int(_LONGEST_GRAPH_NS / max(once_ns, 1))))
        if (key := (calls, tuple(resets))) not in self._resets_ns:
            self._resets_ns[key] = self._time_alone(list(resets) * (calls - 1))
        with self._device.graph([*call, *[*resets, *call] * (calls - 1)]) as graph:
            yield RepeatedCall(graph, calls, self._resets_ns[key])

    def _time_alone(self, resets: Sequence[Launch]) -> float:
        if not resets:
            return 0.0
        with self._device.graph(resets) as graph:
            return statistics.median(self._timer([graph] * _RESET_SAMPLES))
