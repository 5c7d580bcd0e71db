"""Reading the source files of a program's tree."""

import contextlib
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from tuner.model.program_source import ENCODING
from tuner.text import MAX_BYTES

CPP_SUFFIXES = (
    *(".cu", ".c", ".cc", ".cpp", ".cxx", ".c++"),
    *(".cuh", ".h", ".hh", ".hpp", ".hxx", ".h++", ".inl", ".inc", ".ipp", ".tpp", ".tcc"),
)
# Each of these takes a second or two, in case the current folder is a home or the root.
_MOST_ENTRIES = 100_000
_MOST_READ_BYTES = 128 * 2**20
_OTHERS_FOLDERS = ("site-packages", "dist-packages", "node_modules", "__pycache__", "CMakeFiles")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def source_files(root: Path) -> dict[str, str]:
    """The tree's C++ and CUDA files, by path from the root, in ENCODING so that offsets count bytes.

    Environments, hidden folders, CMakeFiles and linked folders are left out, and so are files over 8 MiB. Shallow
    folders come first, and the search ends after 100,000 entries or 128 MiB of source.
    """
    found = TreeSearch(root).files(CPP_SUFFIXES)
    return {path.relative_to(root).as_posix(): data.decode(ENCODING) for path, data in found}


class TreeSearch:
    """Goes through a tree, the shallow folders first, within limits."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.was_cut_short = False

    def files(self, suffixes: tuple[str, ...]) -> Iterator[tuple[Path, bytes]]:
        """Each that can be read, with its contents."""
        read = 0
        for path in self._paths(suffixes):
            try:
                if not path.is_file() or path.stat().st_size > MAX_BYTES:
                    continue
                data = path.read_bytes()
            except OSError:
                continue
            yield path, data
            read += len(data)
            if read > _MOST_READ_BYTES:
                self.was_cut_short = True
                return

    def _paths(self, suffixes: tuple[str, ...]) -> Iterator[Path]:
        folders = deque([self._root])
        seen = 0
        while folders:
            folder = folders.popleft()
            entries = list[os.DirEntry[str]]()
            with contextlib.suppress(OSError), os.scandir(folder) as listing:
                for entry in listing:
                    seen += 1
                    if seen > _MOST_ENTRIES:
                        self.was_cut_short = True
                        return
                    entries.append(entry)
            if folder != self._root and any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
                continue
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name.startswith(".") or entry.name in _OTHERS_FOLDERS:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry.path))
                elif entry.name.endswith(suffixes):
                    yield Path(entry.path)
