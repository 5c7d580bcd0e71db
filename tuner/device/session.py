"""The parent's side of the GPU worker: a crash or a hang costs one trial and a new worker."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from tuner.device.interface import Backend, Gpu
from tuner.device.outcome import Failure, Prepared, Sustained, Timing
from tuner.errors import TunerError
from tuner.jit.program import Binary, Program
from tuner.process import HERE, Host, Remote, WorkerDied, WorkerTimedOut, time_limit
from tuner.spec.problem import Problem
from tuner.spec.space import Variant
from tuner.spec.status import Status
from tuner.spec.workload import Workload

_START_TIMEOUT_S = 120.0  # A driver that is not kept loaded can take a minute to start many GPUs.
_PREPARE_TIMEOUT_S = 3600.0  # The reference answer is the template's to compute, however slowly.


def checks_program(arch: str) -> Program:
    return Program(
        "checks.cu", (("checks.cu", Path(__file__).with_name("checks.cu").read_text()),), (), ("check",), arch
    )


class GpuSession:
    """Its methods are GpuWorker's, and raise Failure for a variant's fault."""

    def __init__(self, backend: Backend, index: int, host: Host = HERE) -> None:
        self.index, self.host, self._ended = index, host, False
        self._arguments = backend.device, index
        self._timeout = time_limit("TUNER_TRIAL_TIMEOUT", 30)
        self._worker: Remote | None = None
        self._preparation: tuple[Workload, Problem, int, Binary, bool] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        return f"GPU {self.index} of {self.host.name}" if self.host.name else f"GPU {self.index}"

    def end(self) -> None:
        """Safe from another thread: a call in flight fails, and no new worker lasts."""
        self._ended = True
        if worker := self._worker:
            worker.kill()

    def close(self) -> None:
        """Frees the GPU. The next call starts a new worker."""
        if self._worker is not None:
            self._worker.close()
            self._worker = None

    def gpu(self) -> Gpu:
        gpu: Gpu = self._set_up("gpu", timeout=_START_TIMEOUT_S)
        return gpu

    def try_binary(self, binary: Binary) -> None:
        self._set_up("try_binary", binary, timeout=_START_TIMEOUT_S)

    def free_memory(self) -> int:
        return int(self._set_up("free_memory", timeout=_START_TIMEOUT_S))

    def prepare(self, workload: Workload, problem: Problem, seed: int, checks: Binary, warm_cache: bool) -> None:
        self._set_up("prepare", workload, problem, seed, checks, warm_cache, timeout=_PREPARE_TIMEOUT_S)
        self._preparation = workload, problem, seed, checks, warm_cache

    def describe(self) -> Prepared:
        prepared: Prepared = self._set_up("describe", timeout=_PREPARE_TIMEOUT_S)
        return prepared

    def trial(self, variant: Variant, binary: Binary, best_ns: float | None) -> Timing:
        timing: Timing = self._attempt("trial", variant, binary, best_ns)
        return timing

    def recheck(self, variant: Variant, binary: Binary, seed: int) -> None:
        self._attempt("recheck", variant, binary, seed, patience=4)

    def interleave(self, entrants: Sequence[tuple[Variant, Binary]]) -> list[Timing]:
        timings: list[Timing] = self._attempt("interleave", entrants, patience=1 + 2 * len(entrants))
        return timings

    def why_no_energy(self) -> str:
        return str(self._set_up("why_no_energy", timeout=_START_TIMEOUT_S))

    def sustain(self, variant: Variant, binary: Binary, seconds: float, settling: float) -> Sustained:
        patience = 2 + int((seconds + settling) / self._timeout)
        held: Sustained = self._attempt("sustain", variant, binary, seconds, settling, patience=patience)
        return held

    def _set_up(self, method: str, *arguments: object, timeout: float) -> Any:
        """A step that runs no variant, so that a failure is the run's."""
        if self._worker is None:
            self._worker = self.host.start("tuner.device.worker:GpuWorker", *self._arguments)
        if self._ended:
            raise TunerError(f"The work on {self} has been stopped.")
        try:
            return self._worker.call(method, *arguments, timeout=timeout)
        except (WorkerDied, WorkerTimedOut) as error:
            raise TunerError(f"Cannot set up the GPU: {error}. `tuner doctor` may say why.") from error

    def _attempt(self, method: str, *arguments: object, patience: int = 1) -> Any:
        if self._worker is None:
            assert self._preparation is not None
            self.prepare(*self._preparation)
        assert self._worker is not None
        try:
            return self._worker.call(method, *arguments, timeout=self._timeout * patience)
        except Failure as error:
            failure = error
        except WorkerTimedOut as error:
            failure = Failure(Status.TIMEOUT, f"hung: {error} (TUNER_TRIAL_TIMEOUT sets the limit)")
        except WorkerDied as error:
            failure = Failure(Status.CRASH, str(error))
        if failure.status.spoils_worker:
            self.close()
        raise failure
