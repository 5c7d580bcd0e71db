"""Inputs of our own making, since a call's own may hide a wrong variant: zeros, ones, tiny or only positive values.

They have the call's shapes and types, and must stay valid. The body is the judge of that: it must not raise, change a
shape, or give more infinities and NaNs than it gave for the caller.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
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

_LEAST = 0.125  # Of a usual made-up size, so that no element is too small to be missed.
_TAIL = 8  # One in so many is up to so many times as large, which reaches clamps and keeps a maximum unique.
_MASKED_OUT = -1e4  # An additive mask has zeros, and numbers up to this.
_TINY = 0.01  # A factor below this hides what it multiplies.


class Draw(StrEnum):
    """How the values of a float array are made up, from the boldest way down."""

    SIGNED = "signed"
    OWN_SIGNS = "own signs"  # Of sizes up to 1.
    OWN_RANGE = "own range"
    IF_UNIFORM = "if uniform"


@dataclass(frozen=True)
class MadeUp:
    """Another call, and what the body did with it."""

    call: Invocation
    effects: Effects
    draws: Mapping[str, str] = field(default_factory=dict)


class Variations:
    """Of one call. The same call always gets the same ones."""

    def __init__(self, body: Body, call: Invocation, effects: Effects, kernel: Kernel) -> None:
        self._body, self._call, self._effects = body, call, effects
        self._rng = np.random.default_rng(0)
        varied = [one for one in kernel.arguments if one.name not in (*call.declared.as_given, *kernel.fixed_scalars)]
        self._arrays = {one.name: one.type.number for one in varied if one.name in call.arrays}
        self._scalars = {one.name: one.type.number for one in varied if one.kind is Kind.SCALAR}
        self._floats = [name for name, number in self._arrays.items() if number.is_float]

    def of_floats(self) -> MadeUp | None:
        """With each array drawn in the boldest way that is valid, as that reaches the most code."""
        if found := self._drawn(dict.fromkeys(self._floats, Draw.SIGNED)):
            return found
        found = self._cautiously()
        for name in self._floats if found else ():
            assert found is not None
            bolder = (self._drawn({**found.draws, name: draw}) for draw in (Draw.SIGNED, Draw.OWN_SIGNS))
            found = next(filter(None, bolder), found)
        return found

    def of_floats_as(self, draws: Mapping[str, str]) -> MadeUp | None:
        """No bolder than `draws`, which a variant has passed in a worker. So it is safe in the caller's process."""
        return self._drawn({name: draws.get(name, Draw.OWN_RANGE) for name in self._floats}) or self._cautiously()

    def _cautiously(self) -> MadeUp | None:
        draws = (dict.fromkeys(self._floats, draw) for draw in (Draw.OWN_RANGE, Draw.IF_UNIFORM))
        return next(filter(None, map(self._drawn, draws)), None)

    def _drawn(self, draws: Mapping[str, str]) -> MadeUp | None:
        arrays = {name: self._values(name, draw) for name, draw in draws.items()}
        changes = self._factors() | {name: array for name, array in arrays.items() if array is not None}
        found = self._first_valid(self._call, [changes])
        return found and replace(found, draws={name: str(draw) for name, draw in draws.items()})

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

    def _values(self, name: str, draw: str) -> Any:
        """None if the array keeps its own. Infinities and NaNs stay where they are."""
        call, library = self._call, self._call.library
        own = _computable(library, call.arrays[name]).reshape(-1)
        if _is_mask(own):
            return None
        if _is_uniform(own) and "mask" in name.lower():  # Only its name tells it from weights of one.
            values = own * library.drawn(own, lambda count: self._rng.integers(0, 2, count))
        elif (values := self._finite_values(own, draw)) is None:
            return None
        values = library.module.where(abs(own) < math.inf, values, own)
        return library.converted(values, call.dtypes[name]).reshape(call.shapes[name])

    def _finite_values(self, own: Any, draw: str) -> Any:
        library, rng = self._call.library, self._rng
        finite = own[abs(own) < math.inf]
        if not len(finite):
            return None
        if draw == Draw.SIGNED:
            size = max(float(abs(finite).mean()), 1.0)
            if _is_sorted(own):  # As the edges of bins are.
                return (
                    library.converted(library.beside(own, np.sort(self._signed(len(own)))), library.dtype(own)) * size
                )
            return library.drawn(own, self._signed) * size
        if _is_sorted(own) or (draw == Draw.IF_UNIFORM and not _is_uniform(own)):
            return None
        sizes = library.drawn(own, lambda count: rng.uniform(_LEAST, 1, count))
        if draw == Draw.OWN_SIGNS:
            return library.module.where(own < 0, -sizes, sizes)
        lowest, highest = float(finite.min()), float(finite.max())
        if lowest == highest:
            return sizes * (lowest or 1.0)
        return lowest + library.drawn(own, rng.random) * (highest - lowest)

    def _signed(self, count: int) -> np.ndarray:
        rng = self._rng
        sizes = np.where(rng.integers(0, _TAIL, count), rng.uniform(_LEAST, 1, count), rng.uniform(1, _TAIL, count))
        return np.asarray(sizes * rng.choice([-1, 1], count))

    def _factors(self) -> Inputs:
        """Float scalars that are 1 or tiny get plain values. They keep their order, since two may be bounds."""
        values = {name: float(self._call.values[name]) for name, number in self._scalars.items() if number.is_float}
        ordinary = [abs(value) for value in values.values() if abs(value) >= _TINY]
        lowest = min([*ordinary, 1.0])
        below_one = (max([value for value in ordinary if value < 1], default=0.5) + 1) / 2
        tiny = sorted((name for name in values if abs(values[name]) < _TINY), key=lambda name: -abs(values[name]))
        changes = {name: math.copysign(lowest * 0.375 * 0.75**at, values[name]) for at, name in enumerate(tiny)}
        return changes | {name: value * below_one for name, value in values.items() if abs(value) == 1}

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
    """In a type that has all operations, and with no history in autograd."""
    return library.converted(array, DOUBLE.dtype if library.dtype(array) == DOUBLE.dtype else FLOAT.dtype)


def _not_finite(library: ArrayLibrary, array: Any) -> int:
    if not number_of_dtype(library.dtype(array)).is_float:
        return 0
    return int((~(abs(_computable(library, array).reshape(-1)) < math.inf)).sum())


def _is_uniform(flat: Any) -> bool:
    return bool((flat == flat[0]).all())


def _is_mask(flat: Any) -> bool:
    return bool(((flat == 0) | (flat == 1) | (flat <= _MASKED_OUT)).all()) and not _is_uniform(flat)


def _is_sorted(flat: Any) -> bool:
    return bool((flat[1:] >= flat[:-1]).all()) and not _is_uniform(flat)
