"""Kernels for one problem, whose arrays have the sizes of those that a caller gave."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tuner.model.arguments import Argument, Kind
from tuner.model.elements import ElementType
from tuner.model.expr import Expr, Value, constant, product
from tuner.model.kernel import Kernel, LaunchSpec
from tuner.model.listing import Listing
from tuner.model.problem import Dimension, Problem
from tuner.model.space import Knob, Rule, Space, knob_values

_LARGEST_EXTENT = 2**62
_ONE_SIZE = "its arrays and its grid are for that size"
_ONE_PROBLEM_NOTICE = "It is only for the problem that was tuned: its grid and the sizes of its arrays are fixed."
_ANY_SIZE_NOTICE = "It was checked only at the shapes that it was called with from Python."


def fixed_array(name: str, kind: Kind, element: ElementType, shape: Sequence[int], **facts: Any) -> Argument:
    """`facts` are further fields of the argument."""
    extents = tuple(map(constant, shape)) if kind.on_device else ()
    return Argument(name, kind, element, constant(math.prod(shape)), extents, **facts)


def shape_of(array: Argument) -> tuple[int, ...]:
    return tuple(extent.number({}) for extent in array.shape)


def fixed_dimensions(problem: Mapping[str, int]) -> tuple[Dimension, ...]:
    return tuple(Dimension(key, size, 0, _LARGEST_EXTENT, 1, False, False) for key, size in problem.items())


def fixed_kernel(
    name: str,
    problem: Mapping[str, int],
    sources: Mapping[str, str],
    arguments: Sequence[Argument],
    size_rules: Iterable[Rule] = (),
    **facts: Any,
) -> Kernel:
    """The entry file is the first of `sources`. `facts` are the kernel's other fields."""
    passed = dict.fromkeys(argument.dimension for argument in arguments if argument.dimension)
    one_size = [Rule(Expr(f"{dimension} == {problem[dimension]}"), _ONE_SIZE) for dimension in passed]
    return Kernel(
        name=name,
        reference=name,
        only_at=Problem(tuple(problem.items())),
        dimensions=fixed_dimensions(problem),
        size_rules=(*size_rules, *one_size),
        source=next(iter(sources)),
        sources=sources,
        arguments=tuple(arguments),
        notice=_ONE_PROBLEM_NOTICE,
        **facts,
    )


def by_formula(
    knobs: Mapping[str, tuple[Value, ...]],
    launch_only: Iterable[str],
    rules: Iterable[Expr],
    macros: Mapping[str, str],
    dimensions: Iterable[str],
) -> dict[str, Any]:
    """The `space` and `size_rules` of a kernel whose variants share their source and the formulas of their launch."""
    all_rules = [Rule(rule, "a rule forbids it") for rule in rules]
    on_knobs = tuple(rule for rule in all_rules if rule.require.names.isdisjoint(dimensions))
    plain = [Knob(name, values, values[0], launch_only=name in launch_only) for name, values in knobs.items()]
    space = Space(tuple(plain), on_knobs, macros)
    first = space.complete({})
    if first not in space:
        first = next(iter(space), first)
    space = replace(space, knobs=tuple(replace(knob, default=first.values[knob.name]) for knob in plain))
    return {"space": space, "size_rules": [rule for rule in all_rules if rule not in on_knobs]}


def by_listing(knobs: Mapping[str, tuple[Value, ...]], listing: Listing, parameters: tuple[str, ...]) -> dict[str, Any]:
    """The `space`, `launches`, `sources` and `listing` of a kernel. The variant that is listed first is its default."""
    text, first = next(iter(listing.variants.items()))
    plain = [Knob(name, values, values[0]) for name, values in knobs.items()]
    defaults = knob_values(text)
    return {
        "space": listing.space([replace(knob, default=knob.by_text[defaults[knob.name]]) for knob in plain]),
        "launches": (LaunchSpec.of(first, parameters),),
        "sources": listing.sources[first.sources],
        "listing": listing,
    }


def for_any_size(kernel: Kernel) -> Kernel:
    """As a header has it. It stays as it is where its grids are listed or a program's, or no formula gives a size."""
    sized = {one.array for one in kernel.pointers} | {one.array for one in kernel.tensor_maps}
    sized |= {one.name for one in kernel.buffers if one.fill is not None or one.variable}
    if (
        kernel.program
        or kernel.listing
        or any(one.name in sized and one.shape and not one.extents for one in kernel.buffers)
    ):
        return kernel
    return replace(
        kernel,
        only_at=None,
        cases=None,
        arguments=tuple(_of_any_size(one) if one.kind.on_device else one for one in kernel.arguments),
        size_rules=tuple(rule for rule in kernel.size_rules if rule.because != _ONE_SIZE),
        notice=_ANY_SIZE_NOTICE,
    )


def _of_any_size(array: Argument) -> Argument:
    """One whose extents are not known is only taken to have an element."""
    if not array.extents:
        return replace(array, shape=(), count=constant(1), help=f"tuned with the shape {shape_of(array)}")
    return replace(array, shape=array.extents, count=product(array.extents))
