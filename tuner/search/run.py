"""Tuning one kernel at one problem on one model of GPU: the search, the finals, and what explains the winner."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from tuner.compile.nvcc import would_compile_alike
from tuner.errors import TunerError
from tuner.measure.scheduler import TrialScheduler
from tuner.measure.testbed import Testbed
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.search.after_finals import Explainer
from tuner.search.candidates import Candidates
from tuner.search.energy import LONG, SHORT, USUAL, EarlyEnergy, least_energy, measure_energy
from tuner.search.finals import Finals, best_scoring
from tuner.search.ledger import Search
from tuner.search.plan import run_search
from tuner.search.request import Request
from tuner.search.warm_start import start_for
from tuner.select.best import Best
from tuner.select.leaders import leaders
from tuner.select.objective import ENERGY, TIME, AnyObjective
from tuner.select.ranking import store_champion
from tuner.store.findings import Findings
from tuner.store.records import Energy, Trial
from tuner.store.results import Results
from tuner.verify.parameters import require_fitting_early
from tuner.verify.sanitizer.tool import require_sanitizer
from tuner.verify.sanitizing import Sanitizer

_COMPILED_AHEAD = 2  # For each compiler: about what it gets through before the presets are timed.
_MOST_SURVEYED = 64  # Of the neighbours, and of each heat map: a few seconds, whatever the knobs.
_MOST_SURVEYS = 3  # They come on top of the budget.
_NEW_LEADER = 0.99  # Of the surveyed leader's time. A smaller gain is not worth another survey.


@dataclass(frozen=True)
class Winner:
    """What a tuning run ends with."""

    results: Results
    variant: Variant
    trial: Trial
    measured: int  # Variants that this run measured for the first time.
    objective: AnyObjective = TIME  # What it won by.

    @property
    def best(self) -> Best:
        return Best.measured(self.results, self.variant, self.trial, objective=self.objective)


@dataclass(frozen=True)
class _Decision:
    """The winner of the finals, and the energy windows that it did not depend on."""

    variant: Variant
    objective: AnyObjective
    windows_left: Mapping[Variant, float]


@dataclass(frozen=True)
class TuningRun:
    """`TuningRun.start(testbed, request).finish()` tunes. It stores all it measures, and writes no report."""

    testbed: Testbed
    request: Request
    results: Results
    scheduler: TrialScheduler
    seeds: list[Variant]
    foreign: frozenset[Variant]  # The seeds that are other GPUs' leaders.
    incumbent: Variant | None  # The winner of earlier finals.

    @classmethod
    def start(
        cls, testbed: Testbed, request: Request, command: str = "", meanwhile: Callable[[], object] = object
    ) -> Self:
        """Puts the inputs and the reference on the GPU. `command` is stored, as the way to repeat the run."""
        if request.by_energy and (reason := testbed.session.why_no_energy()):
            raise TunerError(f"Cannot rank by energy: {reason}. Use --objective time.")
        if request.measuring.sanitize:
            testbed.session.host.run(require_sanitizer)
        whole_space, request = request.whole_space, request.at(testbed.problem)
        request, passed_over = request.on(testbed.platform)
        if not request.brief:  # The first problem of the job has said it.
            for note in passed_over:
                testbed.listener.note(note)
        seeds, foreign = start_for(request, testbed.workspace, testbed.target, testbed.problem)

        def while_preparing() -> None:
            require_fitting_early(testbed, request.space, seeds[0])
            if request.is_plain:  # The climb will probably begin with these.
                for variant in request.space.neighbours(seeds[0])[: _COMPILED_AHEAD * testbed.pool.jobs]:
                    testbed.compile(variant)
            meanwhile()

        scheduler = testbed.start_run(seeds, "tune", command, request.search_digest, whole_space, while_preparing)
        results = scheduler.log.results
        incumbent = next((v for v, trial in leaders(results) if trial.place == 1 and v in request.space), None)
        return cls(testbed, request, results, scheduler, seeds, foreign, incumbent)

    def finish(
        self,
        search: Callable[[], Variant | None] | None = None,
        decided: Callable[[Winner], object] | None = None,
        confirm: Callable[[], Sequence[Variant]] | None = None,
    ) -> Winner:
        """`search` takes the place of the request's, and returns the variant that is to win a tie in time.

        If it stores scores, the winner is the best by those that passes the finalists' checks.
        `decided` gets the winner as soon as it is certain, before the other finalists' energy, baselines and profiles.
        `confirm` follows the search, and returns the only variants that may go on to the finals, its favourite first.
        """
        with closing(Explainer(self.testbed, self.request, self.scheduler)) as explainer:
            try:
                with self.scheduler.log, self._saying_what_is_kept():
                    favourite = (search or self._search)()
                    measured = self.scheduler.measured
                    only = confirm() if confirm else None
                    decide = partial(self._decide, only[0] if only else favourite, only, explainer)
                    decision = self.testbed.gpus.on_any_lead(decide)
                store_champion(self.results.database, self.results.id)
                if decided:
                    decided(self._winner(decision, measured))
                all_lasted = self._finish_energy(decision.windows_left)
                if decided and not all_lasted:  # A header may hold other finalists, for other GPUs.
                    decided(self._winner(decision, measured))
            finally:
                self._warn_of_barred_winners()
            explainer.explain(decision.variant)
        return self._winner(decision, measured)

    def _winner(self, decision: _Decision, measured: int) -> Winner:
        results = replace(self.results, findings=self._findings())
        return Winner(results, decision.variant, self.scheduler.known[decision.variant], measured, decision.objective)

    def _findings(self) -> Findings:
        return Findings(self.request.kernel, self.results.database)

    def _warn_of_barred_winners(self) -> None:
        if any(trial.status.is_fault for trial in self.scheduler.known.values()):
            findings = self._findings()
            for winner, fault in findings.barred_winners(self.scheduler.log.run):
                won_at = Problem.parse(winner.setup.problem).label(self.request.kernel.dimensions)
                who = str(winner.variant) or "The kernel"
                self.testbed.listener.note(
                    f"Warning: {who} won at {won_at}, but {findings.describe(winner.variant, fault)}. "
                    "Replace any header or cubin of it."
                )

    def ranked(self) -> list[Variant]:
        return [variant for variant in TIME.ranked(self.scheduler.known) if variant in self.request.space]

    def _search(self) -> Variant | None:
        request, scheduler, listener = self.request, self.scheduler, self.testbed.listener
        earlier = {} if request.search.fresh else self.results.standings()
        settled = {
            v: one for v, one in earlier.items() if one.settled and would_compile_alike(one.compiler, one.reason)
        }
        scheduler.known.update(settled)
        if not request.search.fresh:
            scheduler.log.recall_equal_trials()
        alike = [run for run in self.results.database.runs(self.results.id) if run.search == request.search_digest]
        if not request.search.fresh and any(run.status == "done" for run in alike):
            again = [variant for variant in earlier if variant not in settled and variant in request.space]
            retries = f" and {len(again)} trials that may go better now" if again else ""
            listener.note(f"This search has been done, so only the finals{retries} are repeated. --fresh starts over.")
            scheduler.measure_all(again)
        else:
            begun = {run.id for run in alike}
            self._explore([*(variant for variant, trial in earlier.items() if trial.run in begun), *self.seeds])
        scheduler.check_drift()
        if scheduler.reused:
            listener.note(f"{scheduler.reused:,} variants took the time of a trial with the same code and launches.")
        return self.incumbent

    def _explore(self, seeds: list[Variant]) -> None:
        request, scheduler, listener = self.request, self.scheduler, self.testbed.listener
        listener.step(f"Searching {request.space.size} variants")
        candidates = Candidates(request.space, fits=scheduler.fits)
        jobs, describe = self.testbed.pool.jobs, self.results.setup.describe
        budget, has_long_builds = request.search.budget, scheduler.kernel.builds is not None
        search = Search(scheduler.measure, budget, candidates.size, jobs, listener.progress, describe, has_long_builds)
        if request.is_plain and request.measuring.energy:
            known = self._known_energies()
            presets = (one for one in scheduler.presets if one in seeds and str(one) not in known)
            scheduler.when_idle = EarlyEnergy(scheduler, presets).measure_one
        options = request.search
        compiled = request.neighbours.compiled if request.neighbours else ()
        run_search(
            search, candidates, seeds, options.strategy, options.seed, compiled, not options.is_given, self.foreign
        )
        scheduler.when_idle = None
        if request.is_plain:
            self._survey()

    def _survey(self) -> None:
        """For the report: the leader's neighbours, and each heat map through the fastest variant that has its knobs.

        Where that finds a new leader, its neighbours may be faster still, and the report needs them too.
        """
        space, maps, known = self.request.surveyed, self.request.kernel.heat_maps, self.scheduler.known
        to_beat = math.inf
        for _ in range(_MOST_SURVEYS):
            if not (ranked := self.ranked()) or known[ranked[0]].time_ns >= to_beat:
                return
            to_beat = _NEW_LEADER * known[ranked[0]].time_ns
            planes = [next(filter(None, (heat_map.plane(space, v) for v in ranked)), []) for heat_map in maps]
            groups = (space.neighbours(ranked[0]), *planes)
            self.scheduler.measure_all(variant for group in groups for variant in group[:_MOST_SURVEYED])

    def _decide(self, incumbent: Variant | None, only: Sequence[Variant] | None, explainer: Explainer) -> _Decision:
        request, scheduler = self.request, self.scheduler
        self.testbed.listener.step("Finals: checking the leaders again and timing them in turns")
        sanitizer = Sanitizer(self.testbed, scheduler) if request.measuring.sanitize else None
        finals = Finals(scheduler, request, sanitizer, only)
        timed = finals.hold(incumbent)
        if request.measuring.profile:  # It needs only the host, so the GPU can measure energy meanwhile.
            explainer.get_ready(next(iter(timed)))
        windows = self._energy_windows(timed) if request.measuring.energy else {}

        def lasts(variant: Variant) -> bool:
            """Being launched back to back is one more check."""
            if variant in windows:
                measure_energy(scheduler, {variant: windows.pop(variant)})
            return scheduler.known[variant].ok

        placed = [variant for variant, trial in timed.items() if trial.place]
        winner = next((variant for variant in placed if lasts(variant) and finals.approves(variant)), None)
        if winner is None:
            raise TunerError("Every finalist failed when it was launched back to back. Run this again for others.")
        for note in finals.notes(winner):
            self.testbed.listener.note(note)
        if request.by_energy:
            lasting = [variant for variant in timed if lasts(variant) and variant in placed]
            return _Decision(least_energy(finals, lasting), ENERGY, windows)
        scored = best_scoring(finals)
        while scored and not lasts(scored[0]):
            scored = best_scoring(finals)
        winner, objective = scored or (winner, TIME)
        return _Decision(winner, objective, windows)

    def _known_energies(self) -> dict[str, Energy]:
        stored = self.results.database.all(Energy, self.results.id)
        return {
            one.variant: one for one in stored if one.run == self.scheduler.log.run or not self.request.search.fresh
        }

    def _energy_windows(self, finals: Mapping[Variant, Trial]) -> dict[Variant, float]:
        """Of those whose energy and sustained speed are not known yet. A preset that has won gets a winner's window."""
        known = self._known_energies()
        early = {name: energy for name, energy in known.items() if energy.run == self.scheduler.log.run}
        presets = {preset.variant for preset in self.request.kernel.presets.values()}
        windows = {v: LONG if t.place == 1 else SHORT if v in presets else USUAL for v, t in finals.items()}
        if self.request.brief and not self.request.by_energy:
            windows = {variant: USUAL for variant, trial in finals.items() if trial.place == 1}
        return {v: one for v, one in windows.items() if str(v) not in known or (str(v) in early and one == LONG)}

    def _finish_energy(self, windows: Mapping[Variant, float]) -> bool:
        """Returns whether none of them failed."""
        scheduler = self.scheduler
        wanted = {variant: window for variant, window in windows.items() if scheduler.known[variant].ok}
        found = self.testbed.gpus.on_any_lead(partial(measure_energy, scheduler, wanted))
        own = [energy for energy in self._known_energies().values() if energy.run == scheduler.log.run]
        for reason in {energy.reason for energy in own if energy.reason}:
            self.testbed.listener.note(f"Watts are unknown: {reason}.")
        return found.keys() == wanted.keys()

    @contextmanager
    def _saying_what_is_kept(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            if ranked := self.ranked():
                speed = self.results.setup.describe(self.scheduler.known[ranked[0]].time_ns)
                self.testbed.listener.note(f"Best so far, before the checks of finals: {speed}, {ranked[0]}")
            again = " The same command carries on from them." if not self.request.search.fresh else ""
            self.testbed.listener.note(f"Finished trials are kept.{again}")
            raise
