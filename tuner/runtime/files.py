"""The two ends of `tuner run`. An output file appears whole or not at all."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from tuner.atomic_file import atomic_write
from tuner.errors import BadInput, TunerError, os_errors_as

STANDARD = "-"


class Source:
    """The file or pipe that input is read from."""

    def __init__(self, name: str, descriptor: int) -> None:
        self._name, self._descriptor, self.status = name, descriptor, os.fstat(descriptor)
        regular = stat.S_ISREG(self.status.st_mode)
        self.size = self.status.st_size - os.lseek(descriptor, 0, os.SEEK_CUR) if regular else None

    def read(self, buffer: memoryview) -> int:
        filled = 0
        with os_errors_as(TunerError, f"Cannot read {self._name}"):
            while filled < len(buffer) and (count := os.readv(self._descriptor, [buffer[filled:]])):
                filled += count
        return filled


@contextmanager
def open_source(name: str) -> Iterator[Source]:
    if name == STANDARD:
        yield Source("the standard input", 0)
        return
    with os_errors_as(BadInput, f"Cannot read {name}"):
        file = Path(name).open("rb", buffering=0)  # noqa: SIM115  (closed below)
    with file:
        yield Source(name, file.fileno())


def _write(name: str, descriptor: int, data: memoryview) -> None:
    with _writing(name):
        while data:
            data = data[os.write(descriptor, data) :]


def _writing(name: str) -> AbstractContextManager[None]:
    return os_errors_as(TunerError, f"Cannot write {name}")


@contextmanager
def open_sink(name: str, force: bool, source: Source) -> Iterator[Callable[[memoryview], None]]:
    """The function that writes there. A pipe or a device is written as it goes, so it cannot be whole or nothing."""
    status = None
    with os_errors_as(BadInput, f"Cannot write {name}"), suppress(FileNotFoundError):
        status = os.fstat(1) if name == STANDARD else Path(name).stat()
    if name.endswith("/") or (status and stat.S_ISDIR(status.st_mode)):
        raise BadInput(f"{name} is a folder. Name the file to write.")
    holds_data = status is not None and (stat.S_ISREG(status.st_mode) or stat.S_ISBLK(status.st_mode))
    if holds_data and name != STANDARD and not force:
        raise BadInput(f"{name} exists. Give --force to replace it.")
    if status is None or (stat.S_ISREG(status.st_mode) and name != STANDARD):
        with _replacing(name, force, source) as descriptor:
            yield partial(_write, name, descriptor)
    elif holds_data and os.path.samestat(status, source.status):
        raise BadInput(
            "The output would be written into the input as it is read. Name another, or a plain file with --force."
        )
    elif name == STANDARD:
        if os.isatty(1):
            raise BadInput("The output is binary, and the standard output is a terminal. Redirect it, or name a file.")
        yield partial(_write, "the standard output", 1)
    else:
        with _writing(name):
            file = Path(name).open("wb", buffering=0)  # noqa: SIM115  (closed below)
        with file:
            yield partial(_write, name, file.fileno())


@contextmanager
def _replacing(name: str, force: bool, source: Source) -> Iterator[int]:
    with ExitStack() as stack:
        with _writing(name):
            atomic = stack.enter_context(atomic_write(Path(name).resolve(), [source.status]))
        yield atomic.descriptor
        with _writing(name):
            os.fsync(atomic.descriptor)
            atomic.publish(replace=force)
