"""The parent's side of the GPU worker: a crash or a hang costs one trial and a new worker."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

from tuner.compile.program import Binary, Program
from tuner.device.instrumented_run import Counts, LaunchShape
from tuner.device.interface import Backend, Gpu
from tuner.device.replies import Failure, PreparedCases, Sustained, Timing
from tuner.device.stopping import MOST_SAMPLES
from tuner.errors import TunerError
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.model.timing import TimingMethod
from tuner.model.tolerance import rule_in_cpp
from tuner.model.workload import Workload
from tuner.process import HERE, Host, Remote, WorkerDied, WorkerTimedOut, time_limit

_START_TIMEOUT_S = 120.0  # A driver that is not kept loaded can take a minute to start many GPUs.
_PREPARE_TIMEOUT_S = 3600.0  # The reference answer is the template's to compute, however slowly.
_BASELINE_PATIENCE = 10  # Times a trial's limit, since a library may first compile and tune its kernels.
_COUNTING_PATIENCE = 10  # Times a trial's limit, since an instrumented copy may be a hundred times slower.
_RECHECK_PATIENCE = 4  # Times a trial's limit, since a finalist meets many more cases.


def checks_program(arch: str) -> Program:
    return Program(
        "checks.cu",
        (("checks.cu", Path(__file__).with_name("checks.cu").read_text()), ("tolerance.cuh", rule_in_cpp())),
        (),
        ("check", "measure_mismatch", "poison_shared"),
        arch,
    )


class GpuSession:
    """Its methods are GpuWorker's and Rechecker's, and raise Failure for a variant's fault."""

    def __init__(self, backend: Backend, index: int, host: Host = HERE) -> None:
        self.index, self.host, self._ended = index, host, False
        self._arguments = backend.device, index
        self._timeout = time_limit("TUNER_TRIAL_TIMEOUT", 30)
        self._worker: Remote | None = None
        self._done = dict[tuple[str, ...], tuple[object, object]]()  # Each step's arguments and result.
        self.timing = TimingMethod.EVENTS
        self._listed = 0  # How many of a kernel's listed variants the worker has been sent.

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
            self._worker, self._done, self._listed = None, {}, 0

    def gpu(self) -> Gpu:
        gpu: Gpu = self._set_up("gpu", timeout=_START_TIMEOUT_S)
        return gpu

    def try_binary(self, binary: Binary) -> None:
        self._set_up("try_binary", binary, timeout=_START_TIMEOUT_S)

    def free_memory(self) -> int:
        return int(self._set_up("free_memory", timeout=_START_TIMEOUT_S))

    def prepare(
        self,
        workload: Workload,
        problem: Problem,
        seed: int,
        checks: Binary,
        warm_cache: bool,
        launches: int | None = None,
    ) -> None:
        self._beginning, self._preparation = (workload, checks), (problem, seed, warm_cache, launches)
        self._trial_patience = 1 + (launches or 0) // MOST_SAMPLES
        self._ready_to_time()

    def spare_memory(self) -> int:
        """What is free beside the timed case."""
        self._ready_to_time()
        return self.free_memory()

    def describe(self) -> PreparedCases:
        prepared: PreparedCases = self._set_up("describe", timeout=_PREPARE_TIMEOUT_S)
        return prepared

    def trial(self, variant: Variant, binary: Binary, best_ns: float | None) -> Timing:
        self._ready_to_time()
        timing: Timing = self._attempt("trial", variant, binary, best_ns, patience=self._trial_patience)
        return timing

    def check_edge_cases(self, variant: Variant, binary: Binary, problem: Problem, seed: int) -> None:
        self._ready_to_check()
        self._attempt("recheck", "check_edge_cases", variant, binary, problem, seed, patience=_RECHECK_PATIENCE)

    def make_sizes(self, problems: Sequence[Problem], seed: int) -> dict[Problem, str]:
        self._ready_to_check()
        skipped: dict[Problem, str] = self._once(("recheck", "make_sizes"), problems, seed)
        return skipped

    def check_sizes(self, variant: Variant, binary: Binary) -> None:
        """Directly after `make_sizes`."""
        self._attempt("recheck", "check_sizes", variant, binary, patience=_RECHECK_PATIENCE)

    def check_shifted(
        self, variant: Variant, binary: Binary, problems: tuple[Problem, Problem], shifts: Sequence[Mapping[str, int]]
    ) -> None:
        """`problems` are the tuned one, and a smaller one to check at."""
        self._ready_to_check()
        self._once(("recheck", "make_samples"), *problems)
        self._attempt("recheck", "check_shifted", variant, binary, shifts, patience=_RECHECK_PATIENCE)

    def interleave(self, entrants: Sequence[tuple[Variant, Binary]]) -> list[Timing]:
        self._ready_to_time()
        timings: list[Timing] = self._attempt("interleave", entrants, patience=1 + 2 * len(entrants))
        return timings

    def time_baseline(self, name: str) -> tuple[str, Timing]:
        self._ready_to_time()
        timed: tuple[str, Timing] = self._attempt("time_baseline", name, patience=_BASELINE_PATIENCE)
        return timed

    def launch_shapes(self, variant: Variant, binary: Binary) -> list[LaunchShape]:
        self._ready_to_time()
        shapes: list[LaunchShape] = self._attempt("launch_shapes", variant, binary)
        return shapes

    def count(self, variant: Variant, binary: Binary, instrumented: Binary) -> list[Counts]:
        self._ready_to_time()
        counts: list[Counts] = self._attempt("count", variant, binary, instrumented, patience=_COUNTING_PATIENCE)
        return counts

    def copy_speed(self, moved_bytes: int) -> float:
        self._ready_to_time()
        return float(self._attempt("copy_speed", moved_bytes))

    def why_no_energy(self) -> str:
        return str(self._set_up("why_no_energy", timeout=_START_TIMEOUT_S))

    def sustain(self, variant: Variant, binary: Binary, seconds: float, settling: float) -> Sustained:
        self._ready_to_time()
        patience = 2 + int((seconds + settling) / self._timeout)
        held: Sustained = self._attempt("sustain", variant, binary, seconds, settling, patience=patience)
        return held

    def _ready_to_check(self) -> None:
        self._once(("begin",), *self._beginning)
        listing = self._beginning[0].kernel.listing
        if listing and len(listing.variants) > self._listed:
            newer = dict(islice(listing.variants.items(), self._listed, None))
            self._set_up("add_to_listing", newer, timeout=_START_TIMEOUT_S)
            self._listed += len(newer)

    def _ready_to_time(self) -> None:
        """Apart from that, so that crashes in a row of small checks do not each cost the timed case's reference."""
        self._ready_to_check()
        self._once(("prepare",), *self._preparation)
        self._once(("time_by",), self.timing)

    def _once(self, step: tuple[str, ...], *arguments: object) -> Any:
        """A step of set-up, unless today's worker last did it with the same arguments."""
        if step not in self._done or self._done[step][0] != arguments:
            self._done[step] = arguments, self._set_up(*step, *arguments, timeout=_PREPARE_TIMEOUT_S)
        return self._done[step][1]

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
