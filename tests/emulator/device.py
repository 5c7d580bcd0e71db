"""The Device that is the emulator.

EMULATOR_ARCH, EMULATOR_NAME, EMULATOR_MEMORY and EMULATOR_WATCHDOG describe the GPU. If EMULATOR_SLOWDOWN
names a file, the number in it multiplies every time. With EMULATOR_WATTS there is an energy counter, and a launch
with n KiB of shared memory draws that many watts over 1 + n. EMULATOR_L2 is the cache's size, and
EMULATOR_EVENTS_NS what a pair of events adds to a time.

EMULATOR_ARCH may list several GPUs, and EMULATOR_HOST tells machines apart. Each timing first waits EMULATOR_PAUSE
seconds, and adds its GPU, process and number of variants to the file EMULATOR_LOG. EMULATOR_RIVAL is a warning to give.
With EMULATOR_NEW_MODULES, each load of a binary has variables of its own, as on a GPU. That is slower.
"""

import contextlib
import ctypes
import mmap
import os
import time
from functools import partial
from pathlib import Path

from emulator import count, glance
from emulator.compiler import open_library, runtime
from tuner.compile.arch import ARCHITECTURES, Arch
from tuner.device.interface import Conditions, Gpu, LaunchRefused, NoEnergyCounter, OutOfMemory
from tuner.device.tensor_maps import KeptMaps, encode_tiled
from tuner.errors import unknown

LIBRARY_CALL_NS = 50e6


class _Kernel(ctypes.Structure):
    _fields_ = (("functions", ctypes.c_void_p * 2), ("count", ctypes.c_int), ("sizes", ctypes.c_int * 32))


class EmulatedDevice:
    def __init__(self, index=0):
        if not 0 <= index < count():
            raise unknown("device", str(index), range(count()))
        name, capability = glance(index)
        memory, watchdog = int(os.environ.get("EMULATOR_MEMORY", 2**32)), "EMULATOR_WATCHDOG" in os.environ
        arch = ARCHITECTURES.get(f"sm_{capability}", Arch(capability, 150 << 10, 151 << 10, 2048, 32))
        l2 = int(os.environ.get("EMULATOR_L2", 16))  # So small that nothing is timed in a graph.
        uuid = f"{os.environ.get('EMULATOR_HOST', 'here')}-{index}"
        self.gpu = Gpu(name, arch, 2, memory, l2, "emulator", watchdog=watchdog, uuid=uuid)
        self._runtime = runtime()
        self._memory = {}
        self._modules = []
        self.carveouts = []  # Of each function that was asked for.
        self._kept_maps = KeptMaps(self.allocate, lambda address, data: ctypes.memmove(address, data, len(data)))
        self._loaded = []  # By handle: the kernel's address, the shared memory that it may have, and its module.
        self._joules, self._watts, self._ticked = 0, 0, time.monotonic()

    def free_memory(self):
        return self.gpu.memory_bytes - sum(map(len, self._memory.values()))

    def allocate(self, size):
        if size > self.free_memory():
            raise OutOfMemory("the GPU is out of memory")
        memory = mmap.mmap(-1, max(size, 1))
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self._memory[address] = memory
        return address

    def release(self, address):
        self._memory.pop(address).close()

    def upload(self, address, data):
        ctypes.memmove(address, data.ctypes.data, data.size)

    def download(self, address, size):
        return ctypes.string_at(address, size)

    def load(self, binary):
        opened = open_library.__wrapped__ if "EMULATOR_NEW_MODULES" in os.environ else open_library
        self._modules.append(opened(binary.image))
        return len(self._modules) - 1

    def unload(self, module):
        assert self._modules[module]
        self._modules[module] = None

    def function(self, module, symbol, shared_bytes, carveout=None):
        self.carveouts.append(carveout)
        if shared_bytes > self.gpu.arch.shared_per_block:
            raise LaunchRefused("too much shared memory")
        self._loaded.append((ctypes.addressof(_Kernel.in_dll(self._modules[module], symbol)), shared_bytes, module))
        return len(self._loaded) - 1

    def variable(self, module, symbol):
        return tuple((ctypes.c_size_t * 2).in_dll(self._modules[module], symbol))

    def tensor_map(self, tiling, address):
        return encode_tiled(ctypes.cast(self._runtime.cuTensorMapEncodeTiled, ctypes.c_void_p).value, tiling, address)

    def keep_tensor_map(self, encoded):
        return self._kept_maps.address_of(encoded)

    def parameter_sizes(self, function):
        kernel = _Kernel.from_address(self._loaded[function][0])
        return kernel.sizes[: kernel.count]

    def resident_blocks(self, function, threads, shared_bytes):
        return min(self.gpu.arch.resident_blocks(threads, 32, shared_bytes), 3)

    def launch(self, launch):
        address, allowed, module = self._loaded[launch.function]
        assert self._modules[module]
        if launch.shared_bytes > allowed:
            raise LaunchRefused("more shared memory than was opted in to")
        self._watts = float(os.environ.get("EMULATOR_WATTS", 0)) / (1 + launch.shared_bytes / 1024)
        anchor = self._modules[module].emulator_shared_anchor
        anchor.restype = ctypes.c_void_p
        self._runtime.emulator_inherit_shared(ctypes.c_void_p(anchor()))
        return self._runtime.emulator_launch(
            ctypes.c_void_p(address),
            (ctypes.c_uint * 3)(*launch.grid),
            (ctypes.c_uint * 3)(*launch.block),
            ctypes.c_size_t(launch.shared_bytes),
            (ctypes.c_char_p * len(launch.parameters))(*launch.parameters),
        )

    def time(self, calls, before_each):
        time.sleep(float(os.environ.get("EMULATOR_PAUSE", 0)))
        if path := os.environ.get("EMULATOR_LOG"):
            timed = {call if callable(call) else getattr(call[0], "function", call[0]) for call in calls}
            with Path(path).open("a") as log:
                log.write(f"{self.gpu.uuid} {os.getpid()} {len(timed)}\n")
        factor = float(Path(path).read_text()) if (path := os.environ.get("EMULATOR_SLOWDOWN")) else 1
        times = []
        for call in calls:
            for untimed in before_each:
                self.launch(untimed)
            took = sum(map(self._run, [call] if callable(call) else call))
            times.append(factor * took + float(os.environ.get("EMULATOR_EVENTS_NS", 0)))
        return times

    def _run(self, work):
        if not callable(work):
            return self.launch(work)
        work()
        return LIBRARY_CALL_NS

    def graph(self, work):
        return contextlib.nullcontext([partial(one, 1) if callable(one) else one for one in work])

    def conditions(self):
        return Conditions(1000, os.environ.get("EMULATOR_THROTTLE", ""))

    def sensors(self):
        return {"temperature": 40.0, "core_freq": 1000.0, "mem_freq": 2000.0}

    def rival(self):
        return os.environ.get("EMULATOR_RIVAL", "")

    def joules(self):
        if "EMULATOR_WATTS" not in os.environ:
            raise NoEnergyCounter("the emulator has no energy counter")
        now = time.monotonic()
        if now - self._ticked > 0.004:
            self._joules, self._ticked = self._joules + (now - self._ticked) * self._watts, now
        return self._joules

    def power_limit(self):
        return 1000
