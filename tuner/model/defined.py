"""From a Definition to a Kernel."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

from tuner.model.arguments import Argument, Kind
from tuner.model.definition import UNCHECKED, Definition, Parameter, Recipe
from tuner.model.elements import ELEMENT_TYPES, ElementType, Member
from tuner.model.expr import Expr, Scope, Value
from tuner.model.flags import Flag
from tuner.model.kernel import Code, Kernel, LaunchSpec
from tuner.model.problem import Dimension
from tuner.model.space import Knob, Rule, Space, Variant, knob_values

LARGEST_EXTENT = 2**62
_expression = lru_cache(4096)(Expr)  # Variants share most of theirs.


@dataclass(frozen=True, eq=False, kw_only=True)
class DefinedKernel(Kernel):
    """A kernel that was given from Python. Its arrays have the sizes of one problem."""

    definition: Definition

    @cached_property
    def fingerprint(self) -> str:
        return self.definition.fingerprint

    @property
    def unchecked(self) -> bool:
        return self.fingerprint.startswith(UNCHECKED)

    def for_any_size(self) -> Self:
        """For a header. An array with no declared shape is only taken to have an element."""

        def resized(argument: Argument, given: Parameter) -> Argument:
            if not argument.kind.on_device:
                return argument
            note = "" if given.extents else f"tuned with the shape {given.shape}"
            count = Expr(" * ".join(f"({extent})" for extent in given.extents) or "1")
            return replace(argument, shape=tuple(map(Expr, given.extents)), count=count, help=note)

        notice = "It was checked only at the shapes that it was called with from Python."
        return replace(self, arguments=tuple(map(resized, self.arguments, self.definition.arguments)), notice=notice)


@dataclass(frozen=True, eq=False, kw_only=True)
class ListedKernel(DefinedKernel):
    """Its variants are those in `definition.listed`, each with a recipe of its own. A search adds to them."""

    others: tuple[Kernel, ...] = ()  # Of the same name, at other problems.
    peers: frozenset[str] = frozenset()  # The fingerprints of the same call's latest runs on other GPUs.

    def is_current(self, fingerprint: str) -> bool:
        return fingerprint == self.fingerprint or fingerprint in self.peers

    def _recipe(self, scope: Scope) -> Recipe:
        return self.definition.listed[_spelt(self.definition.knobs, scope)]

    def launches_of(self, scope: Scope) -> list[LaunchSpec]:
        return [_launch(self._recipe(scope), self.launches[0].parameters)]

    def macros(self, variant: Variant) -> dict[str, Value]:
        return dict(self._recipe(variant.values).macros)

    def sources_of(self, variant: Variant) -> dict[str, str]:
        return self.definition.sources[self._recipe(variant.values).sources]

    def code_of(self, variant: Variant) -> Code:
        return *super().code_of(variant), self._recipe(variant.values).sources

    def at_each_problem(self) -> list[Kernel]:
        return [self, *self.others]


class _IsListed(Expr):
    """True of the variants in a list, which may grow."""

    def __init__(self, knobs: Sequence[str], listed: Container[str]) -> None:
        self.text, self.names, self._knobs, self._listed = "tried", frozenset(knobs), knobs, listed

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return _IsListed, (self._knobs, self._listed)

    def __call__(self, scope: Scope) -> Value:
        return _spelt(self._knobs, scope) in self._listed


def _spelt(knobs: Any, scope: Scope) -> str:
    return ",".join(f"{name}={scope[name]}" for name in knobs)


def element_type(name: str) -> ElementType:
    if name in ELEMENT_TYPES:
        return ELEMENT_TYPES[name]
    byte, size = ELEMENT_TYPES["uint8_t"], int(name.removeprefix("bytes"))
    return ElementType(name, name, byte.number, size, members=(Member("bytes", byte, size, 0),))


def type_of_dtype(dtype: str) -> str | None:
    """The name of the element type for one of NumPy's."""
    plain = (one for one in ELEMENT_TYPES.values() if one.lanes == 1 and not one.opaque)
    return next((one.name for one in plain if one.number.dtype == dtype), None)


def kernel_of(definition: Definition) -> DefinedKernel:
    sources, sizes = definition.sources[definition.recipe.sources], definition.problem
    rules = [Rule(Expr(text), "a rule forbids it") for text in definition.rules]
    on_knobs = [rule for rule in rules if rule.require.names.isdisjoint(sizes)]
    knobs = [
        Knob(name, own, own[0], launch_only=name in definition.launch_only) for name, own in definition.knobs.items()
    ]
    facts: dict[str, Any] = {
        "definition": definition,
        "name": definition.name,
        "reference": definition.name,
        "source": next(iter(sources)),
        "sources": sources,
        "dimensions": tuple(Dimension(name, size, 0, LARGEST_EXTENT, 1, False, False) for name, size in sizes.items()),
        "arguments": tuple(map(_argument, definition.arguments)),
        "launches": (_launch(definition.recipe, definition.parameters),),
        "flags": tuple(map(Flag, definition.flags)),
        "arch_suffix": definition.arch_suffix,
    }
    if not definition.listed:
        space = Space(tuple(knobs), tuple(on_knobs), definition.recipe.macros)
        if (first := space.complete({})) not in space:
            first = next(iter(space), first)
        space = replace(space, knobs=tuple(replace(knob, default=first.values[knob.name]) for knob in knobs))
        return DefinedKernel(space=space, size_rules=tuple(rule for rule in rules if rule not in on_knobs), **facts)
    texts = knob_values(next(iter(definition.listed)))
    knobs = [replace(knob, default=knob.by_text[texts[knob.name]]) for knob in knobs]
    tried = Rule(_IsListed(tuple(definition.knobs), definition.listed), "only variants that were tried are known")
    passed = dict.fromkeys(one.dimension for one in definition.arguments if one.dimension)
    return ListedKernel(
        space=Space(tuple(knobs), (tried,), {}),
        size_rules=tuple(Rule(Expr(f"{name} == {sizes[name]}"), "its grid is for that size") for name in passed),
        notice="It is only for the problem that was tuned: its grid is fixed, and so are the sizes of its arrays.",
        **facts,
    )


def _launch(recipe: Recipe, parameters: tuple[str, ...]) -> LaunchSpec:
    block, grid = tuple(map(_expression, recipe.block)), tuple(map(_expression, recipe.grid))
    return LaunchSpec(recipe.entry, parameters, block, grid, _expression(recipe.shared_bytes))


def _argument(given: Parameter) -> Argument:
    count = math.prod(given.shape)
    return Argument(
        given.name,
        given.kind,
        element_type(given.type),
        count=_expression(str(count)),
        shape=tuple(_expression(str(extent)) for extent in given.shape) if given.kind is not Kind.CONSTANT else (),
        dimension=given.dimension,
        align=given.align,
        fill=given.fill,
        rtol=given.rtol,
        atol=given.atol,
        verify="verify" if given.verified else None,
        compared=given.compared,
    )
