"""One call of a kernel with its right answer, in host memory."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuner.errors import BadInput
from tuner.spec.arguments import Argument, Kind
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Problem

Inputs = dict[str, Any]
Bytes = NDArray[np.uint8]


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
    inputs: Inputs  # As the workload gave them.
    parameters: Mapping[str, bytes]  # Each kernel parameter that is not a device pointer.
    expected: Callable[[], Iterator[Piece]]  # Computes the reference, which may take long.

    def given(self, argument: Argument) -> Bytes:
        if argument.kind.is_array:
            return as_bytes(argument, self.inputs[argument.name])
        return np.frombuffer(self.parameters[argument.name], np.uint8)

    def whole_outputs(self) -> dict[str, bytes]:
        outputs = {output.name: b"" for output in self.kernel.outputs}
        for piece in self.expected():
            outputs[piece.output.name] += piece.data.tobytes()
        return outputs

    def first_wrong(self, outputs: Inputs) -> str | None:
        """The name of an output, in host memory, that differs from the reference."""
        for output, offset, right in self.expected():
            got = as_bytes(output, outputs.get(output.name, b""))[offset : offset + right.size]
            if output.type.is_float and got.size == right.size:
                same = np.allclose(got.view(output.type.dtype), right.view(output.type.dtype), output.rtol, output.atol)
            else:
                same = np.array_equal(got, right)
            if not same:
                return output.name
        return None


def as_bytes(array: Argument, value: Any, origin: str = "") -> Bytes:
    """`origin` opens the message about an array of the wrong type."""
    if not isinstance(value, np.ndarray | np.generic):
        return np.frombuffer(value, np.uint8)
    if not array.type.opaque and value.dtype != np.dtype(array.type.dtype):
        raise BadInput(
            f"{origin}{array.name!r} is declared {array.type} but the array is {value.dtype}. "
            f"Convert it with .astype(np.{array.type.dtype})."
        )
    return np.ascontiguousarray(value).reshape(-1).view(np.uint8)


def plain_values(kernel: Kernel, problem: Problem, inputs: Inputs) -> dict[Argument, Any]:
    """Of the scalar and dimension arguments."""
    scalars = {argument: inputs[argument.name] for argument in kernel.of_kind(Kind.SCALAR)}
    return scalars | {argument: problem.values[argument.dimension] for argument in kernel.of_kind(Kind.DIMENSION)}
