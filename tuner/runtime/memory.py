"""Device and pinned memory that goes back when an ExitStack closes."""

from collections.abc import Mapping
from contextlib import ExitStack

from tuner.device.interface import StreamDevice
from tuner.errors import BadInput
from tuner.model.case import Bytes


def allocate(device: StreamDevice, sizes: Mapping[str, int], stack: ExitStack) -> dict[str, int]:
    addresses = {}
    for name, size in sizes.items():
        addresses[name] = device.allocate(size)
        stack.callback(device.release, addresses[name])
    return addresses


def pin(device: StreamDevice, size: int, stack: ExitStack) -> int:
    address = device.pin(size)
    stack.callback(device.unpin, address)
    return address


def upload(device: StreamDevice, inputs: Mapping[str, Bytes], stream: int, stack: ExitStack) -> dict[str, int]:
    """Their addresses, in memory from the stream's pool. An empty one is null."""
    addresses = dict.fromkeys(inputs, 0)
    for name, data in inputs.items():
        if not data.size:
            continue
        if device.is_capturing(stream):
            raise BadInput(f"{name} is bytes in host memory, which a CUDA graph cannot hold. Put it on the GPU.")
        addresses[name] = device.borrow(data.size, stream)
        stack.callback(device.give_back, addresses[name], stream)
        device.copy(addresses[name], data.ctypes.data, data.size, stream)  # Pageable memory is read before it returns.
    return addresses
