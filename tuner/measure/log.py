"""Storing a run's trials, each as soon as it ends."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Self

from tuner.compile.footprint import most_shared
from tuner.compile.program import Binary
from tuner.device.replies import Failure, Sustained, Timing
from tuner.measure.identity import TrialIdentity
from tuner.measure.listener import Listener
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.store.records import Baseline, Measurement, Stage, Trial
from tuner.store.redaction import without_values
from tuner.store.results import Results


class TrialLog:
    """One stored run. As a context manager, it also stores how the run ended."""

    def __init__(self, results: Results, run: int, identity: TrialIdentity, listener: Listener) -> None:
        self.results, self.run, self.identity, self._listener = results, run, identity, listener
        self.known = dict[Variant, Trial]()  # The last word on each variant. These are not measured again.
        self.by_digest = dict[str, Trial]()  # Good trials, whose times others may take.
        self.timings = dict[Variant, Timing]()  # The first of each variant, with what its trial does not keep.
        self.sustained = dict[Variant, Sustained]()  # Likewise for its latest energy.
        self.sanitized = set[Variant]()  # Their trials from now on say so.
        self._started, self._warned = time.monotonic(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        status = "done" if raised is None else "interrupted" if issubclass(raised, KeyboardInterrupt) else "failed"
        self.results.database.end_run(self.run, status, time.monotonic() - self._started)

    def recall_equal_trials(self) -> None:
        """Lets this run take times from earlier ones, whatever has been edited since."""
        self.by_digest |= self.results.database.reusable(self.results.setup)

    def trial_of(self, variant: Variant, binary: Binary, timing: Timing, stage: Stage) -> Trial:
        """Not stored yet, since finals first award their places."""
        self.timings.setdefault(variant, timing)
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
            shared_bytes=most_shared(self.identity.kernel, variant, self.results.problem, binary),
            clock_mhz=timing.conditions.clock_mhz,
            throttle=timing.conditions.throttle,
            run=self.run,
            digest=self.identity.digest(variant, binary),
            compiler=binary.compiler,
        )

    def record(self, trials: Mapping[Variant, Trial]) -> None:
        self.record_aside(trials)
        self.known |= trials
        self.by_digest |= {trial.digest: trial for trial in trials.values() if trial.ok and trial.settled}

    def record_aside(self, trials: Mapping[Variant, Trial]) -> None:
        """Stores them, and leaves what is `known` as it is."""
        marked = (replace(trial, sanitized=True) if v in self.sanitized else trial for v, trial in trials.items())
        stored = (replace(trial, reason=without_values(trial.reason)) for trial in marked)
        self.results.database.add_trials(self.results.id, stored)

    def record_as_equal(self, variant: Variant, digest: str) -> None:
        """Gives it the time of the trial with that digest, and no place that this may have won."""
        trial = replace(self.by_digest[digest], variant=str(variant), stage=Stage.SWEEP, place=None, tied=False)
        self.record({variant: replace(trial, run=self.run, sanitized=False)})

    def record_failure(self, variant: Variant, failure: Failure, stage: Stage) -> None:
        """A fault also fails the variants that shared its time, since they are the same code and launches."""
        failed = [variant]
        if failure.status.is_fault and variant in self.known and (digest := self.known[variant].digest):
            failed += [v for v, trial in self.known.items() if trial.digest == digest and v != variant]
            self.by_digest.pop(digest, None)
        trial = Trial("", failure.status, stage, failure.reason, run=self.run)
        self.record({v: replace(trial, variant=str(v), shared_bytes=self._shared_bytes(v)) for v in failed})

    def _shared_bytes(self, variant: Variant) -> int:
        return self.results.kernel.shared_bytes(variant, self.results.problem)

    def record_measurements(self, measurements: Iterable[Measurement]) -> None:
        stored = (
            replace(one, reason=without_values(one.reason)) if isinstance(one, Baseline) else one
            for one in measurements
        )
        self.results.database.add(self.results.id, stored)

    def mark_disturbed(self, doubtful: Iterable[Variant], drift: float) -> None:
        """With those that took their times."""
        digests = {self.known[variant].digest for variant in doubtful if self.known[variant].ok}
        variants = [v for v, trial in self.known.items() if trial.digest in digests and trial.run == self.run]
        self.by_digest = {digest: trial for digest, trial in self.by_digest.items() if digest not in digests}
        self.results.database.mark_disturbed(self.run, map(str, variants))
        self.known |= {variant: replace(self.known[variant], disturbed=True) for variant in variants}
        self._listener.note(
            f"The reference variant's time moved by {drift:+.0%}: the GPU is throttling or shared. "
            f"{len(variants)} trials are marked, and a later run measures them again."
        )
