"""Arrays of PyTorch, CuPy and their like, which a workload may give. No such library is loaded here unless named."""

import importlib
import sys
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

Library = Literal["torch", "cupy"]


def on_host(value: Any) -> Any:
    """Another library's array as NumPy's, with the same type and shape. Anything else is left as it is."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(value, torch.Tensor):
        importlib.import_module("ml_dtypes")  # It teaches NumPy the names of bfloat16 and fp8.
        data = value.detach().contiguous().reshape(-1).view(torch.uint8).cpu().numpy()
        return data.view(np.dtype(str(value.dtype).removeprefix("torch."))).reshape(value.shape)
    if cupy and isinstance(value, cupy.ndarray):
        return value.get()
    return np.asarray(value) if hasattr(value, "__cuda_array_interface__") else value


def as_tensor(array: Any) -> Any:
    """PyTorch's view of a contiguous NumPy array, of a type that may be one of ml_dtypes."""
    torch = sys.modules["torch"]
    if not array.size:
        return torch.empty(array.shape, dtype=getattr(torch, array.dtype.name))
    return (
        torch.from_numpy(array.reshape(-1).view(np.uint8)).view(getattr(torch, array.dtype.name)).reshape(array.shape)
    )


def release_pools() -> None:
    """These libraries keep the memory of arrays that are gone, and the tuner's own buffers need it."""
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    if cupy := sys.modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()


def working_on(library: Library, stream: int) -> Any:
    """A context in which that library queues its work on the stream."""
    cuda = importlib.import_module(library).cuda
    return cuda.stream(cuda.ExternalStream(stream)) if library == "torch" else cuda.ExternalStream(stream)


def array_at(library: Library, address: int, size: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
    """That library's view of device memory that it does not own. A struct's bytes are its last axis."""
    interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 3}
    module, memory = importlib.import_module(library), SimpleNamespace(__cuda_array_interface__=interface)
    if dtype.names:
        dtype, shape = np.dtype(np.uint8), (*shape, dtype.itemsize)
    if library == "torch":
        return module.as_tensor(memory, device="cuda").view(getattr(module, dtype.name)).reshape(shape)
    return module.asarray(memory).view(dtype).reshape(shape)
