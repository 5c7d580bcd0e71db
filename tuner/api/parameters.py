"""What a Python caller writes for a parameter that is more than an array or a number.

Each holds arrays and numbers for `tune_kernel` and `run_kernel`, and their names for `autotune`.
"""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tuner.errors import BadInput, shorten
from tuner.model import composites, tensor_map
from tuner.model.arguments import VARIABLE_PATTERN
from tuner.model.expr import Expr, split_expressions

Axes = str | int | Sequence[str | int]


@dataclass(frozen=True, eq=False)
class TensorMap:
    """A CUtensorMap of an array. Axes are outermost first and count elements, and any number may be an expression."""

    array: Any
    box: Axes
    _: KW_ONLY
    shape: Axes = ()
    strides: Axes = ()
    element_strides: Axes = ()
    type: str = ""
    offset: str | int = 0
    swizzle: str | int = 0
    l2_promotion: str | int = 0
    oob_fill: str = "zero"
    in_memory: bool = False

    def declared(self, name: str, array: str) -> tensor_map.TensorMap:
        """As the parameter `name` of a kernel, which knows the array as `array`."""
        axes = {key: _axes(self, key) for key in ("box", "shape", "strides", "element_strides")}
        numbers = {key: _number(self, key) for key in ("offset", "swizzle", "l2_promotion")}
        options: dict[str, Any] = {"type": str(self.type), "oob_fill": str(self.oob_fill), **axes, **numbers}
        return tensor_map.TensorMap(name, array, in_memory=bool(self.in_memory), **options)


@dataclass(frozen=True, eq=False)
class Pointer:
    """A pointer to an element of an array. The offset counts elements, and may be an expression."""

    array: Any
    offset: str | int

    def declared(self, name: str, array: str) -> composites.Pointer:
        """As a TensorMap's."""
        return composites.Pointer(name, array, _number(self, "offset"))


class Struct:
    """A struct that is passed by value, with its fields in order. Any that is an array becomes a pointer."""

    def __init__(self, /, **fields: Any) -> None:
        if not fields or not all(name.isascii() and name.isidentifier() for name in fields):
            raise BadInput("A Struct takes its fields as keywords, such as Struct(data=x, length=n).")
        self.fields = fields


@dataclass(frozen=True, eq=False)
class Variable:
    """An array or a number that the kernel has as a __device__ or __constant__ variable, and not as a parameter."""

    name: str
    value: Any

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(VARIABLE_PATTERN, self.name):
            raise BadInput(f"A Variable starts with its name in C++, and {shorten(repr(self.name))} is none.")


def _axes(parameter: object, key: str) -> tuple[Expr, ...]:
    return tuple(map(Expr, split_expressions(getattr(parameter, key), f"a {type(parameter).__name__}'s {key}")))


def _number(parameter: object, key: str) -> Expr:
    found = _axes(parameter, key)
    if len(found) != 1:
        raise BadInput(f"a {type(parameter).__name__}'s {key} is one number or expression.")
    return found[0]
