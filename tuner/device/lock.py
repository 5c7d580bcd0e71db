"""Tuners on one machine take turns at a GPU. The lock goes with the process, however that ends."""

import fcntl
import os
from pathlib import Path


class GpuLock:
    """A lock on a file that is named after the GPU."""

    _file: int | None = None

    def take(self, uuid: str, wait: bool) -> bool:
        """False if another has it. Where no lock can be made, there is nobody to wait for."""
        # Not the temporary folder of the environment, which batch systems make anew for each job.
        path = Path(os.environ.get("TUNER_LOCK_DIR") or "/tmp", f"kernel-variant-tuner-{uuid}.lock")
        try:
            self._file = _open(path) if self._file is None else self._file
            fcntl.flock(self._file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        except OSError:
            pass
        return True


def _open(path: Path) -> int:
    """Linux refuses O_CREAT on another user's file in /tmp, so that is asked only for a new one."""
    try:
        file = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    os.fchmod(file, 0o444)
    return file
