"""The leaders' last checks: whole runs of their programs, every recorded call, and the total time."""

import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tuner.device.replies import Failure, Timing
from tuner.doors.program.tuning import run_checks
from tuner.doors.program.tuning.builds import ProgramBuilds, code_in
from tuner.doors.program.tuning.comparison import Comparison
from tuner.doors.program.tuning.inputs import FirstInputs
from tuner.doors.program.tuning.program import Program, original_failed
from tuner.doors.program.tuning.reference import RecordedCall, Reference
from tuner.doors.program.tuning.replays import Entrant, Replays
from tuner.doors.program.tuning.traced_run import changed_kernels
from tuner.errors import TunerError, shorten
from tuner.measure.scheduler import TrialScheduler
from tuner.model.machine_code import MachineCode
from tuner.model.space import Space, Variant
from tuner.model.status import Status
from tuner.search.finals import LEADERS
from tuner.search.ledger import fastest_first
from tuner.select.total_time import LEAST_GAIN, OBJECTIVE, ShapeTimes, TotalTime, changed_knobs, gainers
from tuner.store.records import Score, Stage

_MOST_ROUNDS = 4  # Each has twice as many leaders as the last, since the first may all share one fault.
_MOST_SCREENED = 64  # One that fails may cost a new worker.
_SHORT_RUN_S = 1.5  # A shorter program is timed several times, since its start-up varies more than any gain.
_SHORT_RUNS = 3

_Timings = dict[Variant, dict[RecordedCall, Timing]]


@dataclass(frozen=True)
class Verdict:
    """With no gain, the winner is the original."""

    winner: Variant
    shapes: tuple[ShapeTimes, ...] = ()
    program_s: tuple[float, float] | None = None  # A whole run before and after.

    @property
    def before_ns(self) -> float:
        return sum(one.calls * one.before_ns for one in self.shapes)

    @property
    def after_ns(self) -> float:
        return sum(one.calls * one.after_ns for one in self.shapes)


class _Finalist(NamedTuple):
    entrant: Entrant
    inputs: FirstInputs


@dataclass
class Confirmation:
    """It stores each failure, and the total times as scores."""

    program: Program
    reference: Reference
    builds: ProgramBuilds
    replays: Replays
    scheduler: TrialScheduler
    space: Space
    comparison: Comparison
    approves: Callable[[Variant], bool]  # A last say on the winner, such as the sanitizer's.
    verdict: Verdict | None = None
    _tried: set[str] = field(default_factory=set)  # Digests of trials.
    _original: Future[_Finalist] | None = None

    @property
    def _default(self) -> Variant:
        return self.scheduler.kernel.default

    def hold(self) -> list[Variant]:
        """Those that may be exported, the winner first."""
        scheduler, original = self.scheduler, self._default
        if not scheduler.measure_all([original])[original].ok:
            raise TunerError(f"The original fails its own check: {scheduler.known[original].reason}")
        self._tried = {scheduler.known[original].digest}
        for turn in range(_MOST_ROUNDS):
            if not (leaders := self._likeliest(self._leaders(), LEADERS << turn)):
                break
            scheduler.listener.step(f"Running the programs of {len(leaders)} leaders, and checking every shape")
            self._tried |= {scheduler.known[variant].digest for variant in leaders}
            scheduler.session.close()  # The programs may need its memory.
            entrants = self._whole_runs(leaders)
            if confirmed := self._decide(self._with_the_same_results(self._replayed(entrants), entrants)):
                for variant in confirmed:
                    self.builds.adopt(variant, entrants[variant].code_at(self.reference.timed))
                return confirmed
        faults = [trial for trial in scheduler.known.values() if trial.status.is_fault and trial.stage is Stage.SWEEP]
        for trial in faults[:1]:
            scheduler.listener.note(
                f"{len(faults):,} of the variants are wrong, such as {trial.variant}: {trial.reason}"
            )
        self.verdict = Verdict(original)
        return [original]

    def _leaders(self) -> list[Variant]:
        """Of those that are the same code and launches, the one with the smallest patch."""
        known, original = self.scheduler.known, self._default
        limit = (1 - LEAST_GAIN) * known[original].time_ns
        alike = dict[str, list[Variant]]()
        for variant in fastest_first(known):
            if variant in self.space and known[variant].time_ns < limit and known[variant].digest not in self._tried:
                alike.setdefault(known[variant].digest, []).append(variant)
        return [min(own, key=lambda variant: changed_knobs(variant, original)) for own in alike.values()]

    def _likeliest(self, leaders: list[Variant], count: int) -> list[Variant]:
        """Large tiles often lead, and fail at the smallest shape. A foretold launch shows that before any build."""
        quick, timed = self.builds.quick, self.reference.timed
        alike = (one for one in self.reference.recorded if one.calls and one.capture.symbol == timed.capture.symbol)
        smallest = min(alike, key=lambda one: one.call.threads, default=timed)
        if quick is None or smallest is timed or len(leaders) <= count:
            return leaders[:count]
        like = code_in(self.reference.runs[-1], smallest.call, smallest).call

        def code_of(variant: Variant, _: RecordedCall) -> MachineCode:
            if (code := quick.code_of(variant, like)) is None:
                raise Failure(Status.UNFIT, "its launch there is not known")
            return code

        codes = {variant: partial(code_of, variant) for variant in leaders[:_MOST_SCREENED]}
        failures, _ = self.replays.hold(smallest, codes, timed=False, enough=count)
        return sorted(leaders, key=lambda variant: variant in failures and failures[variant].status.is_fault)[:count]

    def _whole_runs(self, leaders: Sequence[Variant]) -> dict[Variant, Entrant]:
        """Of the original, and of those whose runs are like its own."""
        with ThreadPoolExecutor(self.program.farm.jobs) as threads, self.program.stopping_at_an_error():
            self._original = self._original or threads.submit(self._run, self._default)
            runs = {variant: threads.submit(self._run, variant) for variant in leaders}
            with original_failed(self.program):
                original = self._original.result()
            entrants = {self._default: original.entrant}
            for variant, future in runs.items():
                try:
                    self._compare_runs(future.result(), original)
                    entrants[variant] = future.result().entrant
                except Failure as failure:
                    self._fail(variant, failure)
        return entrants

    def _run(self, variant: Variant) -> _Finalist:
        inputs = FirstInputs(self.reference.rule, self.reference.inputs.process)
        run = self.program.traced(variant, True, inputs.at_launch)
        return _Finalist(Entrant(run, run.calls(self.reference.rule)), inputs)

    def _compare_runs(self, finalist: _Finalist, original: _Finalist) -> None:
        reference = self.reference
        (run, calls), originals = finalist.entrant, (*reference.runs, original.entrant.run)
        self._compare_words(run.words)
        run_checks.check_refusals(run, originals)
        if others := changed_kernels(run, originals) - reference.rule.functions:
            raise Failure(Status.WRONG, f"it also changes {shorten(min(others), 100)}, whose output is not checked")
        run_checks.check_call_count(len(calls), {*reference.call_counts, len(original.entrant.calls)})
        run_checks.check_inputs(finalist.inputs, original.inputs, reference)

    def _compare_words(self, words: frozenset[str]) -> None:
        values = {str(value) for knob in self.space.knobs for value in knob.values}
        run_checks.check_words(words, self.reference.runs, ignored=values)

    def _replayed(self, entrants: dict[Variant, Entrant]) -> _Timings:
        """Those that are right at every call. The quickest calls come first, since a failure spares the others."""
        timings = {variant: dict[RecordedCall, Timing]() for variant in entrants}
        for recorded in sorted(self.reference.recorded, key=lambda one: one.time_ns):
            if len(timings) == 1:
                break
            failures, timed = self.replays.hold(recorded, {v: entrants[v].code_at for v in timings}, recorded.calls > 0)
            if self._default in failures:
                raise TunerError(f"The original fails its own check {failures[self._default].reason}")
            for variant, failure in failures.items():
                self._fail(variant, failure)
                del timings[variant]
            for variant, timing in timed.items():
                timings[variant][recorded] = timing
        return timings

    def _with_the_same_results(self, timings: _Timings, entrants: dict[Variant, Entrant]) -> _Timings:
        """After the replays, which say better what is wrong."""
        originals = (*self.reference.runs, entrants[self._default].run)
        for variant in timings.keys() - {self._default}:
            try:
                run_checks.check_readbacks(entrants[variant].run, originals, self.comparison)
            except Failure as failure:
                self._fail(variant, failure)
                del timings[variant]
        return timings

    def _decide(self, timings: _Timings) -> list[Variant]:
        totals = {
            variant: TotalTime.of((recorded.calls, timing.samples_ns) for recorded, timing in own.items())
            for variant, own in timings.items()
        }
        ranked = gainers(totals, self._default)
        for winner in ranked:
            if self.approves(winner) and (program_s := self._program_times(winner)):
                behind = [v for v in ranked if totals[v].ns >= totals[winner].ns and self.scheduler.known[v].ok]
                confirmed = list(dict.fromkeys([winner, *behind, self._default]))
                log = self.scheduler.log
                log.record_measurements(Score(str(v), OBJECTIVE, totals[v].ns / 1e6, run=log.run) for v in confirmed)
                self.verdict = Verdict(winner, _shape_times(timings[self._default], timings[winner]), program_s)
                return confirmed
        return []

    def _program_times(self, winner: Variant) -> tuple[float, float] | None:
        """None if it does not end as the original does."""
        self.scheduler.listener.step("Running the whole program, before and after")
        self.scheduler.session.close()
        before, after = list[float](), list[float]()
        while not before or (before[0] < _SHORT_RUN_S and len(before) < _SHORT_RUNS):
            try:
                patched = self.program.plain(winner)
                self._compare_words(patched.words)
            except Failure as failure:
                self._fail(winner, failure)
                return None
            after.append(patched.seconds)
            with original_failed(self.program):
                before.append(self.program.plain(self._default).seconds)
        return statistics.median(before), statistics.median(after)

    def _fail(self, variant: Variant, failure: Failure) -> None:
        self.scheduler.listener.note(f"{variant} is passed over: {failure.reason.rstrip('.')}.")
        self.scheduler.fail(variant, failure, Stage.FINAL)


def _shape_times(before: dict[RecordedCall, Timing], after: dict[RecordedCall, Timing]) -> tuple[ShapeTimes, ...]:
    return tuple(
        ShapeTimes(str(one.call), one.calls, *(statistics.median(own[one].samples_ns) for own in (before, after)))
        for one in sorted(before, key=lambda one: one.call.place)
    )
