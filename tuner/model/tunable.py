"""What can have results: knobs, problems and a name. A kernel is one such thing, and imported results are another."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Self

from tuner.errors import BadInput
from tuner.model.expr import Value
from tuner.model.problem import Dimension, Problem
from tuner.model.report_settings import HeatMap, Quote
from tuner.model.requirements import Needs, Platform, Requirement, Version, needs_of
from tuner.model.space import Rule, Space, Variant
from tuner.model.tags import TIMING_SAFE, Tag, required_tags


@dataclass(frozen=True)
class Preset:
    """A variant with a name, which is always timed and shown."""

    variant: Variant
    description: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Tunable(ABC):
    """All that searching, ranking and reporting need to know. None of it needs source code."""

    name: str
    reference: str  # What to type to get it again.
    fingerprint: str  # A digest of all that could change a variant's time or its right answer.
    space: Space
    description: str = ""
    dimensions: tuple[Dimension, ...] = ()
    typical: tuple[Mapping[str, int], ...] = ()  # Problems that are worth tuning together.
    problem_rules: tuple[Rule, ...] = ()
    size_rules: tuple[Rule, ...] = ()  # Over knobs and dimensions: which problems each variant takes.
    relatives: tuple[str, ...] = ()  # The template's other kernels, the most alike first.
    presets: Mapping[str, Preset] = field(default_factory=dict)
    tags: Mapping[str, Tag] = field(default_factory=dict)
    required: tuple[Tag, ...] = ()  # What the user demands of a winner or an export.
    allow_timing_leaks: bool = False  # The user lets a variant that is not timing-safe win.
    requirements: tuple[Requirement, ...] = ()  # What some variants need of the GPU and the compiler.
    nvrtc: Version | None = None  # The one at hand, for a job that is to choose only what that can compile.
    heat_maps: tuple[HeatMap, ...] = ()
    quoted: tuple[Quote, ...] = ()

    def __getstate__(self) -> dict[str, object]:
        """Without the cached properties, which another thread may be adding to."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def is_current(self, fingerprint: str) -> bool:
        """Whether times that were stored with this fingerprint still hold."""
        return fingerprint == self.fingerprint

    @abstractmethod
    def threads(self, variant: Variant) -> int:
        """In its largest block."""

    @abstractmethod
    def shared_bytes(self, variant: Variant, problem: Problem | None = None) -> int:
        """The most dynamic shared memory that a block takes, by default at the default problem."""

    @property
    def identifier(self) -> str:
        return self.name.replace("-", "_")

    @cached_property
    def default(self) -> Variant:
        return self.space.complete({})

    def at_each_problem(self) -> Sequence["Tunable"]:
        """Itself, unless each problem has a kernel of its own."""
        return [self]

    def knows(self, names: Iterable[str]) -> bool:
        """Whether each is one of its knobs or constants."""
        return self.space.scope(self.default).keys() >= set(names)

    def requiring(self, names: Iterable[str]) -> Self:
        return replace(self, required=required_tags(self.name, self.space, self.tags, names))

    def allowing_timing_leaks(self, allowed: bool = True) -> Self:
        return replace(self, allow_timing_leaks=True) if allowed else self

    @property
    def has_secrets(self) -> bool:
        return any(tag.secrets for tag in self.tags.values())

    @cached_property
    def safety_rule(self) -> Rule | None:
        """What keeps a kernel's secrets out of its timing, unless the user names a variant or allows the leak."""
        if self.allow_timing_leaks or not self.has_secrets or TIMING_SAFE not in self.tags:
            return None
        because = f"a kernel with secrets must be {TIMING_SAFE}, unless --allow-timing-leaks is given"
        return Rule(self.tags[TIMING_SAFE].when, because)

    @cached_property
    def admitted(self) -> Space:
        """The variants that may win: they have the required tags, and keep the kernel's secrets."""
        return self.space.narrow({}, filter(None, [*(tag.rule for tag in self.required), self.safety_rule]))

    def tags_of(self, variant: Variant) -> tuple[str, ...]:
        return tuple(name for name, tag in self.tags.items() if tag.holds(self.space, variant))

    def requirements_of(self, variant: Variant) -> list[Requirement]:
        scope = self.space.scope(variant) if self.requirements else {}
        return [requirement for requirement in self.requirements if requirement.when(scope)]

    def needs(self, variant: Variant) -> Needs:
        return needs_of(self.requirements_of(variant))

    def platform(self, capability: int | None) -> Platform:
        return Platform(capability, self.nvrtc)

    def unmet(self, variant: Variant, platform: Platform) -> str | None:
        """Why it cannot be compiled or run there, if it cannot."""
        return next(filter(None, (one.shortfall(platform) for one in self.requirements_of(variant))), None)

    @cached_property
    def families(self) -> list[tuple[str, Value]]:
        return self.space.families

    def first_of_each_kind(self, variants: Sequence[Variant]) -> list[Variant]:
        """The first with each tag, and the first of each family."""
        firsts = [next((v for v in variants if tag.holds(self.space, v)), None) for tag in self.tags.values()]
        firsts += [next((v for v in variants if family in v.items), None) for family in self.families]
        return list(dict.fromkeys(filter(None, firsts)))

    def problem(self, given: Mapping[str, int] | None = None) -> Problem:
        values = dict(given or {})
        for dimension in self.dimensions:
            if dimension.name not in values:
                values[dimension.name] = dimension.default_for({**self.space.constants, **values})
        problem = Problem.of(self.dimensions, values)
        if rule := self.broken_rule(problem):
            raise BadInput(f"{self.name} cannot take {problem.label(self.dimensions)}: {rule.because}.")
        return problem

    def adopt_problem(self, stored: Problem) -> Problem | None:
        """A stored problem in today's terms, or None if the kernel cannot be measured there."""
        free = {dimension.name for dimension in self.dimensions if not dimension.from_data}
        try:
            return self.problem({name: value for name, value in stored.items if name in free})
        except BadInput:
            return None

    def refusal(self, variant: Variant, problem: Problem) -> str | None:
        """Why it does not take that problem, if it does not."""
        scope = self.scope(variant, problem) if self.size_rules else {}
        rule = next((rule for rule in self.size_rules if not rule.require(scope)), None)
        return (
            None
            if rule is None
            else f"cannot take {problem.label(self.dimensions)}: {rule.because} ({rule.require.text})"
        )

    def scope(self, variant: Variant, problem: Problem | None) -> dict[str, Value]:
        """A stored problem may lack a dimension that the template has gained since."""
        return self.space.scope(variant) | self._default_sizes | (problem.values if problem else {})

    @cached_property
    def _default_sizes(self) -> dict[str, int]:
        return {dimension.name: dimension.default for dimension in self.dimensions}

    def rules_at(self, problem: Problem) -> list[Rule]:
        """The size rules, as rules on variants."""
        return [Rule(rule.require.replacing(problem.values), rule.because) for rule in self.size_rules]

    def broken_rule(self, problem: Problem) -> Rule | None:
        scope = {**self.space.constants, **problem.values}
        return next((rule for rule in self.problem_rules if not rule.require(scope)), None)


@dataclass(frozen=True, eq=False, kw_only=True)
class ImportedKernel(Tunable):
    """A kernel that is known only by another tool's results. Those say nothing of its blocks, so it fits any GPU."""

    def threads(self, variant: Variant) -> int:
        return 1

    def shared_bytes(self, variant: Variant, problem: Problem | None = None) -> int:
        return 0
