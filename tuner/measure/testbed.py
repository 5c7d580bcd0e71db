"""Everything a job on the GPU needs, set up and torn down in one place."""

import contextlib
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace

from tuner.compile.pool import CompilePool
from tuner.compile.program import Binary
from tuner.device.device_case import footprint
from tuner.device.group import GpuAddress, GpuGroup
from tuner.device.interface import Backend, Gpu
from tuner.device.replies import Failure, PreparedCases
from tuner.device.session import GpuSession, checks_program
from tuner.errors import BadInput
from tuner.measure.identity import TrialIdentity
from tuner.measure.limits import FailureLimits
from tuner.measure.listener import Listener
from tuner.measure.log import TrialLog
from tuner.measure.scheduler import TrialScheduler, binary_of
from tuner.measure.timing import choose_method, fits_the_cache
from tuner.measure.workers import Workers, open_workers
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem, format_size
from tuner.model.requirements import Platform, nvrtc_version
from tuner.model.space import Variant
from tuner.model.timing import TimingMethod
from tuner.model.workload import Workload
from tuner.store.database import Database
from tuner.store.findings import Findings
from tuner.store.records import Setup, Stage, WorkloadFile
from tuner.store.results import Results, Target
from tuner.workspace import Workspace

_SPARE_MEMORY = 1.25  # Beside the timed case stand the smaller ones, and the modules.
_OWN_BUILD = "the program's own build"


@dataclass(frozen=True)
class Testbed:
    """The GPUs, compilers and database for one workload at one problem."""

    workload: Workload
    problem: Problem
    workspace: Workspace
    backend: Backend
    gpu: Gpu
    seed: int
    warm_cache: bool
    gpus: GpuGroup
    pool: CompilePool
    database: Database
    listener: Listener
    launches: int | None = None  # How many each trial times, by events, if that is not left to the stopping rule.

    @property
    def kernel(self) -> Kernel:
        return self.workload.kernel

    @property
    def session(self) -> GpuSession:
        return self.gpus.lead

    @property
    def target(self) -> Target:
        return Target(self.gpu.arch, self.gpu.name)

    @property
    def platform(self) -> Platform:
        return Platform(self.gpu.arch.capability, nvrtc_version(self.pool.identity))

    def checks(self) -> Future[Binary]:
        return self.pool.submit(checks_program(self.gpu.arch.name))

    def compile(self, variant: Variant) -> Future[Binary]:
        return self.pool.submit_variant(self.kernel, variant, self.gpu.arch.name)

    def _prepare(self, first: Sequence[Variant], meanwhile: Callable[[], object]) -> tuple[Results, PreparedCases]:
        self.listener.step(f"Computing the reference for {self.problem.label(self.kernel.dimensions)}")
        kernel, gpu, checks = self.kernel, self.gpu, self.checks()

        def on_a_gpu(session: GpuSession) -> None:
            session.expect(self.workload, self.problem, self.seed, checks.result(), self.warm_cache, self.launches)
            session.prepare()

        def on_the_host() -> None:
            for variant in first:
                self.compile(variant)
            meanwhile()

        self.gpus.each(on_a_gpu, on_the_host)
        prepared = self.gpus.on_any_lead(lambda: self.session.describe())
        setup = Setup(
            kernel=kernel.name,
            problem=str(self.problem),
            fingerprint=kernel.fingerprint,
            compiler=_OWN_BUILD if kernel.program else self.pool.identity,
            driver=gpu.driver,
            gpu=gpu.name,
            arch=gpu.arch.name,
            sm_count=gpu.sm_count,
            mig=gpu.mig,
            work=prepared.work,
            unit=prepared.unit,
            warm_cache=self.warm_cache,
            inputs=prepared.inputs,
        )
        setup = replace(setup, timing=self._timing(setup, first))
        for session in self.gpus.sessions:
            session.timing = setup.timing
        results = Results(
            kernel, self.database, self.database.add_setup(setup), setup, False, Findings(kernel, self.database)
        )
        return results, prepared

    def _timing(self, setup: Setup, first: Sequence[Variant]) -> TimingMethod:
        """A setup keeps its method, or a time near the limit would start the search afresh now and then."""
        for known in self.database.setups(setup.kernel).values():
            if replace(known, timing=setup.timing) == setup:
                return known.timing
        if self.launches or not fits_the_cache(self.kernel, self.problem, self.gpu):
            return TimingMethod.EVENTS
        return self.gpus.on_any_lead(lambda: choose_method(self.kernel, self.problem, first, self._time_by_events))

    def _time_by_events(self, variant: Variant) -> float | None:
        if self.kernel.unmet(variant, self.platform):
            return None
        self.session.timing = TimingMethod.EVENTS
        try:
            binary = binary_of(self.compile(variant))
            return statistics.median(self.session.trial(variant, binary, None).samples_ns)
        except Failure:  # The run meets this again, and stores it.
            return None

    def start_run(
        self,
        first: Iterable[Variant],
        kind: str,
        command: str,
        search: str = "",
        whole_space: bool = False,
        meanwhile: Callable[[], object] = object,
    ) -> TrialScheduler:
        """Prepares the GPUs while `first` compile and `meanwhile` runs. Go on inside `with scheduler.log`."""
        results, prepared = self._prepare(list(first), meanwhile)
        identity = TrialIdentity(self.kernel, self.gpu, results.setup, prepared)
        run = self.database.start_run(results.id, kind, command, search, whole_space, self.kernel.limits_digest)
        self.database.add(results.id, (WorkloadFile(path, digest, run) for path, digest in prepared.files.items()))
        if self.kernel.is_stored:
            self.database.store_kernel(run, self.kernel)
        log, stage = TrialLog(results, run, identity, self.listener), Stage.SWEEP if kind == "tune" else Stage.BENCH
        limits = FailureLimits(patient=not self.workload.resizes)  # A new worker need not compute a fixed case.
        return TrialScheduler(
            self.workload, self.problem, self.gpu, self.gpus, self.pool, log, self.listener, stage, limits
        )


@contextlib.contextmanager
def open_testbed(
    workload: Workload,
    given: dict[str, int],
    workspace: Workspace,
    device: int | Sequence[GpuAddress] | None = None,
    jobs: int | None = None,
    seed: int = 0,
    listener: Listener | None = None,
    warm_cache: bool = False,
    started: Workers | None = None,
) -> Iterator[Testbed]:
    """Dimensions not `given` take their defaults, or less if the GPU's free memory needs that.

    Workers that the caller has `started` take the place of `device` and `jobs`, and are the caller's to end.
    """
    check_seed(seed)
    places = device if isinstance(device, Sequence) else [GpuAddress(device or 0)]
    kernel, listener = workload.kernel, listener or Listener()
    warm_cache = warm_cache or kernel.warm_cache
    for dimension in kernel.dimensions:
        if dimension.from_data and given.get(dimension.name, dimension.default) != dimension.default:
            raise BadInput(
                f"{dimension.name} is {dimension.format(dimension.default)} in the workload's data. "
                "To measure at another size, have workload.py load other data."
            )
    with contextlib.nullcontext(started) if started else open_workers(places, jobs, listener.note) as workers:
        backend, pool, gpus = workers.backend, workers.pool, workers.gpus
        listener.step("Opening the GPU")
        gpu = gpus.lock()
        problem = _fitted(workload, given, gpu, min(gpus.each(GpuSession.free_memory).values()))
        several = f"{len(gpus.sessions)} x " if len(gpus.sessions) > 1 else ""
        listener.note(f"{kernel.name}, {problem.label(kernel.dimensions)}, on {several}{gpu.name} ({gpu.arch.name})")
        if problem != kernel.problem(given):
            listener.note("That is less than the default, which would not fit the GPU's free memory.")
        with Database(workspace.database, write=True) as database:
            yield Testbed(workload, problem, workspace, backend, gpu, seed, warm_cache, gpus, pool, database, listener)


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise BadInput(f"--seed goes from 0 to 2^63 - 1, not {seed}.")


def _fitted(workload: Workload, given: dict[str, int], gpu: Gpu, free: int) -> Problem:
    kernel, problem = workload.kernel, workload.kernel.problem(given)
    while _SPARE_MEMORY * footprint(kernel, problem) + 2 * gpu.l2_bytes > free:  # Twice the L2 is read to empty it.
        if (smaller := workload.shrunk(problem, keep=given)) == problem:
            raise BadInput(
                f"{problem.label(kernel.dimensions)} needs {footprint(kernel, problem) / 2**30:.1f} GiB of GPU "
                f"memory for inputs, outputs and the reference, and {format_size(free >> 20 << 20)} is free. "
                "Give a smaller problem."
            )
        problem = smaller
    return problem
