"""What an export or `load` holds for one GPU: a variant, or a selection of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from tuner.errors import BadInput
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.tunable import Tunable
from tuner.select.best import Best
from tuner.select.by_size import SizeSelection, size_selection
from tuner.select.known import KnownResults
from tuner.select.named import misfit, named_variants
from tuner.store.results import Target
from tuner.workspace import Workspace


def check_cap(most: int | None) -> None:
    if most is not None and (not isinstance(most, int) or most < 1):
        raise BadInput(f"--max-variants must be a whole number of 1 or more, not {most!r}.")


class ChosenVariant(NamedTuple):
    """A variant, what is known for it and against it, and a problem that it takes."""

    variant: Variant
    best: Best
    problem: Problem


@dataclass(frozen=True)
class VariantSet:
    """The variants for one target. The first stands for all."""

    target: Target | None
    members: list[ChosenVariant]
    selected: SizeSelection | None = None

    @classmethod
    def of(cls, selected: SizeSelection, target: Target | None) -> Self:
        each = [ChosenVariant(one, selected.best(one), selected.home(one).problem) for one in selected.variants]
        return cls(target, each, selected)

    @property
    def best(self) -> Best:
        return self.members[0].best


@dataclass(frozen=True)
class VariantQuery:
    """What the user asked to ship."""

    text: str  # best, a preset, or knob values.
    problem: Problem
    objective: str | None = None  # By default, what the results were tuned for.
    any_size: bool = False  # No problem was given, so `problem` is the default.
    max_variants: int | None = None

    def __post_init__(self) -> None:
        check_cap(self.max_variants)

    @property
    def is_for_the_best(self) -> bool:
        return self.text.strip().lower() == "best"

    def choose(self, known: KnownResults, target: Target | None) -> VariantSet:
        kernel, problem = known.kernel, self.problem
        if self.is_for_the_best:
            best = known.best(target, problem, self.objective)
            if selected := self.selected(known, target, best):
                return VariantSet.of(selected, target)
            return VariantSet(target, [ChosenVariant(kernel.space.parse(best.variant), best, problem)])
        (chosen,) = named_variants(known, self.text, target, problem, self.objective).values()
        if reason := kernel.refusal(chosen, problem):
            raise BadInput(f"{chosen} {reason}. Give a --problem that it takes.")
        if target and (reason := misfit(kernel, chosen, target.arch, problem)):
            raise BadInput(reason)
        return VariantSet(target, [ChosenVariant(chosen, known.about(chosen, target, problem), problem)])

    def best(self, known: KnownResults, target: Target | None) -> Best:
        """The variant that an export or `load` runs at the problem."""
        chosen = self.choose(known, target)
        return chosen.selected.best_at(self.problem) if chosen.selected else chosen.best

    def passed_over(
        self, kernel: Tunable, workspace: Workspace, target: Target | None, warm_cache: bool = False
    ) -> str:
        """The best variant, with what it needs, if the NVRTC that `kernel` is for is too old for it."""
        platform = kernel.platform(None)
        if not (self.is_for_the_best and any(one.shortfall(platform) for one in kernel.requirements)):
            return ""
        with KnownResults(replace(kernel, nvrtc=None), workspace, warm_cache) as with_any_compiler:
            better = kernel.space.parse(with_any_compiler.best(target, self.problem, self.objective).variant)
        reason = kernel.unmet(better, platform)
        return f"{better} {reason}" if reason else ""

    def selected(self, known: KnownResults, target: Target | None, best: Best) -> SizeSelection | None:
        is_wanted = self.is_for_the_best and self.any_size
        return size_selection(known, target, best, self.max_variants) if is_wanted else None
