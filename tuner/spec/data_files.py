"""Noticing which files of data a workload reads."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

_CODE = (".py", ".pyc", ".so", ".cubin")
_PACKAGES = {"site-packages", "dist-packages", ".cupy", ".triton"}  # The last two hold compiled kernels.
_NO_DATA = (f"{sys.base_prefix}/lib/", "/proc/", "/sys/", "/etc/")

_watchers = list[set[Path]]()


@contextmanager
def files_read() -> Iterator[set[Path]]:
    """Those that Python opens in the meantime, less its own. A library that opens files from C is not seen."""
    _start_listening()
    _watchers.append(found := set[Path]())
    try:
        yield found
    finally:
        _watchers.pop()


def contents_digests(paths: Iterable[Path]) -> list[str]:
    digests = []
    for path in paths:
        with suppress(OSError), path.open("rb") as file:  # It may have been a temporary one.
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return sorted(digests)


@cache
def _start_listening() -> None:
    sys.addaudithook(_hear)  # It cannot be removed again.


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _watchers and not isinstance(arguments[0], int):
        path, flags = Path(os.fsdecode(arguments[0])).absolute(), arguments[2]
        is_data = path.suffix not in _CODE and _PACKAGES.isdisjoint(path.parts) and not str(path).startswith(_NO_DATA)
        if is_data and flags & os.O_ACCMODE != os.O_WRONLY and path.is_file():
            _watchers[-1].add(path)
