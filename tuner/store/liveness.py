"""Whether a run's process still lives. It holds a lock on a file, which the system frees however the process ends."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path


def hold(folder: Path, uid: str) -> ExitStack:
    """Closing the result ends the sign of life. Where files cannot be locked there is none, which harms no result."""
    from filelock import lock_descriptor  # Most commands only read finished runs, and need not load it.

    stack = ExitStack()
    with suppress(OSError):
        file = stack.enter_context(_mark(folder, uid).open("wb"))
        stack.callback(forget, folder, uid)
        lock_descriptor(file.fileno())
    return stack


def is_alive(folder: Path, uid: str) -> bool:
    """Also for one who may only read the folder. NFS alone locks no file that is not open for writing."""
    from filelock import lock_descriptor

    path = _mark(folder, uid)
    try:
        with path.open("r+b" if os.access(path, os.W_OK) else "rb") as file:
            return not lock_descriptor(file.fileno(), blocking=False)
    except OSError:
        return False


def forget(folder: Path, uid: str) -> None:
    with suppress(OSError):
        _mark(folder, uid).unlink()


def _mark(folder: Path, uid: str) -> Path:
    return folder / f".running-{uid}"
