"""A user's tree as it was at one moment, from which all private copies are made."""

import os
import shutil
import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from tuner.doors.program.file_kinds import is_build_file, is_compiled, is_source, text_of
from tuner.doors.program.redirection import Redirection
from tuner.doors.program.tree_copy import AGE_NS, Tree
from tuner.errors import BadInput, TunerError, os_errors_as

_LARGE = 4 << 20  # A smaller file is cheap to copy.


class Snapshot:
    """Its files have the user's own bytes, with no path redirected. They go by their paths in the user's tree."""

    def __init__(self, tree: Tree, folder: Path) -> None:
        self.tree = replace(tree, snapshot=folder, files=[])
        self.sizes = dict[Path, int]()
        with os_errors_as(TunerError, f"Cannot copy {tree.root}"):
            for path in tree.folders:
                self.tree.stored(path).mkdir()
            for path in tree.files:
                try:
                    shutil.copy2(tree.stand_ins.get(path, path), self.tree.stored(path))
                except FileNotFoundError:  # It has gone since it was listed.
                    continue
                self.tree.files.append(path)
                self.sizes[path] = self.tree.stored(path).stat().st_size

    def file(self, name: str) -> Path:
        """The file that a path from the root leads to."""
        path = Path(os.path.normpath(self.tree.root / name))
        for link in (path, *path.parents):
            if link in self.tree.links:
                path = self.tree.links[link] / path.relative_to(link)
                break
        if path not in self.sizes:
            raise BadInput(
                f"{name} is not among the files of {self.tree.root} that are copied, so no variant can change it. "
                "Run from a folder that holds the file itself."
            )
        return path

    def read(self, name: str) -> bytes:
        return self.tree.stored(self.file(name)).read_bytes()

    def holds(self, files: Mapping[str, bytes]) -> bool:
        """Whether it has these files, by their paths from the root, with just these contents."""
        try:
            return all(self.read(name) == content for name, content in files.items())
        except BadInput:
            return False

    def text(self, path: Path) -> str:
        """Empty for a file that is no text."""
        return text_of(self.tree.stored(path)) or ""


class SharedData:
    """Large data files, which copies may share by hard links once a build and a run have left them alone.

    The links are to a copy of their own, so a program that writes one after all spoils only that.
    """

    def __init__(self, snapshot: Snapshot, folder: Path) -> None:
        self._snapshot = snapshot
        self._folder = folder
        redirect = Redirection(snapshot.tree.root, folder, ())
        large = [path for path, size in snapshot.sizes.items() if size >= _LARGE]
        self._unwritten = {path for path in large if self._is_data(path, redirect)}
        self._has_been_tried = False
        self._stored = dict[Path, Path]()
        self._lock = threading.Lock()

    def _is_data(self, path: Path, redirect: Redirection) -> bool:
        if is_source(path) or is_build_file(path) or is_compiled(self._snapshot.tree.stored(path)):
            return False
        text = self._snapshot.text(path)
        return redirect(text) == text

    @property
    def files(self) -> frozenset[Path]:
        with self._lock:
            return frozenset(self._unwritten if self._has_been_tried else ())

    def note_writes(self, written: Collection[Path], after_run: bool) -> None:
        with self._lock:
            self._unwritten.difference_update(written)
            self._has_been_tried |= after_run

    def link(self, path: Path, link: Path) -> None:
        with self._lock:
            if path not in self._stored:
                self._folder.mkdir(exist_ok=True)
                stored = self._folder / str(len(self._stored))
                shutil.copy2(self._snapshot.tree.stored(path), stored)
                modified = min(stored.stat().st_mtime_ns, time.time_ns()) - AGE_NS  # As in a copy.
                os.utime(stored, ns=(modified, modified))
                self._stored[path] = stored
        try:
            link.hardlink_to(self._stored[path])
        except OSError:  # The file system has no hard links.
            shutil.copy2(self._stored[path], link)
