"""From variants to stored trials: compiled on all cores while the GPU checks and times those that are ready."""

import statistics
import time
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass, field, replace

from tuner.device.interface import Gpu
from tuner.device.outcome import Failure, Timing
from tuner.device.session import Session
from tuner.errors import TunerError
from tuner.jit.pool import CompilePool
from tuner.jit.program import Binary, CompileError, program_for
from tuner.process import WorkerDied, WorkerTimedOut
from tuner.spec.kernel import Kernel
from tuner.spec.space import Variant
from tuner.spec.status import Status
from tuner.store.database import Database
from tuner.store.records import Stage, Trial
from tuner.sweep.drift import DriftWatch
from tuner.sweep.listener import Listener

MOST_CRASHES_IN_A_ROW = 5
MOST_COMPILE_ERRORS_AT_FIRST = 32


@dataclass
class Meter:
    kernel: Kernel
    gpu: Gpu
    session: Session
    pool: CompilePool
    database: Database
    setup: int
    run: int
    listener: Listener
    stage: Stage = Stage.SWEEP
    known: dict[Variant, Trial] = field(default_factory=dict)  # These are not measured again.
    measured: int = 0
    _best_ns: float | None = None
    _crashes: int = 0
    _compile_errors: int = 0
    _drift: DriftWatch | None = None

    def measure(self, variants: Sequence[Variant]) -> Generator[tuple[Variant, Trial]]:
        """Yields each variant as it finishes."""
        ready, waiting = [], dict[Future[Binary], list[Variant]]()
        for variant in variants:
            if variant not in self.known and (misfit := self._misfit(variant)):
                self.fail(variant, misfit, self.stage)
            if variant in self.known:
                ready.append(variant)
            else:
                waiting.setdefault(self._compile(variant), []).append(variant)
        try:
            for variant in ready:
                yield self._heed(variant)
            for future in as_completed(waiting):
                for variant in waiting[future]:
                    self._try(variant, future)
                    yield self._heed(variant)
        finally:
            for future in waiting:
                future.cancel()

    def measure_all(self, variants: Iterable[Variant]) -> dict[Variant, Trial]:
        return dict(self.measure(list(dict.fromkeys(variants))))

    def binary(self, variant: Variant) -> Binary:
        return _binary(self._compile(variant))

    def timed(self, variant: Variant, binary: Binary, timing: Timing, stage: Stage) -> Trial:
        return Trial(
            str(variant),
            Status.OK,
            stage,
            samples_ns=timing.samples_ns,
            registers=binary.registers,
            shared_bytes=self.kernel.shared_bytes(variant) + binary.static_shared,
            clock_mhz=timing.conditions.clock_mhz,
            throttle=timing.conditions.throttle,
            run=self.run,
        )

    def record(self, trials: dict[Variant, Trial]) -> None:
        self.database.add_trials(self.setup, trials.values())
        self.known |= trials

    def fail(self, variant: Variant, failure: Failure, stage: Stage) -> None:
        """Stores the failure, and stops the run if nothing seems to work any more."""
        shared_bytes = self.kernel.shared_bytes(variant)
        trial = Trial(str(variant), failure.status, stage, failure.reason, shared_bytes=shared_bytes, run=self.run)
        self.record({variant: trial})
        self._crashes += failure.status.spoils_worker
        self._compile_errors += failure.status is Status.COMPILE_ERROR
        if self._crashes >= MOST_CRASHES_IN_A_ROW:
            raise TunerError(
                f"Stopped: {self._crashes} variants in a row crashed or hung. The last, {variant}: {failure}"
            )
        if self._compile_errors >= MOST_COMPILE_ERRORS_AT_FIRST and self._best_ns is None:
            raise TunerError(f"Stopped: {self._compile_errors} variants did not compile, and none worked.\n{failure}")

    def passed(self) -> None:
        self._crashes = 0

    def check_drift(self) -> None:
        watch = self._drift
        if watch is None or not watch.since_check or (time_ns := self._retime(watch.reference)) is None:
            return
        if watch.has_drifted(time_ns):  # One bad reading is not a drift.
            time_ns = self._retime(watch.reference) or time_ns
        change = time_ns / watch.baseline_ns - 1
        if doubtful := watch.observe(time_ns, time.monotonic()):
            self.database.mark_disturbed(self.run, map(str, doubtful))
            self.known |= {variant: replace(self.known[variant], disturbed=True) for variant in doubtful}
            self.listener.note(
                f"The reference variant's time moved by {change:+.0%}: the GPU is throttling or shared. "
                f"{len(doubtful)} trials are marked, and a later run measures them again."
            )

    def _compile(self, variant: Variant) -> Future[Binary]:
        return self.pool.submit(program_for(self.kernel, variant, self.gpu.arch.name))

    def _misfit(self, variant: Variant, static_shared: int = 0) -> Failure | None:
        reason = self.gpu.arch.misfit(self.kernel.threads(variant), self.kernel.shared_bytes(variant) + static_shared)
        return Failure(Status.UNFIT, reason) if reason else None

    def _heed(self, variant: Variant) -> tuple[Variant, Trial]:
        trial = self.known[variant]
        if trial.ok:
            self._best_ns = min(self._best_ns or trial.time_ns, trial.time_ns)
        return variant, trial

    def _try(self, variant: Variant, compiled: Future[Binary]) -> None:
        self.measured += 1
        try:
            binary = _binary(compiled)
            if misfit := self._misfit(variant, binary.static_shared):
                raise misfit
            timing = self.session.trial(variant, binary, self._best_ns)
        except Failure as failure:
            self.fail(variant, failure, self.stage)
            return
        self.passed()
        self.record({variant: self.timed(variant, binary, timing, self.stage)})
        if self._drift is None and self.stage is Stage.SWEEP and (baseline := self._retime(variant)):
            self._drift = DriftWatch(variant, baseline, time.monotonic())
        if self._drift is not None:
            self._drift.since_check.append(variant)
            if self._drift.is_due(time.monotonic()):
                self.check_drift()

    def _retime(self, variant: Variant) -> float | None:
        try:
            return statistics.median(self.session.trial(variant, self.binary(variant), None).samples_ns)
        except Failure as failure:
            self._drift = None
            self.fail(variant, failure, self.stage)
            return None


def _binary(compiled: Future[Binary]) -> Binary:
    try:
        return compiled.result()
    except CompileError as error:
        raise Failure(Status.COMPILE_ERROR, str(error)) from error
    except (WorkerTimedOut, WorkerDied) as error:
        raise Failure(Status.TIMEOUT, f"compiling did not finish: {error}") from error
