"""One call's arguments, sorted into arrays, dimensions, scalars and the rest."""

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tuner.doors.decorator.declaration import Declaration, Shape
from tuner.errors import BadInput
from tuner.model.arrays import ArrayLibrary, library_of
from tuner.model.case import Inputs

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Invocation:
    """`values` has every argument of the body, in its order."""

    declared: Declaration
    values: Inputs
    arrays: Inputs
    library: ArrayLibrary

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
        return cls(declared, values, {name: values[name] for name in libraries}, library)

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
        passed = set(self.declared.parameters).difference(self.arrays, self.declared.dimensions)
        return {name: value for name, value in self.values.items() if name in passed}

    @cached_property
    def options(self) -> dict[str, str]:
        """What only the body sees. The kernel is checked for each value."""
        seen = {*self.arrays, *self.scalars, *self.declared.dimensions}
        texts = {name: repr(value) for name, value in self.values.items() if name not in seen}
        if strange := [name for name, text in texts.items() if " at 0x" in text or "..." in text]:
            raise BadInput(f"{strange[0]} must be an array, a number, or a plain value such as a string or None.")
        return texts

    @cached_property
    def key(self) -> tuple[object, ...]:
        """Equal for calls that one loaded kernel may serve, unless a scalar decides the outputs' shapes."""
        given = [self.values.get(name) for name in self.declared.dimensions if name not in self.arrays]
        arrays = *self.shapes.items(), *self.dtypes.values(), self.device
        return *arrays, *given, *self.options.items()

    @cached_property
    def problem(self) -> dict[str, int]:
        declared, found = self.declared, dict[str, int]()
        for name in (name for name in declared.dimensions if name in self.values):
            if name in self.arrays or not hasattr(value := self.values[name], "__index__") or value < 0:
                raise BadInput(f"{name} is a dimension, so it must be a whole number that is not negative.")
            found[name] = operator.index(value)
        shapes = {name: shape for name, shape in declared.shapes.items() if name in self.values}
        for name, shape in shapes.items():
            if name not in self.arrays:
                raise BadInput(f"{name} has a shape, so it must be an array, not {type(self.values[name]).__name__}.")
            for extent, size in zip(shape.extents, _folded(name, shape, self.shapes[name]), strict=True):
                if extent.text in declared.dimensions:
                    found.setdefault(extent.text, size)
        for name in shapes:
            check_shape(name, shapes[name], self.shapes[name], found)
        return {name: found[name] for name in declared.dimensions}

    def has_scalars(self, scalars: Mapping[str, int]) -> bool:
        return all(self.values[name] == value for name, value in scalars.items())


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
