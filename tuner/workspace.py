"""The folder that receives results, and writing files into it whole or not at all."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tuner.atomic_file import atomic_write
from tuner.errors import BadInput, TunerError

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Workspace:
    """The folder that results, profiles, reports and kernels are written to."""

    root: Path

    @classmethod
    def at(cls, root: PathLike) -> "Workspace":
        path = Path(root)
        if path.exists() and not path.is_dir():
            raise BadInput(f"The workspace {path} is a file. Give --workspace a folder.")
        return cls(path)

    @property
    def database(self) -> Path:
        return self.root / "results" / "results.db"

    def output(self, asked: PathLike | None, usual: Path) -> Path:
        """Where -o sends a file: there, or under its usual name if that is a folder."""
        if asked is None:
            return usual
        is_folder = Path(asked).is_dir() or os.fspath(asked).endswith("/")
        return Path(asked) / usual.name if is_folder else Path(asked)

    def header(self, identifier: str) -> Path:
        return self.root / "kernels" / f"{identifier}.cuh"

    def patch(self, name: str) -> Path:
        return self.root / "kernels" / f"{name}.patch"

    def report(self, name: str, suffix: str) -> Path:
        return self.root / "reports" / f"{name}.{suffix}"

    def profile(self, name: str, run: int) -> Path:
        return self.root / "profiles" / f"{name}-run{run}.ncu-rep"

    def results(self, name: str) -> Path:
        return self.root / "results" / f"{name}.jsonl"

    def case(self, name: str) -> Path:
        return self.root / "results" / "cases" / f"{name}.npz"

    def capture(self, kernel: str) -> Path:
        """`kernel` is any part of a C++ name."""
        return self.root / "results" / "captures" / (re.sub(r"\W+", "-", kernel).strip("-")[:100] or "kernel")

    @property
    def folders(self) -> list[Path]:
        """Those that only the tuner has a use for. A project may have a `kernels` of its own."""
        return [self.root / "results" / name for name in ("backups", "captures", "cases")]

    @property
    def outputs(self) -> list[Path]:
        """What a copy of a program's tree leaves out."""
        return [path.absolute() for path in (*self.folders, self.database)]

    def backup(self, name: str) -> Path:
        return self.root / "results" / "backups" / name


def is_stream(path: Path) -> bool:
    """A pipe, a terminal, or whatever a descriptor leads to. Those are written as they are, and never replaced."""
    is_descriptor = str(path) in ("/dev/stdout", "/dev/stderr") or path.parent == Path("/dev/fd")
    return is_descriptor or path.is_fifo() or path.is_char_device()


def write_file(path: Path, content: str | bytes, inputs: Iterable[Path] = ()) -> Path:
    """As private as `inputs`. It replaces whatever is there, so a command's outputs go through `outputs.writer`."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
            return path
        target = Path(os.path.realpath(path))  # A symbolic link stays one.
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(target, [one.stat() for one in inputs if one.exists()]) as atomic:
            with os.fdopen(atomic.descriptor, "wb", closefd=False) as file:
                file.write(data)
            atomic.publish()
    except OSError as error:
        raise TunerError(f"Cannot write {path}: {error.strerror}.") from error
    return path
