"""Running a user's command with the watcher in it, and saying what went wrong with that."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tuner.doors.program.process_tree import ProcessTree
from tuner.doors.program.records import WatchedProcess, watched_processes
from tuner.doors.program.settings import USUAL_TIMEOUT_S
from tuner.doors.program.watcher_library import watcher_library
from tuner.errors import BadInput, TunerError, shorten

_INJECTION = "CUDA_INJECTION64_PATH"
_GRACE_S = 2.0  # After it is asked to end, and before it is killed.
_POLL_S = 0.02
_READ_ITS_INPUT = "It read its standard input, which is empty here. Give it a file, as in --run './app < input.txt'."
_CUPTI_TAKEN = "Only one tool at a time can use CUPTI. Run the program without ncu, nsys or its own profiler."


@dataclass(frozen=True)
class Command:
    """A line for the shell."""

    text: str
    timeout_s: float = USUAL_TIMEOUT_S
    folder: Path = Path()
    environment: Mapping[str, str] = field(default_factory=dict)  # On top of ours.
    output: Path | None = None  # Gets all that it prints, in place of our standard error.

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip() or "\0" in self.text:
            raise BadInput("Give the program's command line as one text, as in --run './app 10'.")
        if not 0 < self.timeout_s <= 30 * 86400:
            raise BadInput(f"--timeout is a number of seconds, up to 30 days, not {self.timeout_s}.")

    def __str__(self) -> str:
        return f"`{shorten(self.text, 200)}`"


def on_the_gpu(index: int) -> dict[str, str]:
    """For a program, so that its first GPU is that one."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return {"CUDA_VISIBLE_DEVICES": visible[index] if visible[index:] else str(index)} if index else {}


class WatchedProgram:
    """It has a session of its own, so that its children end with it."""

    def __init__(self, command: Command, folder: Path, environment: dict[str, str]) -> None:
        self.command, self.folder = command, folder
        self.was_stopped = False
        self._deadline = time.monotonic() + command.timeout_s
        # Its input is one empty line, which tells afterwards whether it was read.
        self._input, writing = os.pipe()
        os.write(writing, b"\n")
        os.close(writing)
        sys.stdout.flush()
        with command.output.open("wb") if command.output else contextlib.nullcontext() as output:
            self._process = subprocess.Popen(
                command.text,
                shell=True,
                cwd=command.folder,
                env={**os.environ, **command.environment, **environment},
                stdin=self._input,
                stdout=output or 2,
                stderr=output,
                start_new_session=True,
            )
        self._tree = ProcessTree(self._process.pid)

    @property
    def status(self) -> int | None:
        """Negative for a signal. None while it runs. It is not reaped, so the id of its group stays its own."""
        ended = os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended is None:
            return None
        return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() > self._deadline

    @property
    def how_it_failed(self) -> str:
        """Of one whose status is not 0."""
        status = self.status or 0
        number = -status if status < 0 else status - 128  # The shell adds that for its child.
        cause = f" ({signal.strsignal(number)})" if 0 < number < signal.SIGRTMIN else ""
        return f"failed with exit status {status}{cause}"

    @contextlib.contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """While it waits for us."""
        start = time.monotonic()
        try:
            yield
        finally:
            self._deadline += time.monotonic() - start

    def check_time(self) -> None:
        if self.is_overdue:
            raise self.failure(f"did not end within {self.command.timeout_s:g} s. --timeout sets the limit")

    def wait(self, seconds: float | None = None) -> None:
        """Until it ends, or for `seconds`, after which it is stopped. Raises if it fails or takes too long."""
        end = None if seconds is None else time.monotonic() + seconds
        while self.status is None:
            if end is not None and time.monotonic() > end:
                self.stop()
                break
            if end is None:
                self.check_time()
            time.sleep(_POLL_S)
        self.check_outcome()

    def check_outcome(self) -> None:
        """Of a program that has ended or been stopped."""
        if self.status and not self.was_stopped:
            raise self.failure(self.how_it_failed)
        for process in self.processes():
            if process.lost_buffers or any("MULTIPLE_SUBSCRIBERS" in error for error in process.errors):
                raise TunerError(f"{process.program} cannot be watched, since it uses CUPTI itself. {_CUPTI_TAKEN}")
            if process.errors:
                raise TunerError(f"{process.program} cannot be watched: {process.errors[0].replace(' ', ' gave ', 1)}.")

    def failure(self, what: str) -> TunerError:
        """`what` goes on from the command, as in "launched no kernel"."""
        return TunerError(" ".join([f"{self.command} {what}.", *self.cautions]))

    @property
    def cautions(self) -> list[str]:
        poller = select.poll()
        poller.register(self._input, select.POLLIN)
        return [] if any(events & select.POLLIN for _, events in poller.poll(0)) else [_READ_ITS_INPUT]

    def processes(self) -> list[WatchedProcess]:
        """Those that have started CUDA."""
        return watched_processes(self.folder)

    def stop(self) -> None:
        self.was_stopped = self.was_stopped or self.status is None
        self._tree.signal(signal.SIGTERM)
        end = time.monotonic() + _GRACE_S
        while self._tree.living() and time.monotonic() < end:  # The shell ends at once, and its children may not.
            time.sleep(_POLL_S)
        self._tree.signal(signal.SIGKILL)

    def kill(self) -> None:
        """With no grace. Safe from another thread."""
        self._tree.signal(signal.SIGKILL)

    def close(self) -> None:
        try:
            self.stop()
        finally:  # A second Ctrl-C cuts the grace short.
            self._tree.signal(signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):  # A process stuck in a driver outlives SIGKILL.
                self._process.wait(timeout=10)
            os.close(self._input)


@contextlib.contextmanager
def watch_folder() -> Iterator[Path]:
    """Private, since it gets the program's code."""
    with tempfile.TemporaryDirectory(prefix="tuner-", ignore_cleanup_errors=True) as folder:
        yield Path(folder).absolute()


@contextlib.contextmanager
def watching(command: Command, job: Literal["survey", "capture"], folder: Path) -> Iterator[WatchedProgram]:
    """Starts it. Nothing of it runs once this ends."""
    if os.environ.get(_INJECTION):
        raise TunerError(f"{_INJECTION} is set, so another tool watches CUDA programs here. {_CUPTI_TAKEN}")
    environment = {_INJECTION: str(watcher_library()), "TUNER_WATCH": job, "TUNER_WATCH_FOLDER": str(folder)}
    with contextlib.closing(WatchedProgram(command, folder, environment)) as program:
        yield program
