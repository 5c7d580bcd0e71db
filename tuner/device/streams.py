"""A real GPU inside the caller's own process: its primary context, its streams, and pinned memory."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import accumulate

from cuda.bindings import driver

from tuner.device.cuda import CudaDevice, call
from tuner.device.interface import ALREADY_CURRENT, Launch, Start

_ORDINAL = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL


class CudaStreams(CudaDevice):
    """The StreamDevice that is a real GPU."""

    def __init__(self, index: int) -> None:
        super().__init__(index, borrowed=True)
        self._handle = int(self._context)

    def current(self) -> AbstractContextManager[None]:
        return ALREADY_CURRENT if int(driver.cuCtxGetCurrent()[1] or 0) == self._handle else self._pushed()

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

    def keep_tensor_map(self, encoded: bytes) -> int:
        with self.beside_a_capture():
            return super().keep_tensor_map(encoded)

    def prepare(self, launch: Launch) -> Start:
        *offsets, size = accumulate(map(len, launch.parameters), initial=0)
        values = (ctypes.c_ubyte * max(size, 1))()  # A kernel may have no parameters, and no view of nothing is cast.
        lock = threading.Lock()
        pointers = (ctypes.c_void_p * len(offsets))(*(ctypes.addressof(values) + offset for offset in offsets))
        view = memoryview(values).cast("B")[:size]
        launcher = self._launcher(launch, ctypes.addressof(pointers))
        blank = bytes(size)

        def start(parameters: bytes, stream: int, _kept_alive: object = pointers) -> None:
            with lock:  # The driver has copied the values when it returns.
                view[:] = parameters
                try:
                    launcher(stream)
                finally:
                    view[:] = blank  # One may be a key.

        return start

    def is_capturing(self, stream: int) -> bool:
        error, status = driver.cuStreamIsCapturing(stream)  # The default stream refuses while one that it waits for is.
        return bool(error == driver.CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT or status)

    @contextmanager
    def beside_a_capture(self) -> Iterator[None]:
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        before = call(driver.cuThreadExchangeStreamCaptureMode, relaxed)
        try:
            yield
        finally:
            call(driver.cuThreadExchangeStreamCaptureMode, before)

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
