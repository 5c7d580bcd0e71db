"""A CUDA program for the emulator, with the real watcher in it. Python stands in for the driver and for CUPTI.

watched_program.py SOURCE_FILE PYTHON, where PYTHON has `gpu`, `np`, and the source's integer constants.
"""

import ctypes
import os
import re
import shlex
import subprocess
import sys
import tempfile
from ctypes import POINTER, Structure, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

import numpy as np
from emulator.compiler import HostCompiler
from emulator.device import EmulatedDevice

from tuner.compile.cache import compile_here
from tuner.compile.program import Program
from tuner.device.interface import Launch
from tuner.locate import user_cache
from tuner.model.plan import Dim3

DRIVER = """cuFuncGetName cuFuncGetModule cuFuncGetAttribute cuFuncGetParamInfo cuCtxGetDevice cuCtxSynchronize
cuDeviceGetAttribute cuPointerGetAttributes cuMemGetAddressRange_v2 cuMemcpyDtoH_v2 cuModuleGetGlobal_v2
cuStreamIsCapturing""".split()  # noqa: SIM905
CUPTI = """cuptiSubscribe cuptiEnableCallback cuptiEnableDomain cuptiGetResultString
cuptiActivityRegisterCallbacks cuptiActivityEnable
cuptiActivityFlushAll cuptiActivityGetNextRecord cuptiActivityGetNumDroppedRecords""".split()  # noqa: SIM905
FUNCTION = ctypes.CFUNCTYPE(c_int, *[c_size_t] * 4)
DRIVER_API, RESOURCE = 1, 3  # CUPTI's domains, and then its events.
MODULE_LOADED, ALLOCATE, LAUNCH, MAP, COPY_BACK = 6, 243, 307, 551, 278
INVALID_VALUE, MULTIPLE_SUBSCRIBERS = 1, 39
MODULE = 77
FORWARDER = """int (*to_{0})(long, long, long, long);
int {0}(long a, long b, long c, long d) {{ return to_{0}(a, b, c, d); }}
"""


class Call(Structure):
    _fields_ = (("site", c_int), ("name", c_char_p), ("parameters", c_void_p), ("returned", POINTER(c_int)))


class LaunchParameters(Structure):
    _fields_ = (
        *(("function", c_size_t), ("shape", c_uint * 7), ("stream", c_void_p)),
        *(("parameters", c_void_p), ("extra", c_void_p)),
    )


def command(source, python):
    Path("kernels.cu").write_text(source)
    return shlex.join([sys.executable, "-m", "support.watched_program", "kernels.cu", python])


def put(address, kind, value):
    kind.from_address(address).value = value


def _library(soname, names):
    """Each function calls whatever its pointer has been set to."""
    path = user_cache() / f"stand-in-{len(names)}-{soname}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        code = "".join(FORWARDER.format(name) for name in names)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            options = [
                "-shared",
                "-fPIC",
                f"-Wl,-soname={soname},--default-symver",
                "-xc",
                "-",
                "-o",
                f"{folder}/built",
            ]
            subprocess.run(["gcc", *options], input=code, text=True, check=True)
            Path(folder, "built").replace(path)
    return ctypes.CDLL(str(path))


class Gpu:
    """Its kernels' symbols are kernel_0_0, kernel_0_1 and so on, in the order of the source."""

    def __init__(self, source):
        entries = tuple(re.findall(r"__global__ void (\w+)", source))
        variables = tuple(re.findall(r"^__(?:device|constant)__ \w+ (\w+)\[", source, re.MULTILINE))
        binary = compile_here(
            HostCompiler(), Program("k.cu", (("k.cu", source),), (), entries, "sm_90", False, variables)
        )
        self._variables = dict(zip(variables, binary.variables, strict=True))
        self.device = EmulatedDevice()
        self._module = self.device.load(binary)
        self._symbols = [function.symbol.encode() for function in binary.functions]
        self._functions = {
            name: self.device.function(self._module, f"kernel_0_{at}", 0) for at, name in enumerate(entries)
        }
        self.allocations, self.pinned = {}, set()
        self.in_a_graph = False
        self.on_synchronize = lambda: 0
        self._callback, self._enabled, self._kept = None, set(), []
        for soname, names in (("libcuda.so.1", DRIVER), ("libcupti.so.13", CUPTI)):
            library = _library(soname, names)
            for name in names:
                self._kept.append(FUNCTION(getattr(self, name, lambda *_: 0)))
                c_void_p.in_dll(library, f"to_{name}").value = ctypes.cast(self._kept[-1], c_void_p).value
        if watcher := os.environ.get("CUDA_INJECTION64_PATH"):
            ctypes.CDLL(watcher).InitializeInjection()
        image = ctypes.create_string_buffer(binary.image)
        module = (c_size_t * 3)(1, len(binary.image), ctypes.addressof(image))
        self._tell(RESOURCE, MODULE_LOADED, (c_size_t * 3)(0, 0, ctypes.addressof(module)))

    def _tell(self, domain, event, data):
        if (domain, event) in self._enabled or domain in self._enabled:
            self._callback(0, domain, event, ctypes.addressof(data))

    def _call(self, event, parameters, work=lambda: None, name=b""):
        call = Call(0, name, ctypes.addressof(parameters), ctypes.pointer(c_int(0)))
        self._tell(DRIVER_API, event, call)
        work()
        call.site = 1
        self._tell(DRIVER_API, event, call)

    def allocate(self, *arrays, mapped=False):
        """Their addresses. Each is an allocation, and they lie back to back."""
        address, found = self.device.allocate(sum(array.nbytes for array in arrays) + 4096), []
        for array in arrays:
            self.device.upload(address, array.view(np.uint8))
            self.allocations[address] = array.nbytes
            result = c_size_t(address)
            self._call(MAP if mapped else ALLOCATE, c_size_t(address if mapped else ctypes.addressof(result)))
            found.append(address)
            address += array.nbytes
        return found if found[1:] else found[0]

    def copy_back(self, address, dtype, count):
        copy = np.empty(count, dtype)
        given = copy.ctypes.data, address, copy.nbytes
        self._call(COPY_BACK, (c_size_t * 3)(*given), lambda: ctypes.memmove(*given), b"cuMemcpyDtoH_v2")
        return copy

    def variable(self, name):
        return self.device.variable(self._module, self._variables[name])[0]

    def launch(self, name, grid, *values, packed=False, block=32):
        """An int is an address, and any other value is NumPy's."""
        data = [(np.uint64(value) if isinstance(value, int) else value).tobytes() for value in values]
        pointers = (c_char_p * len(data))(*data)
        shape = grid, 1, 1, block, 1, 1, 0
        given = LaunchParameters(1 + self._functions[name], shape, None, ctypes.addressof(pointers))
        if packed:
            buffer = ctypes.create_string_buffer(b"".join(data))
            size = c_size_t(len(buffer) - 1)
            extra = (c_size_t * 5)(1, ctypes.addressof(buffer), 2, ctypes.addressof(size), 0)
            given.parameters, given.extra = None, ctypes.addressof(extra)
        launch = Launch(self._functions[name], Dim3(grid), Dim3(block), 0, tuple(data))
        self._call(LAUNCH, given, lambda: self.in_a_graph or self.device.launch(launch))

    def _around(self, address):
        return next(
            ((start, size) for start, size in self.allocations.items() if start <= address < start + size), None
        )

    def cuptiSubscribe(self, _, callback, *__):
        self._callback = FUNCTION(callback)
        return MULTIPLE_SUBSCRIBERS * ("CUPTI_IS_TAKEN" in os.environ)

    def cuptiGetResultString(self, _, text, *__):
        put(text, c_char_p, b"CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED")
        return 0

    def cuptiEnableCallback(self, _, __, domain, event):
        self._enabled.add((domain % 2**32, event % 2**32))
        return 0

    def cuptiEnableDomain(self, _, __, domain, ___):
        self._enabled.add(domain % 2**32)
        return 0

    def cuFuncGetName(self, name, function, *_):
        put(name, c_char_p, self._symbols[function - 1])
        return 0

    def cuFuncGetModule(self, module, *_):
        put(module, c_size_t, MODULE)
        return 0

    def cuFuncGetAttribute(self, value, attribute, *_):
        put(value, c_int, {4: 32, 9: -1}.get(attribute % 2**32, 0))  # Its registers, and no carveout.
        return 0

    def cuFuncGetParamInfo(self, function, index, offset, size):
        sizes = self.device.parameter_sizes(function - 1)
        if index >= len(sizes):
            return INVALID_VALUE
        put(offset, c_size_t, sum(sizes[:index]))
        put(size, c_size_t, sizes[index])
        return 0

    def cuDeviceGetAttribute(self, value, attribute, *_):
        put(value, c_int, 9 * (attribute % 2**32 == 75))  # It is sm_90.
        return 0

    def cuCtxSynchronize(self, *_):
        return self.on_synchronize()

    def cuStreamIsCapturing(self, _, status, *__):
        put(status, c_int, self.in_a_graph)
        return 0

    def cuPointerGetAttributes(self, _, __, results, address):
        if around := self._around(address):
            put(c_size_t.from_address(results).value, c_int, 1 if around[0] in self.pinned else 2)
        return 0

    def cuMemGetAddressRange_v2(self, start, size, address, _):
        for place, value in zip((start, size), self._around(address), strict=True):
            put(place, c_size_t, value)
        return 0

    def cuMemcpyDtoH_v2(self, to, source, size, _):
        ctypes.memmove(to, source, size)
        return 0

    def cuModuleGetGlobal_v2(self, start, size, _, name):
        found = self.device.variable(self._module, ctypes.string_at(name).decode())
        for place, value in zip((start, size), found, strict=True):
            put(place, c_size_t, value)
        return 0


if __name__ == "__main__":
    text = Path(sys.argv[1]).read_text()
    constants = {name: int(value) for name, value in re.findall(r"^const int (\w+) = (\d+);", text, re.MULTILINE)}
    exec(sys.argv[2], {"gpu": Gpu(text), "np": np, "os": os, "sys": sys, **constants})
