"""As much of CuPy as the tuner uses, over the emulator's memory, which is the host's."""

import contextlib
import ctypes
from types import SimpleNamespace

import numpy as np

__version__ = "0.1"
cuda = SimpleNamespace(ExternalStream=contextlib.nullcontext)


class ndarray(np.ndarray):
    def get(self):
        return np.array(self)


def asarray(value):
    if interface := getattr(value, "__cuda_array_interface__", None):
        value = np.frombuffer((ctypes.c_ubyte * interface["shape"][0]).from_address(interface["data"][0]), np.uint8)
    return value.view(ndarray)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None)
