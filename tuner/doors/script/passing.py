"""How a script's arrays and scalars reach its kernel: their names, and the parameters that are made of them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from tuner.api.caller import warn
from tuner.api.parameters import Pointer, Struct, TensorMap, Variable
from tuner.doors.script.nesting import Nesting, Node, Use
from tuner.doors.script.signature import Declared
from tuner.errors import BadInput, unknown
from tuner.model import composites
from tuner.model.composites import Composite, facts_of
from tuner.model.elements import type_of_dtype
from tuner.model.expr import constant, product

_COMPLEX = {"complex64": "float2", "complex128": "double2"}


class Passing:
    """An array has the name of the first parameter that gets it, so that callers of `load` and of a header know it."""

    def __init__(
        self, nesting: Nesting, declared: list[Declared] | None, taken: Iterable[str], sources: Collection[str] = ()
    ) -> None:
        """`taken` are names that nothing may have."""
        self.nesting = nesting
        self.names = dict[int, str]()  # These four are by leaf.
        self.written = set[int]()  # The arrays that the kernel may write to.
        self.declared = dict[int, Declared]()  # Of those that are a parameter by themselves.
        self.variables = dict[int, str]()
        self.composites = list[Composite]()
        self._taken = {"stream", *taken}
        self._sources = sources
        count = len(nesting.parameters)
        if declared is not None and len(declared) != count:
            mismatch = f"The kernel has {len(declared)} parameters, and arguments has {count}"
            if len(declared) > count:
                raise BadInput(f"{mismatch}.")
            warn(f"{mismatch}. The rest are not passed.")
        names = []
        for index, node in enumerate(nesting.nodes):
            known = declared[index] if declared and index < len(declared) else None
            names.append(self._name(node, known.name if known else f"argument_{index}", known))
        self.parameters = tuple(names[: count if declared is None else len(declared)])

    def _name(self, node: Node, wanted: str, known: Declared | None) -> str:
        if isinstance(node, dict):
            fields = tuple(self._field(one, f"{wanted}_{name}") for name, one in node.items())
            return self._add(composites.Struct(self._unique(wanted), fields))
        wrapper = node.wrapper
        if isinstance(wrapper, Variable):
            return self._variable(node.leaf, wrapper.name)
        if node.leaf not in self.names:
            self.names[node.leaf] = self._unique(wanted)
        if isinstance(wrapper, TensorMap) or not (known and known.type.to_const):
            self.written.add(node.leaf)
        if wrapper is None:
            if known:
                self.declared[node.leaf] = known
            return self.names[node.leaf]
        if isinstance(wrapper, TensorMap):
            return self._add(wrapper.declared(self._unique(f"{wanted}_map"), self.names[node.leaf]))
        pointer = wrapper.declared(self._unique(f"{wanted}_pointer"), self.names[node.leaf])
        dtype = self.nesting.leaves[node.leaf].value.dtype
        if type_name(dtype) is None:  # The kernel knows such an array as bytes.
            pointer = replace(pointer, offset=product([pointer.offset, constant(dtype.itemsize)]))
        return self._add(pointer)

    def _field(self, node: Node, wanted: str) -> str:
        if isinstance(node, Use):
            value, _, place = self.nesting.leaves[node.leaf]
            if not isinstance(value, np.ndarray) and type_name(value.dtype) is None:
                raise BadInput(f"arguments{place} is no plain number, so its alignment is unknown. Make it a Struct.")
        return self._name(node, wanted, None)

    def _variable(self, leaf: int, variable: str) -> str:
        if variable in self.variables.values():
            raise BadInput(f"arguments has the variable {variable} twice.")
        own_name = variable.rpartition("::")[2]
        self.variables[leaf] = variable
        self.names[leaf] = self._unique(own_name)
        in_constant_memory = re.compile(rf"\b__constant__\b[^;(){{}}=]*\b{own_name}\s*[\[;,=]")
        if not any(map(in_constant_memory.search, self._sources)):
            self.written.add(leaf)
        return self.names[leaf]

    def _add(self, composite: Composite) -> str:
        self.composites.append(composite)
        return composite.name

    def _unique(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def require_only(self, knobs: Mapping[str, Iterable[object]]) -> None:
        """As names in expressions. A variant keeps any other value than an integer or a word as text."""
        for composite in self.composites:
            for name in sorted({name for one in composite.expressions for name in one.names}):
                if name not in knobs:
                    raise BadInput(f"{composite.name}: {unknown('tunable parameter', name, knobs)}")
                if not all(map(_is_integer_or_word, knobs[name])):
                    raise BadInput(
                        f"{composite.name} uses {name}, which must have integers or words. For a flag, give 0 and 1."
                    )


def _is_integer_or_word(value: object) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"\w{1,64}", value, re.ASCII))
    return isinstance(value, Integral) and not isinstance(value, bool)


def type_name(dtype: np.dtype[Any]) -> str | None:
    """That of an element type."""
    return _COMPLEX.get(dtype.name) or type_of_dtype(dtype.name) if dtype.isnative else None


def passing_facts(arguments: object) -> list[object]:
    """What a time depends on in `arguments`, besides their values. It is empty if they are all plain."""

    def facts(given: object) -> object:
        if isinstance(given, Struct):
            return list(map(facts, given.fields.values()))
        if isinstance(given, TensorMap | Pointer):
            return facts_of(given.declared("", ""))
        return given.name if isinstance(given, Variable) else None

    found = list(map(facts, arguments)) if isinstance(arguments, Sequence) else []
    return found if any(found) else []
