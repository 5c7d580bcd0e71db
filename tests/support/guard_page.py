"""Memory that ends where a read would crash."""

import ctypes
import mmap

import numpy as np


def before_an_unreadable_page(data):
    """A copy of up to a page of bytes, as an array. Its size sets its alignment."""
    memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    end = ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(end, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[mmap.PAGESIZE - len(data) : mmap.PAGESIZE]
    copy[:] = np.frombuffer(data, np.uint8)
    return copy
