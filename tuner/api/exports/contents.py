"""Which variants go into a header, and how its function chooses among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from tuner.api.exports.job import cautions, provenance
from tuner.api.picking import Pick
from tuner.errors import BadInput
from tuner.export.header import Choice, Dispatch, nvcc_flags
from tuner.jit.arch import PORTABLE_SHARED, capability_of, portable
from tuner.report.selection import selection_lines
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Problem
from tuner.spec.space import Variant
from tuner.store.knowledge import Knowledge
from tuner.store.results import Best, Target


@dataclass(frozen=True)
class Contents:
    """One header's."""

    choices: list[Choice]
    dispatches: list[Dispatch]
    notes: tuple[str, ...]  # What its user must know.

    @classmethod
    def of(cls, kernel: Kernel, knowledge: Knowledge, wanted: Sequence[Pick], problem: Problem) -> Self:
        picks = [_compiled_alike(kernel, pick) for pick in wanted]
        choices = [_choice(one.variant, one.best, pick.target) for pick in picks for one in pick.each]
        if len({_flags(kernel, choice.variant) for choice in choices}) > 1:
            raise BadInput(
                "These architectures' variants need different compiler flags or sources. Export each to its own header."
            )
        fallback = _for_less_shared_memory(kernel, knowledge, picks, problem)
        if fallback and fallback.variant not in (choice.variant for choice in choices):
            choices.append(fallback)
        spare = [[choice.variant for choice in choices].index(fallback.variant)] if fallback else []
        dispatches, first = list[Dispatch](), 0
        for pick in picks:
            if pick.selected:
                dispatches.append(_dispatch(kernel, pick, choices, first, spare))
            first += len(pick.each)
        notes = [note for choice in choices for note in choice.cautions]
        if picks != list(wanted):
            notes.append("Some problems' best variants need other compiler flags, so this header leaves them out.")
        if flags := nvcc_flags(kernel, choices):
            notes.append(f"Compile it with: {' '.join(flags)}")
        return cls(choices, dispatches, tuple(dict.fromkeys(notes)))


def _flags(kernel: Kernel, variant: Variant) -> tuple[object, ...]:
    """With the sources, which all variants of a header share too."""
    return *kernel.flags_of(variant), *kernel.sources_of(variant).values()


def _compiled_alike(kernel: Kernel, pick: Pick) -> Pick:
    flags = _flags(kernel, pick.each[0].variant)
    if pick.selected is None or all(_flags(kernel, one.variant) == flags for one in pick.each):
        return pick
    return Pick.of(pick.selected.anew(len(pick.each), lambda variant: _flags(kernel, variant) == flags), pick.target)


def _choice(variant: Variant, best: Best, target: Target | None) -> Choice:
    arch = target.arch if target else None
    origin, capability = provenance(best, arch.name if arch else None), arch.capability if arch else None
    return Choice(variant, capability, best.shared_bytes, origin, best.alignment, tuple(cautions(best)))


def _for_less_shared_memory(
    kernel: Kernel, knowledge: Knowledge, picks: Sequence[Pick], problem: Problem
) -> Choice | None:
    """A variant that fits every GPU, unless one pick does. A selection's small variant may be slow at other sizes."""
    if any(all(one.best.shared_bytes <= PORTABLE_SHARED for one in pick.each) for pick in picks):
        return None
    target, (variant, best, _) = picks[0].target, picks[0].each[0]
    like = portable(target.arch.capability if target else capability_of(best.arch or "sm_75"))
    try:
        best = knowledge.best(Target(like, target.gpu if target else None), problem)
    except BadInput:
        return None  # The template has no such variant. On a smaller GPU the function returns an error.
    found = _choice(kernel.space.parse(best.variant), best, None)
    found = replace(found, provenance=f"For GPUs with less shared memory. {found.provenance}")
    return found if _flags(kernel, found.variant) == _flags(kernel, variant) else None


def _dispatch(kernel: Kernel, pick: Pick, choices: Sequence[Choice], first: int, spare: list[int]) -> Dispatch:
    """The pick's variants begin at `first` among the choices, and `spare` has the place of one that fits every GPU."""
    assert pick.selected is not None
    places = {one.variant: place for place, one in enumerate(pick.each, first)}
    branches = []
    for branch in pick.selected.selection.branches:
        own, *others = map(places.__getitem__, branch.variants)
        if kernel.size_rules or kernel.shared_varies:
            order = [own, *others, *spare]
        else:
            order = [own] if choices[own].shared_bytes <= PORTABLE_SHARED else [own, *(spare or others)]
        branches.append((branch.when, list(dict.fromkeys(order))))
    table = selection_lines(pick.selected.table, first)
    return Dispatch(choices[first].capability, branches if places.keys() - {pick.each[0].variant} else [], table)
