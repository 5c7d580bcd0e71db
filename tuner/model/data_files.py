"""Noticing which files a workload reads, and whether they have changed since."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

from tuner.locate import shipped
from tuner.model.kernel import Kernel

_CODE = (".py", ".pyc", ".so", ".cubin")
_PACKAGES = {"site-packages", "dist-packages", ".cupy", ".triton"}  # The last two hold compiled kernels.
_NO_DATA = (f"{sys.base_prefix}/lib/", "/proc/", "/sys/", "/etc/")

_OUR_CODE = (Path(__file__).resolve().parents[1], shipped("templates"))

_watchers = list[tuple[set[Path], bool]]()
_written = set[Path]()  # While watched. A workload's log or cache says nothing of its inputs.


@dataclass(frozen=True)
class OwnData:
    """What a kernel's cases are made from, besides code and random numbers."""

    files: frozenset[Path]
    is_used: bool  # It may be with no file known, as where a library fetches it.

    @classmethod
    def of(cls, kernel: Kernel, read: Iterable[Path]) -> Self:
        """`read` is what `files_read` saw while those cases and their answers were made."""
        files = frozenset(kernel.data_files().union(read))
        return cls(files, bool(files) or any(dimension.from_data for dimension in kernel.dimensions))


@contextmanager
def files_read(modules: bool = False) -> Iterator[set[Path]]:
    """The data that Python opens in the meantime, or else the user's own `modules`. What C code opens is not seen."""
    _start_listening()
    found = set[Path]()
    _watchers.append((found, modules))
    try:
        yield found
    finally:
        _watchers.pop()


def contents_digests(paths: Iterable[Path]) -> list[str]:
    return sorted(filter(None, map(_digest, paths)))


def digests_by_name(paths: Iterable[Path], folder: Path) -> dict[str, str]:
    """Files in or beside the template's `folder` are named from there, so that a project can be moved or cloned."""
    folder = folder.resolve()
    found = {}
    for path in sorted(set(map(Path.resolve, paths)) - _written):
        name = os.path.relpath(path, folder) if path.is_relative_to(folder.parent) else str(path)
        found[name] = _digest(path)
    return {name: digest for name, digest in found.items() if digest}


def has_changed(path: Path, digest: str) -> bool:
    """One that is not there has not: results travel to machines that lack the data."""
    return _digest(path) not in ("", digest)


def _digest(path: Path) -> str:
    """Empty if it cannot be read, as a temporary file that is gone."""
    with suppress(OSError):
        if path.is_file():
            status = path.stat()
            return _digest_as_of(path.resolve(), status.st_ctime_ns, status.st_size)
    return ""


@lru_cache(1024)
def _digest_as_of(path: Path, changed_ns: int, size: int) -> str:
    """One command asks many times, and data can be large."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _start_listening() -> None:
    sys.addaudithook(_hear)  # It cannot be removed again.


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _watchers and not isinstance(arguments[0], int):
        path, flags = Path(os.fsdecode(arguments[0])).absolute(), arguments[2]
        is_users = _PACKAGES.isdisjoint(path.parts) and not str(path).startswith(_NO_DATA)
        if not is_users:
            return
        if flags & os.O_ACCMODE == os.O_WRONLY:
            _written.add(path.resolve())
            return
        if path.parent.name == "__pycache__" and path.suffix == ".pyc":
            path = path.parent.parent / f"{path.name.partition('.')[0]}.py"
        is_module = path.suffix == ".py" and not any(map(path.is_relative_to, _OUR_CODE))
        for found, modules in _watchers:
            if (is_module if modules else path.suffix not in _CODE) and path.is_file():
                found.add(path)
