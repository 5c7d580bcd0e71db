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

from tuner.doors.program.file_kinds import is_build_file, is_source, is_tuner_output, text_of
from tuner.doors.program.redirection import Redirection
from tuner.errors import TunerError, os_errors_as

_NEVER_COPIED = (".git", ".hg", ".svn", "__pycache__")
_CUDA_OBJECT = ".cu.o"  # CMake's. Its source may lie outside the tree, where its time cannot be changed.
_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
_CUDA_SUFFIXES = (".cu", ".cuh")
_DEVICE_CODE = re.compile("__global__|<<<")

ROOM_TO_BUILD = 256 << 20
_MOST_NEIGHBOURS = 2000  # A folder with more entries is no part of a project.
AGE_NS = 2 * 10**9  # All else is made older than the CUDA sources by this, since some tools compare whole seconds.


@dataclass
class Tree:
    """What there is to copy. All paths are absolute."""

    root: Path
    folders: list[Path] = field(default_factory=list)  # Each after its parent.
    files: list[Path] = field(default_factory=list)
    links: dict[Path, Path] = field(default_factory=dict)  # With where each leads in the end.
    environments: list[Path] = field(default_factory=list)  # Python's, which the copy only links to.
    snapshot: Path | None = None  # The folder that stands for the root when files are read.
    stand_ins: dict[Path, Path] = field(default_factory=dict)  # What a snapshot takes in place of some files.

    def stored(self, path: Path) -> Path:
        return self.snapshot / path.relative_to(self.root) if self.snapshot else path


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
            if is_tuner_output(path):
                continue
            if entry.is_symlink() and not _is_outside_cuda(path, root):
                tree.links[path] = Path(os.path.realpath(path))
            elif entry.is_dir():
                is_environment = any(os.access(path / mark, os.F_OK) for mark in _OF_AN_ENVIRONMENT)
                (tree.environments if is_environment else tree.folders).append(path)
            elif entry.is_file() and os.access(path, os.R_OK):
                tree.files.append(path)
                sizes[path.parts[len(root.parts)]] += entry.stat().st_size
                total += entry.stat().st_size
            if total + ROOM_TO_BUILD > free:
                raise _too_large(root, destination, sizes, free)
    return tree


def _is_outside_cuda(link: Path, root: Path) -> bool:
    """Such a source is copied, since its time must change."""
    return link.suffix in _CUDA_SUFFIXES and link.is_file() and not link.resolve().is_relative_to(root)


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


def copy_tree(tree: Tree, redirect: Redirection, without: Collection[Path] = ()) -> None:
    now = time.time_ns()
    with os_errors_as(TunerError, f"Cannot copy {tree.root}"):
        for path in filter(is_build_file, tree.files):
            redirect.learn(text_of(tree.stored(path)) or "")
        for folder in tree.folders:
            redirect.mirrored(folder).mkdir(parents=True)
        for path in tree.files:
            if path not in without:
                with suppress(FileNotFoundError):  # An editor's, say, which has gone since it was listed.
                    copy_file(tree, path, redirect, now)
        for folder in tree.environments:
            redirect.mirrored(folder).symlink_to(folder)
        for link, target in tree.links.items():
            _link(link, target, tree.root, redirect)
        _link_neighbours(tree.root, redirect)


def copy_file(tree: Tree, path: Path, redirect: Redirection, now: int) -> None:
    """CUDA sources get the time `now`, and all else an earlier one."""
    source = tree.stored(path)
    status = source.stat()
    copy = redirect.mirrored(path)
    text = text_of(source)
    if text is None:
        shutil.copyfile(source, copy)
    else:
        copy.write_bytes(os.fsencode(redirect(text)))
    copy.chmod(stat.S_IMODE(status.st_mode) & 0o777 | stat.S_IRUSR | stat.S_IWUSR)
    is_cuda = path.suffix in _CUDA_SUFFIXES or (is_source(path) and _DEVICE_CODE.search(text or ""))
    modified = now if is_cuda else min(status.st_mtime_ns, now) - AGE_NS
    os.utime(copy, ns=(now, modified))


def _link(path: Path, target: Path, root: Path, redirect: Redirection) -> None:
    """If the target is in the tree or above it, the link is to the same place in the mirror."""
    is_mirrored = target.is_relative_to(root) or root.is_relative_to(target)
    redirect.mirrored(path).symlink_to(redirect.mirrored(target) if is_mirrored else target)


def _link_neighbours(root: Path, redirect: Redirection) -> None:
    """So that ../common is what it is for the user, and ../project is the copy."""
    for child in (root, *root.parents[:-1]):
        entries = _entries(child.parent)
        for entry in entries if len(entries) <= _MOST_NEIGHBOURS else ():
            if entry.name != child.name and entry.name not in _NEVER_COPIED:
                _link(Path(entry.path), Path(os.path.realpath(entry)), root, redirect)
