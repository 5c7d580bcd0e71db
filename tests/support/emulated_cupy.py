"""A stand-in for CuPy whose arrays `load`'s functions take for device memory, which on the emulator is the host's."""

import contextlib
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

STALE = 0xA5


class DeviceArray(np.ndarray):
    device = contextlib.nullcontext()
    data = property(lambda self: SimpleNamespace(ptr=self.ctypes.data, device_id=0))


@pytest.fixture
def cupy(monkeypatch, emulated):
    """As from a memory pool, what `empty` gives still holds earlier data."""

    def empty(shape, dtype=float):
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8)[:] = STALE
        return array.view(DeviceArray)

    def on_device(make):
        return lambda *arguments, **options: make(*arguments, **options).view(DeviceArray)

    module = ModuleType("cupy")
    module.ndarray = DeviceArray
    module.empty = empty
    for name in ("array", "zeros"):
        setattr(module, name, on_device(getattr(np, name)))
    module.cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=0))
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module


def finish(function):
    """Runs what its calls have queued on the default stream."""
    function.launcher.device.wait(1)
