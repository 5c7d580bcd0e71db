"""Storing a run's trials, each as soon as it ends."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Self

from tuner.device.outcome import Failure, Timing
from tuner.jit.program import Binary
from tuner.spec.space import Variant
from tuner.spec.status import Status
from tuner.store.records import Measurement, Stage, Trial
from tuner.store.results import Results
from tuner.sweep.listener import Listener


class TrialLog:
    """One stored run. As a context manager, it also stores how the run ended."""

    def __init__(self, results: Results, run: int, listener: Listener) -> None:
        self.results, self.run, self._listener = results, run, listener
        self.known = dict[Variant, Trial]()  # The last word on each variant. These are not measured again.
        self._started, self._warned = time.monotonic(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        status = "done" if raised is None else "interrupted" if issubclass(raised, KeyboardInterrupt) else "failed"
        self.results.database.end_run(self.run, status, time.monotonic() - self._started)

    def trial_of(self, variant: Variant, binary: Binary, timing: Timing, stage: Stage) -> Trial:
        """Not stored yet, since finals first award their places."""
        if (rival := timing.conditions.rival) and not self._warned:
            self._warned = True
            self._listener.note(f"Warning: {rival}. Trials are marked while that lasts, and a later run repeats them.")
        return Trial(
            str(variant),
            Status.OK,
            stage,
            reason=rival,
            disturbed=bool(rival),
            samples_ns=timing.samples_ns,
            registers=binary.registers,
            shared_bytes=self.results.kernel.shared_bytes(variant) + binary.static_shared,
            clock_mhz=timing.conditions.clock_mhz,
            throttle=timing.conditions.throttle,
            run=self.run,
        )

    def record(self, trials: Mapping[Variant, Trial]) -> None:
        self.results.database.add_trials(self.results.id, trials.values())
        self.known |= trials

    def record_failure(self, variant: Variant, failure: Failure, stage: Stage) -> None:
        shared = self.results.kernel.shared_bytes(variant)
        trial = Trial(str(variant), failure.status, stage, failure.reason, shared_bytes=shared, run=self.run)
        self.record({variant: trial})

    def record_measurements(self, measurements: Iterable[Measurement]) -> None:
        self.results.database.add(self.results.id, measurements)

    def mark_disturbed(self, variants: list[Variant], drift: float) -> None:
        self.results.database.mark_disturbed(self.run, map(str, variants))
        self.known |= {variant: replace(self.known[variant], disturbed=True) for variant in variants}
        self._listener.note(
            f"The reference variant's time moved by {drift:+.0%}: the GPU is throttling or shared. "
            f"{len(variants)} trials are marked, and a later run measures them again."
        )
