"""One call of a kernel with its right answer, in host memory."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuner.errors import BadInput
from tuner.model.arguments import Argument, Kind
from tuner.model.arrays import on_host
from tuner.model.elements import ELEMENT_TYPES
from tuner.model.expr import Scope
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.relocation import NO_POINTERS, Relocation
from tuner.model.tolerance import bytes_are_right

Inputs = dict[str, Any]
Bytes = NDArray[np.uint8]
# Given the outputs, the name of one that is wrong and why, if there is one.
Verify = Callable[[Mapping[str, Bytes]], tuple[str, str] | None]


class Piece(NamedTuple):
    """A part of an output's right answer, so that no answer need be in memory whole."""

    output: Argument
    offset: int
    data: Bytes


@dataclass(frozen=True)
class Case:
    """The arguments for one problem, and a way to get the outputs that are right for them."""

    kernel: Kernel
    problem: Problem
    inputs: Inputs  # As the workload gave them, but in host memory.
    parameters: Mapping[str, bytes]  # Each kernel parameter that is not a device pointer.
    expected: Callable[[], Iterator[Piece]]  # Computes the reference, which may take long.
    verify: Verify | None = None  # Where the kernel has verifiers.
    label: str = ""  # What tells it from other cases at the same problem, for a message.
    relocation: Relocation | None = None  # Where its bytes hold addresses that its arrays had elsewhere.

    def placed(self, addresses: Mapping[str, int]) -> "Case":
        """For arrays at those addresses."""
        if (relocation := self.relocation) is None:
            return self

        def given(argument: Argument) -> Bytes:
            return relocation.moved(self.given(argument), relocation.before.get(argument.name, NO_POINTERS), addresses)

        def expected() -> Iterator[Piece]:
            for piece in self.expected():  # Each is a whole output.
                pointers = relocation.after.get(piece.output.name, NO_POINTERS)
                yield piece._replace(data=relocation.moved(piece.data, pointers, addresses))

        inputs = {array.name: given(array).view(array.type.numpy()) for array in self.kernel.given_arrays}
        parameters = {scalar.name: given(scalar).tobytes() for scalar in self.kernel.of_kind(Kind.SCALAR)}
        return replace(self, inputs=inputs, parameters=parameters, expected=expected)

    def given(self, argument: Argument) -> Bytes:
        if argument.kind.is_array:
            return as_bytes(argument, self.inputs[argument.name])
        return np.frombuffer(self.parameters[argument.name], np.uint8)

    def kept_pieces(self) -> list[Piece]:
        """Copies, since a reference may give each piece in the same buffer."""
        return [piece._replace(data=piece.data.copy()) for piece in self.expected()]

    def whole_outputs(self) -> dict[str, bytes]:
        outputs = {output.name: b"" for output in self.kernel.outputs}
        for piece in self.expected():
            outputs[piece.output.name] += piece.data.tobytes()
        return outputs

    def first_wrong(self, outputs: Inputs) -> str | None:
        """The name of an output, in host memory, that differs from the reference."""
        given = {output.name: as_bytes(output, outputs.get(output.name, b"")) for output in self.kernel.outputs}
        for output, offset, right in self.expected():
            got = given[output.name][offset : offset + right.size]
            if got.size != right.size or not (output.verify or bytes_are_right(output, got, right)):
                return output.name
        rejected = self.verify(given) if self.verify else None
        return rejected[0] if rejected else None


def as_bytes(array: Argument, value: Any, origin: str = "") -> Bytes:
    """`origin` opens the message about an array of the wrong type."""
    if not isinstance(value := on_host(value), np.ndarray | np.generic):
        return np.frombuffer(value, np.uint8)
    if not array.type.opaque and value.dtype != array.type.numpy():
        raise BadInput(
            f"{origin}{array.name!r} is declared {array.type} but the array is {value.dtype}. {_remedy(array, value)}"
        )
    return np.ascontiguousarray(value).reshape(-1).view(np.uint8)


def as_array(array: Argument, data: Bytes, scope: Scope) -> NDArray[Any]:
    """In its declared type and shape."""
    return data[: array.size(scope)].view(array.type.numpy()).reshape(array.array_shape(scope))


def _remedy(array: Argument, value: Any) -> str:
    """A conversion is advised only if it keeps every value."""
    element, number = array.type, array.type.number
    if element.members:
        return f"Make it with dtype=job.{element}."
    spelt = f"{'np' if number.in_numpy else 'ml_dtypes'}.{number.dtype}"
    with np.errstate(all="ignore"), suppress(TypeError, ValueError):
        converted = value.real.astype(element.numpy())  # A negative integer may wrap there and back.
        if np.array_equal(converted.astype(value.dtype), value) and np.array_equal(converted < 0, value < 0):
            return f"Convert it with .astype({spelt})."
    fitting = (name for name, one in ELEMENT_TYPES.items() if one.number.dtype == value.dtype.name and not one.opaque)
    declared = next((f'Declare it as type = "{name}", or make' for name in fitting), "Make")
    return f"{declared} it as {spelt}."


def plain_values(kernel: Kernel, problem: Problem, inputs: Inputs) -> dict[Argument, Any]:
    """Of the scalar and dimension arguments."""
    scalars = {argument: inputs[argument.name] for argument in kernel.of_kind(Kind.SCALAR)}
    return scalars | {argument: problem.values[argument.dimension] for argument in kernel.of_kind(Kind.DIMENSION)}
