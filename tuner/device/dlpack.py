"""Where an array lies that speaks only DLPack. Importing this takes a tenth of a second, so it waits for such a one."""

from typing import Any, NamedTuple

import numpy as np
from cuda.core.utils import StridedMemoryView


class DlpackArray(NamedTuple):
    """What the array's library says of it."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # In elements.
    dtype: Any  # NumPy's, and plain bytes for a type that it lacks.
    writable: bool
    owner: object  # Keeps it alive.


def read_dlpack(array: Any, stream: int) -> DlpackArray:
    """The array's library makes `stream` wait for any work on it."""
    view = StridedMemoryView.from_dlpack(array, stream)
    try:
        dtype = view.dtype
    except (NotImplementedError, TypeError):
        dtype = np.dtype(f"V{view._layout.itemsize}")
    return DlpackArray(view.ptr, view.shape, view.strides, dtype, not view.readonly, view)
