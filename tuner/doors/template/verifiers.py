"""Judging outputs by a workload's own functions, where more than one answer is right."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from types import SimpleNamespace

import numpy as np

from tuner.doors.template.python_file import Script
from tuner.errors import BadInput, shorten
from tuner.model.arrays import on_host
from tuner.model.case import Bytes, Inputs, Piece, as_array
from tuner.model.kernel import Kernel

_LONGEST_REASON = 300  # NumPy's assertions print whole arrays.


class Verifier:
    """One case's `verify` functions, with the reference that they are shown."""

    def __init__(
        self,
        kernel: Kernel,
        script: Script,
        job: SimpleNamespace,
        inputs: Inputs,
        reference: Callable[[], Iterator[Piece]],
    ) -> None:
        self._kernel, self._script, self._job, self._inputs, self._reference = kernel, script, job, inputs, reference

    def expected(self) -> Iterator[Piece]:
        return (Piece(output, 0, self._right[output.name]) for output in self._kernel.outputs)

    @cached_property
    def _right(self) -> dict[str, Bytes]:
        """A function that rejects the reference has a mistake, and no variant is to blame for that."""
        parts = {output.name: [np.empty(0, np.uint8)] for output in self._kernel.outputs}
        for piece in self._reference():
            parts[piece.output.name].append(piece.data.copy())
        right = {name: np.concatenate(own) for name, own in parts.items()}
        if rejected := self._judge(right, right):
            raise BadInput(f"{self._script.path}: the reference's own {rejected[0]!r} fails. {rejected[1]}")
        return right

    def __call__(self, outputs: Mapping[str, Bytes]) -> tuple[str, str] | None:
        return self._judge(outputs, self._right)

    def _judge(self, outputs: Mapping[str, Bytes], right: Mapping[str, Bytes]) -> tuple[str, str] | None:
        for function in self._kernel.verifiers:
            name = next(output.name for output in self._kernel.outputs if output.verify == function)
            try:  # Wrong outputs may make it fail in any way, as when they are used as indices.
                with self._script.blame(f"{function}()"):
                    arrays = self._arrays(outputs), self._arrays(right)
                    verdict = np.asarray(
                        on_host(getattr(self._script.module, function)(self._job, self._inputs, *arrays))
                    )
            except BadInput as error:
                return name, shorten(" ".join(str(error).split()), _LONGEST_REASON)
            if verdict.shape or verdict.dtype != bool:
                raise BadInput(f"{self._script.path}: {function}() must return True or False.")
            if not verdict:
                return name, f"{function}() returns False."
        return None

    def _arrays(self, outputs: Mapping[str, Bytes]) -> Inputs:
        """Copies, so that it may sort them in place."""
        return {one.name: as_array(one, outputs[one.name], vars(self._job)).copy() for one in self._kernel.outputs}
