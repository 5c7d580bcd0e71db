"""The best known variant for a target, from this workspace's results or else the recorded ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Literal, Self

from tuner.errors import BadInput, TunerError, unknown
from tuner.jit import arch as architectures
from tuner.jit.arch import Arch
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Problem
from tuner.spec.space import Variant, knob_values
from tuner.store.database import Database
from tuner.store.recording import recorded
from tuner.store.records import Energy, Setup, Stage, Trial
from tuner.workspace import Workspace

Match = Literal["gpu", "arch", "nearest", "default"]
_MATCHES: tuple[Match, ...] = ("gpu", "arch", "nearest")
_MOST_GUESSES = 1000
LUCK = 1.05  # As in the view `champions`.


@dataclass(frozen=True)
class Target:
    arch: Arch
    gpu: str | None = None


@dataclass(frozen=True)
class Results:
    """One setup's trials, wherever they are kept."""

    kernel: Kernel
    database: Database
    id: int
    setup: Setup
    recorded: bool

    @property
    def stale(self) -> bool:
        """Measured with another version of the template: advice, not a time."""
        return self.setup.fingerprint != self.kernel.fingerprint

    @property
    def problem(self) -> Problem:
        return Problem.parse(self.setup.problem)

    @property
    def label(self) -> str:
        return self.problem.label(self.kernel.dimensions) + (", warm cache" if self.setup.warm_cache else "")

    @property
    def target(self) -> Target:
        """An architecture beyond our table gets the limits that all have, or what has been seen to run there."""
        if (arch := architectures.ARCHITECTURES.get(self.setup.arch)) is None:
            most = max([architectures.PORTABLE_SHARED, *(t.shared_bytes for t in self.latest_trials.values() if t.ok)])
            arch = replace(architectures.portable(self.setup.capability), shared_per_block=most, shared_per_sm=most)
        return Target(arch, self.setup.gpu)

    @property
    def applies(self) -> bool:
        """Another tool's results advise a template only if it has all their knobs, and their GPU is a known one."""
        if not self.setup.imported or self.kernel.imported_as:
            return self.setup.imported == bool(self.kernel.imported_as)
        names = {name for variant in self.database.variants(self.id, 1) for name in knob_values(variant)}
        return self.setup.capability > 0 and self.kernel.knows(names)

    def standings(self) -> dict[Variant, Trial]:
        adopted = ((self.kernel.space.adopt(trial.variant), trial) for trial in self.database.standings(self.id))
        return {
            variant: trial for variant, trial in adopted if variant and (self.stale or str(variant) == trial.variant)
        }

    @cached_property
    def thorough(self) -> bool:
        return any(run.whole_space and run.status == "done" for run in self.database.runs(self.id))

    @cached_property
    def latest_trials(self) -> dict[str, Trial]:
        """The standings as they were stored, and the variants that were only ever compared."""
        compared = self.database.trials(self.id, stage=Stage.BENCH)
        return {trial.variant: trial for trial in (*compared, *self.database.standings(self.id))}

    @cached_property
    def energies(self) -> dict[str, Energy]:
        """The latest of each variant."""
        return {energy.variant: energy for energy in self.database.all(Energy, self.id)}

    def thriftiest(self, arch: Arch | None = None) -> Iterator[tuple[Variant, Trial]]:
        """Those of the leaders whose energy is known: the latest winner by energy, then the rest by joules."""
        joules = {variant: energy.joules for variant, energy in self.energies.items() if energy.joules}
        winners = [energy.variant for energy in self.database.all(Energy, self.id) if energy.place == 1][-1:]
        known = [(variant, trial) for variant, trial in self._ranked(arch) if trial.variant in joules]
        return iter(sorted(known, key=lambda item: (item[1].variant not in winners, joules[item[1].variant])))

    def leaders(self, arch: Arch | None = None) -> Iterator[tuple[Variant, Trial]]:
        """Best first: the variants that today's template still has, that have the required tags, and fit `arch`."""
        if not self.kernel.required:
            return self._ranked(arch)
        # The champion may lack the tags. Then a winner among those that have them goes ahead of a lucky trial.
        ranked, near = self._ranked(arch), list[tuple[Variant, Trial]]()
        for item in ranked:
            near.append(item)
            if item[1].time_ns > LUCK * near[0][1].time_ns:
                break
        winners = [item for item in near if item[1].place == 1 and item[1].time_ns <= LUCK * near[0][1].time_ns]
        return chain((dict(winners[:1]) | dict(near)).items(), ranked)

    def _ranked(self, arch: Arch | None) -> Iterator[tuple[Variant, Trial]]:
        for trial in self.database.ranking(self.id):
            variant = self.kernel.admitted.adopt(trial.variant)
            if variant and not (arch and arch.misfit(self.kernel.threads(variant), self.shared_bytes(variant, trial))):
                yield variant, trial

    def shared_bytes(self, variant: Variant, trial: Trial) -> int:
        return max(trial.shared_bytes, self.kernel.shared_bytes(variant))

    def best(self, variant: Variant, trial: Trial, match: Match = "gpu") -> "Best":
        energy = self.energies.get(trial.variant)
        return Best(
            kernel=self.kernel.name,
            variant=str(variant),
            throughput=self.setup.throughput(trial.time_ns),
            unit=self.setup.unit,
            gpu=self.setup.gpu,
            arch=self.setup.arch,
            shared_bytes=self.shared_bytes(variant, trial),
            match=match,
            problem=self.label,
            source="recorded" if self.recorded else "imported" if self.setup.imported else "workspace",
            stale=self.stale,
            tied=trial.tied,
            tags=self.kernel.tags_of(variant),
            sustained=self.setup.throughput(energy.time_ns) if energy else None,
            watts=energy.watts if energy else None,
            per_watt=self.setup.per_watt(energy),
            time_ns=trial.time_ns,
            warning=trial.doubt,
        )


@dataclass(frozen=True)
class Best:
    """A variant, and where the knowledge of it comes from. `gpu` and `arch` are what it was measured on."""

    kernel: str
    variant: str
    throughput: float | None
    unit: str | None
    gpu: str | None
    arch: str | None
    shared_bytes: int
    match: Match
    problem: str | None = None
    source: Literal["workspace", "recorded", "imported", "template"] = "template"
    stale: bool = False
    tied: bool = False
    tags: tuple[str, ...] = ()
    sustained: float | None = None  # `throughput` is that of a burst.
    watts: float | None = None
    per_watt: float | None = None
    time_ns: float | None = None
    warning: str = ""  # Why the time may be off.

    @classmethod
    def unmeasured(cls, kernel: Kernel, variant: Variant) -> "Best":
        shared, tags = kernel.shared_bytes(variant), kernel.tags_of(variant)
        return cls(kernel.name, str(variant), None, None, None, None, shared, "default", tags=tags)


class Knowledge:
    def __init__(self, kernel: Kernel, workspace: Workspace, warm_cache: bool = False) -> None:
        """Results taken with the other kind of `warm_cache` answer only where there are no others."""
        self.kernel, self._warm_cache = kernel, warm_cache
        self._databases = Database(workspace.database), recorded(kernel.name)
        stored = [
            Results(kernel, database, key, setup, is_recorded)
            for database, is_recorded in zip(self._databases, (False, True), strict=True)
            for key, setup in database.setups(kernel.name).items()
        ]
        self.results = [results for results in stored if results.applies]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for database in self._databases:
            database.__exit__()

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

    def by_relevance(self, target: Target | None, problem: Problem) -> list[tuple[Match, Results]]:
        """With no target, every GPU is as good as another and the latest comes first."""

        def match(results: Results) -> Match:
            if target is None or (target.gpu, target.arch.name) == (results.setup.gpu, results.setup.arch):
                return "gpu"
            return "arch" if results.setup.arch == target.arch.name else "nearest"

        def relevance(results: Results) -> tuple[object, ...]:
            away = architectures.distance(target.arch.capability, results.setup.capability) if target else ()
            nearness = problem.distance(results.problem)
            other_cache = results.setup.warm_cache != self._warm_cache
            return _MATCHES.index(match(results)), away, other_cache, nearness, results.stale, not results.thorough

        return [(match(results), results) for results in sorted(self.results, key=relevance)]

    def best(self, target: Target | None, problem: Problem) -> Best:
        for match, results in self.by_relevance(target, problem):
            for variant, trial in results.leaders(target.arch if target else None):
                return results.best(variant, trial, match)
        kernel = self.kernel
        named = [v for v in (kernel.default, *(p.variant for p in kernel.presets.values())) if v in kernel.admitted]
        for variant in named or islice(kernel.admitted, _MOST_GUESSES):
            if not (target and target.arch.misfit(kernel.threads(variant), kernel.shared_bytes(variant))):
                return Best.unmeasured(kernel, variant)
        assert target is not None
        raise BadInput(f"No known variant of {kernel.name} fits {target.arch.name}. Run `tuner tune` on that GPU.")

    def thriftiest(self, target: Target | None, problem: Problem) -> Best:
        for match, results in self.by_relevance(target, problem):
            for variant, trial in results.thriftiest(target.arch if target else None):
                return results.best(variant, trial, match)
        command = f"tuner tune {self.kernel.reference} --objective energy"
        raise TunerError(f"No variant of {self.kernel.name} that fits has had its energy measured. Run `{command}`.")

    def about(self, variant: Variant, target: Target | None, problem: Problem) -> Best:
        """What is known of one variant."""
        for match, results in self.by_relevance(target, problem):
            for trial in chain(results.database.ranking(results.id), results.latest_trials.values()):
                if trial.ok and trial.variant == str(variant):
                    return results.best(variant, trial, match)
        return Best.unmeasured(self.kernel, variant)
