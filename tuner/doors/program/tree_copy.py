"""Copying a user's tree so that nothing in the copy leads back to it, and so that its CUDA sources are out of date."""

import os
import re
import shutil
import stat
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tuner.doors.program.redirection import Redirection
from tuner.errors import TunerError, os_errors_as

_NEVER_COPIED = (".git", ".hg", ".svn", "__pycache__")
_CUDA_OBJECT = ".cu.o"  # CMake's. Its source may lie outside the tree, where its time cannot be changed.
_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
_CUDA_SUFFIXES = (".cu", ".cuh")
_CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".c", ".h", ".hpp")  # nvcc takes these as CUDA with -x cu.
_DEVICE_CODE = re.compile("__global__|<<<")
_BUILD_FILE = re.compile(r"(?i)(GNU)?makefile.*|CMake\w+\.(txt|json)|setup\.(py|cfg)|.*\.(mk|make|ninja|cmake|sh)")

_ROOM_TO_BUILD = 256 << 20
_LARGEST_TEXT = 64 << 20  # A larger file is data.
_SNIFFED_BYTES = 8192  # A file with a zero among these is no text.
_MOST_NEIGHBOURS = 2000  # A folder with more entries is no part of a project.
_AGE_NS = 2 * 10**9  # All else is made older than the CUDA sources by this, since some tools compare whole seconds.


@dataclass
class Tree:
    """What there is to copy. All paths are absolute."""

    root: Path
    folders: list[Path] = field(default_factory=list)  # Each after its parent.
    files: list[Path] = field(default_factory=list)
    links: list[Path] = field(default_factory=list)
    environments: list[Path] = field(default_factory=list)  # Python's, which the copy only links to.


def listed(root: Path, leave_out: Collection[Path], destination: Path) -> Tree:
    """Raises as soon as it is plain that the tree would not fit there."""
    tree = Tree(root, [root])
    free = shutil.disk_usage(destination).free
    sizes = Counter[str]()  # By the entries of the root.
    total = 0
    for folder in tree.folders:  # It grows as folders are found.
        for entry in _entries(folder):
            path = Path(entry.path)
            if entry.name in _NEVER_COPIED or entry.name.endswith(_CUDA_OBJECT) or path in leave_out:
                continue
            if entry.is_symlink():
                tree.links.append(path)
            elif entry.is_dir():
                is_environment = any(os.access(path / mark, os.F_OK) for mark in _OF_AN_ENVIRONMENT)
                (tree.environments if is_environment else tree.folders).append(path)
            elif entry.is_file() and os.access(path, os.R_OK):
                tree.files.append(path)
                sizes[path.parts[len(root.parts)]] += entry.stat().st_size
                total += entry.stat().st_size
            if total + _ROOM_TO_BUILD > free:
                raise _too_large(root, destination, sizes, free)
    return tree


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """The user's own build could not read what we cannot."""
    try:
        return list(os.scandir(folder))
    except (PermissionError, FileNotFoundError):
        return []


def _too_large(root: Path, destination: Path, sizes: Counter[str], free: int) -> TunerError:
    largest = "".join(f" {name} has at least {size >> 20:,} MiB." for name, size in sizes.most_common(1))
    return TunerError(
        f"A copy of {root} and its build would not fit the {free >> 20:,} MiB that are free in {destination}.{largest} "
        "Set TMPDIR to a folder on a larger disk, or move large data out of the tree and link to it."
    )


def copy_tree(tree: Tree, redirect: Redirection) -> None:
    now = time.time_ns()
    with os_errors_as(TunerError, f"Cannot copy {tree.root}"):
        for path in tree.files:
            if _BUILD_FILE.fullmatch(path.name):
                redirect.learn(_text_of(path) or "")
        for folder in tree.folders:
            redirect.mirrored(folder).mkdir(parents=True)
        for path in tree.files:
            with suppress(FileNotFoundError):  # An editor's, say, which has gone since it was listed.
                _copy_file(path, redirect, now)
        for folder in tree.environments:
            redirect.mirrored(folder).symlink_to(folder)
        for link in tree.links:
            if link.suffix in _CUDA_SUFFIXES and link.is_file() and not link.resolve().is_relative_to(tree.root):
                _copy_file(link, redirect, now)
            else:
                _link(link, tree.root, redirect)
        _link_neighbours(tree.root, redirect)


def _text_of(path: Path) -> str | None:
    """os.fsencode gives its bytes back."""
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
        if b"\0" in start or path.stat().st_size > _LARGEST_TEXT:
            return None
        content = start + file.read()
    return None if b"\0" in content else os.fsdecode(content)


def _copy_file(path: Path, redirect: Redirection, now: int) -> None:
    status = path.stat()
    copy = redirect.mirrored(path)
    text = _text_of(path)
    if text is None:
        shutil.copyfile(path, copy)
    else:
        copy.write_bytes(os.fsencode(redirect(text)))
    copy.chmod(stat.S_IMODE(status.st_mode) & 0o777 | stat.S_IRUSR | stat.S_IWUSR)
    is_cuda = path.suffix in _CUDA_SUFFIXES or (path.suffix in _CPP_SUFFIXES and _DEVICE_CODE.search(text or ""))
    modified = now if is_cuda else min(status.st_mtime_ns, now) - _AGE_NS
    os.utime(copy, ns=(now, modified))


def _link(path: Path, root: Path, redirect: Redirection) -> None:
    """To where the path leads. If that is in the tree or above it, to the same place in the mirror."""
    target = Path(os.path.realpath(path))
    is_mirrored = target.is_relative_to(root) or root.is_relative_to(target)
    redirect.mirrored(path).symlink_to(redirect.mirrored(target) if is_mirrored else target)


def _link_neighbours(root: Path, redirect: Redirection) -> None:
    """So that ../common is what it is for the user, and ../project is the copy."""
    for child in (root, *root.parents[:-1]):
        entries = _entries(child.parent)
        for entry in entries if len(entries) <= _MOST_NEIGHBOURS else ():
            if entry.name != child.name and entry.name not in _NEVER_COPIED:
                _link(Path(entry.path), root, redirect)
