"""Telling a program's processes apart from run to run, though they may start in any order."""

import os
from collections.abc import Sequence
from pathlib import Path

from tuner.doors.program.records import logs_in


def command_lines(folder: Path, root: Path) -> dict[Path, bytes]:
    """By the log of each process that has started CUDA, the first one first. `root` is its copy of the tree."""
    return {log: log.with_suffix(".arguments").read_bytes().replace(os.fsencode(root), b"") for log in logs_in(folder)}


def numbered_logs(folder: Path, root: Path, usual: Sequence[bytes]) -> dict[int, Path]:
    """By the places of their command lines among the `usual` ones, if those tell, and else by their order."""
    lines = command_lines(folder, root)
    if len(set(lines.values())) == len(lines) and all(usual.count(line) == 1 for line in lines.values()):
        return dict(sorted((usual.index(line), log) for log, line in lines.items()))
    return dict(enumerate(lines))
