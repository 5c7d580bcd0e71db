"""Whether a run's process still lives. It holds a lock on a file, which the system frees however the process ends."""

import fcntl
from contextlib import ExitStack, suppress
from pathlib import Path


def hold(folder: Path, uid: str) -> ExitStack:
    """Closing the result ends the sign of life. Where files cannot be locked there is none, which harms no result."""
    stack, path = ExitStack(), _mark(folder, uid)
    with suppress(OSError):
        file = stack.enter_context(path.open("wb"))
        stack.callback(path.unlink, missing_ok=True)
        fcntl.flock(file, fcntl.LOCK_EX)
    return stack


def is_alive(folder: Path, uid: str) -> bool:
    try:
        with _mark(folder, uid).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def forget(folder: Path, uid: str) -> None:
    with suppress(OSError):
        _mark(folder, uid).unlink()


def _mark(folder: Path, uid: str) -> Path:
    return folder / f".running-{uid}"
