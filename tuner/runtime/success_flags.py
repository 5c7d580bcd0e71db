"""Outputs with `error_if_zero` that the caller left out: the call waits for them, and raises if one is zero."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from tuner.device.interface import StreamDevice
from tuner.errors import BadInput, Rejected
from tuner.model.arguments import Argument
from tuner.model.case import Inputs, as_bytes
from tuner.model.kernel import Kernel


class SuccessFlags:
    """A function's `error_if_zero` outputs, and the device memory that it keeps for them."""

    def __init__(self, kernel: Kernel, device: StreamDevice) -> None:
        self._name, self._device = kernel.name, device
        self._all = [output for output in kernel.outputs if output.error_if_zero]
        # A call has waited when it ends, so the next may use the same memory. Each thread takes its own.
        self._spare = list[dict[str, int]]()

    def left_out(self, values: Inputs) -> list[Argument]:
        return [output for output in self._all if output.name not in values]

    def cannot_wait(self, flag: Argument, where: str) -> BadInput:
        return BadInput(
            f"{self._name} waits to see whether {flag.name} is zero, and cannot wait {where}. Pass {flag.name}, "
            f"an array of one {flag.type} on the GPU, and look at it yourself."
        )

    @contextmanager
    def awaited(self, flags: Sequence[Argument], values: Inputs, stream: int) -> Iterator[Mapping[str, int]]:
        """Their addresses, for the work that is queued inside it. Then it waits, and adds them to `values`."""
        device = self._device
        try:
            addresses = self._spare.pop()
        except IndexError:
            addresses = {output.name: device.allocate(output.type.size) for output in self._all}
        try:
            for one in flags:  # No call may pass on an earlier one's flag.
                device.fill(addresses[one.name], 0, one.type.size, stream)
            yield {one.name: addresses[one.name] for one in flags}
            for one in flags:
                values[one.name] = np.zeros(1, one.type.numpy())
                device.copy(values[one.name].ctypes.data, addresses[one.name], one.type.size, stream)
        finally:
            device.wait(stream)
            self._spare.append(addresses)


def raise_if_zero(flags: Sequence[Argument], values: Inputs) -> None:
    """They are in host memory by now."""
    for one in flags:
        if not one.type.unpack(as_bytes(one, values[one.name]).tobytes()):
            raise Rejected(one.error_if_zero)
