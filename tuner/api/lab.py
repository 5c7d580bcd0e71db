"""Everything a job on the GPU needs, set up and torn down in one place."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from tuner.api import choose
from tuner.device.case import footprint
from tuner.device.group import GpuAddress, GpuGroup
from tuner.device.interface import Backend, Gpu, current_backend
from tuner.device.session import GpuSession, checks_program
from tuner.errors import BadInput, TunerError
from tuner.jit.pool import CompilePool
from tuner.jit.program import Binary, program_for
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Problem
from tuner.spec.space import Variant
from tuner.store.database import Database
from tuner.store.knowledge import Knowledge, Results, Target
from tuner.store.records import Baseline, Setup, Stage
from tuner.sweep.listener import Listener
from tuner.sweep.scheduler import TrialScheduler
from tuner.workspace import Workspace


def require_driver(why: str) -> None:
    if not current_backend().driver_present():
        raise TunerError(f"No NVIDIA driver is installed, and {why}. `tuner check` and `tuner best` need no GPU.")


@dataclass(frozen=True)
class Testbed:
    kernel: Kernel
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

    @property
    def session(self) -> GpuSession:
        return self.gpus.lead

    @property
    def target(self) -> Target:
        return Target(self.gpu.arch, self.gpu.name)

    def checks(self) -> Binary:
        return self.pool.submit(checks_program(self.gpu.arch.name)).result()

    def choose(self, texts: choose.Texts) -> dict[str, Variant]:
        """The variants that the user named, all of which must fit this GPU."""
        with Knowledge(self.kernel, self.workspace, self.warm_cache) as knowledge:
            chosen = choose.variants(knowledge, texts, self.target, self.problem)
        for variant in chosen.values():
            if reason := choose.misfit(self.kernel, variant, self.gpu.arch):
                raise BadInput(reason)
        return chosen

    def prepare(self, first: Iterable[Variant]) -> Results:
        """Puts inputs and reference on the GPU, while the `first` variants compile."""
        self.listener.step(f"Computing the reference for {self.problem.label(self.kernel.dimensions)}")
        checks = self.pool.submit(checks_program(self.gpu.arch.name))
        for variant in first:
            self.pool.submit(program_for(self.kernel, variant, self.gpu.arch.name))
        preparation = self.kernel, self.problem, self.seed, checks.result(), self.warm_cache
        work, unit = self.gpus.each(lambda session: session.prepare(*preparation))[self.session]
        kernel, gpu = self.kernel, self.gpu
        setup = Setup(
            kernel=kernel.name,
            problem=str(self.problem),
            fingerprint=kernel.fingerprint,
            compiler=self.pool.identity,
            driver=gpu.driver,
            gpu=gpu.name,
            arch=gpu.arch.name,
            sm_count=gpu.sm_count,
            mig=gpu.mig,
            work=work,
            unit=unit,
            warm_cache=self.warm_cache,
        )
        return Results(kernel, self.database, self.database.add_setup(setup), setup, recorded=False)

    def time_baselines(self, results: Results, run: int) -> list[Baseline]:
        """The template's CPU baselines, which are stored too."""
        from tuner.cpu.baselines import time_baselines

        self.gpus.each(GpuSession.close)  # Their workers hold the inputs in host memory.
        found = list(time_baselines(self.kernel, self.problem, run, self.listener.step))
        self.database.add(results.id, found)
        return found

    @contextlib.contextmanager
    def run(
        self, results: Results, kind: str, command: str, search: str = "", whole: bool = False
    ) -> Iterator[TrialScheduler]:
        """A stored run, which says how it ended."""
        started, status = time.monotonic(), "failed"
        run = self.database.start_run(results.id, kind, command, search, whole)
        stage = Stage.SWEEP if kind == "tune" else Stage.BENCH
        try:
            yield TrialScheduler(
                self.kernel, self.gpu, self.gpus, self.pool, self.database, results.id, run, self.listener, stage
            )
            status = "done"
        except KeyboardInterrupt:
            status = "interrupted"
            raise
        finally:
            self.database.end_run(run, status, time.monotonic() - started)


@contextlib.contextmanager
def open_testbed(
    kernel: Kernel,
    given: dict[str, int],
    workspace: Workspace,
    device: int | Sequence[GpuAddress] | None,
    jobs: int | None,
    seed: int,
    listener: Listener,
    warm_cache: bool = False,
) -> Iterator[Testbed]:
    """Dimensions not `given` take their defaults, or less if the GPU's free memory needs that."""
    if not 0 <= seed < 2**63:
        raise BadInput(f"--seed goes from 0 to 2^63 - 1, not {seed}.")
    backend, places = current_backend(), device if isinstance(device, Sequence) else [GpuAddress(device or 0)]
    hosts = list(dict.fromkeys(place.host for place in places))
    with CompilePool(backend.compiler, jobs, hosts) as pool, GpuGroup(backend, places, listener.note) as gpus:
        listener.step("Opening the GPU")
        gpu = gpus.lock()
        problem = min(gpus.each(lambda session: session.fit(kernel, given)).values(), key=partial(footprint, kernel))
        several = f"{len(gpus.sessions)} x " * (len(gpus.sessions) > 1)
        listener.note(f"{kernel.name}, {problem.label(kernel.dimensions)}, on {several}{gpu.name} ({gpu.arch.name})")
        if problem != kernel.problem(given):
            listener.note("That is less than the default, which would not fit the GPU's free memory.")
        with Database(workspace.database, write=True) as database:
            yield Testbed(kernel, problem, workspace, backend, gpu, seed, warm_cache, gpus, pool, database, listener)
