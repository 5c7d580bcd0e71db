"""What `tune` was asked to do, checked before anything runs."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tuner.errors import BadInput
from tuner.model.expr import Expr, Value
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem, parse_size
from tuner.model.requirements import Platform
from tuner.model.space import Rule, Space, Variant, split_assignments
from tuner.model.tunable import Tunable
from tuner.search.budget import EFFORTS, Budget
from tuner.select.objective import ENERGY


@dataclass(frozen=True)
class SearchOptions:
    """How to search, and how hard."""

    budget: Budget = EFFORTS["normal"]
    strategy: str | None = None
    is_given: bool = False  # The user named a budget or a strategy. Nothing is added to it, and a replay follows it.
    seed: int = 0
    history: bool = True  # It starts from the leaders of earlier results.
    fresh: bool = False  # It measures again what is stored.


@dataclass(frozen=True)
class Measuring:
    """How variants are timed, and what else is measured of the finalists."""

    warm_cache: bool = False
    energy: bool = True
    profile: bool = True
    baselines: bool = True
    sanitize: bool = False


@dataclass(frozen=True)
class Neighbours:
    """What a later problem of a job takes from those that are done."""

    leaders: tuple[Variant, ...] = ()
    compiled: tuple[Variant, ...] = ()


@dataclass(frozen=True)
class Request:
    """What to search, how, and what to measure beside the search."""

    kernel: Tunable
    space: Space
    search: SearchOptions = SearchOptions()
    measuring: Measuring = Measuring()
    objective: str | None = None  # By default time, or in a replay what the results were tuned for.
    neighbours: Neighbours | None = None

    @property
    def brief(self) -> bool:
        """At a later problem, only the winner gets energy and counters. Nothing is measured just for the report."""
        return self.neighbours is not None

    @property
    def by_energy(self) -> bool:
        return self.objective == ENERGY.name

    @property
    def whole_space(self) -> bool:
        return self.surveyed == self.kernel.space

    @property
    def surveyed(self) -> Space:
        """What the report may show around the winner. It includes variants that leak, and so may not win."""
        return replace(self.space, rules=tuple(rule for rule in self.space.rules if rule != self.kernel.safety_rule))

    @property
    def is_plain(self) -> bool:
        """Whether the run may add work of its own to the search."""
        return not (self.search.is_given or self.brief)

    @property
    def search_digest(self) -> str:
        """Equal for requests that would make the same search."""
        knobs = [(knob.name, knob.values, knob.when, knob.family) for knob in self.space.knobs]
        rules = [rule.require for rule in self.space.rules]
        search = self.search
        facts = (knobs, rules, self.seeds(()), search.budget, search.strategy, search.seed, search.history)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    def at(self, problem: Problem) -> "Request":
        """With only the variants that take it."""
        if not self.kernel.size_rules:
            return self
        space = self.space.narrow({}, self.kernel.rules_at(problem))
        if not space.count:
            pairs = zip(self.kernel.size_rules, self.kernel.rules_at(problem), strict=True)
            fatal = [rule for rule, here in pairs if not self.space.narrow({}, [here]).count]
            rules = "; ".join(f"{rule.because} ({rule.require.text})" for rule in fatal or self.kernel.size_rules)
            raise BadInput(f"No variant of {self.kernel.name} takes {problem.label(self.kernel.dimensions)}: {rules}.")
        return replace(self, space=space)

    def on(self, platform: Platform) -> tuple["Request", list[str]]:
        """With only the variants whose requirements are met there; and a note for each that leaves some out."""
        space, verdicts = self.space, []
        for requirement in (one for one in self.kernel.requirements if one.shortfall(platform)):
            if self.space.narrow({}, [Rule(requirement.when, "")]).count:
                verdicts.append(requirement.verdict(platform))
            space = space.narrow({}, [requirement.exclusion()])
        if verdicts and not space.count:
            raise BadInput(f"No variant of {self.kernel.name} is left: {'; '.join(verdicts)}.")
        return replace(self, space=space), [f"Passed over: {verdict}." for verdict in verdicts]

    def seeds(self, leaders: Iterable[Variant]) -> list[Variant]:
        """Where the search starts: `leaders`, the default and the presets, each moved into the space if need be."""
        kernel, space = self.kernel, self.space
        seeds = []
        for variant in (*leaders, kernel.default, *(preset.variant for preset in kernel.presets.values())):
            moved = space.complete({name: value for name, value in variant.items if value in space.knob(name).values})
            seeds += [moved] if moved in space else space.neighbours(moved)[:1]
        if seeds and all(map(kernel.needs, seeds)):  # A header falls back on one that needs nothing, so one is timed.
            plain = space.narrow({}, [requirement.exclusion() for requirement in kernel.requirements])
            seeds += plain.neighbours(seeds[0])[:1] or islice(plain, 1)
        return list(dict.fromkeys(seeds or islice(space, 1)))


def names_only_leaking_variants(kernel: Tunable, settings: Sequence[str]) -> bool:
    """Such settings ask for a variant that is not timing-safe, as plainly as its name would."""
    if not (settings and kernel.safety_rule):
        return False
    named = narrowed_space(kernel.allowing_timing_leaks(), settings, None)
    return not named.narrow({}, [kernel.safety_rule]).count


def narrowed_space(
    kernel: Tunable, settings: Sequence[str], max_shared: str | int | None, problem: Problem | None = None
) -> Space:
    """Setting a knob also requires that it applies: `replicas=8` is no request for variants without replicas."""
    values: dict[str, list[Value]] = {}
    for text in settings:
        for name, texts in split_assignments(text).items():
            values.setdefault(name, []).extend(map(kernel.space.knob(name).parse, texts))
    rules = [Rule(knob.when, f"{knob.name} is set") for knob in map(kernel.space.knob, values) if knob.when]
    if max_shared is not None:
        limit = parse_size(str(max_shared))
        for launch in kernel.launches if isinstance(kernel, Kernel) else ():
            needed = launch.shared_bytes.replacing((problem or kernel.problem()).values)
            unless = f" or not ({launch.when.text})" if launch.when else ""
            rules.append(Rule(Expr(f"({needed.text}) <= {limit}{unless}"), f"--max-shared is {limit:,} bytes"))
    space = kernel.admitted.narrow(values, rules)
    if not space.count:
        if not space.counted:
            raise BadInput(f"Sampling {kernel.name} finds no variant within these settings. Use --set on more knobs.")
        causes = "; ".join(f"{rule.because} ({rule.require.text})" for rule in space.culprits())
        raise BadInput(f"No variant of {kernel.name} is left: {causes or 'the settings break several rules'}.")
    return space
