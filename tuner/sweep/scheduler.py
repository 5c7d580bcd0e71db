"""From variants to stored trials: compiled on all cores while the GPUs check and time those that are ready."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from tuner.device.group import GpuGroup
from tuner.device.interface import Gpu
from tuner.device.outcome import Failure, Timing
from tuner.device.session import GpuSession
from tuner.errors import TunerError
from tuner.jit.pool import CompilePool
from tuner.jit.program import Binary, CompileError, program_for
from tuner.process import WorkerDied, WorkerTimedOut
from tuner.spec.kernel import Kernel
from tuner.spec.space import Variant
from tuner.spec.status import Status
from tuner.store.database import Database
from tuner.store.records import Stage, Trial
from tuner.sweep.listener import Listener
from tuner.sweep.runner import TrialBatch, TrialRunner

MOST_CRASHES_IN_A_ROW = 5
MOST_COMPILE_ERRORS_AT_FIRST = 32

Ready = deque[tuple[Variant, Binary]]


@dataclass
class TrialScheduler:
    kernel: Kernel
    gpu: Gpu
    gpus: GpuGroup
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
    _warned: bool = False

    def __post_init__(self) -> None:
        self._runners = {session: TrialRunner(session, self.stage is Stage.SWEEP) for session in self.gpus.sessions}
        self._flying: dict[Future[TrialBatch], tuple[GpuSession, Variant, Binary]] = {}
        self._done = SimpleQueue[Future[Any]]()

    @property
    def session(self) -> GpuSession:
        """The lead GPU, once no trial is under way."""
        self._land_all()
        return self.gpus.lead

    def measure(self, variants: Sequence[Variant]) -> Generator[tuple[Variant, Trial]]:
        """Yields each variant as it finishes. Trials under way when it is closed are stored later."""
        compiling, ready = dict[Future[Any], list[Variant]](), Ready()
        under_way = {variant for _, variant, _ in self._flying.values()}
        for variant in variants:
            if variant not in self.known and (misfit := self._misfit(variant)):
                self.fail(variant, misfit, self.stage)
            if variant not in self.known and variant not in under_way:
                compiling.setdefault(self._compile(variant), []).append(variant)
        for future in compiling:
            future.add_done_callback(self._done.put)
        wanted, finished = set(variants), [variant for variant in variants if variant in self.known]
        try:
            while True:
                for variant in finished:
                    if variant in wanted:
                        wanted.remove(variant)
                        yield self._heed(variant)
                if not wanted:
                    return
                future = self._done.get()
                if future in self._flying:
                    finished = self._land(future, ready)
                else:
                    finished = [v for v in compiling.pop(future, ()) if not self._admit(v, future, ready)]
                self._dispatch(ready)
        finally:
            for future in compiling:
                future.cancel()

    def measure_all(self, variants: Iterable[Variant]) -> dict[Variant, Trial]:
        return dict(self.measure(list(dict.fromkeys(variants))))

    def binary(self, variant: Variant) -> Binary:
        return _binary(self._compile(variant))

    def timed(self, variant: Variant, binary: Binary, timing: Timing, stage: Stage) -> Trial:
        if (rival := timing.conditions.rival) and not self._warned:
            self._warned = True
            self.listener.note(f"Warning: {rival}. Trials are marked while that lasts, and a later run repeats them.")
        return Trial(
            str(variant),
            Status.OK,
            stage,
            reason=rival,
            disturbed=bool(rival),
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
        self._land_all()
        for batch in self.gpus.each(lambda session: self._runners[session].check_drift(TrialBatch())).values():
            self._store(batch)

    def _compile(self, variant: Variant) -> Future[Binary]:
        return self.pool.submit(program_for(self.kernel, variant, self.gpu.arch.name))

    def fits(self, variant: Variant) -> bool:
        """As far as is known before it is compiled."""
        return self._misfit(variant) is None

    def _misfit(self, variant: Variant, static_shared: int = 0) -> Failure | None:
        reason = self.gpu.arch.misfit(self.kernel.threads(variant), self.kernel.shared_bytes(variant) + static_shared)
        return Failure(Status.UNFIT, reason) if reason else None

    def _heed(self, variant: Variant) -> tuple[Variant, Trial]:
        trial = self.known[variant]
        if trial.ok:
            self._best_ns = min(self._best_ns or trial.time_ns, trial.time_ns)
        return variant, trial

    def _admit(self, variant: Variant, compiled: Future[Binary], ready: Ready) -> bool:
        try:
            binary = _binary(compiled)
            if misfit := self._misfit(variant, binary.static_shared):
                raise misfit
        except Failure as failure:
            self.measured += 1
            self.fail(variant, failure, self.stage)
            return False
        ready.append((variant, binary))
        return True

    def _dispatch(self, ready: Ready) -> None:
        busy = {session for session, _, _ in self._flying.values()}
        for session in [session for session in self.gpus.sessions if session not in busy][: len(ready)]:
            variant, binary = ready.popleft()
            future = self.gpus.begin(partial(self._runners[session].trial, variant, binary, self._best_ns))
            self._flying[future] = session, variant, binary
            future.add_done_callback(self._done.put)

    def _land(self, future: Future[TrialBatch], ready: Ready) -> list[Variant]:
        """The variant, unless its GPU was lost and it must go to another."""
        session, variant, binary = self._flying.pop(future)
        try:
            batch = future.result()
        except TunerError as error:
            self.gpus.retire(session, error)
            ready.appendleft((variant, binary))
            return []
        self.measured += 1
        if not batch.failures:  # The GPU goes on while this is stored. A failure may stop the run instead.
            self._dispatch(ready)
        self._store(batch)
        self._heed(variant)
        return [variant]

    def _land_all(self) -> None:
        for future in list(self._flying):
            self._land(future, deque())

    def _store(self, batch: TrialBatch) -> None:
        for variant, binary, timing in batch.timings:
            self.passed()
            self.record({variant: self.timed(variant, binary, timing, self.stage)})
        for variant, failure in batch.failures:
            self.fail(variant, failure, self.stage)
        if batch.doubtful:
            self.database.mark_disturbed(self.run, map(str, batch.doubtful))
            self.known |= {variant: replace(self.known[variant], disturbed=True) for variant in batch.doubtful}
            self.listener.note(
                f"The reference variant's time moved by {batch.drift:+.0%}: the GPU is throttling or shared. "
                f"{len(batch.doubtful)} trials are marked, and a later run measures them again."
            )


def _binary(compiled: Future[Binary]) -> Binary:
    try:
        return compiled.result()
    except CompileError as error:
        raise Failure(Status.COMPILE_ERROR, str(error)) from error
    except (WorkerTimedOut, WorkerDied) as error:
        raise Failure(Status.TIMEOUT, f"compiling did not finish: {error}") from error
