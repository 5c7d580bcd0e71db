"""Cutting a long input into chunks, and sending one through the GPU."""

import ctypes
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from tuner.device.interface import StreamDevice
from tuner.errors import BadInput
from tuner.model.arguments import Stream
from tuner.model.case import Inputs
from tuner.model.kernel import Kernel
from tuner.model.problem import format_size
from tuner.model.sizing import bytes_a_step
from tuner.runtime.launcher import Launcher, SizedCall
from tuner.runtime.memory import allocate

MOST_STREAMS = 16  # Each has its own buffers, and a GPU has only a few copy engines.
MOST_PINNED_BYTES = 512 * 2**20  # Pinned memory cannot be swapped out, so it is taken from all else on the host.


@dataclass(frozen=True)
class Pace:
    """The knobs of a transfer."""

    chunk_bytes: int = 16 * 2**20
    streams: int = 3

    def __post_init__(self) -> None:
        if not 1 <= self.streams <= MOST_STREAMS or self.chunk_bytes < 1:
            raise BadInput(f"--streams goes from 1 to {MOST_STREAMS}, and --chunk from 1 byte up.")

    def __str__(self) -> str:
        return f"chunk={format_size(self.chunk_bytes)},streams={self.streams}"


def stream_of(kernel: Kernel) -> Stream:
    if kernel.stream_refused:
        raise BadInput(
            f"{kernel.name} does not run in chunks: {kernel.stream_refused.rstrip('.')}. "
            "`tuner.load` takes whole arrays."
        )
    if kernel.stream is None:
        raise BadInput(
            f"{kernel.name} cannot run in chunks: its template has no [stream] for it. `tuner.load` takes whole arrays."
        )
    return kernel.stream


def view(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_ubyte * size).from_address(address)).cast("B") if size else memoryview(b"")


def same_bytes(first: memoryview, second: memoryview) -> bool:
    whole = len(first) // 8 * 8
    ours, theirs = (np.frombuffer(data[:whole], np.uint64) for data in (first, second))
    return np.array_equal(ours, theirs) and first[whole:] == second[whole:]


class Lane:
    """A stream with its own device buffers. Its work runs in order, so the buffers can be used again at once."""

    def __init__(self, device: StreamDevice, sizes: Mapping[str, int], stack: ExitStack) -> None:
        self.addresses = allocate(device, sizes, stack)
        self.stream = device.new_stream()
        stack.callback(device.drop_stream, self.stream)
        stack.callback(device.wait, self.stream)


class Chunks:
    """`dimensions` has all but the one that is cut."""

    def __init__(self, launcher: Launcher, dimensions: Mapping[str, int], chunk_bytes: int) -> None:
        self.launcher, self._stream, kernel = launcher, stream_of(launcher.kernel), launcher.kernel
        self._dimensions = tuple(dimensions.items())
        cut, arrays = self._stream.dimension, (self._stream.input, self._stream.output)
        steps = [bytes_a_step(kernel, array, dimensions, cut) for array in arrays]
        if any(empty for empty, _ in steps) or steps[0][1] < 1:
            raise BadInput(f"{kernel.name} cannot run in chunks here: its input must be a whole multiple of {cut}.")
        step = max(self._stream.step.number({**kernel.space.constants, **dimensions}), 1)
        count = max(chunk_bytes // (step * max(size for _, size in steps)), 1) * step
        self.full = launcher.plan((*self._dimensions, (cut, count)))
        self.in_bytes, self.out_bytes = self.sizes(self.full)

    def plan(self, size: int) -> SizedCall:
        """For a chunk with `size` bytes of input. Only the last can be short, or be refused."""
        try:
            return self.launcher.plan(self._dimensions, ((self._stream.input.name, size),))
        except BadInput as error:
            raise BadInput(
                f"The input's length does not suit the kernel, which pads nothing. Of its last chunk: {error}"
            ) from error

    def sizes(self, plan: SizedCall) -> tuple[int, int]:
        return plan.sizes[self._stream.input.name], plan.sizes[self._stream.output.name]

    def send(self, lane: Lane, plan: SizedCall, values: Inputs, source: int, to: int) -> None:
        """Queues upload, kernel and download, from and to pinned memory."""
        device, (in_bytes, out_bytes) = self.launcher.device, self.sizes(plan)
        device.copy(lane.addresses[self._stream.input.name], source, in_bytes, lane.stream)
        self.launcher.enqueue(plan, tuple(lane.addresses.items()), values, lane.stream)
        device.copy(to, lane.addresses[self._stream.output.name], out_bytes, lane.stream)

    def following(self, plan: SizedCall, values: Inputs, source: int) -> Inputs:
        """The next chunk's arguments."""
        typed = {name: self.launcher.with_its_type(name, value) for name, value in values.items()}
        return self.launcher.host_side.functions.advanced(plan.problem, typed, view(source, self.sizes(plan)[0]))
