"""One launch after another for a while: the speed that lasts, and the power it takes."""

import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

from tuner.device.interface import Device, Launch, NoEnergyCounter
from tuner.device.replies import Sustained
from tuner.device.timer import RepeatedCall

_BATCH_S = 0.03  # Long against the gap between batches, and short against a window.
_LARGEST_BATCH = 2000  # Each call takes two events.
_POLL_S = 0.002  # How closely a tick of the energy counter is placed in time.
_PATIENCE_S = 3.0  # For a counter that does not move.
_LEAD_IN = 0.1  # Of the settling time: what a card that is not at its limit needs.
# Near its limit, a card runs at full speed for about a second before it lowers its clock.
_NEAR_THE_LIMIT = 0.95


@dataclass(frozen=True)
class Reading:
    """One look at the energy counter, which ticks about ten times a second. It was read between two moments."""

    asked: float  # Seconds, on any steady clock.
    answered: float
    joules: float


@dataclass(frozen=True)
class Window:
    """The mean power between two ticks of the counter."""

    start: float
    end: float
    watts: float


def window(readings: Sequence[Reading], after: float) -> Window | None:
    """From the first tick that came `after` to the last. None until there are two.

    Measuring between ticks, and not between reads, keeps a tick's worth of energy out of the error. A tick seen by
    a read that stalled has no sharp time, and is passed over.
    """
    ticks = [
        (before.asked, now.answered, now.joules)
        for before, now in pairwise(readings)
        if now.joules > before.joules and before.asked >= after
    ]
    usual = statistics.median([late - early for early, late, _ in ticks] or [0])
    sharp = [((early + late) / 2, joules) for early, late, joules in ticks if late - early <= 2 * usual]
    if len(sharp) < 2:
        return None
    (start, first), (end, last) = sharp[0], sharp[-1]
    return Window(start, end, (last - first) / (end - start))


def _watts_over_time(readings: Sequence[Reading], start: float) -> tuple[tuple[float, float], ...]:
    """From each tick of the counter to the next."""
    ticks = [now for before, now in pairwise(readings) if now.joules > before.joules]
    return tuple(
        (now.answered - start, (now.joules - before.joules) / (now.answered - before.answered))
        for before, now in pairwise(ticks)
    )


class Sustainer:
    """Makes calls back to back, and remembers whether the card is at its power limit already."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._at_limit_until = float("-inf")

    def hold(self, call: RepeatedCall, resets: Sequence[Launch], seconds: float, settling: float) -> Sustained:
        """Measures for `seconds`, after waiting `settling` more if this load is what takes the card to its limit."""
        start, count, reason = time.monotonic(), 1, self.why_no_energy()
        begin, settled = start + _LEAD_IN * settling, start - self._at_limit_until < _LEAD_IN * settling
        batches: list[tuple[float, float, list[float]]] = []
        with self._polling(enabled=not reason) as readings:
            while True:
                before = time.monotonic()
                samples = list(map(call.call_ns, self._device.time([call.timed] * count, resets)))
                now = time.monotonic()
                batches.append((before, now, samples))
                count = max(1, min(int(count * _BATCH_S / max(now - before, 1e-6)), _LARGEST_BATCH))
                found = window(readings[:], begin) if now - begin >= seconds else None
                if found and not settled and self._near_limit(found.watts):
                    begin, settled = start + settling, True
                elif found and found.end - found.start >= 0.95 * seconds:
                    break
                elif now - begin >= seconds + (0 if reason else _PATIENCE_S):
                    reason = reason or ("" if found else "the GPU's energy counter did not move")
                    break
        self._at_limit_until = now if found and self._near_limit(found.watts) else float("-inf")
        counted = [batch for batch in batches if batch[1] >= begin]
        samples = [sample for _, _, some in counted for sample in some]
        joules = found.watts * (now - counted[0][0]) / (call.calls * len(samples)) if found else None
        return Sustained(
            statistics.fmean(samples), now - begin, found.watts if found else None, joules, reason,
            self._device.conditions(), _watts_over_time(readings, start),
        )  # fmt: skip

    def why_no_energy(self) -> str:
        try:
            self._device.joules()
        except NoEnergyCounter as error:
            return str(error)
        return ""

    def _near_limit(self, watts: float) -> bool:
        return watts >= _NEAR_THE_LIMIT * (self._device.power_limit() or float("inf"))

    @contextmanager
    def _polling(self, enabled: bool) -> Iterator[list[Reading]]:
        readings, stop = list[Reading](), threading.Event()

        def poll() -> None:
            while enabled and not stop.wait(_POLL_S):
                try:
                    asked, joules = time.monotonic(), self._device.joules()
                except NoEnergyCounter:
                    continue
                readings.append(Reading(asked, time.monotonic(), joules))

        thread = threading.Thread(target=poll, daemon=True)
        thread.start()
        try:
            yield readings
        finally:
            stop.set()
            thread.join()
