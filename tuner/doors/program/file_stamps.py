"""Telling what has changed in a folder, and moving its files' times back."""

import os
import stat
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from tuner.doors.program.tree_copy import AGE_NS


class Stamp(NamedTuple):
    """A folder's has only its mode, so that it does not change with the entries."""

    mode: int
    modified_ns: int = 0
    size: int = 0
    inode: int = 0


Stamps = Mapping[str, Stamp]  # By path. A text is several times as quick as a Path, and a tree may be large.


def stamps_of(folder: os.PathLike[str]) -> Stamps:
    """No link is followed."""
    stamps = dict[str, Stamp]()
    folders = [os.fspath(folder)]
    for parent in folders:  # It grows as folders are found.
        with suppress(FileNotFoundError, PermissionError):
            for entry in list(os.scandir(parent)):
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    folders.append(entry.path)
                    stamps[entry.path] = Stamp(status.st_mode)
                else:
                    stamps[entry.path] = Stamp(status.st_mode, status.st_mtime_ns, status.st_size, status.st_ino)
    return stamps


def changed(before: Stamps, after: Stamps) -> set[str]:
    """Also what is new, and what has gone."""
    return {path for path, _ in before.items() ^ after.items()}


def age(stamps: Stamps, but: Collection[str]) -> int:
    """Moves all files back alike until the newest is AGE_NS old, and says how far. A future time counts as now."""
    now = time.time_ns()
    times = {path: one.modified_ns for path, one in stamps.items() if stat.S_ISREG(one.mode) and path not in but}
    shift = max(min(max(times.values(), default=0), now) + AGE_NS - now, 0)
    for path, modified in times.items() if shift else ():
        os.utime(path, ns=(now, min(modified, now) - shift))
    return shift
