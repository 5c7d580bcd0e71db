"""Encoding tensor maps, and keeping those that kernels take by pointer."""

import ctypes
import threading
from collections.abc import Callable
from ctypes import POINTER, c_int, c_uint32, c_uint64, c_void_p

from tuner.device.interface import LaunchRefused
from tuner.model.parameter import TENSOR_MAP_BYTES, Tiling
from tuner.model.tensor_map import MOST_AXES

_Wide = c_uint64 * MOST_AXES  # The driver wants each array even where the rank leaves it empty.
_Narrow = c_uint32 * MOST_AXES
_AXES = POINTER(c_uint64), POINTER(c_uint64), POINTER(c_uint32), POINTER(c_uint32)
_ENCODE_TILED = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_uint32, c_void_p, *_AXES, c_int, c_int, c_int, c_int)
_NO_INTERLEAVE = 0
_SLAB_BYTES = 2**16  # Room for 512 maps, so that few calls have to allocate.


def encode_tiled(function: int, tiling: Tiling, address: int) -> bytes:
    """`function` is the address of cuTensorMapEncodeTiled. cuda.bindings' wrapper does not align the map for it."""
    room = ctypes.create_string_buffer(2 * TENSOR_MAP_BYTES)
    start = ctypes.addressof(room) + -ctypes.addressof(room) % TENSOR_MAP_BYTES
    axes = _Wide(*tiling.extents), _Wide(*tiling.byte_strides), _Narrow(*tiling.box), _Narrow(*tiling.element_strides)
    modes = _NO_INTERLEAVE, tiling.swizzle, tiling.l2_promotion, tiling.oob_fill
    if status := _ENCODE_TILED(function)(start, tiling.data_type, len(tiling.extents), address, *axes, *modes):
        raise LaunchRefused(
            f"error {status} in cuTensorMapEncodeTiled, for the shape {tiling.extents[::-1]} "
            f"and the box {tiling.box[::-1]}"
        )
    return ctypes.string_at(start, TENSOR_MAP_BYTES)


class KeptMaps:
    """Tensor maps in device memory, each at an address of its own for as long as the device is open.

    The TMA unit caches a map by its address, and a kernel need not fence. So no address ever gets another map.
    """

    def __init__(self, allocate: Callable[[int], int], write: Callable[[int, bytes], None]) -> None:
        self._allocate = allocate
        self._write = write
        self._addresses = dict[bytes, int]()
        self._free = iter(range(0))
        self._lock = threading.Lock()

    def address_of(self, encoded: bytes) -> int:
        with self._lock:
            if encoded not in self._addresses:
                address = self._next_place()
                self._write(address, encoded)
                self._addresses[encoded] = address
            return self._addresses[encoded]

    def _next_place(self) -> int:
        address = next(self._free, None)
        if address is None:
            address = self._allocate(_SLAB_BYTES)
            self._free = iter(range(address + TENSOR_MAP_BYTES, address + _SLAB_BYTES, TENSOR_MAP_BYTES))
        return address
