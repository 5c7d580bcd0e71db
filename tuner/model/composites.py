"""Kernel parameters that are made of other things: pointers into a buffer, structs, and tensor maps."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from tuner.model.expr import Expr
from tuner.model.tensor_map import TensorMap


@dataclass(frozen=True)
class Pointer:
    """A pointer into the middle of an array or of scratch."""

    name: str
    array: str
    offset: Expr  # In elements.

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.array,)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.offset,)


@dataclass(frozen=True)
class Struct:
    """A struct that is passed by value. Each field names something that could be a parameter by itself."""

    name: str
    fields: tuple[str, ...]

    @property
    def operands(self) -> tuple[str, ...]:
        return self.fields

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return ()


Composite = Pointer | TensorMap | Struct


def facts_of(composite: Composite, spelt: Callable[[Expr], object] = attrgetter("text")) -> list[object]:
    """For a fingerprint, so what it gives for an existing composite must not change."""
    facts: list[object] = [composite.name, composite.operands, list(map(spelt, composite.expressions))]
    if isinstance(composite, TensorMap):
        facts += [len(composite.shape), len(composite.strides), composite.type, composite.oob_fill, composite.in_memory]
    return facts


class Layout(NamedTuple):
    """What a parameter takes up."""

    size: int
    alignment: int
    offsets: tuple[int, ...] = ()  # Of a struct's fields.


def struct_layout(fields: Iterable[Layout]) -> Layout:
    """As in C."""
    offsets = []
    end = 0
    alignment = 1
    for field in fields:
        offsets.append(end + -end % field.alignment)
        end = offsets[-1] + field.size
        alignment = max(alignment, field.alignment)
    return Layout(end + -end % alignment, alignment, tuple(offsets))


def reached(names: Iterable[str], composites: Mapping[str, Composite]) -> set[str]:
    """Those names, and all that they are made of."""
    found = set(names)
    for composite in reversed([*composites.values()]):  # Each comes after its operands.
        if composite.name in found:
            found.update(composite.operands)
    return found
