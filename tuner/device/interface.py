"""What the rest of the package needs from a GPU. The CUDA driver and the tests' emulator both provide it."""

import os
import pkgutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tuner.compile.arch import Arch
from tuner.compile.program import Binary
from tuner.errors import TunerError
from tuner.model.parameter import Tiling
from tuner.model.plan import PLAIN, Attributes, Dim3

if TYPE_CHECKING:
    from tuner.model.case import Bytes


class DeviceError(TunerError):
    """A driver call failed. The context may be unusable."""


class OutOfMemory(DeviceError):
    """An allocation on the GPU failed."""


class LaunchRefused(DeviceError):
    """The driver will not start this launch. The context is unharmed."""


class NoEnergyCounter(TunerError):
    """The message says why."""


@dataclass(frozen=True)
class Gpu:
    """What a GPU is, as far as that decides what fits it and which results are its own."""

    name: str
    arch: Arch
    sm_count: int
    memory_bytes: int
    l2_bytes: int
    driver: str
    mig: str = ""  # The slice's profile, such as 3g.40gb.
    watchdog: bool = False  # The display driver kills long launches.
    exclusive: bool = False  # Only one process at a time may use it.
    uuid: str = ""
    bus: str = ""  # Its PCI address.


@dataclass(frozen=True)
class Conditions:
    """The state of the GPU around a timing."""

    clock_mhz: int | None = None
    throttle: str = ""
    rival: str = ""  # What another process was doing to the GPU.


class Launch(NamedTuple):
    """All that the driver is given to start one function."""

    function: int
    grid: Dim3
    block: Dim3
    shared_bytes: int
    parameters: tuple[bytes, ...]
    attributes: Attributes = PLAIN


Call = Sequence[Launch]  # The launches of one call of a variant, in order.
Start = Callable[[bytes, int], None]  # It takes a launch's parameters, back to back, and a stream.
Timed = Call | Callable[[], object]  # Or a function that queues work on the default stream itself.
Queued = Launch | Callable[[int], object]  # Or a function that queues work on the stream that it is given.


class Device(Protocol):
    """A GPU that the tuner has to itself."""

    gpu: Gpu

    def free_memory(self) -> int: ...

    def allocate(self, size: int) -> int: ...

    def release(self, address: int) -> None: ...

    def upload(self, address: int, data: "Bytes") -> None: ...

    def download(self, address: int, size: int) -> bytes:
        """Waits for all launches first."""

    def load(self, binary: Binary) -> int:
        """A handle to the module."""

    def unload(self, module: int) -> None: ...

    def function(self, module: int, symbol: str, shared_bytes: int, carveout: int | None = None) -> int:
        """A handle to one of its functions, which is allowed this much dynamic shared memory.

        `carveout` is the percent of the L1 that it prefers to have as shared memory.
        """

    def variable(self, module: int, symbol: str) -> tuple[int, int]:
        """The address and size of one of its variables."""

    def tensor_map(self, tiling: Tiling, address: int) -> bytes:
        """Of the tensor at that address. It raises LaunchRefused if there can be none."""

    def keep_tensor_map(self, encoded: bytes) -> int:
        """The address of a copy in device memory, which never changes."""

    def parameter_sizes(self, function: int) -> list[int] | None:
        """None where the driver cannot tell."""

    def resident_blocks(self, function: int, threads: int, shared_bytes: int) -> int: ...

    def launch(self, launch: Launch) -> None: ...

    def time(self, calls: Sequence[Timed], before_each: Sequence[Launch]) -> list[float]:
        """Nanoseconds for each call, all queued back to back. `before_each` is not timed."""

    def graph(self, work: Sequence[Queued]) -> AbstractContextManager[Timed]:
        """The work, in order, captured as one CUDA graph."""

    def conditions(self) -> Conditions: ...

    def sensors(self) -> dict[str, float]:
        """Those that it has of `temperature` in degrees Celsius, and `core_freq` and `mem_freq` in MHz."""

    def rival(self) -> str:
        """A warning, if the GPU stays busy while this process launches nothing. It may take a second to tell."""

    def joules(self) -> float:
        """The whole card's energy so far, or NoEnergyCounter. Safe from another thread."""

    def power_limit(self) -> float | None:
        """In watts."""


ALREADY_CURRENT = nullcontext()  # What `current` gives if it has nothing to do. A warm call need not even enter it.


class StreamDevice(Device, Protocol):
    """A device shared with its caller. Streams are the driver's handles, and work on them is asynchronous."""

    def current(self) -> AbstractContextManager[None]:
        """Every other method must be called inside it."""

    def device_of(self, address: int) -> int | None: ...

    def pin(self, size: int) -> int:
        """New page-locked host memory."""

    def unpin(self, address: int) -> None: ...

    def new_stream(self) -> int: ...

    def drop_stream(self, stream: int) -> None: ...

    def borrow(self, size: int, stream: int) -> int:
        """Device memory from the stream's pool, for the work that follows on it."""

    def give_back(self, address: int, stream: int) -> None: ...

    def prepare(self, launch: Launch) -> Start:
        """For launches that differ from this one only in their parameters' values. Safe from several threads."""

    def is_capturing(self, stream: int) -> bool:
        """Whether its work goes into a CUDA graph."""

    def beside_a_capture(self) -> AbstractContextManager[None]:
        """Inside it, modules can be loaded while a graph is being captured."""

    def copy(self, to: int, source: int, size: int, stream: int) -> None:
        """Either may be host or device memory."""

    def fill(self, address: int, byte: int, size: int, stream: int) -> None: ...

    def follow(self, stream: int, earlier: int) -> None:
        """Later work on `stream` waits for all that is on `earlier` now."""

    def wait(self, stream: int) -> None: ...


@dataclass(frozen=True)
class Backend:
    """Names, as "module:name", so that each is imported only in the process that uses it."""

    compiler: str  # A Compiler class.
    device: str  # A Device class, built from a device index.
    present: str  # A function: is there a driver at all, working or not?
    glance: str  # A function: the name and architecture of a device, or None if only opening it can tell.
    streams: str = ""  # A StreamDevice class, built from a device index.
    count: str = ""  # A function: the number of devices. It starts the driver.
    opener: str = ""  # A function of a device index that is quick to import. It does the slow part of opening one.
    has_real_clock: bool = True  # With a made-up one, there are no ceilings to measure.

    def worker(self, worker_class: str, index: int) -> tuple[str, str, str, str, int]:
        """The target and the arguments for a Worker whose class is built from a Device class and an index."""
        return "tuner.device.early_start:build_worker", worker_class, self.opener, self.device, index

    def count_devices(self) -> int:
        return int(pkgutil.resolve_name(self.count)()) if self.driver_present() else 0

    def driver_present(self) -> bool:
        return bool(pkgutil.resolve_name(self.present)())


CUDA = Backend(
    compiler="tuner.compile.compiler:CudaCompiler",
    device="tuner.device.cuda:CudaDevice",
    present="tuner.device.nvml:driver_present",
    glance="tuner.device.nvml:glance",
    streams="tuner.device.streams:CudaStreams",
    count="tuner.device.cuda:start_driver",
    opener="tuner.device.early_start:open_context",
)


def current_backend() -> Backend:
    """CUDA, unless TUNER_BACKEND names another Backend."""
    name = os.environ.get("TUNER_BACKEND")
    backend: Backend = pkgutil.resolve_name(name) if name else CUDA
    return backend
