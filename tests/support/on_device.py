"""Device arrays for the emulator, with no array library."""

import ctypes


class OnDevice:
    """An array in the emulator's memory, by the CUDA array interface."""

    def __init__(self, function, data, offset=0, **interface):
        self.device, self.size = function.launcher.device, len(data)
        self.address = self.device.allocate(len(data) + offset) + offset
        ctypes.memmove(self.address, data, len(data))
        base = {"shape": (len(data),), "typestr": "|u1", "data": (self.address, False), "version": 3}
        self.__cuda_array_interface__ = base | interface

    def read(self):
        return ctypes.string_at(self.address, self.size)
