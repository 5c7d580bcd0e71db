"""A file that gets its name only once it is whole, so that not even a kill leaves a part of one."""

import errno
import os
import stat
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_TEMPORARY_NAMES = ".tuner-*.tmp"
_YOUNG_S = 60  # Far longer than it takes to lock a new file, with room for a file server's clock.


class AtomicFile:
    """Write to `descriptor`, and then `publish`."""

    def __init__(self, path: Path, mode: int, stack: ExitStack) -> None:
        from filelock import lock_descriptor  # Every process imports this module, and few write a file.

        self._path = path
        self._name = _TEMPORARY_NAMES.replace("*", uuid.uuid4().hex)
        self._folder = os.open(path.parent, os.O_PATH)
        stack.callback(os.close, self._folder)
        stack.callback(self._remove)
        try:
            self.descriptor, self._named = os.open(".", os.O_TMPFILE | os.O_WRONLY, mode, dir_fd=self._folder), False
        except OSError:  # As on NFS. There a kill does leave the temporary file, until a later one clears it away.
            _remove_abandoned(path.parent)
            flags = os.O_CREAT | os.O_EXCL | os.O_WRONLY
            self.descriptor, self._named = os.open(self._name, flags, mode, dir_fd=self._folder), True
        stack.callback(os.close, self.descriptor)
        with suppress(OSError):
            lock_descriptor(self.descriptor)

    def publish(self, replace: bool = True) -> None:
        own, folder = f"/proc/self/fd/{self.descriptor}", self._folder
        if not self._named:
            with suppress(FileExistsError):
                os.link(own, self._path.name, src_dir_fd=folder, dst_dir_fd=folder)
                return
            _remove_abandoned(self._path.parent)
            os.link(own, self._name, src_dir_fd=folder, dst_dir_fd=folder)  # Only a rename can replace a file.
        if not replace and os.path.lexists(self._path):
            raise FileExistsError(errno.EEXIST, "another program made it meanwhile, and there was no --force")
        os.replace(self._name, self._path.name, src_dir_fd=folder, dst_dir_fd=folder)

    def _remove(self) -> None:
        with suppress(OSError):
            os.unlink(self._name, dir_fd=self._folder)


@contextmanager
def atomic_write(path: Path, inputs: Sequence[os.stat_result] = ()) -> Iterator[AtomicFile]:
    """From its first byte, it is closed to whoever cannot read one of `inputs`, or the file that it will replace."""
    mode, limits = 0o666, list(inputs)
    with suppress(FileNotFoundError):
        limits.append(path.stat())
        mode = limits[-1].st_mode & 0o777
    private = [status for status in limits if not status.st_mode & stat.S_IROTH]
    if private:
        mode &= ~stat.S_IRWXO
    if any(not status.st_mode & stat.S_IRGRP for status in limits):
        mode &= ~stat.S_IRWXG
    with ExitStack() as stack:
        file = AtomicFile(path, mode, stack)
        made = os.fstat(file.descriptor)
        if mode & stat.S_IRWXG and any(status.st_gid != made.st_gid for status in private):
            os.fchmod(file.descriptor, made.st_mode & stat.S_IRWXU)
        yield file


def _remove_abandoned(folder: Path) -> None:
    """A temporary file is locked for as long as its writer lives. An empty one may be just about to be."""
    from filelock import lock_descriptor

    for path in folder.glob(_TEMPORARY_NAMES):
        with suppress(OSError), path.open("r+b") as file:
            if not lock_descriptor(file.fileno(), blocking=False):
                continue
            status = path.stat()
            if status.st_size or time.time() - status.st_mtime > _YOUNG_S:
                path.unlink()
