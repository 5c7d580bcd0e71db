"""Where a caller's array lies: in host memory, or on the GPU by PyTorch, the CUDA array interface or DLPack."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tuner.errors import BadInput
from tuner.model.arguments import Argument
from tuner.model.case import Bytes

LEGACY_STREAM = 1  # In both protocols and in the driver alike.
_DLPACK_ON_GPU = (2, 13)  # CUDA's device memory and its managed memory.


class DeviceArray(NamedTuple):
    """A caller's contiguous array in device memory."""

    address: int
    size: int
    dtype: str  # Its name, which NumPy and PyTorch agree on.
    shape: tuple[int, ...]
    writable: bool
    stream: int | None  # Where work on it may be pending.
    owner: object  # Keeps it alive.
    device: int | None = None  # Where its library says; otherwise the driver is asked.
    # DLPack has made `stream` wait for it, but its library's own stream is unknown, and cannot wait for the kernel.
    by_dlpack: bool = False


def stream_handle(stream: Any) -> int:
    """Of an integer, or of a stream of PyTorch, CuPy or any library that has __cuda_stream__."""
    for name in ("cuda_stream", "ptr"):
        stream = getattr(stream, name, stream)
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    if not hasattr(stream, "__int__") or not 0 <= int(stream) < 2**64:
        raise BadInput(f"stream must be a CUDA stream or its handle, not {type(stream).__name__}.")
    return int(stream) or LEGACY_STREAM


def device_array(name: str, value: Any, stream: int | None) -> DeviceArray | None:
    """None for what is not on a GPU. `stream` is the one that will use it, if that is settled."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(value, torch.Tensor):
        return _tensor(name, value, torch) if value.is_cuda else None
    if cupy and type(value) is cupy.ndarray:  # Its array interface says the same, more slowly.
        _require(value.flags.c_contiguous, name)
        memory, pending = value.data, cupy.cuda.get_current_stream().ptr or LEGACY_STREAM
        return DeviceArray(
            memory.ptr, value.nbytes, _name(value.dtype), value.shape, True, pending, value, memory.device_id
        )
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
        item, (address, read_only) = dtype.itemsize, interface["data"]
        _require(_is_dense(shape, interface.get("strides"), item) and interface.get("mask") is None, name)
        array = DeviceArray(
            address, math.prod(shape) * item, _name(dtype), shape, not read_only, interface.get("stream"), value
        )
        if array.stream is None and hasattr(value, "__dlpack__"):  # As with JAX, work on it may be pending even so.
            stream = stream or LEGACY_STREAM
            return array._replace(stream=stream, owner=value.__dlpack__(stream=stream), by_dlpack=True)
        return array
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_ON_GPU:
        return _by_dlpack(name, value, stream or LEGACY_STREAM)
    return None


def host_bytes(argument: Argument, value: Any) -> Bytes:
    """Anything with a buffer or DLPack in host memory, as flat bytes. An input that is not contiguous is copied."""
    try:
        if hasattr(value, "__dlpack__"):
            array = value if isinstance(value, np.ndarray) else np.from_dlpack(value)
            if argument.type.members and array.dtype.names and array.dtype != argument.type.numpy():
                raise BadInput(f"{argument.name} has other fields than {argument.type}. See the function's `dtypes`.")
            check_type(argument, _name(array.dtype))
        else:
            array = np.asarray(memoryview(value))
        if argument.kind.is_written and not (array.flags.writeable and array.flags.c_contiguous):
            raise BadInput(f"{argument.name} must be writable and contiguous.")
        return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise BadInput(
            f"{argument.name} must be bytes or numbers in host memory, and is {type(value).__name__}."
        ) from error


def check_type(argument: Argument, dtype: str) -> None:
    """Not every library can name a struct or a type that NumPy lacks, so plain bytes of its size pass for those."""
    element, number = argument.type, argument.type.number
    if element.opaque or dtype == number.dtype:
        return
    unnamed = element.size if element.members else 0 if number.in_numpy else number.size
    if not unnamed or dtype != f"void{8 * unnamed}":
        wanted = f"{element} structs, or their bytes" if element.members else number.dtype
        raise BadInput(f"{argument.name} must hold {wanted}, and holds {dtype}.")


def new_output(output: Argument, on_gpu: Mapping[str, Any], shape: tuple[int, ...]) -> Any:
    """Like the input that it may overwrite, if that is among the call's arrays `on_gpu`. Else beside the first."""
    if output.in_place and output.in_place in on_gpu:
        return _new_beside(on_gpu[output.in_place], output, shape)
    return _new_beside(
        next(iter(on_gpu.values())), replace(output, in_place=None) if output.in_place else output, shape
    )


def _new_beside(model: Any, output: Argument, shape: tuple[int, ...]) -> Any:
    """A new array of `model`'s library on its GPU. A struct's bytes are its last axis.

    One that the kernel may not write whole starts as zeros, since a pool's memory holds earlier data.
    """
    torch, cupy, number = sys.modules.get("torch"), sys.modules.get("cupy"), output.type.number
    like = output.in_place and not output.shape
    if output.type.members:
        shape = (*shape, output.type.size)
    if torch and isinstance(model, torch.Tensor):
        make_like, make = (torch.zeros_like, model.new_zeros) if output.partial else (torch.empty_like, model.new_empty)
        return make_like(model) if like else make(shape, dtype=getattr(torch, number.dtype))
    if cupy and isinstance(model, cupy.ndarray):
        make_like, make = (cupy.zeros_like, cupy.zeros) if output.partial else (cupy.empty_like, cupy.empty)
        with model.device:
            return make_like(model) if like else make(shape, number.numpy())
    return None


def torch_stream(torch: Any) -> Callable[[int], int]:
    """From a device's number to the handle of its current stream."""
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)  # Ten times as fast, and Triton relies on it too.
    return raw or (lambda device: torch.cuda.current_stream(device).cuda_stream)


def _tensor(name: str, tensor: Any, torch: Any) -> DeviceArray:
    """Its array interface is slow, and names no stream."""
    _require(tensor.is_contiguous(), name)
    device = tensor.get_device()
    stream = torch_stream(torch)(device) or LEGACY_STREAM
    return DeviceArray(
        tensor.data_ptr(), tensor.nbytes, _torch_name(tensor.dtype), tensor.shape, True, stream, tensor, device
    )


@cache
def _torch_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


@cache
def _name(dtype: Any) -> str:
    return str(dtype.name if dtype.isnative else f"big-endian {dtype.name}")


def _by_dlpack(name: str, value: Any, stream: int) -> DeviceArray:
    from tuner.device.dlpack import read_dlpack

    array = read_dlpack(value, stream)
    _require(_is_dense(array.shape, array.strides, 1), name)
    size = math.prod(array.shape) * array.dtype.itemsize
    return DeviceArray(
        array.address, size, _name(array.dtype), array.shape, array.writable, stream, array.owner, by_dlpack=True
    )


def _is_dense(shape: Sequence[int], strides: Sequence[int] | None, step: int) -> bool:
    if strides is None or 0 in shape:
        return True
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent > 1 and stride != step:
            return False
        step *= extent
    return True


def _require(dense: bool, name: str) -> None:
    if not dense:
        raise BadInput(f"{name} is not contiguous in row-major order. Pass a contiguous copy.")
