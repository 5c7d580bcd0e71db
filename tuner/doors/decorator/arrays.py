"""The few things that the decorator does with arrays, for each library."""

import sys
from typing import Any

import numpy as np

from tuner.errors import BadInput
from tuner.model.arrays import on_host
from tuner.runtime.arrays import LEGACY_STREAM, torch_stream


class NumPy:
    """Arrays in host memory. The other libraries' differ from these only in their methods."""

    name = "numpy"

    def dtype(self, array: Any) -> str:
        return str(array.dtype.name if array.dtype.isnative else array.dtype)

    def device(self, array: Any) -> int | None:
        """None for host memory."""
        return None

    def stream(self, array: Any) -> int:
        return LEGACY_STREAM

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def copy(self, array: Any) -> Any:
        """Contiguous, and in memory of its own."""
        return array.copy(order="C")

    def empty(self, model: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return np.empty(shape, dtype)

    def for_the_kernel(self, array: Any) -> Any:
        """The same memory, as `TunedKernel` takes it."""
        return array

    def changes(self, array: Any) -> int:
        """How often it has been written to, where its library counts that."""
        return 0

    def wait(self, array: Any) -> None:
        """For all work on its device."""


class CuPy(NumPy):
    """Arrays of CuPy's."""

    name = "cupy"

    def device(self, array: Any) -> int | None:
        return int(array.device.id)

    def stream(self, array: Any) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream().ptr) or LEGACY_STREAM

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def empty(self, model: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        with model.device:
            return sys.modules["cupy"].empty(shape, dtype)

    def wait(self, array: Any) -> None:
        array.device.synchronize()


class PyTorch(NumPy):
    """Tensors, on a GPU or on the CPU."""

    name = "torch"

    def dtype(self, array: Any) -> str:
        return str(array.dtype).removeprefix("torch.")

    def device(self, array: Any) -> int | None:
        return int(array.get_device()) if array.is_cuda else None

    def stream(self, array: Any) -> int:
        return (array.is_cuda and torch_stream(sys.modules["torch"])(array.get_device())) or LEGACY_STREAM

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.is_contiguous())

    def copy(self, array: Any) -> Any:
        return array.detach().clone(memory_format=sys.modules["torch"].contiguous_format)

    def empty(self, model: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return model.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))

    def for_the_kernel(self, array: Any) -> Any:
        return array if array.is_cuda else on_host(array)

    def changes(self, array: Any) -> int:
        return 0 if array.is_inference() else int(array._version)

    def wait(self, array: Any) -> None:
        if array.is_cuda:
            sys.modules["torch"].cuda.synchronize(array.device)


_NUMPY, _CUPY, _PYTORCH = NumPy(), CuPy(), PyTorch()


def library_of(name: str, value: Any) -> NumPy | None:
    """None for what is no array."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(value, torch.Tensor):
        return _PYTORCH
    if cupy and isinstance(value, cupy.ndarray):
        return _CUPY
    if isinstance(value, np.ndarray):
        return _NUMPY
    if hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__"):
        raise BadInput(f"{name} is a {type(value).__name__}. Give arrays of PyTorch, CuPy or NumPy.")
    return None
