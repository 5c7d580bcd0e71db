"""Launches at which a watched program waits for us. watcher/capture.c is the other side."""

import contextlib
import json
import os
import selectors
import socket
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tuner.doors.program.description import Description, Unreplayable
from tuner.doors.program.records import WatchedProcess
from tuner.doors.program.running import WatchedProgram
from tuner.errors import TunerError
from tuner.model.plan import Dim3

MOST_READ = 2**24  # Bytes at once, as in capture.c.
_POLL_S = 0.05
_HOST_MEMORY = 1  # Of CUmemorytype.


class Allocation(NamedTuple):
    """Memory that the driver knows."""

    start: int
    size: int
    place: str = ""  # Where it is, unless that is the launch's GPU.

    @property
    def stop(self) -> int:
        return self.start + self.size


class _Connection:
    """To one process."""

    def __init__(self, connection: socket.socket, folder: Path) -> None:
        self.socket, self._file = connection, connection.makefile("rb")
        self.log = folder / f"{self.line().removeprefix('process ')}.log"

    def line(self) -> str:
        """Empty once the process has ended."""
        with contextlib.suppress(ConnectionError):
            return self._file.readline().decode(errors="replace").rstrip("\n")
        return ""

    def bytes(self, size: int) -> bytes:
        return self._file.read(size)

    def send(self, request: str) -> None:
        with contextlib.suppress(ConnectionError):  # The next read tells.
            self.socket.sendall(f"{request}\n".encode())

    def close(self) -> None:
        self._file.close()
        self.socket.close()


class PausedLaunch:
    """It has not been queued yet. The program goes on after `resume`."""

    def __init__(self, connection: _Connection, line: str) -> None:
        _, *numbers, self.symbol = line.split(" ", 9)
        *extents, self.shared_bytes, in_graph = map(int, numbers)
        self.grid = Dim3(*extents[:3])
        self.block = Dim3(*extents[3:])
        self.is_for_a_graph = bool(in_graph)  # It is only added to one, and does not run now.
        self._connection = connection
        self._device = 0

    @property
    def log(self) -> Path:
        """Its process's."""
        return self._connection.log

    def process(self) -> WatchedProcess:
        return WatchedProcess.read(self.log)

    def resume(self, how: Literal["skip", "ignore"]) -> None:
        """After "ignore", this process no longer waits at this kernel."""
        self._connection.send(how)

    def wait(self, seconds: float, what: str) -> None:
        """Until the GPU has done all that the process has queued, which is `what`."""
        self._connection.socket.settimeout(seconds)
        try:
            status = self._ask("wait")["status"]
        except TimeoutError as error:
            raise Unreplayable(
                f"{what} did not end within {seconds:g} s while the program stood still. It may wait for the host, "
                "another GPU or a later launch. If it is only slow, raise TUNER_TRIAL_TIMEOUT"
            ) from error
        self._connection.socket.settimeout(None)
        if status:
            raise Unreplayable(f"{what} fails in the program, with CUDA error {status}")

    def run(self) -> None:
        """Lets the driver queue it."""
        self._connection.send("record")
        if status := int(self._reply().removeprefix("launched ")):
            raise Unreplayable(f"the driver refuses its launch in the program, with CUDA error {status}")

    def describe(self) -> Description:
        described = Description.of(self._ask("describe"))
        self._device = described.device
        return described

    def allocation_at(self, address: int) -> Allocation | None:
        """After `describe`."""
        facts = self._ask(f"range {address}")
        if facts["managed"]:
            return Allocation(address, 1, "managed memory")
        if facts["type"] == _HOST_MEMORY:
            return Allocation(address, 1, "the host's memory")
        place = "" if facts["device"] == self._device else "another GPU's memory"
        return Allocation(facts["start"], facts["size"], place) if facts["size"] else None

    def variable(self, symbol: str) -> Allocation | None:
        """Of the launch's module."""
        facts = self._ask(f"variable {symbol}")
        return Allocation(facts["start"], facts["size"]) if facts["size"] else None

    def read(self, address: int, size: int) -> bytes:
        data = self._read("read", address, size)
        if data is None:
            raise Unreplayable("some of its memory cannot be read")
        return data

    def read_host(self, address: int, size: int) -> bytes | None:
        return self._read("read_host", address, size)

    def _read(self, request: str, address: int, size: int) -> bytes | None:
        if self._ask(f"{request} {address} {size}")["status"]:
            return None
        data = self._connection.bytes(size)
        if len(data) < size:
            raise _ended()
        return data

    def _ask(self, request: str) -> Any:
        self._connection.send(request)
        return json.loads(self._reply())

    def _reply(self) -> str:
        if not (line := self._connection.line()):
            raise _ended()
        return line


def _ended() -> TunerError:
    return TunerError("The program ended while its launch was being recorded.")


@contextlib.contextmanager
def listening(folder: Path) -> Iterator[socket.socket]:
    """Before the program starts. Through a descriptor of the folder, since a socket's path may have only 107 bytes."""
    with socket.socket(socket.AF_UNIX) as server:
        descriptor = os.open(folder, os.O_PATH)
        try:
            server.bind(f"/proc/self/fd/{descriptor}/socket")
        finally:
            os.close(descriptor)
        server.listen()
        yield server


def paused_launches(server: socket.socket, program: WatchedProgram) -> Generator[PausedLaunch, None, None]:
    """Of all its processes, until it ends. Close this to let them run on alone."""
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as connections:
        selector.register(server, selectors.EVENT_READ)
        while program.status is None:
            program.check_time()
            for key, _ in selector.select(_POLL_S):
                connection = key.data
                if connection is None:
                    connection = _Connection(server.accept()[0], program.folder)
                    connections.callback(connection.close)
                    selector.register(connection.socket, selectors.EVENT_READ, connection)
                if line := connection.line():
                    yield PausedLaunch(connection, line)
                else:
                    selector.unregister(connection.socket)
                    connection.close()
