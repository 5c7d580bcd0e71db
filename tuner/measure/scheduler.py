"""From variants to stored trials: compiled on all cores while the GPUs check and time those that are ready."""

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from tuner.compile.footprint import footprints, most_shared
from tuner.compile.pool import CompilePool
from tuner.compile.program import Binary, CompileError
from tuner.device.group import GpuGroup
from tuner.device.interface import Gpu
from tuner.device.replies import Failure
from tuner.device.session import GpuSession
from tuner.errors import TunerError
from tuner.measure.hints import launch_hint
from tuner.measure.limits import FailureLimits
from tuner.measure.listener import Listener
from tuner.measure.log import TrialLog
from tuner.measure.runner import TrialBatch, TrialRunner
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.requirements import Platform, nvrtc_version
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.model.workload import Workload
from tuner.process import WorkerDied, WorkerTimedOut
from tuner.store.records import Stage, Trial


class Compiled(NamedTuple):
    """A variant that only waits for a GPU."""

    variant: Variant
    binary: Binary
    digest: str


Ready = list[Compiled]

_IDLE_S = 0.05  # Binaries from the cache follow each other sooner.


@dataclass
class TrialScheduler:
    """Keeps the compilers and the GPUs busy. What they find goes to `log`, and `limits` may stop the run."""

    workload: Workload
    problem: Problem
    gpu: Gpu
    gpus: GpuGroup
    pool: CompilePool
    log: TrialLog
    listener: Listener
    stage: Stage = Stage.SWEEP
    limits: FailureLimits = field(default_factory=FailureLimits)
    measured: int = 0
    reused: int = 0  # Variants that took an equal trial's time.
    when_idle: Callable[[], object] | None = None  # Other work for the lead GPU, while all compilers are busy.
    _best_ns: float | None = None

    def __post_init__(self) -> None:
        self._runners = {session: TrialRunner(session, self.stage is Stage.SWEEP) for session in self.gpus.sessions}
        self._under_way: dict[Future[TrialBatch], tuple[GpuSession, Compiled]] = {}
        self._done = SimpleQueue[Future[Any]]()

    @property
    def kernel(self) -> Kernel:
        return self.workload.kernel

    @property
    def known(self) -> dict[Variant, Trial]:
        return self.log.known

    @property
    def presets(self) -> list[Variant]:
        """Less those whose requirements this GPU or compiler does not meet."""
        platform = Platform(self.gpu.arch.capability, nvrtc_version(self.pool.identity))
        return [one.variant for one in self.kernel.presets.values() if not self.kernel.unmet(one.variant, platform)]

    @property
    def session(self) -> GpuSession:
        """The lead GPU, once no trial is under way."""
        self._collect_all()
        return self.gpus.lead

    def measure(self, variants: Sequence[Variant]) -> Generator[tuple[Variant, Trial]]:
        """Yields each variant as it finishes. Trials under way when it is closed are stored later."""
        compiling, ready = dict[Future[Any], list[Variant]](), Ready()
        under_way = {compiled.variant for _, compiled in self._under_way.values()}
        for variant in variants:
            if variant not in self.known and (misfit := self._misfit(variant)):
                self.fail(variant, misfit, self.stage)
            if variant not in self.known and variant not in under_way:
                compiling.setdefault(self.compile(variant), []).append(variant)
        for future in compiling:
            future.add_done_callback(self._done.put)
        wanted, finished = set(variants), [variant for variant in variants if variant in self.known]
        try:
            while True:
                for variant in finished:
                    if variant in wanted:
                        wanted.remove(variant)
                        yield self._noting_time(variant)
                if not wanted:
                    return
                future = self._next_done(len(compiling))
                if future in self._under_way:
                    finished = self._collect(future, ready)
                else:
                    finished = [v for v in compiling.pop(future, ()) if not self._queue(v, future, ready)]
                finished += self._reuse(ready)
                self._dispatch(ready)
        finally:
            for future in compiling:
                future.cancel()

    def _next_done(self, compiling: int) -> Future[Any]:
        if self.when_idle and compiling >= self.pool.jobs and not self._under_way:
            with suppress(Empty):
                return self._done.get(timeout=_IDLE_S)
            self.gpus.on_any_lead(self.when_idle)
        return self._done.get()

    def measure_all(self, variants: Iterable[Variant]) -> dict[Variant, Trial]:
        return dict(self.measure(list(dict.fromkeys(variants))))

    def binary(self, variant: Variant) -> Binary:
        return binary_of(self.compile(variant))

    def fail(self, variant: Variant, failure: Failure, stage: Stage) -> None:
        if hint := launch_hint(self.kernel, variant, failure.status):
            failure = Failure(failure.status, f"{failure.reason.rstrip('.')}. {hint}")
        self.log.record_failure(variant, failure, stage)
        self.limits.failed(variant, failure, any_worked=self._best_ns is not None)

    def check_drift(self) -> None:
        self._collect_all()
        for batch in self.gpus.each(lambda session: self._runners[session].check_drift(TrialBatch())).values():
            self._store(batch)

    def compile(self, variant: Variant) -> Future[Binary]:
        return self.pool.submit_variant(self.kernel, variant, self.gpu.arch.name)

    def fits(self, variant: Variant) -> bool:
        """As far as is known before it is compiled."""
        return self._misfit(variant) is None

    def _misfit(self, variant: Variant, binary: Binary | None = None) -> Failure | None:
        kernel, problem = self.kernel, self.problem
        shared = most_shared(kernel, variant, problem, binary) if binary else kernel.shared_bytes(variant, problem)
        threads = kernel.threads(variant)
        if binary and binary.call:
            threads = max(one.threads for one in footprints(kernel, variant, problem, binary))
        reason = kernel.refusal(variant, problem) or self.gpu.arch.misfit(threads, shared)
        return Failure(Status.UNFIT, reason) if reason else None

    def _noting_time(self, variant: Variant) -> tuple[Variant, Trial]:
        trial = self.known[variant]
        if trial.ok:
            self._best_ns = min(self._best_ns or trial.time_ns, trial.time_ns)
        return variant, trial

    def _queue(self, variant: Variant, compiled: Future[Binary], ready: Ready) -> bool:
        """False if it failed instead."""
        try:
            binary = binary_of(compiled)
            if misfit := self._misfit(variant, binary):
                raise misfit
        except Failure as failure:
            self.measured += 1
            self.fail(variant, failure, self.stage)
            return False
        ready.append(Compiled(variant, binary, self.log.identity.digest(variant, binary)))
        return True

    def _reuse(self, ready: Ready) -> list[Variant]:
        """Takes out those that need no GPU, since an equal trial has ended. Only a sweep does so."""
        equal = [one for one in ready if one.digest in self.log.by_digest] if self.stage is Stage.SWEEP else []
        for compiled in equal:
            ready.remove(compiled)
            self.log.record_as_equal(compiled.variant, compiled.digest)
        self.reused += len(equal)
        return [compiled.variant for compiled in equal]

    def _dispatch(self, ready: Ready, ending: str = "") -> None:
        """A variant waits while an equal one is under way, or `ending`: it may take that one's time."""
        busy = {session: compiled.digest for session, compiled in self._under_way.values()}
        for session in (session for session in self.gpus.sessions if session not in busy):
            if compiled := next((one for one in ready if one.digest not in (ending, *busy.values())), None):
                ready.remove(compiled)
                busy[session], runner = compiled.digest, self._runners[session]
                future = self.gpus.begin(partial(runner.trial, compiled.variant, compiled.binary, self._best_ns))
                self._under_way[future] = session, compiled
                future.add_done_callback(self._done.put)

    def _collect(self, future: Future[TrialBatch], ready: Ready) -> list[Variant]:
        """The variant, unless its GPU was lost and it must go to another."""
        session, compiled = self._under_way.pop(future)
        try:
            batch = future.result()
        except TunerError as error:
            self.gpus.retire(session, error)
            ready.insert(0, compiled)
            return []
        self.measured += 1
        if not batch.failures:  # The GPU goes on while this is stored. A failure may stop the run instead.
            self._dispatch(ready, ending=compiled.digest)
        self._store(batch)
        self._noting_time(compiled.variant)
        return [compiled.variant]

    def _collect_all(self) -> None:
        for future in list(self._under_way):
            self._collect(future, [])

    def _store(self, batch: TrialBatch) -> None:
        for variant, binary, timing in batch.timings:
            self.limits.passed()
            self.log.record({variant: self.log.trial_of(variant, binary, timing, self.stage)})
        for variant, failure in batch.failures:
            self.fail(variant, failure, self.stage)
        if batch.doubtful:
            self.log.mark_disturbed(batch.doubtful, batch.drift)


def binary_of(compiled: Future[Binary]) -> Binary:
    try:
        return compiled.result()
    except CompileError as error:
        raise Failure(Status.COMPILE_ERROR, str(error)) from error
    except (WorkerTimedOut, WorkerDied) as error:
        raise Failure(Status.TIMEOUT, f"compiling did not finish: {error}") from error
