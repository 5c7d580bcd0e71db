"""What `parameters` says: the kernel's parameters by name, and how the function's arguments make them up."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tuner.api.parameters import Pointer, Struct, TensorMap, Variable
from tuner.errors import BadInput, shorten, unknown
from tuner.model import composites
from tuner.model.composites import Composite, reached
from tuner.model.elements import ELEMENT_TYPES, ElementType
from tuner.model.expr import Expr

_NUMBERS = {name: one for name, one in ELEMENT_TYPES.items() if one.lanes == 1 and not one.opaque}


@dataclass(frozen=True)
class Passing:
    """All by the names of the function's arguments, outputs and dimensions."""

    parameters: tuple[str, ...]  # The kernel's, in order. Some may be the names of composites.
    composites: dict[str, Composite]
    variables: dict[str, str]  # Their names in C++.
    types: dict[str, ElementType]  # Of numbers in structs and variables, which no signature tells.

    @cached_property
    def passed(self) -> set[str]:
        """All that the kernel gets, in any way."""
        return reached([*self.parameters, *self.variables], self.composites) - self.composites.keys()

    @property
    def expressions(self) -> list[Expr]:
        return [expression for one in self.composites.values() for expression in one.expressions]


def read_passing(given: Any, taken: Iterable[str]) -> Passing:
    """`taken` are names that no composite may have."""
    items = given if isinstance(given, list | tuple) else [given]
    reader = _Reader(taken)
    parameters = list[str]()
    for item in items:
        if isinstance(item, str):
            parameters += [checked_name(name.strip(), "parameters") for name in item.split(",")]
        elif isinstance(item, Variable):
            reader.variable(item)
        else:
            parameters.append(reader.composite(item))
    passing = Passing(tuple(parameters), reader.composites, reader.variables, reader.types)
    if clash := reader.operands.union(name for one in passing.expressions for name in one.names) & {*reader.composites}:
        raise BadInput(f"{min(clash)} names two things. Rename one.")
    return passing


def checked_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"(?!tuner_|stream$)[A-Za-z_]\w{0,63}", name, re.ASCII):
        raise BadInput(f"{what}: {shorten(name if isinstance(name, str) else type(name).__name__)!r} cannot be a name.")
    return name


class _Reader:
    """Gathers the parts of a Passing."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self.composites = dict[str, Composite]()
        self.variables = dict[str, str]()
        self.types = dict[str, ElementType]()
        self.operands = set[str]()

    def variable(self, given: Variable) -> None:
        name = self._operand(given.value)
        if name in self.variables or given.name in self.variables.values():
            raise BadInput(f"parameters: {name} or {given.name} is in two variables.")
        self.variables[name] = given.name

    def composite(self, given: object) -> str:
        made: Composite
        if isinstance(given, Struct):
            fields = [
                self._operand(one) if isinstance(one, str) else self.composite(one) for one in given.fields.values()
            ]
            made = composites.Struct(self._unique("struct_of_" + next(iter(given.fields))), tuple(fields))
        elif isinstance(given, TensorMap | Pointer):
            array = self._operand(given.array)
            made = given.declared(self._unique(array + ("_map" if isinstance(given, TensorMap) else "_pointer")), array)
        else:
            raise BadInput(
                "parameters must be a list of names, and of tuner's TensorMap, Pointer, Struct and Variable."
            )
        self.composites[made.name] = made
        return made.name

    def _operand(self, text: object) -> str:
        """From a name, or a type and a name."""
        *words, last = (text.split() or [""]) if isinstance(text, str) else [text]
        name = checked_name(last, "parameters")
        if spelt := " ".join(map(str, words)):
            if spelt not in _NUMBERS:
                raise BadInput(f"parameters: {unknown('type of a number', spelt, _NUMBERS)} An array needs none.")
            if self.types.setdefault(name, _NUMBERS[spelt]) != _NUMBERS[spelt]:
                raise BadInput(f"parameters: {name} has two types.")
        self.operands.add(name)
        return name

    def _unique(self, name: str) -> str:
        while name in self._taken or name in self.composites:
            name += "_"
        return name
