"""Where a caller's array lies on the GPU, and on which stream work on it may be pending."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tuner.errors import BadInput
from tuner.model.arrays import LEGACY_STREAM, NUMPY, dtype_name, library_of

_DLPACK_ON_GPU = (2, 13)  # CUDA's device memory and its managed memory.


class DeviceArray(NamedTuple):
    """A caller's contiguous array in device memory."""

    address: int
    size: int  # In bytes.
    dtype: str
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
    library = library_of(value)
    if library is None or library is NUMPY:  # Numba's managed arrays are NumPy's too.
        return _by_interface(name, value, stream or LEGACY_STREAM) or _by_dlpack(name, value, stream or LEGACY_STREAM)
    device = library.device(value)
    if device is None:
        return None
    if not library.is_contiguous(value):
        raise _not_contiguous(name)
    pending = library.stream(device)
    return DeviceArray(
        library.address(value), value.nbytes, library.dtype(value), value.shape, True, pending, value, device
    )


def _by_interface(name: str, value: Any, stream: int) -> DeviceArray | None:
    interface = getattr(value, "__cuda_array_interface__", None)
    if interface is None:
        return None
    shape = tuple(interface["shape"])
    dtype = np.dtype(interface["typestr"])
    if not _is_dense(shape, interface.get("strides"), dtype.itemsize) or interface.get("mask") is not None:
        raise _not_contiguous(name)
    address, read_only = interface["data"]
    size = math.prod(shape) * dtype.itemsize
    array = DeviceArray(address, size, dtype_name(dtype), shape, not read_only, interface.get("stream"), value)
    if array.stream is None and hasattr(value, "__dlpack__"):  # As with JAX, work on it may be pending even so.
        return array._replace(stream=stream, owner=value.__dlpack__(stream=stream), by_dlpack=True)
    return array


def _by_dlpack(name: str, value: Any, stream: int) -> DeviceArray | None:
    """The array's library makes `stream` wait for any work on it."""
    if not hasattr(value, "__dlpack_device__") or value.__dlpack_device__()[0] not in _DLPACK_ON_GPU:
        return None
    from cuda.core.utils import StridedMemoryView  # It is slow to import, and few callers need it.

    view = StridedMemoryView.from_dlpack(value, stream)
    if not _is_dense(view.shape, view.strides, 1):
        raise _not_contiguous(name)
    try:
        dtype = view.dtype
    except (NotImplementedError, TypeError):  # Plain bytes stand for a type that it cannot name.
        dtype = np.dtype(f"V{view._layout.itemsize}")
    size = math.prod(view.shape) * dtype.itemsize
    return DeviceArray(view.ptr, size, dtype_name(dtype), view.shape, not view.readonly, stream, view, by_dlpack=True)


def _is_dense(shape: Sequence[int], strides: Sequence[int] | None, step: int) -> bool:
    """`step` is one element, in the unit of the strides."""
    if strides is None or 0 in shape:
        return True
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent > 1 and stride != step:
            return False
        step *= extent
    return True


def _not_contiguous(name: str) -> BadInput:
    return BadInput(f"{name} is not contiguous in row-major order. Pass a contiguous copy.")
