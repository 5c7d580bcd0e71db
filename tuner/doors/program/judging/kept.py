"""The old side's runs and recordings, kept between verdicts. They hold the program's data, so they are private."""

import os
import pickle
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar, cast

from filelock import lock_descriptor

from tuner.digest import digest
from tuner.errors import TunerError, os_errors_as
from tuner.locate import user_cache

MOST_KEPT = 3  # Each has the kernel's memory at every shape.
_LONGEST_UNUSED_S = 7 * 86400
_Value = TypeVar("_Value")


class Kept:
    """One old side's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.was_reused = False

    def value(self, name: str, make: Callable[[], _Value]) -> _Value:
        """It may refer to files in the folder."""
        path = self.folder / f"{name}.pickle"
        with suppress(FileNotFoundError, pickle.UnpicklingError, EOFError):
            found = pickle.loads(path.read_bytes())
            self.was_reused = True
            return cast(_Value, found)
        before = set(self.folder.iterdir())
        try:
            made = make()
            path.write_bytes(pickle.dumps(made))
        except BaseException:
            _remove(set(self.folder.iterdir()) - before)
            raise
        return made

    def clear(self) -> None:
        _remove(set(self.folder.iterdir()))
        self.was_reused = False


@contextmanager
def kept_for(facts: object) -> Iterator[Kept]:
    """It is in the user's cache, and never in a workspace, which may come from anywhere: a pickle can run code."""
    home = user_cache().absolute() / f"judged-{os.getuid()}"
    with os_errors_as(TunerError, f"Cannot keep a recording in {home}"):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if home.lstat().st_uid != os.getuid() or home.lstat().st_mode & 0o077:
            raise TunerError(f"{home} is for recordings, and is not yours alone. Remove it, or set TUNER_CACHE_DIR.")
        folder = home / digest([facts, _code_stamp()])
        folder.mkdir(mode=0o700, exist_ok=True)
        os.utime(folder)
    with _lock_file(folder) as descriptor:
        lock_descriptor(descriptor)
        _prune(home)
        yield Kept(folder)


def _code_stamp() -> list[int]:
    """What one release has pickled, another may not understand."""
    return [path.stat().st_mtime_ns for path in sorted(Path(__file__).parents[1].rglob("*.py"))]


def _prune(home: Path) -> None:
    """Those that are in use stay."""
    used = dict[Path, float]()
    for folder in home.iterdir():
        with suppress(FileNotFoundError):
            used[folder] = folder.stat().st_mtime
    for place, folder in enumerate(sorted(used, key=used.__getitem__, reverse=True)):
        if place >= MOST_KEPT or time.time() - used[folder] > _LONGEST_UNUSED_S:
            with suppress(OSError), _lock_file(folder) as descriptor:
                if lock_descriptor(descriptor, blocking=False):
                    _remove(set(folder.glob("*.pickle")))  # First, so that none outlasts the files that it refers to.
                    shutil.rmtree(folder)


@contextmanager
def _lock_file(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _remove(paths: set[Path]) -> None:
    """All but the lock, and folders last."""
    for path in sorted(paths, key=Path.is_dir):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.name != "lock":
            path.unlink(missing_ok=True)
