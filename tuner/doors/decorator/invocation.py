"""One call's arguments, sorted into arrays, dimensions, scalars and the rest."""

import math
import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import Enum
from functools import cached_property
from numbers import Number, Real
from pathlib import PurePath
from typing import Any

import numpy as np

from tuner.doors.decorator.declaration import Declaration, Shape
from tuner.errors import BadInput
from tuner.model.arrays import ArrayLibrary, library_of
from tuner.model.case import Inputs

Shapes = dict[str, tuple[int, ...]]

_PLAIN = (Number, str, bytes, Enum, type, range, slice, PurePath, np.generic, np.dtype)


@dataclass(frozen=True)
class Invocation:
    """`values` has every argument of the body, in its order."""

    declared: Declaration
    values: Inputs
    arrays: Inputs
    library: ArrayLibrary
    autocast: str  # The dtype that PyTorch narrows to, while it does.

    @classmethod
    def of(cls, declared: Declaration, values: Inputs) -> "Invocation":
        libraries = dict[str, ArrayLibrary]()
        for name, value in values.items():
            if library := library_of(value):
                libraries[name] = library
            elif hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__"):
                raise BadInput(f"{name} is a {type(value).__name__}. Give arrays of PyTorch, CuPy or NumPy.")
        if not libraries:
            raise BadInput(f"{declared.name} was given no array of PyTorch, CuPy or NumPy.")
        (first, library), *others = libraries.items()
        for name, own in others:
            if (own, own.device(values[name])) != (library, library.device(values[first])):
                raise BadInput(f"{first} and {name} are of different libraries or devices. Give arrays of one kind.")
        arrays = {name: values[name] for name in libraries}
        return cls(declared, values, arrays, library, library.autocast(values[first]))

    def with_values(self, changes: Inputs) -> "Invocation":
        values = self.values | changes
        return replace(self, values=values, arrays={name: values[name] for name in self.arrays})

    def without_arrays(self) -> "Invocation":
        return self.with_values(dict.fromkeys(self.arrays))

    def copied(self) -> "Invocation":
        return self.with_values({name: self.library.copy(array) for name, array in self.arrays.items()})

    @property
    def suits_a_kernel(self) -> bool:
        """Whether its arrays are plain memory, and nothing needs to see the body's own operations."""
        return all(map(self.library.is_plain, self.arrays.values())) and not self.library.is_traced()

    def refuse_a_hidden_gradient(self, results: Inputs) -> None:
        """`results` are what the body made of copies, which require none."""
        if any(getattr(array, "requires_grad", False) for array in results.values()):
            raise BadInput(
                f"The body of {self.declared.name} uses a tensor that requires a gradient and is no argument, so its "
                "kernel cannot know of it. Make it an argument."
            )

    @property
    def model(self) -> Any:
        """An array to make others beside."""
        return next(iter(self.arrays.values()))

    @property
    def device(self) -> int | None:
        """None for host memory."""
        return self.library.device(self.model)

    @cached_property
    def shapes(self) -> Shapes:
        return {name: tuple(array.shape) for name, array in self.arrays.items()}

    @cached_property
    def dtypes(self) -> dict[str, str]:
        return {name: self.library.dtype(array) for name, array in self.arrays.items()}

    @cached_property
    def scalars(self) -> Inputs:
        """Those that the kernel takes, and that may change from call to call."""
        passed = self.declared.passing.passed.difference(self.arrays, self.declared.dimensions, self.nulls)
        scalars = {name: value for name, value in self.values.items() if name in passed}
        for name, value in scalars.items():
            if not isinstance(value, Real | np.generic):
                raise BadInput(f"{name} must be an array or a number, not {type(value).__name__}.")
        return scalars

    @cached_property
    def nulls(self) -> list[str]:
        """The optional arrays that are None. The kernel gets null pointers."""
        return [name for name, value in self.values.items() if value is None and name in self.declared.passing.passed]

    @cached_property
    def _for_the_body(self) -> Inputs:
        seen = {*self.arrays, *self.scalars, *self.declared.dimensions}
        return {name: value for name, value in self.values.items() if name not in seen}

    @cached_property
    def options(self) -> dict[str, str]:
        """What only the body sees, as text. The kernel is checked for each value."""
        given = self._for_the_body
        return {name: repr(one) if name in self.plain else type(one).__qualname__ for name, one in given.items()}

    @cached_property
    def plain(self) -> Inputs:
        """Those of the options that their text tells all of, unlike a method's `self`."""
        return {name: value for name, value in self._for_the_body.items() if _is_plain(value)}

    @cached_property
    def objects(self) -> Inputs:
        """What the options lead the body to: each that is not plain, and then the classes of the others."""
        found = {name: value for name, value in self._for_the_body.items() if name not in self.plain}
        return found | {name: type(one) for name, one in self.plain.items() if type(one).__module__ != "builtins"}

    @cached_property
    def key(self) -> tuple[object, ...]:
        """Equal for calls that one loaded kernel may serve, unless a scalar decides the outputs' shapes."""
        given = [self.values.get(name) for name in self.declared.dimensions if name not in self.arrays]
        arrays = *self.shapes.items(), *self.dtypes.values(), self.device, self.autocast
        return *arrays, *given, *self.options.items()

    @cached_property
    def problem(self) -> dict[str, int]:
        declared, found = self.declared, dict[str, int]()
        for name in (name for name in declared.dimensions if name in self.values):
            if name in self.arrays or not hasattr(value := self.values[name], "__index__") or value < 0:
                raise BadInput(f"{name} is a dimension, so it must be a whole number that is not negative.")
            found[name] = operator.index(value)
        shapes = {name: shape for name, shape in declared.shapes.items() if self.values.get(name) is not None}
        for name, shape in shapes.items():
            if name not in self.arrays:
                raise BadInput(f"{name} has a shape, so it must be an array, not {type(self.values[name]).__name__}.")
            for extent, size in zip(shape.extents, _folded(name, shape, self.shapes[name]), strict=True):
                if extent.text in declared.dimensions:
                    found.setdefault(extent.text, size)
        if missing := [name for name in declared.dimensions if name not in found]:
            raise BadInput(
                f"Only an array that is None has the dimension {missing[0]}. Name it in another's shape too."
            )
        for name in shapes:
            check_shape(name, shapes[name], self.shapes[name], found)
        return {name: found[name] for name in declared.dimensions}

    def has_scalars(self, scalars: Mapping[str, int]) -> bool:
        return all(self.values[name] == value for name, value in scalars.items())


def _is_plain(value: Any) -> bool:
    """Whether it is a value that its text tells all of, and not an object with a state of its own."""
    if isinstance(value, dict):
        return _is_plain([*value, *value.values()])
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_plain, value))
    if is_dataclass(value) and not isinstance(value, type) and isinstance(value, Hashable):
        return all(one.repr and _is_plain(getattr(value, one.name)) for one in fields(value))
    is_torchs = type(value).__module__ == "torch" and type(value).__name__ in ("dtype", "device")
    return value is None or is_torchs or isinstance(value, _PLAIN)


def check_shape(name: str, declared: Shape, actual: tuple[int, ...], problem: dict[str, int]) -> None:
    if _folded(name, declared, actual) != (wanted := tuple(extent.number(problem) for extent in declared.extents)):
        raise BadInput(f"{name} has the shape {actual}, and must have {wanted}, from ({_spelt(declared)}).")


def _folded(name: str, declared: Shape, actual: tuple[int, ...]) -> tuple[int, ...]:
    leading = len(actual) - len(declared.extents) + 1
    if declared.folds and leading >= 0:
        return math.prod(actual[:leading]), *actual[leading:]
    if leading != 1:
        remedy = f' To fold leading axes into the first, write "*{_spelt(declared)}".' if leading > 1 else ""
        raise BadInput(f"{name} has the shape {actual}, and must have ({_spelt(declared)}).{remedy}")
    return actual


def _spelt(shape: Shape) -> str:
    return ", ".join(extent.text for extent in shape.extents)
