"""The right answer to a call, and how near to it a variant must come.

A float is right if it is about as near to a more precise run of the body as the body's own result is. On top of that
comes what any order of summation may lose, which follows the scale of the output and of the terms that it is made of.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.doors.decorator.body import Body, Effects
from tuner.doors.decorator.invocation import Invocation
from tuner.model.arguments import Kind
from tuner.model.arrays import ArrayLibrary
from tuner.model.case import Inputs
from tuner.model.elements import number_of_dtype
from tuner.model.kernel import Kernel
from tuner.model.numbers import BFLOAT16, DOUBLE, FLOAT, HALF, Number
from tuner.model.tolerance import ROUNDING, Tolerance, doubles_are_close

_ORDINARY_TERMS = 2**14  # Of one sum. What a longer one loses grows with the root of its length,
_MOST_GROWTH = 8  # but not so far that half precision would pass.
_EQUAL_TERMS = 256  # A sum of more equal terms loses in proportion to its length,
_MOST_GROWTH_OF_EQUAL_TERMS = 1000  # up to a hundredth.
_BODYS_ERRORS = 4  # So many times the body's worst error is still "about as near".
# Shares of the scale, by whether a narrow type takes part. Where the precise run is further than this from the body,
# it computes something else: a value has crossed a threshold, or a constant depends on the type.
_MOST_ERROR = {False: 2**-8, True: 2**-4}
_NUDGE = 2**-10  # Well above rounding, and so small that the outputs move in proportion.
_FEW_NUMBERS = 64  # So few may all be small by chance, so they are nudged
_NUDGES_OF_FEW = 4  # this often.
_SAMPLE = 2**14  # Numbers, of which a scale is taken.
_PIECE = 2**22  # Numbers that are compared at once, as doubles.


@dataclass(frozen=True)
class Answer:
    """The arrays that a call must leave, in the caller's library."""

    arrays: Inputs
    tolerances: dict[str, Tolerance]  # Of the floats.
    scales: dict[str, float]  # Their typical sizes.

    def accepts(self, library: ArrayLibrary, got: Inputs) -> bool:
        return all(self._accepts(library, name, got[name]) for name in self.arrays)

    def _accepts(self, library: ArrayLibrary, name: str, got: Any) -> bool:
        right = self.arrays[name]
        if name not in self.tolerances:
            return library.same_bytes(got, right)
        with np.errstate(all="ignore"):
            pieces = zip(_doubles(library, got), _doubles(library, right), strict=True)
            return all(bool(doubles_are_close(*pair, *self.tolerances[name]).all()) for pair in pieces)


def plain_answer(call: Invocation, effects: Effects, kernel: Kernel, like: Answer | None = None) -> Answer:
    """The body's own result, with no further run. `like` is the answer to the caller's inputs, if these are others."""
    arrays = {output.name: effects.arrays[output.name] for output in kernel.outputs}
    floats = [name for name in arrays if _number(call, arrays[name]).is_float]
    scales = {name: _scale([_sample(call.library, arrays[name])]) for name in floats}
    tolerances = {
        name: _tolerance(call, arrays[name], scales[name], like.scales[name] if like else None) for name in floats
    }
    return Answer(arrays, tolerances, scales)


def answer(body: Body, call: Invocation, effects: Effects, kernel: Kernel, like: Answer | None = None) -> Answer:
    """As `plain_answer`, but with the allowances that take further runs of the body to find."""
    plain = plain_answer(call, effects, kernel, like)
    scalars = {one.name: one.type for one in kernel.of_kind(Kind.SCALAR) if one.type.is_float}
    as_passed = {name: float(element.unpack(element.pack(call.values[name]))) for name, element in scalars.items()}
    wide = call.with_values({name: _widened(call, array) for name, array in call.arrays.items()} | as_passed)
    precise = body.precisely(wide) if plain.scales else None
    if precise is None or precise.shapes != effects.shapes:
        return plain
    arrays = dict(plain.arrays)
    tolerances = dict(plain.tolerances)
    scales = dict(plain.scales)
    for name, terms in _scales_of_terms(body, wide, precise, list(scales)).items():
        own = plain.arrays[name]
        scales[name] = max(scales[name], terms)
        tolerances[name] = rtol, atol = _tolerance(call, own, scales[name], like.scales[name] if like else None)
        if call.declared.rtol is None and call.declared.atol is None:
            right = call.library.converted(precise.arrays[name], call.library.dtype(own))
            error = _error_beyond(call.library, own, right, rtol)
            if error <= _MOST_ERROR[_is_narrow(call, effects)] * plain.scales[name]:
                arrays[name] = right
                tolerances[name] = Tolerance(rtol, atol + _BODYS_ERRORS * error)
    return Answer(arrays, tolerances, scales)


def _tolerance(call: Invocation, output: Any, scale: float, callers_scale: float | None) -> Tolerance:
    """The user's own `atol` is meant for the scale of their data, which `callers_scale` gives for made-up inputs."""
    number, declared = _number(call, output), call.declared
    share = ROUNDING.get(number, ROUNDING[FLOAT]) * _growth(call, output)
    if number in (HALF, BFLOAT16):  # A kernel may round once on the way, where the body is one fused operator.
        share = max(share, number.epsilon)
    rtol = max(share, number.rtol) if declared.rtol is None else declared.rtol
    atol = share * scale + number.smallest if declared.atol is None else declared.atol
    if callers_scale is None:
        return Tolerance(rtol, atol)
    if declared.atol is not None and callers_scale:
        atol *= max(scale / callers_scale, 1)
    return Tolerance(rtol, max(atol, scale * (share if declared.rtol is None else declared.rtol)))


def _growth(call: Invocation, output: Any) -> float:
    """Of what a sum may lose. Equal terms all round the same way, so made-up inputs are left to judge those."""
    inputs = max(map(math.prod, call.shapes.values()))
    floats = [array for array in call.arrays.values() if _number(call, array).is_float]
    if floats and not call.declared.as_given and all(np.ptp(_sample(call.library, one)) == 0 for one in floats):
        return min(max(inputs / _EQUAL_TERMS, 1), _MOST_GROWTH_OF_EQUAL_TERMS)
    terms = inputs / max(math.prod(output.shape), 1)
    return min(max(math.sqrt(terms / _ORDINARY_TERMS), 1), _MOST_GROWTH)


def _scales_of_terms(body: Body, wide: Invocation, precise: Effects, names: list[str]) -> dict[str, float]:
    """A sum may be far smaller than its terms. How far it moves when they are nudged tells their scale."""
    library, rng = wide.library, np.random.default_rng(0)
    floats = {name: array for name, array in wide.arrays.items() if _number(wide, array).is_float}
    before = {name: _sample(library, precise.arrays[name]) for name in names}
    moves: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for _ in range(_NUDGES_OF_FEW if min(one.size for one in before.values()) < _FEW_NUMBERS else 1):
        factors = {
            name: library.drawn(array, lambda n: 1 - _NUDGE * rng.integers(0, 2, n)) for name, array in floats.items()
        }
        nudged = body.precisely(
            wide.with_values({name: library.product(floats[name], factors[name]) for name in floats})
        )
        if nudged is None or nudged.shapes != precise.shapes:
            break
        with np.errstate(all="ignore"):
            for name in names:  # Half of the terms have moved.
                moves[name].append((_sample(library, nudged.arrays[name]) - before[name]) * 2 / _NUDGE)
    return {name: _scale(own) for name, own in moves.items()}


def _error_beyond(library: ArrayLibrary, got: Any, right: Any, rtol: float) -> float:
    """The least `atol` that would pass."""
    worst = 0.0
    with np.errstate(all="ignore"):
        for own, wanted in zip(_doubles(library, got), _doubles(library, right), strict=True):
            passes = doubles_are_close(own, wanted, rtol, 0.0)
            error = float(library.module.where(passes, 0.0, abs(own - wanted) - rtol * abs(wanted)).max())
            worst = math.inf if math.isnan(error) else max(worst, error)
    return worst


def _widened(call: Invocation, array: Any) -> Any:
    number = _number(call, array)
    if not number.is_float:
        return array
    return call.library.converted(array, (FLOAT if number.size < FLOAT.size else DOUBLE).dtype)


def _is_narrow(call: Invocation, effects: Effects) -> bool:
    numbers = (_number(call, array) for array in effects.arrays.values())
    return bool(call.autocast) or any(number.is_float and number.size < FLOAT.size for number in numbers)


def _number(call: Invocation, array: Any) -> Number:
    return number_of_dtype(call.library.dtype(array))


def _doubles(library: ArrayLibrary, array: Any) -> Iterator[Any]:
    flat = array.reshape(-1)
    return (library.converted(flat[start : start + _PIECE], DOUBLE.dtype) for start in range(0, len(flat), _PIECE))


def _sample(library: ArrayLibrary, array: Any) -> np.ndarray:
    """In host memory. The step is odd, or it might meet only one column."""
    flat = array.reshape(-1)
    return np.asarray(library.to_numpy(library.converted(flat[:: len(flat) // _SAMPLE | 1], DOUBLE.dtype)))


def _scale(samples: Sequence[np.ndarray]) -> float:
    """The upper quartile of their sizes, which neither zeros nor a few large ones decide."""
    sizes = np.abs(np.concatenate([np.empty(0), *samples]))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.quantile(sizes, 0.75)) if sizes.size else 0.0
