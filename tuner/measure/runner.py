"""One GPU's part in a sweep. It runs on a thread of its own, and stores nothing."""

import statistics
import time
from dataclasses import dataclass, field

from tuner.compile.program import Binary
from tuner.device.replies import Failure, Timing
from tuner.device.session import GpuSession
from tuner.model.space import Variant

_INTERVAL_S = 3.0  # A check costs one trial, and a drift puts all since the last check in doubt.
_TOLERANCE = 0.05  # A smaller drift cannot put a trial ahead of a winner of finals.
_TIMER_NOISE_NS = 3000  # Events jitter by microseconds, which is no drift of a short kernel.


@dataclass
class DriftWatch:
    """Notices a change in the GPU's speed: a reference variant's time, and the trials since it was last confirmed."""

    reference: Variant
    baseline_ns: float
    checked_at: float
    since_check: list[Variant] = field(default_factory=list)

    def is_due(self, now: float) -> bool:
        return now - self.checked_at >= _INTERVAL_S

    def has_drifted(self, time_ns: float) -> bool:
        return abs(time_ns - self.baseline_ns) > _TOLERANCE * self.baseline_ns + _TIMER_NOISE_NS

    def observe(self, time_ns: float, now: float) -> list[Variant]:
        """The variants that this reading puts in doubt. After a drift, the new speed is the baseline."""
        doubtful, self.since_check, self.checked_at = self.since_check, [], now
        if not self.has_drifted(time_ns):
            return []
        self.baseline_ns = time_ns
        return doubtful


@dataclass
class TrialBatch:
    """What one GPU found in one go: a trial, and perhaps a drift."""

    timings: list[tuple[Variant, Binary, Timing]] = field(default_factory=list)
    failures: list[tuple[Variant, Failure]] = field(default_factory=list)
    doubtful: list[Variant] = field(default_factory=list)
    drift: float = 0.0


class TrialRunner:
    """Runs trials on one GPU, and watches that GPU for drift."""

    def __init__(self, session: GpuSession, watches: bool) -> None:
        self.session, self._watches = session, watches
        self._watch: tuple[DriftWatch, Binary] | None = None

    def trial(self, variant: Variant, binary: Binary, best_ns: float | None) -> TrialBatch:
        batch = TrialBatch()
        try:
            batch.timings.append((variant, binary, self.session.trial(variant, binary, best_ns)))
        except Failure as failure:
            return TrialBatch(failures=[(variant, failure)])
        if self._watches and self._watch is None and (baseline := self._retime(variant, binary, batch)):
            self._watch = DriftWatch(variant, baseline, time.monotonic()), binary
        if self._watch is not None:
            self._watch[0].since_check.append(variant)
            if self._watch[0].is_due(time.monotonic()):
                self.check_drift(batch)
        return batch

    def check_drift(self, batch: TrialBatch) -> TrialBatch:
        if self._watch is None:
            return batch
        watch, binary = self._watch
        if watch.since_check and (time_ns := self._retime(watch.reference, binary, batch)):
            if watch.has_drifted(time_ns):  # One bad reading is not a drift.
                time_ns = self._retime(watch.reference, binary, batch) or time_ns
            batch.drift = time_ns / watch.baseline_ns - 1
            batch.doubtful = watch.observe(time_ns, time.monotonic())
        return batch

    def _retime(self, variant: Variant, binary: Binary, batch: TrialBatch) -> float | None:
        try:
            return statistics.median(self.session.trial(variant, binary, None).samples_ns)
        except Failure as failure:
            self._watch = None
            batch.failures.append((variant, failure))
            return None
