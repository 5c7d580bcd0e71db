"""The best known variant for a target, from this workspace's results or else the recorded ones."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from typing import Self

from tuner.compile import arch as architectures
from tuner.compile.arch import Arch
from tuner.errors import BadInput, TunerError, unknown
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.requirements import Platform
from tuner.model.space import Variant
from tuner.model.tunable import ImportedKernel, Tunable
from tuner.select.best import Best, Match
from tuner.select.leaders import check_objective, first_to_ship, leaders, objective_for
from tuner.select.objective import ENERGY, TIME
from tuner.store.database import Database
from tuner.store.findings import Findings
from tuner.store.recording import recorded
from tuner.store.records import Setup
from tuner.store.results import Results, Target
from tuner.workspace import Workspace

NO_FINALS = "it has not had the finalists' checks, at awkward sizes, in place and less aligned"
EDITED = "the template or its data has changed since it had the finalists' checks"
_MATCHES: tuple[Match, ...] = ("gpu", "arch", "nearest")
_MOST_GUESSES = 1000  # With no results, a variant that fits is looked for among this many, to answer at once.


def _main_gpu_first(setups: dict[int, Setup]) -> list[tuple[int, Setup]]:
    """Of the recorded ones. The GPU that was loaded first has every size, so it leads however old it is."""
    return sorted(setups.items(), key=lambda item: item[1].gpu != setups[min(setups)].gpu)


def _only_leaking_winners(results: Results) -> bool:
    """Whether the variants that won its finals may not be served by default, since they are not timing-safe."""
    kernel = results.kernel
    if kernel.required or not kernel.safety_rule:
        return False
    winners = results.database.winners_of_finals(results.id)
    return bool(winners) and not any(kernel.admitted.adopt(trial.variant) for trial in winners)


class KnownResults:
    """All results of one kernel: this workspace's, and those that ship with the package."""

    def __init__(self, kernel: Tunable, workspace: Workspace, warm_cache: bool = False) -> None:
        """Results taken with the other kind of `warm_cache` answer only where there are no others."""
        self.kernel = kernel
        self.workspace = workspace
        self._warm_cache = warm_cache
        self._open = ExitStack()
        self._recorded = self._open.enter_context(recorded(kernel.name))
        self.read()

    def read(self) -> None:
        """Again after a command has added to the workspace. Results from before stay usable."""
        kernel = self.kernel
        own = self._open.enter_context(Database(self.workspace.database))
        self.findings = Findings(kernel, own)
        stored = list[Results]()
        for database, is_recorded in ((own, False), (self._recorded, True)):
            latest_inputs, setups = dict[Setup, str](), database.setups(kernel.name)
            for key, setup in _main_gpu_first(setups) if is_recorded else setups.items():
                current = setup.inputs and kernel.is_current(setup.fingerprint)
                superseded = (
                    bool(current) and latest_inputs.setdefault(setup.conditions(), setup.inputs) != setup.inputs
                )
                stored.append(Results(kernel, database, key, setup, is_recorded, self.findings, superseded))
        self.results = [one for one in stored if one.applies]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def target_named(self, text: str) -> Target:
        """The known GPU with this name, or with this in its name."""
        known = {results.setup.gpu: results for results in self.results}
        wanted = text.strip().casefold()
        found = [name for name in known if name.casefold() == wanted] or [n for n in known if wanted in n.casefold()]
        if not found:
            raise BadInput(
                f"{unknown('GPU', text, known)} For a GPU with no results of {self.kernel.name}, use --arch."
            )
        if len(found) > 1:
            raise BadInput(f"{text!r} matches several GPUs: {', '.join(found)}. Give more of the name.")
        return known[found[0]].target

    def tuned(self, objective: str | None) -> list[tuple[Target, Problem]]:
        """Each GPU and problem that has a leader by that objective."""
        check_objective(objective, self.results)
        goals = ((results, objective_for(results, objective)) for results in self.results)
        return list({(one.target, one.problem): None for one, goal in goals if goal and any(leaders(one, goal))})

    def by_relevance(self, target: Target | None, problem: Problem) -> list[tuple[Match, Results]]:
        """With no target, any of the workspace's GPUs is as good as another, and the latest comes first.

        A second recorded GPU has only one size, so unless it is asked for by name, the main one answers for it.
        """
        own_gpus = {results.setup.gpu for results in self.results if not results.recorded}
        main_gpu = next((results.setup.gpu for results in self.results if results.recorded), None)
        any_model_will_do = target is not None and not target.by_name

        def match(results: Results) -> Match:
            if target is None:
                return "gpu"
            may_lead = target.by_name or not results.recorded or results.setup.gpu == main_gpu
            if may_lead and (target.gpu, target.arch.name) == (results.setup.gpu, results.setup.arch):
                return "gpu"
            return "arch" if results.setup.arch == target.arch.name else "nearest"

        def relevance(results: Results) -> tuple[object, ...]:
            away = architectures.distance(target.arch.capability, results.setup.capability) if target else ()
            nearness = problem.distance(results.problem)
            other_cache = results.setup.warm_cache != self._warm_cache
            doubts = results.stale, target is None and results.setup.gpu not in own_gpus, not results.thorough
            # Their best timing-safe variant is one that the search passed by, so the recorded one is likely faster.
            sidelined = any_model_will_do and not results.recorded and _only_leaking_winners(results)
            rank = max(_MATCHES.index(match(results)), _MATCHES.index("arch" if sidelined else "gpu"))
            return rank, away, sidelined, other_cache, nearness, doubts

        return [(match(results), results) for results in sorted(self.results, key=relevance)]

    def best(
        self,
        target: Target | None,
        problem: Problem,
        objective: str | None = None,
        admits: Callable[[Variant], bool] = lambda _: True,
        platform: Platform | None = None,
    ) -> Best:
        """By the objective of that name, or else by the one that the results were tuned for.

        Its requirements are met by `platform`, or else by the target and the kernel's NVRTC. Where the most relevant
        results have no variant that had its finals, fresh ones that do come first.
        """
        check_objective(objective, self.results)
        kernel = self.kernel
        arch = target.arch if target else None
        platform = platform or kernel.platform(arch.capability if arch else None)
        unproven = None

        def is_wanted(variant: Variant) -> bool:
            return not kernel.unmet(variant, platform) and admits(variant) and self._takes(variant, problem, arch)

        for match, results in self.by_relevance(target, problem):
            goal = objective_for(results, objective)
            if goal is None or (unproven and results.stale):
                continue
            winner = first_to_ship(results, goal, (one for one in leaders(results, goal, arch) if is_wanted(one[0])))
            if winner is None:
                continue
            best = self.judged(Best.measured(results, *winner, match, goal), winner[0])
            if winner[1].variant in results.rechecked or isinstance(kernel, ImportedKernel):
                return best
            unproven = unproven or best
            if unproven.source == "imported":  # Whoever imports results for a template wants their leader.
                break
        if unproven:
            return unproven
        if objective not in (None, TIME.name):
            by_energy = f"Run `tuner tune {kernel.reference} --objective energy`"
            remedy = by_energy if objective == ENERGY.name else "Name another --objective, or another GPU"
            raise TunerError(f"No variant of {kernel.name} that fits has had its {objective} measured. {remedy}.")
        return self._from_the_template(problem, arch, platform, admits)

    def _from_the_template(
        self, problem: Problem, arch: Arch | None, platform: Platform, admits: Callable[[Variant], bool]
    ) -> Best:
        """With no results, its default or a preset."""
        kernel = self.kernel
        barred = ""
        for variant in filter(admits, self._guesses(problem, platform)):
            if not (arch and arch.misfit(kernel.threads(variant), kernel.shared_bytes(variant, problem))):
                fault = self.fault(variant)
                if not fault:
                    return self._unmeasured(variant, problem)
                barred = barred or f"{variant} is its template's choice, but {fault}"
        if barred:
            raise BadInput(f"No variant of {kernel.name} that fits is known to be right. {barred}. Run `tuner tune`.")
        lacking = [one for one in kernel.requirements if one.shortfall(platform)]
        if lacking and not kernel.admitted.narrow({}, [one.exclusion() for one in lacking]).count:
            raise BadInput(
                f"No variant of {kernel.name} is left: {'; '.join(one.verdict(platform) for one in lacking)}."
            )
        if arch is None or (kernel.size_rules and not kernel.admitted.narrow({}, kernel.rules_at(problem)).count):
            raise BadInput(f"No variant of {kernel.name} takes {problem.label(kernel.dimensions)}. See its rules.")
        raise BadInput(f"No known variant of {kernel.name} fits {arch.name}. Run `tuner tune` on that GPU.")

    def _guesses(self, problem: Problem, platform: Platform) -> Iterable[Variant]:
        """The defaults and presets, and then the neighbours of those that need too much. With none, any variants."""
        kernel = self.kernel
        named = [v for v in (kernel.default, *(p.variant for p in kernel.presets.values())) if v in kernel.admitted]
        named += [near for v in named if kernel.unmet(v, platform) for near in kernel.admitted.neighbours(v)]
        named = [v for v in named if not (kernel.refusal(v, problem) or kernel.unmet(v, platform))]
        if named:
            return named
        rules = [
            *kernel.rules_at(problem),
            *(one.exclusion() for one in kernel.requirements if one.shortfall(platform)),
        ]
        return islice(kernel.admitted.narrow({}, rules), _MOST_GUESSES)

    def _takes(self, variant: Variant, problem: Problem, arch: Arch | None) -> bool:
        """It was measured at a problem that may be another."""
        kernel = self.kernel
        if (
            arch
            and isinstance(kernel, Kernel)
            and kernel.shared_varies
            and kernel.shared_bytes(variant, problem) > arch.shared_per_block
        ):
            return False
        return not kernel.refusal(variant, problem)

    def about(self, variant: Variant, target: Target | None, problem: Problem) -> Best:
        """What is known of one variant."""
        for match, results in self.by_relevance(target, problem):
            if trial := results.trial_of(variant):
                return self.judged(Best.measured(results, variant, trial, match), variant, results.setup.fingerprint)
        return self._unmeasured(variant, problem)

    def _unmeasured(self, variant: Variant, problem: Problem) -> Best:
        best = replace(Best.unmeasured(self.kernel, variant, problem), alignment=self.findings.alignment(variant))
        return self.judged(best, variant)

    def has_passed(self, variant: Variant) -> bool:
        """Whether today's code has passed the finalists' checks, at some problem and on some GPU."""
        return isinstance(self.kernel, ImportedKernel) or any(variant in results.passed for results in self.results)

    def judged(self, best: Best, variant: Variant, fingerprint: str = "") -> Best:
        """With the reason why its answers may be wrong, if there is one."""
        if self.has_passed(variant):
            return best.with_risk(self.fault(variant))
        if fault := self.fault(variant, fingerprint):
            return best.with_risk(fault)
        if best.unchecked:  # That is its risk already.
            return best
        had_finals = any(str(variant) in results.rechecked for results in self.results)
        return best.with_risk(EDITED if had_finals else NO_FINALS)

    def fault(self, variant: Variant, fingerprint: str = "") -> str:
        """What bars it, if anything does."""
        faults = self.findings.faults(variant, fingerprint)
        return self.findings.describe(variant, faults[0]) if faults else ""
