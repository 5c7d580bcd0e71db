"""Timing calls on the timed case: warming up, what runs before each, and by which method."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tuner.device.checks import WAIT_S
from tuner.device.device_case import DeviceCase
from tuner.device.interface import Call, Launch, Queued, Timed
from tuner.device.library_call import LibraryCall
from tuner.model.timing import TimingMethod
from tuner.process import time_limit

_FIRST_WARM_UP = 3  # Times as long as the later ones, since the clocks start from idle.
_COOLS_AFTER_S = 0.25  # After a longer pause the clocks may have dropped.
_BURST_LAUNCHES = 8  # Few, so that the card stays under its power limit.
_HEAD_START = 3  # Times what a library's call took the host once, since that varies.
_LONGEST_REST_S = 0.01  # Far below the pause after which the clocks may drop.
_MOST_CALLS = 50  # The events and the graph's own start then add about 0.1 us to each.
_LONGEST_GRAPH_NS = 5e6  # A slow variant gets fewer calls. It is far from the best anyway.
_RESET_SAMPLES = 15


@dataclass(frozen=True)
class RepeatedCall:
    """What to put between two events, and how many calls that is."""

    timed: Timed
    calls: int = 1
    resets_ns: float = 0.0  # Of the launches between those calls, which are not the variant's.

    def call_ns(self, between_events: float) -> float:
        return (between_events - self.resets_ns) / self.calls


class CallTimer:
    """Its times are nanoseconds a call. With `checked_last`, what the last checked variant left alone is not reset."""

    def __init__(self, case: DeviceCase, lead_in: Launch, busy_at: float | None = None) -> None:
        """`lead_in` runs before each timing, so that the host can queue ahead of the GPU."""
        self._case, self._lead_in, self._device = case, lead_in, case.checker.device
        self._warm_up_s = time_limit("TUNER_WARM_UP", 0.1)
        self.busy_at = busy_at  # When the GPU last ended a timing, of any case.
        self._resets_ns = dict[tuple[Launch, ...], float]()
        self.method = TimingMethod.EVENTS

    @contextmanager
    def repeating(self, call: Call | LibraryCall, checked_last: bool = False) -> Iterator[RepeatedCall]:
        """The call as the method times it: alone, or as its share of many in a CUDA graph."""
        if self.method is TimingMethod.EVENTS:
            yield RepeatedCall(call)
            return
        (once_ns,) = self._by_events([call], checked_last=checked_last)
        calls = max(1, min(_MOST_CALLS, int(_LONGEST_GRAPH_NS / max(once_ns, 1))))
        work: Sequence[Queued] = [call.queue_on] if isinstance(call, LibraryCall) else call
        resets = self._case.resets(checked_last)
        resets_ns = self._time_resets(tuple(resets * (calls - 1)))
        with self._device.graph([*work, *[*resets, *work] * (calls - 1)]) as graph:
            yield RepeatedCall(graph, calls, resets_ns)

    def _time_resets(self, resets: tuple[Launch, ...]) -> float:
        """In a graph of their own, and only once, so that all variants lose the same."""
        if resets and resets not in self._resets_ns:
            with self._device.graph(resets) as graph:
                self._resets_ns[resets] = statistics.median(self._by_events([graph] * _RESET_SAMPLES))
        return self._resets_ns.get(resets, 0.0)

    def time(self, calls: Sequence[RepeatedCall], host_s: float = 0.0, checked_last: bool = False) -> list[float]:
        between_events = self._by_events([call.timed for call in calls], host_s, checked_last)
        return list(map(RepeatedCall.call_ns, calls, between_events))

    def _by_events(self, calls: Sequence[Timed], host_s: float = 0.0, checked_last: bool = False) -> list[float]:
        """The lead-in lasts while the host queues one launch. For more, or for `host_s` of Python, a wait is added."""
        further = max(int(self.method is TimingMethod.GRAPH) if callable(call) else len(call) - 1 for call in calls)
        wait_s = _HEAD_START * host_s + further * WAIT_S
        waits = [self._case.checker.waiting(wait_s)] if wait_s else []
        samples = self._device.time(calls, [*self._case.resets(checked_last), *waits, self._lead_in])
        self.busy_at = time.monotonic()
        return samples

    def in_bursts(self, calls: Sequence[RepeatedCall], host_s: float = 0.0) -> list[float]:
        """Rests for a third of the time, or a high-power variant's throttling would depend on its neighbours."""
        samples = list[float]()
        for first in range(0, len(calls), _BURST_LAUNCHES):
            start = time.monotonic()
            samples += self.time(calls[first : first + _BURST_LAUNCHES], host_s)
            time.sleep(min((time.monotonic() - start) / 2, _LONGEST_REST_S))
        return samples

    def needs_warm_up(self, checking_s: float) -> bool:
        """A long check is its own warm-up."""
        cold = self.busy_at is None or time.monotonic() - self.busy_at > _COOLS_AFTER_S
        return cold and checking_s < _FIRST_WARM_UP * self._warm_up_s

    def warm_up(
        self, calls: Sequence[RepeatedCall], timer: Callable[[Sequence[RepeatedCall]], list[float]]
    ) -> list[float]:
        """Returns their last times."""
        end = time.monotonic() + self._warm_up_s * (_FIRST_WARM_UP if self.busy_at is None else 1)
        while True:
            samples = timer(calls)
            if time.monotonic() >= end:
                return samples
