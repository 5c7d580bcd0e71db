"""Where a caller's array lies: in host memory, or on the GPU by PyTorch, the CUDA array interface or DLPack."""

import math
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tuner.errors import BadInput
from tuner.spec.arguments import Argument
from tuner.spec.case import Bytes

LEGACY_STREAM = 1  # In both protocols and in the driver alike.
_DLPACK_ON_GPU = (2, 13)  # CUDA's device memory and its managed memory.


class DeviceArray(NamedTuple):
    """A caller's contiguous array in device memory."""

    address: int
    size: int
    typestr: str  # As NumPy's dtype.str.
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
        return DeviceArray(memory.ptr, value.nbytes, value.dtype.str, True, pending, value, memory.device_id)
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        shape, typestr = interface["shape"], interface["typestr"]
        item, (address, read_only) = np.dtype(typestr).itemsize, interface["data"]
        _require(_is_dense(shape, interface.get("strides"), item) and interface.get("mask") is None, name)
        array = DeviceArray(address, math.prod(shape) * item, typestr, not read_only, interface.get("stream"), value)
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
            check_type(argument, array.dtype.str)
        else:
            array = np.asarray(memoryview(value))
        if argument.kind.is_written and not (array.flags.writeable and array.flags.c_contiguous):
            raise BadInput(f"{argument.name} must be writable and contiguous.")
        return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise BadInput(
            f"{argument.name} must be bytes or numbers in host memory, and is {type(value).__name__}."
        ) from error


def check_type(argument: Argument, typestr: str) -> None:
    if not argument.type.opaque and typestr != np.dtype(argument.type.dtype).str:
        raise BadInput(f"{argument.name} must hold {argument.type.dtype}, and holds {typestr}.")


def empty_beside(model: Any, count: int, dtype: str | None) -> Any:
    """A new array of `model`'s library on its GPU: like `model` if `dtype` is None."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(model, torch.Tensor):
        return torch.empty_like(model) if dtype is None else model.new_empty(count, dtype=getattr(torch, dtype))
    if cupy and isinstance(model, cupy.ndarray):
        with model.device:
            return cupy.empty_like(model) if dtype is None else cupy.empty(count, dtype)
    return None


def _tensor(name: str, tensor: Any, torch: Any) -> DeviceArray:
    """Its array interface is slow, and names no stream."""
    _require(tensor.is_contiguous(), name)
    device = tensor.get_device()
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)  # Ten times as fast, and Triton relies on it too.
    stream = (raw(device) if raw else torch.cuda.current_stream(device).cuda_stream) or LEGACY_STREAM
    return DeviceArray(tensor.data_ptr(), tensor.nbytes, _torch_typestr(tensor.dtype), True, stream, tensor, device)


@cache
def _torch_typestr(dtype: Any) -> str:
    kind = "f" if dtype.is_floating_point else "V" if dtype.is_complex else "i" if dtype.is_signed else "u"
    return f"{'|' if dtype.itemsize == 1 else '<'}{kind}{dtype.itemsize}"


def _by_dlpack(name: str, value: Any, stream: int) -> DeviceArray:
    from tuner.device.dlpack import read_dlpack

    array = read_dlpack(value, stream)
    _require(_is_dense(array.shape, array.strides, 1), name)
    size = math.prod(array.shape) * np.dtype(array.typestr).itemsize
    return DeviceArray(array.address, size, array.typestr, array.writable, stream, array.owner, by_dlpack=True)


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
