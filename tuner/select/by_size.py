"""A Selection from stored results, with what is known of its variants."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tuner.compile.arch import Arch
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.select.best import Best, Match, SelectionRow
from tuner.select.known import KnownResults
from tuner.select.leaders import may_run, winner
from tuner.select.objective import TIME
from tuner.select.selection import Question, Selection, fewest, select
from tuner.store.records import Crossover, Stage, Trial
from tuner.store.results import Results, Target


@dataclass(frozen=True)
class TunedProblem:
    """One problem's winner, and the variants that were checked there and timed in turns with it."""

    results: Results
    winner: Variant
    trial: Trial
    arch: Arch | None  # Which they must all fit.
    match: Match = "gpu"
    from_search: tuple[Variant, ...] = ()  # For these, the search's short timing stands in where there is no other.
    crossovers_since: int = 0  # Those of earlier runs do not count.

    @property
    def problem(self) -> Problem:
        return self.results.problem

    @property
    def is_sanitized(self) -> bool:
        finals = self.results.database.trials(self.results.id, self.trial.run, Stage.FINAL)
        return any(trial.sanitized and trial.variant == self.trial.variant for trial in finals)

    @cached_property
    def rivals(self) -> dict[Variant, tuple[Trial, float]]:
        """Each one's latest such trial, and its time over the winner's in that run. Times of two runs would drift."""
        results, by_run = self.results, defaultdict[int, dict[str, Trial]](dict)
        checking = {run.id for run in results.database.runs(results.id) if run.kind != "profile"}
        for stage in (Stage.BENCH, Stage.FINAL):
            for trial in results.database.trials(results.id, stage=stage):
                if trial.ok and trial.run in checking and not trial.disturbed:
                    by_run[trial.run][trial.variant] = trial
        searched = ((other, results.latest_trials.get(str(other))) for other in self.from_search)
        usable = [(other, trial) for other, trial in searched if trial and trial.ok and self.may_ship(other, trial)]
        found = {other: (trial, max(trial.time_ns / self.trial.time_ns, 1.0)) for other, trial in usable}
        found[self.winner] = self.trial, 1.0
        for _, trials in sorted(by_run.items()):
            if own := trials.pop(self.trial.variant, None):
                adopted = ((results.kernel.admitted.adopt(text), trial) for text, trial in trials.items())
                found |= {v: (t, _slowdown(t, own)) for v, t in adopted if v and self.may_ship(v, t)}
        return found

    @cached_property
    def slowdowns(self) -> dict[Variant, float]:
        least = min(ratio for _, ratio in self.rivals.values())
        return {variant: ratio / least for variant, (_, ratio) in self.rivals.items()}

    @cached_property
    def crossovers(self) -> dict[tuple[str, str, str], Crossover]:
        """The latest of each, by its variants and its problem."""
        stored = self.results.database.all(Crossover, self.results.id)
        return {(one.variant, one.rival, one.problem): one for one in stored if one.run >= self.crossovers_since}

    def answer(self, question: Question) -> float | None:
        variant, rival = question.variants
        found = self.crossovers.get((str(variant), str(rival), str(question.problem)))
        return found.ratio if found and 0 < found.ratio < math.inf else None

    def best(self, variant: Variant) -> Best:
        return Best.measured(self.results, variant, self.rivals[variant][0], self.match)

    def may_ship(self, variant: Variant, trial: Trial) -> bool:
        """It must not make callers align their arrays more than the winner does."""
        results = self.results
        allowed = results.alignment(self.winner)
        asks_more = any(size > allowed.get(name, 0) for name, size in results.alignment(variant).items())
        return not asks_more and may_run(results, variant, trial, self.arch)


def _slowdown(trial: Trial, winner: Trial) -> float:
    """A winner keeps a tie, whichever median is the lower."""
    ratio = trial.time_ns / winner.time_ns
    return max(ratio, 1.0) if trial.tied and winner.tied else ratio


def contenders(tuned: Sequence[TunedProblem], admits: Callable[[Variant], bool], most: int | None) -> list[Variant]:
    """The winners, and what the searches' short timings suggest: a variant that wins nowhere may be good at several."""
    rows = []
    for one in tuned:
        standings = one.results.standings().items()
        times = {v: t.time_ns for v, t in standings if t.ok and admits(v) and one.may_ship(v, t)}
        least = min(times.values(), default=1)
        rows.append({variant: time / least for variant, time in times.items()})
    return list(dict.fromkeys([*(one.winner for one in tuned), *fewest(rows, most), *fewest(rows, 1)]))


def untimed(one: TunedProblem, variants: Sequence[Variant], fresh: bool) -> list[Variant]:
    """Those that take its problem, and have neither failed there nor been timed in turns with its winner."""
    results = one.results
    since = one.trial.run if fresh else 0
    trials = (trial for trial in results.database.trials(results.id) if trial.run >= since)
    failed = {trial.variant for trial in trials if not trial.ok and trial.settled}
    timed = {variant for variant, (trial, _) in one.rivals.items() if trial.run >= since}
    return [
        variant
        for variant in variants
        if not (variant in timed or str(variant) in failed or results.kernel.refusal(variant, one.problem))
        and not results.findings.faults(variant)
    ]


def with_search_times(tuned: Sequence[TunedProblem]) -> list[TunedProblem]:
    """With a time for each other's finalists where a search has one. Such a time is too rough to tell 3%."""
    finalists = tuple(dict.fromkeys(variant for one in tuned for variant in one.rivals))
    return [replace(one, from_search=finalists) for one in tuned]


@dataclass(frozen=True)
class SizeSelection:
    """The selection for one GPU, and the problems that it was made from."""

    kernel: Kernel
    tuned: Sequence[TunedProblem]
    selection: Selection
    admits: Callable[[Variant], bool]

    @classmethod
    def among(
        cls, tuned: Sequence[TunedProblem], most: int | None, admits: Callable[[Variant], bool] = lambda _: True
    ) -> "SizeSelection":
        """Of problems that a call's arguments cannot tell apart, the nearest to the default stands for all."""
        kernel = tuned[0].results.kernel
        assert isinstance(kernel, Kernel)
        observable = [dimension.name for dimension in kernel.dimensions if dimension not in kernel.implicit_dimensions]
        nearest_last = sorted(tuned, key=lambda one: -kernel.problem().distance(one.problem))
        distinct = {tuple(one.problem.values[name] for name in observable): one for one in nearest_last}
        kept = [one for _, one in sorted(distinct.items())]
        sanitized = {one.winner for one in kept} if all(one.is_sanitized for one in kept) else None

        def may(variant: Variant) -> bool:
            """Only winners meet compute-sanitizer, and whoever asked for that wants no other."""
            return admits(variant) and (sanitized is None or variant in sanitized)

        def slowdowns(problems: Sequence[TunedProblem]) -> dict[Problem, dict[Variant, float]]:
            return {one.problem: {v: loss for v, loss in one.slowdowns.items() if may(v)} for one in problems}

        def answer(question: Question) -> float | None:
            return next(one for one in kept if one.problem == question.below).answer(question)

        # The default problem keeps its own winner, which `tune` names, unless that takes one more variant.
        own = {one.problem: {one.winner: 1.0} for one in kept if one.problem == kernel.problem() and may(one.winner)}
        rows = slowdowns(kept)
        both = (select(one, observable, None, answer) for one in (rows | own, rows))
        uncapped = min(both, key=lambda one: len(one.variants))
        if most is None or len(uncapped.variants) <= most:
            return cls(kernel, kept, uncapped, admits)
        kept = with_search_times(kept)
        return cls(kernel, kept, select(slowdowns(kept), observable, most, answer), admits)

    @classmethod
    def of_several(
        cls, tuned: Sequence[TunedProblem], most: int | None, admits: Callable[[Variant], bool]
    ) -> "SizeSelection | None":
        """None unless a call can tell several of those problems apart."""
        selected = cls.among(tuned, most, admits) if len(tuned) > 1 else None
        return selected if selected and len(selected.tuned) > 1 else None

    def anew(self, most: int | None, admits: Callable[[Variant], bool] = lambda _: True) -> "SizeSelection":
        return self.among(self.tuned, most, lambda variant: self.admits(variant) and admits(variant))

    @cached_property
    def variants(self) -> list[Variant]:
        """First the one that stands for all: the default problem's, unless rules let another take more sizes."""
        kernel, problems = self.kernel, [one.problem for one in self.tuned]
        steps = {dimension.name: dimension.multiple_of for dimension in kernel.dimensions}
        problems += [
            Problem(tuple((name, value + steps.get(name, 1)) for name, value in one.items)) for one in problems
        ]
        usual = self.selection.branch(kernel.problem()).variants
        general = min(usual, key=lambda variant: sum(bool(kernel.refusal(variant, one)) for one in problems))
        return list(dict.fromkeys([general, *self.selection.variants]))

    def home(self, variant: Variant) -> TunedProblem:
        """Of the problems that it was chosen for, the nearest to the default."""
        own = {p for branch in self.selection.branches if branch.variants[0] == variant for p in branch.problems}
        usual = self.kernel.problem()
        return min((one for one in self.tuned if one.problem in own), key=lambda one: usual.distance(one.problem))

    def best(self, variant: Variant) -> Best:
        return self.home(variant).best(variant)

    def best_at(self, problem: Problem) -> Best:
        """What runs there, with its figures at the nearest problem where it was timed."""
        variant = self.variant_at(problem)
        timed = (one for one in self.tuned if variant in one.rivals)
        nearest = min(timed, key=lambda one: problem.distance(one.problem))
        return replace(nearest.best(variant), selection=self.table)

    def variant_at(self, problem: Problem) -> Variant:
        return self.selection.variant_at(problem, self.kernel.refusal)

    @cached_property
    def table(self) -> tuple[SelectionRow, ...]:
        return tuple(map(self._row, self.tuned))

    def _row(self, one: TunedProblem) -> SelectionRow:
        variant, setup = self.variant_at(one.problem), one.results.setup
        rule = self.selection.branch(one.problem).label(self.kernel.dimensions)
        speed = share = None
        if variant in one.rivals:
            speed, share = setup.throughput(one.rivals[variant][0].time_ns), 1 / one.slowdowns[variant]
        return SelectionRow(
            one.results.label, rule, str(variant), self.variants.index(variant), speed, setup.unit, share
        )

    @property
    def worst(self) -> float:
        """The largest slowdown at a tuned problem. It is infinite if one has not been timed."""
        return max(1 / row.share if row.share else math.inf for row in self.table)


def size_selection(
    known: KnownResults, target: Target | None, best: Best, most: int | None = None
) -> SizeSelection | None:
    """From the fresh results of the GPU that `best` comes from. None unless several problems were tuned there."""
    kernel, arch = known.kernel, target.arch if target else None
    if not isinstance(kernel, Kernel) or kernel.only_at is not None or best.stale or best.risk:
        return None
    if not best.is_fastest:  # Only time is measured across problems.
        return None
    relevant = [
        (match, results)
        for match, results in known.by_relevance(target, kernel.problem())
        if results.setup.gpu == best.gpu and not (results.stale or results.setup.imported)
    ]
    if best.source == "imported" or len({results.problem for _, results in relevant}) < 2:
        return None
    tuned, first = dict[Problem, TunedProblem](), relevant[0][1].setup
    for match, results in relevant:
        if results.problem in tuned or (results.setup.warm_cache, results.setup.mig) != (first.warm_cache, first.mig):
            continue
        leader = winner(results, TIME, arch) if results.database.had_finals(results.id) else None
        if leader and leader[0] in results.passed:
            tuned[results.problem] = TunedProblem(results, *leader, arch, match)
    return SizeSelection.of_several(list(tuned.values()), most, known.has_passed)
