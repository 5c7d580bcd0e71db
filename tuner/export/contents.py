"""Which variants go into a header, and how its function chooses among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

from tuner.compile.arch import PORTABLE_SHARED, capability_of, portable
from tuner.errors import BadInput
from tuner.export.guards import Guard
from tuner.export.header import Choice, Dispatch, nvcc_flags
from tuner.export.job import cautions, common_tags, provenance
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.requirements import OLDEST
from tuner.model.space import Variant
from tuner.select.best import Best, selection_lines
from tuner.select.known import KnownResults
from tuner.select.query import ChosenVariant, VariantSet
from tuner.store.results import Target


@dataclass(frozen=True)
class Contents:
    """The variants of one header, and the rules that choose among them."""

    choices: list[Choice]
    dispatches: list[Dispatch]
    notes: tuple[str, ...]  # What its user must know.

    @classmethod
    def of(cls, kernel: Kernel, known: KnownResults, wanted: Sequence[VariantSet], problem: Problem) -> Self:
        variant_sets = [_compiled_alike(kernel, variant_set) for variant_set in wanted]
        shipped = [(one, variant_set.target) for variant_set in variant_sets for one in variant_set.members]
        choices = [_choice(one.variant, one.best, target) for one, target in shipped]
        starts = list(accumulate((len(variant_set.members) for variant_set in variant_sets), initial=0))
        if len({_flags(kernel, choice.variant) for choice in choices}) > 1:
            raise BadInput(
                "These architectures' variants need different compiler flags or sources. Export each to its own header."
            )
        for place, (one, target) in enumerate(shipped):
            if kernel.needs(one.variant) and (fallback := _with_no_requirement(kernel, known, one, target)):
                choices[place] = replace(choices[place], fallback=_place_of(fallback, choices))
        spare = list[int]()
        if not any(_serves_every_gpu(kernel, choices[start:end], choices) for start, end in pairwise(starts)):
            small = _for_less_shared_memory(kernel, known, variant_sets[0], problem)
            spare = [_place_of(small, choices)] if small else []
        dispatches = [
            _dispatch(kernel, variant_set, choices, first, spare)
            for variant_set, first in zip(variant_sets, starts, strict=False)
            if variant_set.selected
        ]
        notes = [note for choice in choices for note in choice.cautions]
        for place, choice in enumerate(choices):
            if guard := Guard.of(kernel, choice.variant, choice.fallback):
                notes.append(f"The header's variant {place} needs {guard.needs}. Otherwise {guard.otherwise}.")
        if variant_sets != list(wanted):
            notes.append("Some problems' best variants need other compiler flags, so this header leaves them out.")
        if flags := nvcc_flags(kernel, choices):
            notes.append(f"Compile it with: {' '.join(flags)}")
        return cls(choices, dispatches, tuple(dict.fromkeys(notes)))

    @property
    def has_a_choice(self) -> bool:
        """Whether the problem or the build chooses among its variants."""
        return any(one.branches for one in self.dispatches) or any(one.fallback is not None for one in self.choices)

    def tags(self, kernel: Kernel) -> list[str]:
        """Those that all its variants have."""
        return common_tags(kernel, [choice.variant for choice in self.choices])


def _flags(kernel: Kernel, variant: Variant) -> tuple[object, ...]:
    """With the sources, which all variants of a header share too."""
    return *kernel.flags_of(variant), *kernel.sources_of(variant).values()


def _compiled_alike(kernel: Kernel, variant_set: VariantSet) -> VariantSet:
    flags = _flags(kernel, variant_set.members[0].variant)
    if variant_set.selected is None or all(_flags(kernel, one.variant) == flags for one in variant_set.members):
        return variant_set
    return VariantSet.of(
        variant_set.selected.anew(len(variant_set.members), lambda variant: _flags(kernel, variant) == flags),
        variant_set.target,
    )


def _choice(variant: Variant, best: Best, target: Target | None) -> Choice:
    arch = target.arch if target else None
    origin, capability = provenance(best, arch.name if arch else None), arch.capability if arch else None
    return Choice(variant, capability, best.shared_bytes, origin, best.alignment, tuple(cautions(best)))


def _place_of(wanted: Choice, choices: list[Choice]) -> int:
    """It is added, unless its variant is there."""
    if wanted.variant not in (choice.variant for choice in choices):
        choices.append(wanted)
    return [choice.variant for choice in choices].index(wanted.variant)


def _with_no_requirement(
    kernel: Kernel, known: KnownResults, one: ChosenVariant, target: Target | None
) -> Choice | None:
    """What takes that variant's place in a build, or on a GPU, that does not meet its requirements."""
    flags = _flags(kernel, one.variant)
    try:
        best = known.best(target, one.problem, None, lambda other: _flags(kernel, other) == flags, OLDEST)
    except BadInput:
        return None  # The template has no such variant, and the header says so.
    found = _choice(kernel.space.parse(best.variant), best, target)
    return replace(found, capability=None, provenance=f"For older compilers and architectures. {found.provenance}")


def _serves_every_gpu(kernel: Kernel, own: Sequence[Choice], choices: Sequence[Choice]) -> bool:
    """Whether all of one set's variants do, or their fallbacks. A selection's small one may be slow at other sizes."""
    plain = (choice if choice.fallback is None else choices[choice.fallback] for choice in own)
    return all(one.shared_bytes <= PORTABLE_SHARED and not kernel.needs(one.variant) for one in plain)


def _for_less_shared_memory(
    kernel: Kernel, known: KnownResults, variant_set: VariantSet, problem: Problem
) -> Choice | None:
    """A variant that fits every GPU and has no requirement."""
    target, (variant, best, _) = variant_set.target, variant_set.members[0]
    like = portable(target.arch.capability if target else capability_of(best.arch or "sm_75"))
    try:
        best = known.best(Target(like, target.gpu if target else None), problem, platform=OLDEST)
    except BadInput:
        return None  # The template has no such variant. On a smaller GPU the function returns an error.
    found = _choice(kernel.space.parse(best.variant), best, None)
    found = replace(found, provenance=f"For GPUs with less shared memory. {found.provenance}")
    return found if _flags(kernel, found.variant) == _flags(kernel, variant) else None


def _dispatch(
    kernel: Kernel, variant_set: VariantSet, choices: Sequence[Choice], first: int, spare: list[int]
) -> Dispatch:
    """The set's variants begin at `first` among the choices, and `spare` has the place of one that fits every GPU."""
    assert variant_set.selected is not None
    places = {one.variant: place for place, one in enumerate(variant_set.members, first)}
    branches = []
    for branch in variant_set.selected.selection.branches:
        own, *others = map(places.__getitem__, branch.variants)
        fallback = choices[own].fallback
        order = [own] if fallback is None else [own, fallback]
        if kernel.size_rules or kernel.shared_varies:
            order += [*others, *spare]
        elif choices[order[-1]].shared_bytes > PORTABLE_SHARED:
            order += spare or others
        branches.append((branch.when, list(dict.fromkeys(order))))
    table = selection_lines(variant_set.selected.table, first)
    return Dispatch(
        choices[first].capability, branches if places.keys() - {variant_set.members[0].variant} else [], table
    )
