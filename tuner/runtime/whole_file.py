"""A file that the kernel must see whole, as a hash does. It is gathered in device memory, and takes one call."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from tuner.device.interface import OutOfMemory, StreamDevice
from tuner.errors import BadInput, TunerError
from tuner.model.arrays import LEGACY_STREAM
from tuner.model.case import Inputs
from tuner.runtime.chunks import MOST_PINNED_BYTES, stream_of, view
from tuner.runtime.files import Source
from tuner.runtime.launcher import Launcher
from tuner.runtime.memory import allocate, pin


class _GrowingBuffer:
    """Device memory to append to, since a pipe does not tell its length."""

    def __init__(self, device: StreamDevice, capacity: int, stack: ExitStack) -> None:
        self._device = device
        self._capacity = capacity
        self.address = device.allocate(capacity)
        self.size = 0
        stack.callback(lambda: device.release(self.address))

    def append(self, source: int, size: int) -> None:
        if self.size + size > self._capacity:
            self._grow(max(2 * self._capacity, self.size + size))
        self._copy(self.address + self.size, source, size)
        self.size += size

    def _grow(self, capacity: int) -> None:
        old = self.address
        self.address = self._device.allocate(capacity)
        self._capacity = capacity
        self._copy(self.address, old, self.size)
        self._device.release(old)

    def _copy(self, to: int, source: int, size: int) -> None:
        self._device.copy(to, source, size, LEGACY_STREAM)
        self._device.wait(LEGACY_STREAM)


@dataclass(frozen=True)
class WholeCall:
    """All that the call needs but the file. `values` has the host arguments, and the bytes of the other inputs."""

    launcher: Launcher
    dimensions: Mapping[str, int]
    values: Inputs

    def run(self, source: Source, chunk_bytes: int, verify: bool, report: Callable[[int], None]) -> tuple[int, bytes]:
        """Returns how many bytes were read, and the output."""
        if chunk_bytes > MOST_PINNED_BYTES:
            raise BadInput(f"A chunk may have {MOST_PINNED_BYTES:,} bytes. Give a smaller --chunk.")
        try:
            with self.launcher.device.current(), ExitStack() as stack:
                data = self._gather(source, chunk_bytes, report, stack)
                output = self._call(data)
                if verify and self._call(data) != output:
                    raise TunerError(
                        "The output came out in two ways: the GPU or its memory made an error. "
                        "Run it again, and have the card checked if it happens again."
                    )
                return data.size, output
        except OutOfMemory as error:
            remedy = "Give a file, since a pipe needs up to three times its length"
            raise TunerError(
                f"{self.launcher.kernel.name} takes its input whole, and this one does not fit the GPU's free memory. "
                f"{remedy if source.size is None else 'Free some, or use a GPU with more'}."
            ) from error

    def _gather(
        self, source: Source, chunk_bytes: int, report: Callable[[int], None], stack: ExitStack
    ) -> _GrowingBuffer:
        pinned = pin(self.launcher.device, chunk_bytes, stack)
        data = _GrowingBuffer(self.launcher.device, source.size or 0, stack)
        while True:
            size = source.read(view(pinned, chunk_bytes))
            data.append(pinned, size)
            report(data.size)
            if size < chunk_bytes:
                return data

    def _call(self, data: _GrowingBuffer) -> bytes:
        launcher = self.launcher
        device = launcher.device
        stream = stream_of(launcher.kernel)
        on_host = {one.name: np.frombuffer(self.values[one.name], np.uint8) for one in stream.other_inputs}
        sizes = {stream.input.name: data.size} | {name: array.size for name, array in on_host.items()}
        plan = launcher.plan(tuple(self.dimensions.items()), tuple(sizes.items()))
        launcher.refuse_bad_arrays(plan, on_host)
        output = np.zeros(plan.sizes[stream.output.name], np.uint8)
        on_host[stream.output.name] = output  # It goes up too, since a kernel may leave some of it unwritten.
        with ExitStack() as stack:
            addresses = allocate(device, {name: array.size for name, array in on_host.items()}, stack)
            stack.callback(device.wait, LEGACY_STREAM)
            for name, array in on_host.items():
                device.copy(addresses[name], array.ctypes.data, array.size, LEGACY_STREAM)
            for secret in (one.name for one in stream.other_inputs if one.secret):
                stack.callback(device.fill, addresses[secret], 0, sizes[secret], LEGACY_STREAM)
            launcher.enqueue(plan, ((stream.input.name, data.address), *addresses.items()), self.values, LEGACY_STREAM)
            device.copy(output.ctypes.data, addresses[stream.output.name], output.size, LEGACY_STREAM)
        return output.tobytes()
