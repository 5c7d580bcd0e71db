"""Who wins: the leaders that may, checked again and then timed against each other."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuner.compile.arch import ARCHITECTURES, PORTABLE_SHARED
from tuner.errors import TunerError
from tuner.measure.scheduler import TrialScheduler
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.model.tunable import Tunable
from tuner.search.ledger import fastest_first
from tuner.search.request import Request
from tuner.select.objective import TIME, MetricObjective
from tuner.store.findings import Checks, Findings, StoredTrial
from tuner.store.records import Score, Stage, Trial
from tuner.verify.alignment import Shortlist
from tuner.verify.rechecks import Rechecks
from tuner.verify.sanitizing import Sanitizer

LEADERS = 6  # The sweep's short timings can misorder the first few, but seldom by more places than this.
# What other GPUs give a block. Their best variant, and a header's fallback, come from these classes' leaders.
_SHARED_CLASSES = sorted({PORTABLE_SHARED, *(arch.shared_per_block for arch in ARCHITECTURES.values())})


def finalists(trials: Mapping[Variant, Trial]) -> list[Variant]:
    """The leaders, of which no two are the same code, and the best for each amount of shared memory."""
    ranked, distinct = fastest_first(trials), dict[object, Variant]()
    for variant in ranked:
        distinct.setdefault(trials[variant].digest or variant, variant)
    return list(dict.fromkeys([*list(distinct.values())[:LEADERS], *_first_of_each_class(ranked, trials)]))


def fallbacks(kernel: Tunable, ranked: Sequence[Variant], trials: Mapping[Variant, Trial]) -> list[Variant]:
    """Of the variants with no requirement, the best for each amount of shared memory, and the best with each tag."""
    if not kernel.requirements:
        return []
    plain = [variant for variant in ranked if not kernel.needs(variant)]
    tagged = (next((v for v in plain if tag.holds(kernel.space, v)), None) for tag in kernel.tags.values())
    return [*plain[:1], *_first_of_each_class(plain, trials), *filter(None, tagged)]


def _first_of_each_class(ranked: Sequence[Variant], trials: Mapping[Variant, Trial]) -> list[Variant]:
    firsts = (next((v for v in ranked if trials[v].shared_bytes <= limit), None) for limit in _SHARED_CLASSES)
    return list(filter(None, firsts))


class Finals:
    """The end of one tuning run."""

    def __init__(
        self, scheduler: TrialScheduler, request: Request, sanitizer: Sanitizer | None, only: Sequence[Variant] | None
    ) -> None:
        """With `only`, no other variant may win."""
        self._only = only
        self.scheduler, self.space, self.rechecks = scheduler, request.space, Rechecks(scheduler)
        self._request, self._sanitizer, self._results = request, sanitizer, scheduler.log.results
        self._earlier = Findings(scheduler.kernel, self._results.database)

    def hold(self, incumbent: Variant | None) -> dict[Variant, Trial]:
        """Winner first. Presets that may not win are timed for comparison, and get no place."""
        scheduler, contenders = self.scheduler, list[Variant]()
        references = [*scheduler.presets, *filter(None, [incumbent])]
        scheduler.measure_all(references)

        def shortlist(ranked: Sequence[Variant]) -> list[Variant]:
            leaders = finalists({variant: scheduler.known[variant] for variant in ranked})
            invited = filter(set(ranked).__contains__, references)
            kinds = scheduler.kernel.first_of_each_kind(ranked)
            return list(
                dict.fromkeys([*leaders, *kinds, *fallbacks(scheduler.kernel, ranked, scheduler.known), *invited])
            )

        def field() -> list[Variant]:
            contenders[:] = self.choose(fastest_first(scheduler.known), shortlist, Stage.FINAL)
            if not contenders:
                raise TunerError(f"No variant of {scheduler.kernel.name} works here. {self._why_none()}")
            return [variant for variant in dict.fromkeys([*contenders, *references]) if scheduler.known[variant].ok]

        while True:
            timed = self.rechecks.compare(field, Stage.FINAL)
            result = TIME.award_places({variant: timed[variant] for variant in contenders}, incumbent)
            if self.approves(next(iter(result))):
                break
        result |= {v: replace(trial, stage=Stage.BENCH) for v, trial in timed.items() if v not in result}
        scheduler.log.record(result)
        return result

    def choose(self, ranked: Sequence[Variant], shortlist: Shortlist, stage: Stage) -> list[Variant]:
        """What `shortlist` takes of the variants that may win."""
        eligible = [variant for variant in ranked if variant in self.space and not self._bar(variant)]
        eligible = [variant for variant in eligible if self._only is None or variant in self._only]
        return self.rechecks.alignment.choose(eligible, shortlist, stage)

    def approves(self, winner: Variant) -> bool:
        """Otherwise its failure is stored."""
        return self._sanitizer is None or self._sanitizer.passes(winner)

    def notes(self, winner: Variant) -> list[str]:
        """Why faster variants did not win, and what slowed the winner."""
        known = self.scheduler.known
        faster = [v for v in fastest_first(known) if known[v].time_ns < known[winner].time_ns and v in self.space]
        barred = [f"{v} is faster, but is passed over: {reason}." for v in faster if (reason := self._bar(v))]
        return [*barred[:1], *filter(None, [self.rechecks.alignment.note(winner), _throttling(known[winner])])]

    def _bar(self, variant: Variant) -> str:
        faults = [fault for fault in self._earlier.faults(variant) if not self._tries_again(variant, fault)]
        return self._earlier.describe(variant, faults[0]) if faults else ""

    def _tries_again(self, variant: Variant, fault: StoredTrial) -> bool:
        """Whether this run puts the variant through the very check that failed, and so may clear it."""
        checks = Checks.SANITIZER if self._sanitizer else Checks.FINALS
        if not self.scheduler.kernel.is_current(
            fault.setup.fingerprint
        ):  # Only the sanitizer's faults outlive an edit.
            return self._sanitizer is not None
        same_check = fault.is_at(self._results.setup) and checks >= fault.checks
        return same_check and (self._request.search.fresh or fault.variant != variant)

    def _why_none(self) -> str:
        tried = {variant: trial for variant, trial in self.scheduler.known.items() if variant in self.space}
        if working := fastest_first(tried):
            return f"Those that pass are barred. Of {working[0]}: {self._bar(working[0])}."
        return _commonest_failure(tried)


def best_scoring(finals: Finals) -> tuple[Variant, MetricObjective] | None:
    """Checks the leader by each objective that the run has scores of. Returns the one that wins, if not by time."""
    log = finals.scheduler.log
    scores = [score for score in log.results.database.all(Score, log.results.id) if score.run == log.run]
    found = None
    for name, higher_is_better, ranks in dict.fromkeys((s.objective, s.higher_is_better, s.ranks) for s in scores):
        objective = MetricObjective(name, higher_is_better)
        values = {finals.space.parse(score.variant): score.value for score in scores if score.objective == name}
        leader = _first_to_pass(finals, objective.ranked(values))
        if ranks and leader is None:
            raise TunerError(f"No variant that has a value of {name} passed the finalists' checks.")
        if ranks and leader is not None:
            found = leader, objective
    return found


def _first_to_pass(finals: Finals, ranked: list[Variant]) -> Variant | None:
    scheduler = finals.scheduler

    def field() -> list[Variant]:
        """A score may have come from a cache, with no trial."""
        while True:
            left = [variant for variant in ranked if variant not in scheduler.known or scheduler.known[variant].ok]
            untried = [variant for variant in left[:LEADERS] if variant not in scheduler.known]
            if not untried:
                tried = [variant for variant in left if variant in scheduler.known]
                return finals.choose(tried, lambda eligible: list(eligible[:1]), Stage.BENCH)
            scheduler.measure_all(untried)

    passed = finals.rechecks.compare(field, Stage.BENCH)
    scheduler.log.record_aside(
        {variant: trial for variant, trial in passed.items() if not scheduler.known[variant].place}
    )
    return next(iter(passed), None)


def _throttling(final: Trial) -> str:
    if not (final.throttle and final.clock_mhz):
        return ""
    cause = f"{final.throttle}, {final.clock_mhz:,} MHz"
    return f"The GPU was throttled in the finals ({cause}). At its full clock, another variant may win."


def _commonest_failure(trials: dict[Variant, Trial]) -> str:
    if not trials:
        return "The budget ended before any was tried."
    counts = Counter[Status](trial.status for trial in trials.values())
    status, count = counts.most_common(1)[0]
    example = next(trial for trial in trials.values() if trial.status is status)
    which = f", such as {example.variant}" if example.variant else ""
    return f"{count} of {len(trials)} ended as {status}{which}:\n{example.reason}"
