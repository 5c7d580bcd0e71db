"""Small inputs that are given as bytes, in a call whose other arrays are on the GPU."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from tuner.device.interface import StreamDevice
from tuner.errors import BadInput
from tuner.model.arguments import Argument, Kind
from tuner.model.case import Bytes
from tuner.runtime.arguments import host_bytes

BYTES_LIKE = (bytes, bytearray, memoryview)
_MOST_BYTES = 2**16  # The driver queues a copy of so little without waiting for the stream.


def small_input(argument: Argument, value: Any, on_gpu: str) -> Bytes:
    """`on_gpu` names an array of the same call, for the error."""
    is_bytes = argument.kind is Kind.INPUT and isinstance(value, BYTES_LIKE)
    if is_bytes and (data := host_bytes(argument, value)).size <= _MOST_BYTES:
        return data
    raise BadInput(
        f"{on_gpu} is on the GPU and {argument.name} is not. Put all arrays on one side. "
        f"Only an input of up to {_MOST_BYTES // 1024} KiB may be given as bytes beside device arrays."
    )


def upload(device: StreamDevice, inputs: Mapping[str, Bytes], stream: int, stack: ExitStack) -> dict[str, int]:
    """Their addresses, in memory from the stream's pool that goes back when `stack` closes. An empty one is null."""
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
