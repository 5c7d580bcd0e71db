"""The Device that is the emulator.

EMULATOR_ARCH, EMULATOR_NAME, EMULATOR_MEMORY and EMULATOR_WATCHDOG describe the GPU. If EMULATOR_SLOWDOWN
names a file, the number in it multiplies every time.
"""

import ctypes
import mmap
import os
from pathlib import Path

from emulator import glance
from emulator.compiler import open_library, runtime
from tuner.device.interface import Conditions, Gpu, LaunchRefused, OutOfMemory
from tuner.errors import unknown
from tuner.jit.arch import parse_arch


class _Kernel(ctypes.Structure):
    _fields_ = (("functions", ctypes.c_void_p * 2), ("count", ctypes.c_int), ("sizes", ctypes.c_int * 32))


class EmulatedDevice:
    def __init__(self, index=0):
        if index != 0:
            raise unknown("device", str(index), [0])
        name, capability = glance(index)
        memory, watchdog = int(os.environ.get("EMULATOR_MEMORY", 2**32)), "EMULATOR_WATCHDOG" in os.environ
        self.gpu = Gpu(name, parse_arch(str(capability)), 2, memory, 4096, "emulator", watchdog=watchdog)
        self._runtime = runtime()
        self._memory = {}
        self._shared_allowed = {}

    def free_memory(self):
        return self.gpu.memory_bytes - sum(map(len, self._memory.values()))

    def allocate(self, size):
        if size > self.free_memory():
            raise OutOfMemory("the GPU is out of memory")
        memory = mmap.mmap(-1, size)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self._memory[address] = memory
        return address

    def release(self, address):
        self._memory.pop(address).close()

    def upload(self, address, data):
        ctypes.memmove(address, data.ctypes.data, data.size)

    def download(self, address, size):
        return ctypes.string_at(address, size)

    def load(self, binary, shared_bytes):
        if shared_bytes > self.gpu.arch.shared_per_block:
            raise LaunchRefused("too much shared memory")
        function = ctypes.addressof(_Kernel.in_dll(open_library(binary.image), binary.symbol))
        self._shared_allowed[function] = shared_bytes
        return function

    def unload(self, function):
        assert function in self._shared_allowed

    def parameter_sizes(self, function):
        kernel = _Kernel.from_address(function)
        return kernel.sizes[: kernel.count]

    def resident_blocks(self, function, threads, shared_bytes):
        return min(self.gpu.arch.resident_blocks(threads, 32, shared_bytes), 3)

    def launch(self, launch):
        if launch.shared_bytes > self._shared_allowed[launch.function]:
            raise LaunchRefused("more shared memory than was opted in to")
        return self._runtime.emulator_launch(
            ctypes.c_void_p(launch.function),
            (ctypes.c_uint * 3)(*launch.grid),
            (ctypes.c_uint * 3)(*launch.block),
            ctypes.c_size_t(launch.shared_bytes),
            (ctypes.c_char_p * len(launch.parameters))(*launch.parameters),
        )

    def time(self, launches, before_each):
        factor = float(Path(path).read_text()) if (path := os.environ.get("EMULATOR_SLOWDOWN")) else 1
        return [factor * [*map(self.launch, before_each), self.launch(launch)][-1] for launch in launches]

    def conditions(self):
        return Conditions(1000)
