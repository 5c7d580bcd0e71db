"""The Device that is a real GPU, through the CUDA driver API."""

import ctypes
import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, NoReturn

from cuda.bindings import driver

from tuner.compile.arch import CU12_REMEDY, Arch
from tuner.compile.program import Binary
from tuner.device.interface import Conditions, DeviceError, Gpu, Launch, LaunchRefused, OutOfMemory, Queued, Timed
from tuner.device.nvml import Monitor
from tuner.device.tensor_maps import KeptMaps, encode_tiled
from tuner.errors import TunerError, unknown
from tuner.model.case import Bytes
from tuner.model.parameter import Tiling
from tuner.model.plan import HOPPER, PLAIN, PORTABLE_CLUSTER

_REMEDIES = {
    "CUDA_ERROR_NO_DEVICE": "Check CUDA_VISIBLE_DEVICES; in a container, pass --gpus.",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "The driver was updated while in use; reboot.",
    "CUDA_ERROR_STUB_LIBRARY": "Take the toolkit's stubs folder off LD_LIBRARY_PATH.",
}
_REFUSALS = (
    "CUDA_ERROR_INVALID_VALUE",
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
    "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE",
    "CUDA_ERROR_INVALID_CLUSTER_SIZE",
)
_WITH_TENSOR_MAPS = 12000  # The version of CUDA whose cuTensorMapEncodeTiled is asked for.
_MOST_PARAMETERS = 4096  # Only bounds the loop. The driver refuses the first index past the last.


def call(function: Any, *arguments: object, refusable: bool = False) -> Any:
    status, *values = function(*arguments)
    if not status:
        return values[0] if values else None
    _fail(status, function.__name__, refusable)


def _fail(status: Any, function: str, refusable: bool) -> NoReturn:
    message = f"{status.name} in {function}"
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise OutOfMemory(f"the GPU is out of memory ({message})")
    raise LaunchRefused(message) if refusable and status.name in _REFUSALS else DeviceError(message)


def start_driver() -> int:
    """Returns the number of devices."""
    try:
        (status,) = driver.cuInit(0)
        cause = status.name
    except (RuntimeError, OSError) as error:
        cause = str(error).partition("\n")[0]
    if cause != "CUDA_SUCCESS":
        remedy = _REMEDIES.get(cause, "Check that nvidia-smi works, and reinstall the driver if not.")
        raise TunerError(f"The NVIDIA driver is installed but does not start: {cause}. {remedy}")
    return int(call(driver.cuDeviceGetCount))


def device_uuid(device: object) -> str:
    """In CUDA 12's bindings, the plain name is the old entry point, which gives every MIG slice its card's."""
    ask = getattr(driver, "cuDeviceGetUuid_v2", None) or driver.cuDeviceGetUuid
    return str(uuid.UUID(bytes=bytes(call(ask, device).bytes)))


def _configuration(launch: Launch, capability: int) -> Any:
    attributes = []

    def attribute(name: str) -> Any:
        attributes.append(driver.CUlaunchAttribute())
        attributes[-1].id = getattr(driver.CUlaunchAttributeID, f"CU_LAUNCH_ATTRIBUTE_{name}")
        return attributes[-1].value

    if launch.attributes.cooperative:
        attribute("COOPERATIVE").cooperative = 1
    if launch.attributes.cluster:
        extents = attribute("CLUSTER_DIMENSION").clusterDim
        extents.x, extents.y, extents.z = launch.attributes.cluster
    if launch.attributes.starts_early and capability >= HOPPER:
        attribute("PROGRAMMATIC_STREAM_SERIALIZATION").programmaticStreamSerializationAllowed = 1
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
    config.sharedMemBytes = launch.shared_bytes
    config.attrs, config.numAttrs = attributes, len(attributes)
    return config


class CudaDevice:
    """One GPU's primary context, with all work on its default stream."""

    def __init__(self, index: int, borrowed: bool = False) -> None:
        """A `borrowed` device leaves the thread's context alone, and starts no NVML until that is needed."""
        count = start_driver()
        if not 0 <= index < count:
            raise unknown("device", str(index), range(count))
        self._device = call(driver.cuDeviceGet, index)
        self._context = call(driver.cuDevicePrimaryCtxRetain, self._device)
        if not borrowed:
            call(driver.cuCtxSetCurrent, self._context)
        self._uuid = device_uuid(self._device)
        self._version = int(call(driver.cuDriverGetVersion))
        self._functions: dict[int, Any] = {}  # The bindings take their own objects faster than integers.
        self._events: list[Any] = []
        self._stream = driver.CUstream(0)
        self._kept_maps = KeptMaps(self.allocate, self._write_now)
        self.gpu = self._describe("" if borrowed else self._monitor.driver_version)

    @cached_property
    def _monitor(self) -> Monitor:
        return Monitor(self._uuid)

    def _describe(self, release: str) -> Gpu:
        def attribute(name: str) -> int:
            key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(call(driver.cuDeviceGetAttribute, key, self._device))

        name = call(driver.cuDeviceGetName, 256, self._device).partition(b"\0")[0].decode(errors="replace").strip()
        cuda = f"CUDA {self._version // 1000}.{self._version % 1000 // 10}"
        return Gpu(
            name=name,
            arch=Arch(
                capability=10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
                shared_per_block=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
                shared_per_sm=attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
                threads_per_sm=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
                blocks_per_sm=attribute("MAX_BLOCKS_PER_MULTIPROCESSOR"),
            ),
            sm_count=attribute("MULTIPROCESSOR_COUNT"),
            memory_bytes=int(call(driver.cuDeviceTotalMem, self._device)),
            l2_bytes=attribute("L2_CACHE_SIZE"),
            driver=f"{release} ({cuda})" if release else cuda,
            mig=name.partition(" MIG ")[2],
            watchdog=bool(attribute("KERNEL_EXEC_TIMEOUT")),
            exclusive=bool(attribute("COMPUTE_MODE")),
            uuid=self._uuid,
            bus=f"{attribute('PCI_DOMAIN_ID'):04X}:{attribute('PCI_BUS_ID'):02X}:{attribute('PCI_DEVICE_ID'):02X}.0",
        )

    def free_memory(self) -> int:
        return int(call(driver.cuMemGetInfo))

    def allocate(self, size: int) -> int:
        return int(call(driver.cuMemAlloc, max(size, 1)))  # The driver refuses 0.

    def release(self, address: int) -> None:
        call(driver.cuMemFree, address)

    def upload(self, address: int, data: Bytes) -> None:
        if data.size:
            call(driver.cuMemcpyHtoD, address, data.ctypes.data, data.size)

    def download(self, address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        call(driver.cuMemcpyDtoH, ctypes.addressof(buffer), address, size)
        return buffer.raw

    def load(self, binary: Binary) -> int:
        image = ctypes.create_string_buffer(binary.image)
        try:
            return int(call(driver.cuModuleLoadData, ctypes.addressof(image)))
        except DeviceError as error:
            if "INVALID_IMAGE" in str(error) or "NO_BINARY_FOR_GPU" in str(error):
                remedy = CU12_REMEDY if self._version < 13000 else "Update the driver."
                raise TunerError(
                    f"Driver {self.gpu.driver} cannot load this NVRTC's code ({error}). {remedy}"
                ) from error
            raise

    def unload(self, module: int) -> None:
        call(driver.cuModuleUnload, driver.CUmodule(module))

    def function(self, module: int, symbol: str, shared_bytes: int, carveout: int | None = None) -> int:
        function = call(driver.cuModuleGetFunction, driver.CUmodule(module), symbol.encode())
        opt_in = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call(driver.cuFuncSetAttribute, function, opt_in, shared_bytes, refusable=True)
        if carveout is not None:
            preference = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
            call(driver.cuFuncSetAttribute, function, preference, carveout, refusable=True)
        self._functions[int(function)] = function
        return int(function)

    def variable(self, module: int, symbol: str) -> tuple[int, int]:
        status, address, size = driver.cuModuleGetGlobal(driver.CUmodule(module), symbol.encode())
        if status:
            raise DeviceError(f"{status.name} in cuModuleGetGlobal, for {symbol}")
        return int(address), int(size)

    def tensor_map(self, tiling: Tiling, address: int) -> bytes:
        return encode_tiled(self._encode_tiled, tiling, address)

    @cached_property
    def _encode_tiled(self) -> int:
        function = call(driver.cuGetProcAddress, b"cuTensorMapEncodeTiled", _WITH_TENSOR_MAPS, 0)
        if not function:
            raise TunerError(f"Driver {self.gpu.driver} has no tensor maps. Update it.")
        return int(function)

    def keep_tensor_map(self, encoded: bytes) -> int:
        return self._kept_maps.address_of(encoded)

    def _write_now(self, address: int, data: bytes) -> None:
        """Work on any stream may then read it, and none has been waited for."""
        source = ctypes.create_string_buffer(data, len(data))
        call(driver.cuMemcpyHtoDAsync, address, ctypes.addressof(source), len(data), self._side_stream)
        call(driver.cuStreamSynchronize, self._side_stream)

    @cached_property
    def _side_stream(self) -> Any:
        return call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)

    def parameter_sizes(self, function: int) -> list[int] | None:
        if self._version < 12040:
            return None
        sizes: list[int] = []
        for index in range(_MOST_PARAMETERS):
            status, _, size = driver.cuFuncGetParamInfo(self._functions[function], index)
            if status != driver.CUresult.CUDA_SUCCESS:
                break
            sizes.append(int(size))
        return sizes

    def resident_blocks(self, function: int, threads: int, shared_bytes: int) -> int:
        query = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor
        return int(call(query, self._functions[function], threads, shared_bytes, refusable=True))

    def launch(self, launch: Launch) -> None:
        self._launch_on(self._stream, launch)

    def _launch_on(self, stream: object, launch: Launch) -> None:
        pointers = (ctypes.c_char_p * len(launch.parameters))(*launch.parameters)
        self._launcher(launch, ctypes.addressof(pointers))(stream)

    def _launcher(self, launch: Launch, pointers: int) -> Callable[[object], object]:
        """A function of the stream. `pointers` is the address of an array of the parameters' addresses."""
        if 0 in launch.grid:
            return lambda stream: None
        if min(launch.grid) < 0 or max(launch.grid) >= 2**31:
            raise LaunchRefused(f"a grid of {launch.grid} blocks is out of range")
        function = self._functions[launch.function]
        if launch.attributes == PLAIN:
            start = partial(driver.cuLaunchKernel, function, *launch.grid, *launch.block, launch.shared_bytes)
            return lambda stream: (status := start(stream, pointers, 0)[0]) and _fail(status, "cuLaunchKernel", True)
        if math.prod(launch.attributes.cluster or ()) > PORTABLE_CLUSTER:
            larger = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
            call(driver.cuFuncSetAttribute, function, larger, 1, refusable=True)
        config = _configuration(launch, self.gpu.arch.capability)

        def start_with_attributes(stream: object) -> None:
            config.hStream = stream
            call(driver.cuLaunchKernelEx, config, function, pointers, 0, refusable=True)

        return start_with_attributes

    def time(self, calls: Sequence[Timed], before_each: Sequence[Launch]) -> list[float]:
        while len(self._events) < 2 * len(calls):
            self._events.append(call(driver.cuEventCreate, 0))
        pairs = [self._events[2 * index : 2 * index + 2] for index in range(len(calls))]
        for timed, (start, stop) in zip(calls, pairs, strict=True):
            for untimed in before_each:
                self.launch(untimed)
            call(driver.cuEventRecord, start, self._stream)
            if callable(timed):
                timed()
            else:
                for launch in timed:
                    self.launch(launch)
            call(driver.cuEventRecord, stop, self._stream)
        call(driver.cuStreamSynchronize, self._stream)
        return [1e6 * call(driver.cuEventElapsedTime, start, stop) for start, stop in pairs]

    @contextmanager
    def graph(self, work: Sequence[Queued]) -> Iterator[Timed]:
        """A function in `work` first runs once outside the graph, so that its library has memory for that stream."""
        stream = self._capturing_stream
        for function in {one: None for one in work if callable(one)}:
            function(int(stream))
        call(driver.cuStreamSynchronize, stream)
        call(driver.cuStreamBeginCapture, stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        with ExitStack() as stack:
            try:
                for one in work:
                    if callable(one):
                        one(int(stream))
                    else:
                        self._launch_on(stream, one)
            finally:
                status, graph = driver.cuStreamEndCapture(stream)
            if status:
                _fail(status, "cuStreamEndCapture", refusable=False)
            stack.callback(driver.cuGraphDestroy, graph)
            runnable = call(driver.cuGraphInstantiate, graph, 0)
            stack.callback(driver.cuGraphExecDestroy, runnable)
            call(driver.cuGraphUpload, runnable, self._stream)
            yield partial(call, driver.cuGraphLaunch, runnable, self._stream)

    @cached_property
    def _capturing_stream(self) -> Any:
        """The default stream cannot be captured."""
        return call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_DEFAULT)

    def conditions(self) -> Conditions:
        return self._monitor.conditions()

    def sensors(self) -> dict[str, float]:
        return self._monitor.sensors()

    def rival(self) -> str:
        return self._monitor.rival()

    def joules(self) -> float:
        return self._monitor.joules()

    def power_limit(self) -> float | None:
        return self._monitor.power_limit()
