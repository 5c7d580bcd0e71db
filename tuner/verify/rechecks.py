"""Checking a few variants thoroughly, and then timing them against each other."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import accumulate

from tuner.compile.program import Binary
from tuner.device.device_case import footprint
from tuner.device.replies import Failure
from tuner.errors import TunerError
from tuner.measure.scheduler import TrialScheduler
from tuner.measure.testbed import Testbed
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.store.records import Stage, Trial
from tuner.verify.alignment import AlignmentSurvey
from tuner.verify.awkward_sizes import awkward_problems, elements

_ATTEMPTS = 3  # At timing the variants together, when each passes alone.
_UNBEATABLE_NS = 1e-3  # A trial that is only wanted for its checks then stops after one timed launch.
_MEMORY_SHARE = 0.5  # Of what is free, for awkward sizes beside the timed case. Edge cases and modules need some too.


class Rechecks:
    """One run's checks on fresh inputs: edge cases, less alignment, and awkward sizes across the whole range."""

    def __init__(self, scheduler: TrialScheduler) -> None:
        self.alignment = AlignmentSurvey(scheduler)
        self._scheduler, self._seed = scheduler, secrets.randbits(32)
        self._cleared, self._reported = set[Variant](), False

    def compare(self, field: Callable[[], Sequence[Variant]], stage: Stage) -> dict[Variant, Trial]:
        """Checks and times `field()`, asking for it again whenever one of them fails. Stores only the failures."""
        scheduler, attempts = self._scheduler, 0
        while entrants := field():
            if suspects := [variant for variant in entrants if variant not in self._cleared]:
                self._cleared.update(self._survivors(suspects, stage))
                continue
            binaries = [(variant, scheduler.binary(variant)) for variant in entrants]
            try:
                timings = scheduler.session.interleave(binaries)
            except Failure as failure:  # Checking each alone again may find whose fault it was.
                self._cleared.clear()
                attempts += 1
                if attempts == _ATTEMPTS:
                    raise TunerError(f"The variants pass alone but fail when timed together: {failure}") from failure
            else:
                timed = zip(binaries, timings, strict=True)
                return {v: scheduler.log.trial_of(v, binary, timing, stage) for (v, binary), timing in timed}
        return {}

    def passes(self, variant: Variant, stage: Stage) -> bool:
        """The checks alone. A failure is stored."""
        return bool(self._survivors([variant], stage))

    def _survivors(self, suspects: list[Variant], stage: Stage) -> list[Variant]:
        """Variants with the same awkward sizes go together, so that each size is made once."""
        groups, passed = defaultdict[tuple[Problem, ...], list[Variant]](list), list[Variant]()
        for variant in suspects:
            groups[self._sizes_for(variant)].append(variant)
        for problems, variants in groups.items():
            totals = accumulate(footprint(self._scheduler.kernel, problem) for problem in problems)
            fitting = sum(total <= self._room for total in totals)
            variants = self._passing(variants, partial(self._check_beside_the_timed_case, problems[:fitting]), stage)
            for problem in problems[fitting:] if variants else ():  # Each of these needs the GPU's memory to itself.
                self._scheduler.session.close()
                variants = self._passing(variants, partial(self._check_sizes, [problem]), stage)
                self._scheduler.session.close()
            passed += variants
        return passed

    def _sizes_for(self, variant: Variant) -> tuple[Problem, ...]:
        """Smallest first. An edit may not have mended a fault, so those of the problem that showed it come too."""
        workload, tuned = self._scheduler.workload, self._scheduler.problem
        found = awkward_problems(workload, tuned, variant)
        for failed in self._failed_before(variant):
            found += [failed, *awkward_problems(workload, failed, variant)]
        return tuple(sorted(dict.fromkeys(found), key=partial(elements, workload.kernel)))

    def _failed_before(self, variant: Variant) -> list[Problem]:
        scheduler = self._scheduler
        failed = scheduler.log.results.findings.problems_failed_before(variant) if scheduler.workload.resizes else []
        return [one for one in failed if one != scheduler.problem and not scheduler.kernel.refusal(variant, one)]

    def _passing(
        self, suspects: list[Variant], check: Callable[[Variant, Binary], None], stage: Stage
    ) -> list[Variant]:
        scheduler, passed = self._scheduler, []
        for variant in suspects:
            try:
                if variant not in scheduler.known or scheduler.known[variant].ok:  # It may have failed with its twin.
                    check(variant, scheduler.binary(variant))
                    scheduler.limits.passed()
                    passed.append(variant)
            except Failure as failure:
                scheduler.fail(variant, failure, stage)
        return passed

    def _check_beside_the_timed_case(self, problems: Sequence[Problem], variant: Variant, binary: Binary) -> None:
        session = self._scheduler.session
        session.trial(variant, binary, _UNBEATABLE_NS)
        session.check_edge_cases(variant, binary, self._scheduler.problem, self._seed)
        self.alignment.needs(variant)
        self._check_sizes(problems, variant, binary)

    def _check_sizes(self, problems: Sequence[Problem], variant: Variant, binary: Binary) -> None:
        scheduler = self._scheduler
        skipped = scheduler.session.make_sizes(problems, self._seed)
        missed = next((one for one in self._failed_before(variant) if one in skipped), None)
        if missed is not None:
            label = missed.label(scheduler.kernel.dimensions)
            reason = f"it failed at {label} before the template changed, and cannot be checked there: {skipped[missed]}"
            raise Failure(Status.UNFIT, reason)
        if skipped and not self._reported:
            self._reported = True
            labels = "; ".join(problem.label(scheduler.kernel.dimensions) for problem in skipped)
            scheduler.listener.note(f"Warning: nothing is checked at {labels}: {next(iter(skipped.values()))}")
        scheduler.session.check_sizes(variant, binary)

    @cached_property
    def _room(self) -> float:
        return _MEMORY_SHARE * self._scheduler.session.spare_memory()


def time_together(testbed: Testbed, variants: Sequence[Variant], command: str) -> dict[Variant, Trial]:
    """With the checks of finals. The times and any failures are stored."""
    scheduler = testbed.start_run(variants, "bench", command)
    with scheduler.log as log:
        testbed.listener.step("Checking and timing the other problems' winners")
        bench_variants(scheduler, list(filter(scheduler.fits, variants)))
    return log.known


def bench_variants(
    scheduler: TrialScheduler, variants: Sequence[Variant], most: int | None = None
) -> dict[Variant, Trial]:
    """Checks, times and stores them, or at `most` so many. Returns the trials of those that passed."""
    timed = Rechecks(scheduler).compare(lambda: [v for v in variants if v not in scheduler.known][:most], Stage.BENCH)
    scheduler.log.record(timed)
    return timed
