"""The parent's side of the GPU worker: a crash or a hang costs one trial and a new worker."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Self, TypeVar, cast

from tuner.compile.program import Binary, Program
from tuner.device.ceilings import Rate
from tuner.device.instrumented_run import Counts, LaunchShape
from tuner.device.interface import Backend, Gpu
from tuner.device.replies import Failure, PreparedCases, Sustained, Timing
from tuner.device.stopping import MOST_SAMPLES
from tuner.device.two_sides import CompiledSide
from tuner.device.worker import GpuWorker
from tuner.errors import TunerError
from tuner.model.ceiling import Ceiling
from tuner.model.kernel import Kernel
from tuner.model.numbers import Number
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
_PAIRS_PATIENCE = 8  # Times a trial's limit, since even the longest kernels are called some thirty times.

_Reply = TypeVar("_Reply")


def checks_program(arch: str) -> Program:
    return Program(
        "checks.cu",
        (("checks.cu", Path(__file__).with_name("checks.cu").read_text()), ("tolerance.cuh", rule_in_cpp())),
        (),
        ("check", "measure_mismatch", "poison_shared", "sketch", "copy_bytes"),
        arch,
    )


class GpuSession:
    """Its methods are GpuWorker's, and raise Failure for a variant's fault."""

    def __init__(self, backend: Backend, index: int, host: Host = HERE) -> None:
        self.index, self.host, self._ended = index, host, False
        self._backend = backend
        self._timeout = time_limit("TUNER_TRIAL_TIMEOUT", 30)
        self._worker: Remote | None = None
        self._done = dict[object, tuple[object, object]]()  # Each step's arguments and result.
        self.timing = TimingMethod.EVENTS
        self.reads_sensors = False  # Whether each timing comes with the GPU's temperature and clocks.
        self.sketched_as = dict[str, Number]()  # Arrays with no right answer whose numbers are not of their own type.
        self.alone: Callable[[], AbstractContextManager[object]] = nullcontext  # Entered while a variant runs.
        self._listed = 0  # How many of a kernel's listed variants the worker has been sent.
        self._other_version: Kernel | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        return f"GPU {self.index} of {self.host.name}" if self.host.name else f"GPU {self.index}"

    def start(self) -> Remote:
        """The worker. A new one opens the GPU at once, and this does not wait for that."""
        if self._worker is None:
            self._worker = self.host.start(*self._backend.worker("tuner.device.worker:GpuWorker", self.index))
        return self._worker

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
        return self._set_up(GpuWorker.gpu)

    def try_binary(self, binary: Binary) -> None:
        self._set_up(GpuWorker.try_binary, binary)

    def free_memory(self) -> int:
        return self._set_up(GpuWorker.free_memory)

    def expect(
        self,
        workload: Workload,
        problem: Problem,
        seed: int,
        checks: Binary,
        warm_cache: bool,
        launches: int | None = None,
    ) -> None:
        """The timed case is made once it is needed, or by `prepare`."""
        self._beginning, self._preparation = (workload, checks), (problem, seed, warm_cache, launches)
        self._trial_patience = 1 + (launches or 0) // MOST_SAMPLES

    def prepare(self) -> None:
        self._ready_to_time()

    def spare_memory(self) -> int:
        """What is free beside the timed case."""
        self._ready_to_time()
        return self.free_memory()

    def describe(self) -> PreparedCases:
        return self._set_up(GpuWorker.describe, timeout=_PREPARE_TIMEOUT_S)

    def trial(self, variant: Variant, binary: Binary, best_ns: float | None) -> Timing:
        return self._on_timed_case(GpuWorker.trial, variant, binary, best_ns, patience=self._trial_patience)

    def check_edge_cases(self, variant: Variant, binary: Binary, problem: Problem, seed: int) -> None:
        self._ready_to_check()
        self._attempt(GpuWorker.check_edge_cases, variant, binary, problem, seed, patience=_RECHECK_PATIENCE)

    def make_sizes(self, problems: Sequence[Problem], seed: int) -> dict[Problem, str]:
        self._ready_to_check()
        return self._once(GpuWorker.make_sizes, problems, seed)

    def check_sizes(self, variant: Variant, binary: Binary, must_launch: bool = False) -> None:
        """Directly after `make_sizes`."""
        self._attempt(GpuWorker.check_sizes, variant, binary, must_launch, patience=_RECHECK_PATIENCE)

    def check_shifted(
        self, variant: Variant, binary: Binary, problems: tuple[Problem, Problem], shifts: Sequence[Mapping[str, int]]
    ) -> None:
        """`problems` are the tuned one, and a smaller one to check at."""
        self._ready_to_check()
        self._once(GpuWorker.make_samples, *problems)
        self._attempt(GpuWorker.check_shifted, variant, binary, shifts, patience=_RECHECK_PATIENCE)

    def interleave(self, entrants: Sequence[tuple[Variant, Binary]]) -> list[Timing]:
        return self._on_timed_case(GpuWorker.interleave, entrants, patience=1 + 2 * len(entrants))

    @contextmanager
    def launching_as(self, kernel: Kernel) -> Iterator[None]:
        """Meanwhile, what runs on the timed case is of that version of the kernel, which has the same arguments."""
        self._other_version = kernel
        try:
            yield
        finally:
            self._other_version = None

    def check_on_other_inputs(self, side: CompiledSide, seed: int) -> None:
        """One module meets the timed case, and then new inputs at the same addresses."""
        self._on_timed_case(GpuWorker.check_and_keep, side, patience=_RECHECK_PATIENCE)
        self._set_up(GpuWorker.refill, seed, timeout=_PREPARE_TIMEOUT_S)
        self._attempt(GpuWorker.check_refilled, side, patience=_RECHECK_PATIENCE)

    def time_in_pairs(self, sides: Sequence[CompiledSide], limit_s: float) -> list[Timing]:
        return self._on_timed_case(GpuWorker.time_in_pairs, sides, limit_s, patience=_PAIRS_PATIENCE)

    def release_cases(self) -> None:
        """As `close`, but the worker stays for another workload."""
        if GpuWorker.prepare in self._done:
            self._set_up(GpuWorker.release_cases)
        self._done = {}

    def time_baseline(self, name: str) -> tuple[str, Timing]:
        return self._on_timed_case(GpuWorker.time_baseline, name, patience=_BASELINE_PATIENCE)

    def launch_shapes(self, variant: Variant, binary: Binary) -> list[LaunchShape]:
        return self._on_timed_case(GpuWorker.launch_shapes, variant, binary)

    def count(self, variant: Variant, binary: Binary, instrumented: Binary) -> list[Counts]:
        return self._on_timed_case(GpuWorker.count, variant, binary, instrumented, patience=_COUNTING_PATIENCE)

    def copy_speed(self, moved_bytes: int) -> float:
        return self._on_timed_case(GpuWorker.copy_speed, moved_bytes)

    def measure_ceiling(self, ceiling: Ceiling, binary: Binary) -> Rate:
        self.gpu()  # A new worker's start has a time limit of its own.
        return self._attempt(GpuWorker.measure_ceiling, ceiling, binary, patience=1)

    def why_no_energy(self) -> str:
        return self._set_up(GpuWorker.why_no_energy)

    def sustain(self, variant: Variant, binary: Binary, seconds: float, settling: float) -> Sustained:
        patience = 2 + int((seconds + settling) / self._timeout)
        return self._on_timed_case(GpuWorker.sustain, variant, binary, seconds, settling, patience=patience)

    def _ready_to_check(self) -> None:
        self._once(GpuWorker.begin, *self._beginning)
        if self._other_version or GpuWorker.launch_as in self._done:
            self._once(GpuWorker.launch_as, self._other_version)
        listing = self._beginning[0].kernel.listing
        if listing and len(listing.variants) > self._listed:
            newer = dict(islice(listing.variants.items(), self._listed, None))
            self._set_up(GpuWorker.add_to_listing, newer)
            self._listed += len(newer)

    def _ready_to_time(self) -> None:
        """Apart from that, so that crashes in a row of small checks do not each cost the timed case's reference."""
        self._ready_to_check()
        self._once(GpuWorker.prepare, *self._preparation)
        self._once(GpuWorker.time_by, self.timing)
        if self.reads_sensors:
            self._once(GpuWorker.read_sensors)
        if self.sketched_as:
            self._once(GpuWorker.sketch_as, self.sketched_as)

    def _on_timed_case(self, method: Callable[..., _Reply], *arguments: object, patience: int = 1) -> _Reply:
        self._ready_to_time()
        return self._attempt(method, *arguments, patience=patience)

    def _once(self, step: Callable[..., _Reply], *arguments: object) -> _Reply:
        """A step of set-up, unless today's worker last did it with the same arguments."""
        if step not in self._done or self._done[step][0] != arguments:
            self._done[step] = arguments, self._set_up(step, *arguments, timeout=_PREPARE_TIMEOUT_S)
        return cast(_Reply, self._done[step][1])

    def _set_up(self, method: Callable[..., _Reply], *arguments: object, timeout: float = _START_TIMEOUT_S) -> _Reply:
        """A step that runs no variant, so that a failure is the run's."""
        worker = self.start()
        if self._ended:
            raise TunerError(f"The work on {self} has been stopped.")
        try:
            return cast(_Reply, worker.call(method.__name__, *arguments, timeout=timeout))
        except (WorkerDied, WorkerTimedOut) as error:
            raise TunerError(f"Cannot set up the GPU: {error}. `tuner doctor` may say why.") from error

    def _attempt(self, method: Callable[..., _Reply], *arguments: object, patience: int) -> _Reply:
        assert self._worker is not None
        try:
            with self.alone():
                return cast(_Reply, self._worker.call(method.__name__, *arguments, timeout=self._timeout * patience))
        except Failure as error:
            failure = error
        except WorkerTimedOut as error:
            failure = Failure(Status.TIMEOUT, f"hung: {error} (TUNER_TRIAL_TIMEOUT sets the limit)")
        except WorkerDied as error:
            failure = Failure(Status.CRASH, str(error))
        if failure.status.spoils_worker:
            self.close()
        raise failure
