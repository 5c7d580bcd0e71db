"""A caller's arrays as a kernel's arguments: holding them to its types, and making the outputs that are left out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tuner.errors import BadInput
from tuner.model.arguments import Argument, Kind
from tuner.model.arrays import dtype_name, library_of
from tuner.model.case import Bytes

BYTES_LIKE = (bytes, bytearray, memoryview)
_MOST_SMALL_BYTES = 2**16  # The driver queues a copy of so little without waiting for the stream.


def host_bytes(argument: Argument, value: Any) -> Bytes:
    """Anything with a buffer or DLPack in host memory, as flat bytes. An input that is not contiguous is copied."""
    try:
        if hasattr(value, "__dlpack__"):
            array = value if isinstance(value, np.ndarray) else np.from_dlpack(value)
            if argument.type.members and array.dtype.names and array.dtype != argument.type.numpy():
                raise BadInput(f"{argument.name} has other fields than {argument.type}. See the function's `dtypes`.")
            check_type(argument, dtype_name(array.dtype))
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
    """Like the input that it may overwrite, if that is among the call's arrays `on_gpu`. Else beside the first.

    A struct's bytes are its last axis. One that the kernel may not write whole starts as zeros, since a pool's memory
    holds earlier data.
    """
    overwritten = on_gpu.get(output.in_place or "")
    model = next(iter(on_gpu.values())) if overwritten is None else overwritten
    library = library_of(model)
    if library is None:
        raise BadInput(f"Give {output.name}: a new array can be made only beside one of PyTorch or CuPy.")
    if overwritten is not None and not output.shape:
        return library.new(model, model.shape, None, output.partial)
    if output.type.members:
        shape = (*shape, output.type.size)
    return library.new(model, shape, output.type.number, output.partial)


def small_input(argument: Argument, value: Any, on_gpu: str) -> Bytes:
    """One that is given as bytes beside device arrays. `on_gpu` names one of those, for the error."""
    is_bytes = argument.kind is Kind.INPUT and isinstance(value, BYTES_LIKE)
    if is_bytes and (data := host_bytes(argument, value)).size <= _MOST_SMALL_BYTES:
        return data
    raise BadInput(
        f"{on_gpu} is on the GPU and {argument.name} is not. Put all arrays on one side. "
        f"Only an input of up to {_MOST_SMALL_BYTES // 1024} KiB may be given as bytes beside device arrays."
    )
