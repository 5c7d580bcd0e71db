"""A script's `arguments` as a flat list of arrays and scalars, and the way back. Some stand in structs or maps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tuner.api.parameters import Pointer, Struct, TensorMap, Variable
from tuner.doors.script.library import MixedPrecision
from tuner.doors.script.support import unsupported
from tuner.errors import BadInput, unknown
from tuner.model.arrays import on_host

Wrapper = TensorMap | Pointer | Variable


class Leaf(NamedTuple):
    """One array or scalar."""

    value: Any  # In host memory, as NumPy's.
    original: Any
    place: str  # Where it first stands, as in [2]['data'].


@dataclass(frozen=True)
class Use:
    """One place where a leaf stands."""

    leaf: int
    wrapper: Wrapper | None = None


Node = Use | dict[str, "Node"]  # A dict is a struct.


class Nesting:
    """An array that stands in several places is one buffer, unless each is a plain argument."""

    def __init__(self, arguments: object) -> None:
        if not isinstance(arguments, list | tuple):
            raise BadInput(f"arguments must be a list, not {type(arguments).__name__}.")
        self.leaves = list[Leaf]()
        self._shared = dict[int, int]()  # The leaves of arrays, by their identities.
        self._plain = set[int]()  # Those that are an argument by themselves.
        self.nodes = [self._node(one, f"[{index}]", in_struct=False) for index, one in enumerate(arguments)]
        self.parameters = self.nodes[: sum(not isinstance(one, Variable) for one in arguments)]
        if any(isinstance(one, Variable) for one in arguments[: len(self.parameters)]):
            raise BadInput("In arguments, each Variable comes after all of the kernel's parameters.")

    def _node(self, given: Any, place: str, in_struct: bool) -> Node:
        if isinstance(given, Struct):
            return {name: self._node(one, f"{place}[{name!r}]", in_struct=True) for name, one in given.fields.items()}
        if isinstance(given, Variable):
            if in_struct:
                raise BadInput(f"arguments{place} is a Variable, which cannot be a field of a struct.")
            return Use(self._new_leaf(given.value, place), given)
        if isinstance(given, TensorMap | Pointer):
            leaf = self._leaf(given.array, place)
            if not isinstance(self.leaves[leaf].value, np.ndarray):
                raise BadInput(f"arguments{place} is a {type(given).__name__} of a scalar. Give it an array.")
            return Use(leaf, given)
        if in_struct:
            return Use(self._leaf(given, place))
        leaf = self._new_leaf(given, place) if self._shared.get(id(given)) in self._plain else self._leaf(given, place)
        self._plain.add(leaf)
        return Use(leaf)

    def _leaf(self, given: Any, place: str) -> int:
        if id(given) in self._shared:
            return self._shared[id(given)]
        leaf = self._new_leaf(given, place)
        if isinstance(self.leaves[leaf].value, np.ndarray):
            self._shared[id(given)] = leaf
        return leaf

    def _new_leaf(self, given: Any, place: str) -> int:
        self.leaves.append(Leaf(in_numpy(given, f"arguments{place}"), given, place))
        return len(self.leaves) - 1

    @property
    def passed(self) -> list[Any]:
        """For each parameter, the array or scalar whose type it should have. None for a struct or a tensor map."""
        uses = (None if isinstance(one, dict) or isinstance(one.wrapper, TensorMap) else one for one in self.parameters)
        return [use and self.leaves[use.leaf].value for use in uses]

    def nested(self, values: Sequence[Any]) -> list[Any]:
        """From one value for each leaf to one for each argument. A struct's is a dict."""

        def value_of(node: Node) -> Any:
            return {name: value_of(one) for name, one in node.items()} if isinstance(node, dict) else values[node.leaf]

        return list(map(value_of, self.nodes))

    def flat_answer(self, answer: Any) -> list[Any]:
        """With an array or None for each leaf."""
        if not isinstance(answer, list | tuple) or len(answer) != len(self.nodes):
            raise BadInput(f"answer must be a list with an array or None for each of the {len(self.nodes)} arguments.")
        flat: list[Any] = [None] * len(self.leaves)
        for index, (node, own) in enumerate(zip(self.nodes, answer, strict=True)):
            for leaf, right in _answers(node, own, f"answer[{index}]"):
                flat[leaf] = right
        return flat


def _answers(node: Node, answer: Any, what: str) -> Iterator[tuple[int, Any]]:
    if answer is None:
        return
    if isinstance(node, Use):
        yield node.leaf, answer
        return
    if not isinstance(answer, Mapping):
        raise BadInput(f"{what} is for a Struct, so it must be None, or a dict with arrays for some of its fields.")
    for name, own in answer.items():
        if name not in node:
            raise BadInput(f"{what}: {unknown('field', str(name), node)}")
        yield from _answers(node[name], own, f"{what}[{name!r}]")


def in_numpy(value: Any, what: str) -> Any:
    if isinstance(value, MixedPrecision):
        raise unsupported(f"Tuning the precision of {what}, with kernel_tuner.accuracy,")
    if not isinstance(found := on_host(value), np.ndarray | np.generic) or found.dtype.hasobject:
        raise BadInput(
            f"{what} is of type {type(value).__name__}. Give an array of NumPy, CuPy or PyTorch, or a NumPy scalar "
            "such as numpy.int32(n)."
        )
    return found
