"""Starting the driver while a GPU's worker still imports its modules. Each takes some tenths of a second."""

import contextlib
import ctypes
import pkgutil
import threading
from typing import Any


def open_context(index: int) -> None:
    """It uses no bindings, since those are among the imports. CudaDevice repeats these calls, and reports errors."""
    with contextlib.suppress(OSError, AttributeError):
        driver = ctypes.CDLL("libcuda.so.1")
        device, context = ctypes.c_int(), ctypes.c_void_p()
        if driver.cuInit(0) == 0 and driver.cuDeviceGet(ctypes.byref(device), index) == 0:
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)


def build_worker(worker: str, opener: str, device: str, index: int) -> Any:
    """`worker(device, index)`. The first three are names, as in a Backend."""
    if not opener:
        return pkgutil.resolve_name(worker)(device, index)
    opening = threading.Thread(target=pkgutil.resolve_name(opener), args=[index], daemon=True)
    opening.start()
    worker_class = pkgutil.resolve_name(worker)
    pkgutil.resolve_name(device)
    opening.join()
    return worker_class(device, index)
