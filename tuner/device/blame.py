"""Running a variant in the worker, so that whatever goes wrong becomes its Failure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tuner.compile.program import Binary
from tuner.device.checks import Checker
from tuner.device.device_case import DeviceCase, check_untouched
from tuner.device.interface import Device, DeviceError, LaunchRefused, OutOfMemory
from tuner.device.loaded import LoadedVariant
from tuner.device.replies import Failure
from tuner.model.kernel import Kernel
from tuner.model.space import Variant
from tuner.model.status import Status


@contextmanager
def loading(device: Device, kernel: Kernel, variant: Variant, binary: Binary) -> Iterator[LoadedVariant]:
    loaded = LoadedVariant(device, kernel, variant, binary)
    try:
        if 0 in loaded.resident_blocks:
            raise Failure(Status.UNFIT, f"with {binary.registers} registers a thread, no block fits an SM")
        yield loaded
    except (Failure, LaunchRefused):  # After any other error the context is lost, and the module with it.
        loaded.unload()
        raise
    loaded.unload()


@contextmanager
def blaming(checker: Checker, cases: Sequence[DeviceCase]) -> Iterator[None]:
    """Blames the variant for driver errors, and for any change to what `cases` only let it read."""
    try:
        try:
            yield
        except Failure:
            check_untouched(checker, cases)
            raise
        check_untouched(checker, cases)
    except LaunchRefused as error:
        raise Failure(Status.UNFIT, f"the driver refused the launch: {error}") from error
    except OutOfMemory as error:
        raise Failure(Status.OUT_OF_MEMORY, str(error)) from error
    except DeviceError as error:
        raise Failure(Status.TIMEOUT if "TIMEOUT" in str(error) else Status.CRASH, str(error)) from error
