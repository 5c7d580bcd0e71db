"""The first call at a shape, in the workers: checking a neighbour's variant, or tuning."""

import random
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations

from tuner.api.caller import CallerListener
from tuner.device.replies import Failure
from tuner.doors.decorator.history import ENOUGH_TRIED, Choice
from tuner.doors.decorator.invocation import Invocation
from tuner.doors.decorator.shape_cases import MADE_UP, ShapeCases
from tuner.errors import TunerError
from tuner.measure.log import TrialLog
from tuner.measure.scheduler import binary_of
from tuner.measure.testbed import Testbed, open_testbed
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.model.timing import TimingMethod
from tuner.model.workload import FixedWorkload
from tuner.search.budget import Budget
from tuner.search.candidates import Candidates
from tuner.search.request import Measuring, Request, SearchOptions
from tuner.search.run import TuningRun
from tuner.store.findings import Findings
from tuner.store.kept_case import KeptCase
from tuner.store.records import Baseline
from tuner.verify.rechecks import bench_variants
from tuner.workspace import Workspace

_FOR_THE_FINALS = 0.15  # Of a budget in seconds.
_MOST_WITNESSES = 8  # Variants that may show a doubtful case to be valid. Each that crashes costs a second.
_AS_GIVEN = (
    "\nFinalists also meet the body on inputs of our own making. If the kernel takes only some values of {}, "
    "name that argument in `as_given`."
)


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


class ShapeTuning:
    """One run for one call's cases."""

    def __init__(self, cases: ShapeCases, call: Invocation, settings: Settings, device: int) -> None:
        self._cases, self._call, self._settings, self._device = cases, call, settings, device
        self._kernel = cases.kernel
        self._command = f"@tuner.autotune on {call.declared.name}()"
        self._started = time.monotonic()

    def run(self, near: Sequence[Choice], earlier: Choice | None = None) -> Choice:
        """It tunes, unless one of the `near` variants matches the body. `earlier` is this shape's last winner."""
        kernel, settings = self._kernel, self._settings
        with open_testbed(self._cases.workload, {}, settings.workspace, self._device, listener=CallerListener()) as bed:
            testbed = self._with_the_valid_cases(bed, [choice.variant for choice in near])
            log, variant, how = self._check(testbed, near) or self._tune(testbed, earlier)
            log.record_measurements([self._baseline(log, self._cases.body_seconds)])
            choice = Choice(kernel, variant, Findings(kernel, testbed.database).alignment(variant))
        if settings.keep_data:
            assert isinstance(testbed.workload, FixedWorkload)
            KeptCase.of(kernel, settings.workspace).write(testbed.workload)
        if not settings.quiet:
            self._announce(log, variant, how)
        return choice

    def _announce(self, log: TrialLog, variant: Variant, how: str) -> None:
        call = self._call
        shapes = ", ".join(f"{key} {call.dtypes[key]}{list(shape)}" for key, shape in call.shapes.items())
        ours = f"{log.known[variant].time_ns / 1e3:,.1f} us"
        theirs = f"{self._cases.body_seconds * 1e6:,.1f} us"
        if log.results.setup.timing is TimingMethod.GRAPH:
            ours, theirs = f"{ours} in a graph", f"{theirs} from Python"
        speeds = f"{ours} on {log.results.setup.gpu}, and the body {theirs}"
        print(f"{self._kernel.name}({shapes}): {str(variant) or 'the kernel'} takes {speeds}. {how}", file=sys.stderr)

    def _with_the_valid_cases(self, testbed: Testbed, likely: Sequence[Variant]) -> Testbed:
        """With as many of the doubtful cases as some variant passes."""
        workload, doubtful = self._cases.workload, self._cases.doubtful
        witnesses = list(dict.fromkeys([*likely, *self._some_variants(_MOST_WITNESSES)])) if doubtful else []
        for count in range(len(doubtful), 0, -1):
            for chosen in combinations(doubtful, count):
                extended = replace(testbed, workload=replace(workload, others=(*workload.others, *chosen)))
                if _any_passes(extended, witnesses):
                    return extended
                testbed.session.close()
        return testbed

    def _some_variants(self, most: int) -> list[Variant]:
        """The default first, and the others from all over the space."""
        kernel = self._kernel
        space = Request(kernel, kernel.space).at(kernel.problem()).space
        drawn = Candidates(space).sample(most, random.Random(0))
        return [variant for variant in dict.fromkeys([kernel.default, *drawn]) if variant in space][:most]

    def _check(self, testbed: Testbed, near: Sequence[Choice]) -> tuple[TrialLog, Variant, str] | None:
        if not near:
            return None
        variants = [choice.variant for choice in near]
        scheduler = testbed.start_run(variants[:1], "bench", self._command)
        with scheduler.log as log:
            timed = bench_variants(scheduler, list(filter(scheduler.fits, variants)), most=1)
        return (log, next(iter(timed)), "It comes from a nearby shape, and matches the body here.") if timed else None

    def _tune(self, testbed: Testbed, earlier: Choice | None) -> tuple[TrialLog, Variant, str]:
        kernel, budget = self._kernel, self._settings.budget
        if budget.seconds:
            budget = replace(budget, seconds=(1 - _FOR_THE_FINALS) * budget.seconds)
        measuring = Measuring(energy=False, profile=self._settings.profile, baselines=False)
        request = Request(kernel, kernel.space, SearchOptions(budget, is_given=True, fresh=True), measuring)
        some = self._some_variants(ENOUGH_TRIED) if budget.seconds else []
        tried = earlier.tried if earlier and earlier.tried else frozenset()
        untried = [variant for variant in some if variant not in tried]
        for variant in untried[: testbed.pool.jobs]:  # All compilers then start while the GPU gets ready.
            testbed.compile(variant)
        run = TuningRun.start(testbed, request, self._command)
        if earlier and tried:
            run = replace(run, seeds=[*untried[:1], earlier.variant, *untried[1:]], incumbent=earlier.variant)
        try:
            winner = run.finish()
        except TunerError as error:
            floats = [one.name for one in kernel.arguments if one.kind.is_given and one.type.is_float]
            as_given = _AS_GIVEN.format(" or ".join(floats)) if floats and MADE_UP in str(error) else ""
            if hint := self._cases.hint or as_given:
                raise TunerError(f"{error}{hint}") from error
            raise
        trials = run.scheduler.known
        faults = sum(one.status.is_fault for one in trials.values())
        failed = f", of which {faults} failed" if faults else ""
        how = f"It is the best of {len(trials)} variants{failed}, found in {time.monotonic() - self._started:.1f} s."
        if len(tried.union(trials)) < len(some):
            how += " The budget ended too soon, so the next process goes on searching."
        return run.scheduler.log, winner.variant, how

    def _baseline(self, log: TrialLog, seconds: float) -> Baseline:
        library, results = self._call.library, log.results
        speed = results.setup.throughput(seconds * 1e9)
        found = Baseline("The function's body", "the host", 1, results.label, speed, seconds * 1e9, run=log.run)
        if library.device(self._call.model) is None:
            return found
        return replace(
            found, cpu="", library=f"{library.name} {sys.modules[library.name].__version__}, called from Python"
        )


def _any_passes(testbed: Testbed, variants: Sequence[Variant]) -> bool:
    """Whether one passes the further cases. Nothing is stored, since a failure may be the case's fault."""
    compiled = {variant: testbed.compile(variant) for variant in variants}
    session, problem = testbed.session, testbed.problem
    session.expect(testbed.workload, problem, testbed.seed, testbed.checks().result(), testbed.warm_cache)
    session.prepare()
    for variant, future in compiled.items():
        try:
            session.check_edge_cases(variant, binary_of(future), problem, testbed.seed)
        except Failure as failure:
            if failure.status is Status.TIMEOUT:  # The others would take as long.
                return False
        else:
            return True
    return False
