"""A real GPU inside the caller's own process: its primary context, its streams, and pinned memory."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from cuda.bindings import driver

from tuner.device.cuda import CudaDevice, call
from tuner.device.interface import Launch

_ORDINAL = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
_ALREADY = nullcontext()


class CudaStreams(CudaDevice):
    """The StreamDevice that is a real GPU."""

    def __init__(self, index: int) -> None:
        super().__init__(index, borrowed=True)
        self._handle = int(self._context)

    def current(self) -> AbstractContextManager[None]:
        return _ALREADY if int(driver.cuCtxGetCurrent()[1] or 0) == self._handle else self._pushed()

    @contextmanager
    def _pushed(self) -> Iterator[None]:
        call(driver.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            call(driver.cuCtxPopCurrent)

    def device_of(self, address: int) -> int | None:
        status, ordinal = driver.cuPointerGetAttribute(_ORDINAL, address)
        return int(ordinal) if status == driver.CUresult.CUDA_SUCCESS else None

    def pin(self, size: int) -> int:
        return int(call(driver.cuMemAllocHost, max(size, 1)))  # As in `allocate`.

    def unpin(self, address: int) -> None:
        call(driver.cuMemFreeHost, address)

    def new_stream(self) -> int:
        return int(call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value))

    def drop_stream(self, stream: int) -> None:
        call(driver.cuStreamDestroy, stream)

    def borrow(self, size: int, stream: int) -> int:
        return int(call(driver.cuMemAllocAsync, size, stream))

    def give_back(self, address: int, stream: int) -> None:
        call(driver.cuMemFreeAsync, address, stream)

    def enqueue(self, launch: Launch, stream: int) -> None:
        self._launch_on(launch, stream)

    def copy(self, to: int, source: int, size: int, stream: int) -> None:
        if size:
            call(driver.cuMemcpyAsync, to, source, size, stream)

    def fill(self, address: int, byte: int, size: int, stream: int) -> None:
        if size:
            call(driver.cuMemsetD8Async, address, byte, size, stream)

    def follow(self, stream: int, earlier: int) -> None:
        event = call(driver.cuEventCreate, driver.CUevent_flags.CU_EVENT_DISABLE_TIMING.value)
        try:
            call(driver.cuEventRecord, event, earlier)
            call(driver.cuStreamWaitEvent, stream, event, 0)
        finally:
            call(driver.cuEventDestroy, event)

    def wait(self, stream: int) -> None:
        call(driver.cuStreamSynchronize, stream)
