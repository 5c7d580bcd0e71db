"""The first call at a shape: running the body, and then checking a neighbour's variant or tuning."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from tuner.api.caller import CallerListener
from tuner.compile.program import Compiler
from tuner.device.interface import Gpu
from tuner.doors.decorator.body import Body, Effects, snapshot
from tuner.doors.decorator.history import Choice
from tuner.doors.decorator.invocation import Invocation
from tuner.doors.decorator.kernels import define
from tuner.errors import TunerError
from tuner.measure.log import TrialLog
from tuner.measure.testbed import Testbed, open_testbed
from tuner.model.arguments import Kind
from tuner.model.space import Variant
from tuner.model.timing import TimingMethod
from tuner.model.workload import FixedWorkload
from tuner.search.budget import Budget
from tuner.search.request import Measuring, Request, SearchOptions
from tuner.search.run import TuningRun
from tuner.store.findings import Findings
from tuner.store.kept_case import KeptCase
from tuner.store.records import Baseline
from tuner.verify.rechecks import bench_variants
from tuner.workspace import Workspace

_FOR_THE_FINALS = 0.15  # Of a budget in seconds.
_LEAST_FOR_THE_SEARCH = 0.4  # Of it, however long the set-up took.


@dataclass(frozen=True)
class Settings:
    """The options of `autotune` that say how to tune."""

    workspace: Workspace
    budget: Budget
    device: int  # For arrays in host memory.
    profile: bool
    quiet: bool
    check_each_shape: bool
    keep_data: bool


@contextmanager
def taking_turns(workspace: Workspace, name: str) -> Iterator[None]:
    """The ranks of a job meet a new shape together. One tunes, and the others then find its result."""
    from filelock import FileLock  # A call that tunes nothing need not load it.

    path = workspace.database.with_name(f".{name}.lock")
    try:
        held = FileLock(path).acquire()
    except OSError as error:
        raise TunerError(
            f"Cannot write to {path.parent}: {error.strerror}. Give `autotune` another workspace."
        ) from error
    with held:
        yield


def why_not_on(call: Invocation) -> str:
    """Why no variant is checked on this call's arrays, if none is."""
    has_data = any(_bytes(snapshot(call, array)).any() for array in call.arrays.values())
    return "" if has_data else "on arrays of zeros, which hide most mistakes"


class ShapeTuning:
    """One call's arrays with the body's answer, and the kernel that they make."""

    def __init__(self, body: Body, call: Invocation, name: str, version: str, compiler: Compiler, gpu: Gpu) -> None:
        self._started = time.monotonic()
        self._body, self._call = body, call
        self._command = f"@tuner.autotune on {call.declared.name}()"
        self._effects: Effects = body.effects(call)
        before = {key: snapshot(call, array) for key, array in call.arrays.items()}
        after = {key: snapshot(call, array) for key, array in (self._effects.copies | self._effects.outputs).items()}
        changed = [key for key in before if not np.array_equal(_bytes(before[key]), _bytes(after[key]))]
        kernel, self._hint = define(call, name, version, self._effects, changed, compiler, gpu.arch.name)
        integers = [one.name for one in kernel.of_kind(Kind.SCALAR) if not one.type.is_float]
        self.kernel = replace(kernel, fixed_scalars=body.deciding_shapes(call, self._effects, integers))
        answers = {one.name: after[one.name] for one in kernel.outputs}
        self._workload = FixedWorkload(self.kernel, before | call.scalars, answers)

    def run(self, near: Sequence[Choice], settings: Settings, index: int) -> Choice:
        """It tunes, unless one of the `near` variants matches the body."""
        call, kernel = self._call, self.kernel
        body_s = self._body.seconds(call, self._effects)
        with open_testbed(self._workload, {}, settings.workspace, index, listener=CallerListener()) as testbed:
            log, variant, how = self._check(testbed, near) or self._tune(testbed, settings)
            log.record_measurements([self._baseline(log, body_s)])
            choice = Choice(kernel, variant, Findings(kernel, testbed.database).alignment(variant))
        if settings.keep_data:
            KeptCase.of(kernel, settings.workspace).write(self._workload)
        if not settings.quiet:
            shapes = ", ".join(f"{key} {call.dtypes[key]}{list(shape)}" for key, shape in call.shapes.items())
            ours, theirs = f"{log.known[variant].time_ns / 1e3:,.1f} us", f"{body_s * 1e6:,.1f} us"
            if log.results.setup.timing is TimingMethod.GRAPH:
                ours, theirs = f"{ours} in a graph", f"{theirs} from Python"
            speeds = f"{ours} on {log.results.setup.gpu}, and the body {theirs}"
            print(f"{kernel.name}({shapes}): {str(variant) or 'the kernel'} takes {speeds}. {how}", file=sys.stderr)
        return choice

    def _check(self, testbed: Testbed, near: Sequence[Choice]) -> tuple[TrialLog, Variant, str] | None:
        if not near:
            return None
        variants = [choice.variant for choice in near]
        scheduler = testbed.start_run(variants[:1], "bench", self._command)
        with scheduler.log as log:
            timed = bench_variants(scheduler, list(filter(scheduler.fits, variants)), most=1)
        return (log, next(iter(timed)), "It comes from a nearby shape, and matches the body here.") if timed else None

    def _tune(self, testbed: Testbed, settings: Settings) -> tuple[TrialLog, Variant, str]:
        kernel, budget = self.kernel, settings.budget
        search = SearchOptions(budget, is_given=True, fresh=True)
        measuring = Measuring(energy=False, profile=settings.profile, baselines=False)
        request = Request(kernel, kernel.space, search, measuring)
        run = TuningRun.start(testbed, request, self._command)
        if budget.seconds:
            left = (1 - _FOR_THE_FINALS) * budget.seconds - (time.monotonic() - self._started)
            budget = replace(budget, seconds=max(left, _LEAST_FOR_THE_SEARCH * budget.seconds))
        try:
            winner = replace(run, request=replace(run.request, search=replace(search, budget=budget))).finish()
        except TunerError as error:
            if self._hint:
                raise TunerError(f"{error}{self._hint}") from error
            raise
        trials = run.scheduler.known.values()
        failed = f", of which {faults} failed" if (faults := sum(one.status.is_fault for one in trials)) else ""
        spent = f"{time.monotonic() - self._started:.1f} s"
        return run.scheduler.log, winner.variant, f"It is the best of {len(trials)} variants{failed}, found in {spent}."

    def _baseline(self, log: TrialLog, seconds: float) -> Baseline:
        library, results = self._call.library, log.results
        speed = results.setup.throughput(seconds * 1e9)
        found = Baseline("The function's body", "the host", 1, results.label, speed, seconds * 1e9, run=log.run)
        if library.device(self._call.model) is None:
            return found
        return replace(
            found, cpu="", library=f"{library.name} {sys.modules[library.name].__version__}, called from Python"
        )


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)
