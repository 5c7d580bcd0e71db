"""The adapter for arrays of NumPy, CuPy and PyTorch. Whoever has such an array has imported its library already.

device/arrays.py adds those of any other library, by the CUDA array interface or DLPack.
"""

import importlib
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tuner.model.numbers import Number

LEGACY_STREAM = 1  # The default stream, in the array protocols and in the driver alike.

_MOST_DRAWN = 262_139  # Numbers, which then repeat. It is a prime, so that no row or tile repeats another.

Library = Literal["torch", "cupy"]


class ArrayLibrary:
    """What the tuner does with arrays, as NumPy does it. The other libraries override what differs."""

    name = "numpy"

    @property
    def module(self) -> Any:
        return sys.modules[self.name]

    def dtype(self, array: Any) -> str:
        """By the name that all these libraries agree on."""
        return dtype_name(array.dtype)

    def device(self, array: Any) -> int | None:
        """None for host memory."""
        return None

    def stream(self, device: int | None) -> int:
        """The one that it queues its work on now."""
        return LEGACY_STREAM

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def strides(self, array: Any) -> Sequence[int]:
        """In bytes."""
        return tuple(array.strides)

    def span(self, array: Any) -> range:
        """Of the addresses from its first byte to its last."""
        reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, self.strides(array), strict=True)]
        start = self.address(array)
        return range(
            start + sum(min(one, 0) for one in reaches), start + sum(max(one, 0) for one in reaches) + array.itemsize
        )

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def copy(self, array: Any) -> Any:
        """Contiguous, and in memory of its own."""
        return array.copy(order="C")

    def new(self, model: Any, shape: tuple[int, ...], number: Number | None, zeroed: bool = False) -> Any:
        """On `model`'s device. With no `number`, it has `model`'s dtype too."""
        make = self.module.zeros if zeroed else self.module.empty
        return make(shape, number.numpy() if number else model.dtype)

    def to_numpy(self, array: Any) -> Any:
        """With the same dtype and shape. A contiguous array in host memory shares that memory."""
        return array

    def from_numpy(self, array: NDArray[Any]) -> Any:
        """A tensor stays on the CPU, and CuPy's array goes to the current GPU."""
        return self.module.asarray(array)

    def beside(self, model: Any, array: NDArray[Any]) -> Any:
        """NumPy's array on `model`'s device."""
        return array

    def converted(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype, copy=False)

    def product(self, array: Any, other: Any) -> Any:
        """An array even where they have no axes."""
        return (array.reshape(-1) * other.reshape(-1)).reshape(array.shape)

    def drawn(self, model: Any, draw: Callable[[int], NDArray[Any]]) -> Any:
        """Like `model`, with the numbers that `draw` gives so many of. The library's own generator is left alone."""
        size = math.prod(model.shape)
        numbers = self.converted(self.beside(model, draw(min(size, _MOST_DRAWN))), self.dtype(model))
        return self.module.tile(numbers, (-(-size // _MOST_DRAWN),))[:size].reshape(model.shape)

    def as_bytes(self, array: Any) -> Any:
        """Flat, where it lies."""
        return self.module.ascontiguousarray(array).reshape(-1).view(np.uint8)

    def same_bytes(self, array: Any, other: Any) -> bool:
        return bool((self.as_bytes(array) == self.as_bytes(other)).all())

    def is_plain(self, array: Any) -> bool:
        """Whether its memory holds its values, and it has the library's usual arithmetic."""
        return not isinstance(array, np.ma.MaskedArray | np.matrix)

    def is_traced(self) -> bool:
        """Whether something follows the library's operations now, and would miss a kernel."""
        return False

    def autocast(self, array: Any) -> str:
        """The dtype that operations on it are narrowed to now, if they are."""
        return ""

    def writes(self, array: Any) -> int:
        """How often it has been written to, where its library counts that."""
        return 0

    def write_marker(self) -> Callable[[Any], None]:
        """A function that adds to an array's count."""
        return lambda array: None

    def wait(self, array: Any) -> None:
        """For all work on its device."""


class CuPy(ArrayLibrary):
    """CuPy's arrays."""

    name = "cupy"

    def device(self, array: Any) -> int | None:
        return int(array.data.device_id)

    def stream(self, device: int | None) -> int:
        return sys.modules["cupy"].cuda.get_current_stream().ptr or LEGACY_STREAM

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def new(self, model: Any, shape: tuple[int, ...], number: Number | None, zeroed: bool = False) -> Any:
        with model.device:
            return super().new(model, shape, number, zeroed)

    def to_numpy(self, array: Any) -> Any:
        return array.get()

    def beside(self, model: Any, array: NDArray[Any]) -> Any:
        with model.device:
            return self.from_numpy(array)

    def wait(self, array: Any) -> None:
        array.device.synchronize()

    def view(self, address: int, size: int, dtype: np.dtype[Any]) -> Any:
        """Flat, of device memory that it does not own."""
        return self.module.asarray(_device_bytes(address, size)).view(dtype)

    def working_on(self, stream: int) -> Any:
        """A context in which it queues its work on that stream."""
        return self.module.cuda.ExternalStream(stream)

    def release_pool(self) -> None:
        self.module.get_default_memory_pool().free_all_blocks()


class PyTorch(ArrayLibrary):
    """Tensors, on a GPU or on the CPU."""

    name = "torch"

    def dtype(self, array: Any) -> str:
        return str(array.dtype).removeprefix("torch.")

    def device(self, array: Any) -> int | None:
        return int(array.get_device()) if array.is_cuda else None

    def stream(self, device: int | None) -> int:
        return LEGACY_STREAM if device is None else self.stream_finder()(device) or LEGACY_STREAM

    def stream_finder(self) -> Callable[[int], int]:
        """From a device's number to the handle of its current stream."""
        torch = self.module
        raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)  # Ten times as fast, and Triton relies on it too.
        return raw or (lambda device: torch.cuda.current_stream(device).cuda_stream)

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def strides(self, array: Any) -> Sequence[int]:
        return [stride * array.itemsize for stride in array.stride()]

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.is_contiguous())

    def copy(self, array: Any) -> Any:
        return array.detach().clone(memory_format=self.module.contiguous_format)

    def new(self, model: Any, shape: tuple[int, ...], number: Number | None, zeroed: bool = False) -> Any:
        make = model.new_zeros if zeroed else model.new_empty
        return make(shape, dtype=getattr(self.module, number.dtype) if number else model.dtype)

    def to_numpy(self, array: Any) -> Any:
        importlib.import_module("ml_dtypes")  # It teaches NumPy the names of bfloat16 and fp8.
        return self.as_bytes(array).cpu().numpy().view(np.dtype(self.dtype(array))).reshape(array.shape)

    def from_numpy(self, array: NDArray[Any]) -> Any:
        dtype = getattr(self.module, array.dtype.name)
        if not array.size:
            return self.module.empty(array.shape, dtype=dtype)
        return self.module.from_numpy(array.reshape(-1).view(np.uint8)).view(dtype).reshape(array.shape)

    def beside(self, model: Any, array: NDArray[Any]) -> Any:
        return self.from_numpy(array).to(model.device)

    def converted(self, array: Any, dtype: str) -> Any:
        return array.detach().to(getattr(self.module, dtype))

    def as_bytes(self, array: Any) -> Any:
        flat = array.detach().contiguous().reshape(-1)
        return flat.as_strided(flat.shape, (1,)).view(self.module.uint8)  # One element may have any stride.

    def is_plain(self, array: Any) -> bool:
        torch = self.module
        return (
            type(array).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
            and torch._C._has_storage(array)
            and array.layout is torch.strided
            and not (array.is_meta or array.is_nested or array.is_quantized or array.is_neg())
            and not torch._C._functorch.is_functorch_wrapped_tensor(array)
        )

    def is_traced(self) -> bool:
        return bool(self.tracing_finder()())

    def tracing_finder(self) -> Callable[[], object]:
        """`is_traced` for warm calls. It covers dispatch modes, torch.jit.trace and forward gradients."""
        torch = self.module
        modes, is_tracing, forward = torch._C._len_torch_dispatch_stack, torch._C._is_tracing, torch.autograd.forward_ad
        return lambda: modes() or is_tracing() or forward._current_level >= 0

    def has_tangent(self, array: Any) -> bool:
        """Whether it carries a forward gradient."""
        return self.module.autograd.forward_ad.unpack_dual(array).tangent is not None

    def autocast(self, array: Any) -> str:
        torch, kind = self.module, "cuda" if array.is_cuda else "cpu"
        return str(torch.get_autocast_dtype(kind)).removeprefix("torch.") if torch.is_autocast_enabled(kind) else ""

    def autocasting(self, device_type: str, dtype: str) -> AbstractContextManager[object]:
        """A context in which `autocast` gives `dtype`."""
        torch = self.module
        context: AbstractContextManager[object] = torch.autocast(device_type, getattr(torch, dtype, None), bool(dtype))
        return context

    def writes(self, array: Any) -> int:
        return 0 if array.is_inference() else int(array._version)

    def write_marker(self) -> Callable[[Any], None]:
        """So that autograd notices if it has saved the tensor."""
        marker: Callable[[Any], None] = self.module.autograd.graph.increment_version
        return marker

    def wait(self, array: Any) -> None:
        if array.is_cuda:
            self.module.cuda.synchronize(array.device)

    def view(self, address: int, size: int, dtype: np.dtype[Any]) -> Any:
        return self.module.as_tensor(_device_bytes(address, size), device="cuda").view(getattr(self.module, dtype.name))

    def working_on(self, stream: int) -> Any:
        return self.module.cuda.stream(self.module.cuda.ExternalStream(stream))

    def release_pool(self) -> None:
        self.module.cuda.empty_cache()


NUMPY, CUPY, PYTORCH = ArrayLibrary(), CuPy(), PyTorch()
GPU_LIBRARIES: dict[Library, CuPy | PyTorch] = {"torch": PYTORCH, "cupy": CUPY}


def library_of(value: Any) -> ArrayLibrary | None:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return PYTORCH
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(value, cupy.ndarray):
        return CUPY
    return NUMPY if isinstance(value, np.ndarray) else None


def on_host(value: Any) -> Any:
    """Another library's array as NumPy's. Anything else is left as it is."""
    if library := library_of(value):
        return library.to_numpy(value)
    return np.asarray(value) if hasattr(value, "__cuda_array_interface__") else value


@cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    return dtype.name if dtype.isnative else f"big-endian {dtype.name}"


def release_pools() -> None:
    """These libraries keep the memory of arrays that are gone, and the tuner's own buffers need it."""
    for name, library in GPU_LIBRARIES.items():
        if sys.modules.get(name):
            library.release_pool()


def array_at(library: Library, address: int, size: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
    """That library's view of device memory. A struct's bytes are its last axis."""
    if dtype.names:
        return array_at(library, address, size, np.dtype(np.uint8), (*shape, dtype.itemsize))
    return GPU_LIBRARIES[library].view(address, size, dtype).reshape(shape)


def _device_bytes(address: int, size: int) -> object:
    interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 3}
    return SimpleNamespace(__cuda_array_interface__=interface)
