"""A worker that calls a variant once, with no check, and gives back what its arrays then hold."""

import pkgutil

import numpy as np

from tuner.compile.program import Binary
from tuner.device.interface import Device, Gpu
from tuner.device.loaded import LoadedVariant
from tuner.errors import BadInput
from tuner.model.case import Case
from tuner.model.space import Variant


class OneCall:
    """It has a process of its own, so that a fault or a hang does not harm the caller."""

    def __init__(self, device_class: str, index: int) -> None:
        self._device: Device = pkgutil.resolve_name(device_class)(index)

    def gpu(self) -> Gpu:
        return self._device.gpu

    def upload(self, case: Case) -> None:
        self._case, self._addresses = case, dict[str, int]()
        for array in case.kernel.buffers:
            data = case.given(array)
            self._addresses[array.name] = self._device.allocate(data.size)
            self._device.upload(self._addresses[array.name], data)

    def call(self, variant: Variant, binary: Binary) -> None:
        case, device = self._case, self._device
        loaded = LoadedVariant(device, case.kernel, variant, binary)
        loaded.check_parameters(case.parameters)
        if reason := loaded.refusal(case.problem):
            loaded.unload()
            raise BadInput(f"{case.kernel.name} {reason}.")
        for argument in case.kernel.in_variables:
            device.upload(loaded.variables[argument.name], case.given(argument))
        device.time([loaded.call(case.problem, self._addresses, case.parameters)], [])  # It waits for the launch.
        for array in (one for one in loaded.plan.variables if one.kind.is_written):
            written = device.download(loaded.variables[array.name], case.kernel.bytes_of(array, case.problem))
            device.upload(self._addresses[array.name], np.frombuffer(written, np.uint8))
        loaded.unload()

    def finish(self) -> dict[str, bytes]:
        """The arrays that may have been written. It then holds nothing of this call."""
        kernel, problem = self._case.kernel, self._case.problem
        sizes = {output.name: kernel.bytes_of(output, problem) for output in kernel.outputs}
        written = {name: self._device.download(self._addresses[name], size) for name, size in sizes.items()}
        for address in self._addresses.values():
            self._device.release(address)
        del self._case, self._addresses
        return written
