"""An object that lives in a process of its own, which can be killed and dies with its parent."""

import contextlib
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol, TypeVar

from tuner.callback import CallBack, ParentFunction
from tuner.errors import BadInput, TunerError
from tuner.messages import receive_message, send_message

_Value = TypeVar("_Value")


class WorkerDied(TunerError):
    """A worker's process ended in the middle of a call."""


class WorkerTimedOut(TunerError):
    """A worker did not answer in time."""


class HostLost(TunerError):
    """A machine stopped answering. What was running there is not to blame."""


class Remote(Protocol):
    """A Worker, on any machine."""

    def call(self, method: str, *arguments: object, timeout: float | None) -> Any: ...

    def kill(self) -> None: ...

    def close(self) -> None: ...


class Host:
    """A machine that can start workers: this one."""

    name = ""
    cores: int | None = None  # Those that it offers, if it says.

    def start(self, target: str, *arguments: object, background: bool = False) -> Remote:
        return Worker(target, *arguments, background=background)

    def run(self, function: Callable[..., _Value], *arguments: object) -> _Value:
        return function(*arguments)


HERE = Host()


def time_limit(variable: str, default: float) -> float:
    """Seconds from an environment variable."""
    text = os.environ.get(variable) or default
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 86400:
            return float(text)
    raise BadInput(f"{variable} is {text!r}. Set it to a number of seconds, a day at most.")


def python_command(module: str) -> list[str]:
    """-P keeps files in the current folder from shadowing our imports."""
    return [sys.executable, "-P", "-m", module]


def child_environment() -> dict[str, str]:
    """Lets a child import whatever this process can."""
    paths = [*filter(None, sys.path), str(Path(__file__).resolve().parent.parent)]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}


def kill_group(process: "subprocess.Popen[Any]") -> None:
    """Ends a process that was started in a session of its own, with its children."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):  # A process stuck in a driver outlives SIGKILL.
        process.wait(timeout=10)


class RunningProgram:
    """Another program, in the C locale. Its standard input ends with `finish`, so it can wait for that."""

    def __init__(self, command: Sequence[str]) -> None:
        with contextlib.ExitStack() as stack:
            self._output = stack.enter_context(tempfile.TemporaryFile())
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=self._output,
                env=child_environment() | {"LC_ALL": "C", "PYTHONUTF8": "1"},
                start_new_session=True,
            )
            assert self._process.stdin
            stack.callback(self._process.stdin.close)
            stack.callback(kill_group, self._process)
            self.close = stack.pop_all().close

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def finish(self, seconds: float) -> tuple[int, str]:
        """Its exit status and all that it printed. A time-out or Ctrl-C ends its children too."""
        with contextlib.closing(self):
            self._process.communicate(timeout=seconds)
            self._output.seek(0)
            return self._process.returncode, self._output.read().decode(errors="replace")


class Worker:
    """Builds `target(*arguments)` in a new process and calls its methods. `target` is "module:name"."""

    def __init__(
        self, target: str, *arguments: object, background: bool = False, environment: Mapping[str, str] | None = None
    ) -> None:
        self._connection, theirs = Pipe()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115  (it lives until close)
        self._process = self._start(theirs, child_environment() | dict(environment or {}))
        theirs.close()
        if background:
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self._process.pid, os.getpriority(os.PRIO_PROCESS, 0) + 5)
        send_message(self._connection, (target, arguments))

    def _start(self, theirs: Connection, environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [*python_command(__name__), str(theirs.fileno())],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=self._output,
            pass_fds=[theirs.fileno()],
            env=environment,
            start_new_session=True,  # Ctrl-C is for the parent to handle.
        )

    def call(self, method: str, *arguments: object, timeout: float | None) -> Any:
        try:
            send_message(self._connection, (method, arguments))
            while isinstance(reply := self._receive(timeout), CallBack):
                send_message(self._connection, reply.answer())
        except (EOFError, OSError) as error:
            raise WorkerDied(self._cause_of_death()) from error
        succeeded, value = reply
        if not succeeded:
            raise value
        return value

    def _receive(self, timeout: float | None) -> Any:
        if not self._connection.poll(timeout):
            self.kill()
            raise WorkerTimedOut(f"no answer within {timeout:g} s")
        return receive_message(self._connection)

    def _cause_of_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)
        status = self._process.returncode or 0
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 500))
        last_lines = self._output.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"the worker process died ({cause})", *last_lines])

    def kill(self) -> None:
        """Safe from another thread: a call in flight ends with WorkerDied."""
        kill_group(self._process)

    def close(self) -> None:
        self.kill()
        for file in (self._connection, self._output, self._process.stdin):
            if file is not None:
                file.close()


def _die_with_parent() -> None:
    """Our standard input is a pipe that only the parent holds, so it ends when the parent does."""
    while os.read(0, 1):
        pass
    os.killpg(0, signal.SIGKILL)


def _serve(connection: Connection) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    target, construction = receive_message(connection)
    instance, ParentFunction.parent = None, connection
    with contextlib.suppress(Exception):  # The first call tries again, and has someone to tell.
        instance = pkgutil.resolve_name(target)(*construction)
    while True:
        method, arguments = receive_message(connection)
        try:
            if instance is None:
                instance = pkgutil.resolve_name(target)(*construction)
            send_message(connection, (True, getattr(instance, method)(*arguments)))
        except TunerError as error:
            send_message(connection, (False, error))
        except Exception:  # noqa: BLE001  (a bug of ours: the parent raises it, traceback and all)
            send_message(connection, (False, RuntimeError(f"in the worker process:\n{traceback.format_exc()}")))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
