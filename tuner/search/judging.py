"""Holding a new version of a kernel against an old one: the checks, the times in pairs, the profiles, the verdict."""

import secrets
import statistics
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from tuner.device.replies import Failure, Timing
from tuner.device.two_sides import CompiledSide
from tuner.errors import TunerError
from tuner.measure.log import TrialLog
from tuner.measure.scheduler import TrialScheduler, binary_of
from tuner.measure.testbed import Testbed
from tuner.model.space import Variant
from tuner.model.speedup import LIMIT_S, MARGIN, Outcome, Speedup
from tuner.model.status import Status
from tuner.profile.changes import FigureChange, WorstLine, figure_changes, worst_line
from tuner.profile.diagnosis import share_sentence
from tuner.profile.metrics import Counters
from tuner.profile.without_counters import compile_instrumented, count_variants
from tuner.select.total_time import ShapeTimes
from tuner.store.records import Measurement, Stage, Trial
from tuner.verify.rechecks import Rechecks

_NOT_THE_EDITS_FAULT = (Status.OUT_OF_MEMORY, Status.TOO_SLOW)


@dataclass(frozen=True)
class Judged:
    """The verdict on an edit. One that is wrong has a `reason`, and no figures."""

    verdict: Literal["wrong"] | Outcome
    kernel: str
    against: str
    reason: str = ""
    speedup: float | None = None  # The old side's time over the new side's.
    interval: tuple[float, float] | None = None
    conclusive: bool = True  # False if the timing ended at its limit, with an interval that spans two verdicts.
    gpu: str = ""
    shapes: tuple[ShapeTimes, ...] = ()
    before_variant: str = ""
    after_variant: str = ""
    share_of_ceiling: float | None = None  # The new side's.
    what_is_left: str = ""  # That share in words, with the limit that binds.
    changes: tuple[FigureChange, ...] = ()
    worst_line: WorstLine | None = None
    warnings: tuple[str, ...] = ()

    @property
    def passes(self) -> bool:
        return self.verdict in ("same", "faster")


class Side(NamedTuple):
    """One version. The two sides' testbeds differ only in their workloads, whose kernels take the same arguments."""

    testbed: Testbed
    variant: Variant

    def compiled(self) -> CompiledSide:
        return CompiledSide(self.testbed.kernel, self.variant, binary_of(self.testbed.compile(self.variant)))


@dataclass(frozen=True)
class Bout:
    """What was found at one problem, or at one recorded call of a program."""

    label: str
    calls: float  # How many of a run's it stands for. With none, it was only checked.
    timings: Sequence[Timing] = ()  # The old side's and the new side's, like the profiles.
    profiles: Sequence[Counters] = ()
    warnings: Sequence[str] = ()

    @property
    def times(self) -> ShapeTimes:
        return ShapeTimes(self.label, self.calls, *(statistics.median(one.samples_ns) for one in self.timings))


def hold_bout(old: Side, new: Side, bout: Bout, command: str, profile: bool, limit_s: float = LIMIT_S) -> Bout:
    """Fills `bout` in. Raises Failure if the new side is wrong, which is stored too."""

    def compile_the_rest() -> None:
        old.testbed.compile(old.variant)
        for side in (new, old) if profile else ():
            compile_instrumented(side.testbed, [side.variant])

    scheduler = new.testbed.start_run([new.variant], "bench", command, meanwhile=compile_the_rest)
    with scheduler.log as log:
        scheduler.listener.step(f"Checking the new side at {bout.label}")
        _check(scheduler, new)
        if not bout.calls:
            return bout
        scheduler.listener.step("Timing both sides in turns")
        warnings = _try_the_old_side(old)
        with _storing_a_failure(scheduler, new.variant):
            timings = scheduler.session.time_in_pairs([old.compiled(), new.compiled()], limit_s)
        log.record({new.variant: log.trial_of(new.variant, new.compiled().binary, timings[1], Stage.BENCH)})
        warnings += [f"{rival}, which may have disturbed the times."] if (rival := timings[1].conditions.rival) else []
        profiles = list[Counters]()
        try:
            for side, timing in zip((old, new), timings, strict=True) if profile else ():
                profiles += _profile(side, timing, log)
        except TunerError as error:
            warnings.append(f"There are no profiles: {error}")
    return replace(bout, timings=timings, profiles=profiles if len(profiles) == 2 else (), warnings=warnings)


def _check(scheduler: TrialScheduler, new: Side) -> None:
    rechecks = Rechecks(scheduler)
    if not rechecks.passes(new.variant, Stage.BENCH):
        trial = scheduler.known[new.variant]
        raise Failure(trial.status, trial.reason)
    if needs := rechecks.alignment.needs(new.variant):
        more = " and ".join(f"{name!r} aligned to {size} bytes" for name, size in needs.items())
        raise Failure(Status.WRONG, f"it needs {more}, and the template accepts less. Raise `align` to demand that")
    with _storing_a_failure(scheduler, new.variant):
        scheduler.session.check_on_other_inputs(new.compiled(), secrets.randbits(32))


@contextmanager
def _storing_a_failure(scheduler: TrialScheduler, variant: Variant) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        scheduler.fail(variant, failure, Stage.BENCH)
        raise


def _try_the_old_side(old: Side) -> list[str]:
    """Alone, so that no fault of its own is blamed on the edit. The edit may well be the cure of a wrong answer."""
    session = old.testbed.session
    try:
        with session.launching_as(old.testbed.kernel):
            session.trial(old.variant, old.compiled().binary, 1e-3)  # With that to beat, one timed launch ends it.
    except Failure as failure:
        if failure.status is not Status.WRONG:
            raise TunerError(f"The new side passes its checks, but the old side cannot be timed: {failure}") from None
        return [f"The old side is itself wrong: {failure.reason.rstrip('.')}."]
    return []


class _UnstoredLog(TrialLog):
    """The run is the new side's, and the old side's variant may be spelt just the same."""

    def record_measurements(self, measurements: Iterable[Measurement]) -> None:
        pass


def _profile(side: Side, timing: Timing, log: TrialLog) -> list[Counters]:
    """By counting, since ncu alone would take longer than all the rest. Empty if it launches nothing."""
    testbed, variant = side
    trial = Trial(
        str(variant), Status.OK, Stage.BENCH, samples_ns=timing.samples_ns, clock_mhz=timing.conditions.clock_mhz
    )
    unstored = _UnstoredLog(log.results, log.run, log.identity, testbed.listener)
    with testbed.session.launching_as(testbed.kernel):
        return [Counters.of_profile("", one) for one in count_variants(testbed, unstored, {variant: trial}).values()]


def verdict_of(bouts: Sequence[Bout], kernel: str, against: str, gpu: str, warnings: Sequence[str]) -> Judged:
    """By the total time of all calls."""
    timed = [bout for bout in bouts if bout.timings]
    speedup = Speedup.in_total(
        (bout.calls * bout.times.before_ns, Speedup.of(*(one.samples_ns for one in bout.timings))) for bout in timed
    )
    warnings = [*warnings, *(warning for bout in bouts for warning in bout.warnings)]
    if not speedup.is_conclusive:
        warnings.append(f"The timing ended before it could tell whether the change is over {MARGIN:.0%}.")
    judged = Judged(
        speedup.outcome,
        kernel,
        against,
        speedup=speedup.ratio,
        interval=(speedup.low, speedup.high),
        conclusive=speedup.is_conclusive,
        gpu=gpu,
        shapes=tuple(bout.times for bout in timed),
        warnings=tuple(dict.fromkeys(warnings)),
    )
    for before, after in (bout.profiles for bout in bouts if bout.profiles):
        judged = replace(judged, share_of_ceiling=after.share_of_ceiling, what_is_left=share_sentence(after))
        judged = replace(judged, changes=figure_changes(before, after), worst_line=worst_line(after))
    return judged


def verdict_on(failure: Failure, kernel: str, against: str, warnings: Sequence[str]) -> Judged:
    """Of a new side that does not build, crashes, hangs or gives another answer."""
    if failure.status in _NOT_THE_EDITS_FAULT:
        raise TunerError(f"{kernel} cannot be judged at this size: {failure}") from failure
    return Judged("wrong", kernel, against, failure.reason, warnings=tuple(warnings))
