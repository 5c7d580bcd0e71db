"""Inputs of our own making, since a call's own may hide a wrong variant: zeros, ones, tiny or only positive values.

They have the call's shapes and types, and must stay valid. The body is the judge of that: it must not raise, change a
shape, or give more infinities and NaNs than it gave for the caller.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.doors.decorator.body import Body, Effects
from tuner.doors.decorator.invocation import Invocation
from tuner.model.arguments import Kind
from tuner.model.arrays import ArrayLibrary, on_host
from tuner.model.case import Inputs
from tuner.model.elements import number_of_dtype
from tuner.model.kernel import Kernel
from tuner.model.numbers import DOUBLE, FLOAT

_LEAST = 0.125  # Of the largest made-up size, so that no element is too small to be missed.
_MASKED_OUT = -1e4  # An additive mask has zeros, and numbers up to this.
_TINY = 0.01  # A factor below this hides what it multiplies.


@dataclass(frozen=True)
class MadeUp:
    """Another call, and what the body did with it."""

    call: Invocation
    effects: Effects


class Variations:
    """Of one call. The same call always gets the same ones."""

    def __init__(self, body: Body, call: Invocation, effects: Effects, kernel: Kernel) -> None:
        self._body, self._call, self._effects = body, call, effects
        self._rng = np.random.default_rng(0)
        varied = [one for one in kernel.arguments if one.name not in (*call.declared.as_given, *kernel.fixed_scalars)]
        self._arrays = {one.name: one.type.number for one in varied if one.name in call.arrays}
        self._scalars = {one.name: one.type.number for one in varied if one.kind is Kind.SCALAR}

    def of_floats(self) -> MadeUp | None:
        """With the boldest change that is valid. Floats of either sign come first, as those reach the most code."""
        return self._first_valid(self._call, map(self._floats, (self._signed, self._with_own_signs, self._if_uniform)))

    def of_flags(self, base: Invocation) -> MadeUp | None:
        """With each scalar that may be a flag the other way."""
        values = {name: base.values[name] for name, number in self._scalars.items() if not number.is_float}
        return self._first_valid(base, [{name: type(one)(not one) for name, one in values.items() if one in (0, 1)}])

    def of_integers(self, base: Invocation) -> MadeUp | None:
        """Only of arrays that are uniform or count up. Any others have variety enough, and rules that nobody states."""
        names = [name for name, number in self._arrays.items() if not number.is_float]
        varied = {name: self._other_integers(np.asarray(on_host(base.arrays[name]))) for name in names}
        changes = {name: base.library.beside(base.model, one) for name, one in varied.items() if one is not None}
        singly = [{name: one} for name, one in changes.items()] if len(changes) > 1 else []
        return self._first_valid(base, [changes, *singly])

    def _first_valid(self, base: Invocation, all_changes: Iterable[Inputs]) -> MadeUp | None:
        for changes in filter(None, all_changes):
            call = base.with_values(changes)
            has_other_integers = not all((self._arrays | self._scalars)[name].is_float for name in changes)
            effects = self._body.if_valid(call, has_other_integers)
            if effects is not None and self._is_like_the_callers(effects):
                return MadeUp(call, effects)
        return None

    def _is_like_the_callers(self, effects: Effects) -> bool:
        library, callers = self._call.library, self._effects
        if (effects.shapes, effects.returned) != (callers.shapes, callers.returned):
            return False
        for name, array in effects.arrays.items():
            if library.dtype(array) != library.dtype(callers.arrays[name]):
                return False
            count = _not_finite(library, array)
            if count and count > _not_finite(library, callers.arrays[name]):
                return False
        return True

    def _floats(self, vary: Callable[[Any], Any]) -> Inputs:
        """`vary` gets each array that is no mask. Infinities and NaNs stay where they are."""
        library, changes = self._call.library, self._factors()
        for name in (name for name, number in self._arrays.items() if number.is_float):
            array = _computable(library, self._call.arrays[name]).reshape(-1)
            if _is_mask(array) or _is_sorted(array) or (varied := vary(array)) is None:
                continue
            varied = library.module.where(abs(array) < math.inf, varied, array)
            changes[name] = library.converted(varied, self._call.dtypes[name]).reshape(self._call.shapes[name])
        return changes

    def _signed(self, array: Any) -> Any:
        """As large as its own values, but no smaller than about 1."""
        library = self._call.library
        size = 2 * float(library.module.where(abs(array) < math.inf, abs(array), 0).mean())
        return self._sizes(array, signed=True) * (size if 1 < size < math.inf else 1.0)

    def _with_own_signs(self, array: Any) -> Any:
        sizes = self._sizes(array)
        return self._call.library.module.where(array < 0, -sizes, sizes)

    def _if_uniform(self, array: Any) -> Any:
        if not _is_uniform(array):
            return None
        return self._sizes(array) * (float(array[0]) or 1.0)

    def _sizes(self, array: Any, signed: bool = False) -> Any:
        def draw(count: int) -> np.ndarray:
            return self._rng.uniform(_LEAST, 1, count) * (self._rng.choice([-1, 1], count) if signed else 1)

        return self._call.library.drawn(array, draw)

    def _factors(self) -> Inputs:
        """Float scalars that are 1 or tiny get plain values. They keep their order, since two may be bounds."""
        values = {name: float(self._call.values[name]) for name, number in self._scalars.items() if number.is_float}
        ordinary = [abs(value) for value in values.values() if abs(value) >= _TINY]
        lowest, highest = min([*ordinary, 1.0]), max([value for value in ordinary if value < 1], default=0.5)
        tiny = sorted((name for name in values if abs(values[name]) < _TINY), key=lambda name: abs(values[name]))
        changes = {name: math.copysign(lowest * 0.3 * 0.8**at, values[name]) for at, name in enumerate(reversed(tiny))}
        return changes | {name: value * (highest + 1) / 2 for name, value in values.items() if abs(value) == 1}

    def _other_integers(self, array: np.ndarray) -> np.ndarray | None:
        """None that is larger than those there, but for a 1 among zeros."""
        flat = array.reshape(-1)
        if flat.size < 2 or flat[0] < 0:
            return None
        if _is_uniform(flat):
            lowest, highest = (1, int(flat[0])) if flat[0] > 1 else (0, 1)
            return self._rng.integers(lowest, highest, array.shape, array.dtype, endpoint=True)
        counts_up = array.ndim and np.array_equal(array, np.broadcast_to(np.arange(array.shape[-1]), array.shape))
        return self._rng.permuted(array, axis=-1) if counts_up else None


def _computable(library: ArrayLibrary, array: Any) -> Any:
    """In a type that has all operations."""
    return array if library.dtype(array) == DOUBLE.dtype else library.converted(array, FLOAT.dtype)


def _not_finite(library: ArrayLibrary, array: Any) -> int:
    if not number_of_dtype(library.dtype(array)).is_float:
        return 0
    return int((~(abs(_computable(library, array).reshape(-1)) < math.inf)).sum())


def _is_uniform(flat: Any) -> bool:
    return bool((flat == flat[0]).all())


def _is_mask(flat: Any) -> bool:
    return bool(((flat == 0) | (flat == 1) | (flat <= _MASKED_OUT)).all()) and not _is_uniform(flat)


def _is_sorted(flat: Any) -> bool:
    """As the edges of bins are."""
    return bool((flat[1:] >= flat[:-1]).all()) and not _is_uniform(flat)
