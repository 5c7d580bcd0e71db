"""Tuners on one machine take turns at a GPU. The lock goes with the process, however that ends."""

import os
from pathlib import Path

from filelock import lock_descriptor


class GpuLock:
    """A lock on a file that is named after the GPU. Not a FileLock, which refuses another user's file in /tmp."""

    _file: int | None = None

    def take(self, uuid: str, wait: bool) -> bool:
        """False if another has it. Where no lock can be made, there is nobody to wait for."""
        # Not the temporary folder of the environment, which batch systems make anew for each job.
        path = Path(os.environ.get("TUNER_LOCK_DIR") or "/tmp", f"kernel-variant-tuner-{uuid}.lock")
        try:
            if self._file is None:
                self._file = _open(path)
            return lock_descriptor(self._file, blocking=wait)
        except OSError:
            return True


def _open(path: Path) -> int:
    """Linux refuses O_CREAT on another user's file in /tmp, so that is asked only for a new one."""
    try:
        file = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    os.fchmod(file, 0o444)
    return file
