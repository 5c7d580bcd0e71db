"""One GPU's part in a sweep. It runs on a thread of its own, and stores nothing."""

import statistics
import time
from dataclasses import dataclass, field

from tuner.compile.program import Binary
from tuner.device.replies import Failure, Timing
from tuner.device.session import GpuSession
from tuner.measure.drift import DriftWatch
from tuner.model.space import Variant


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
