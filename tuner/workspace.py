"""The folder that receives results, and writing files into it whole or not at all."""

import os
from dataclasses import dataclass
from pathlib import Path

from tuner.drafts import drafting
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
        path = Path(asked) / usual.name if is_folder else Path(asked)
        if path.resolve() == self.database.resolve():
            raise BadInput(f"{path} is the workspace's database. Give -o another name.")
        return path

    def header(self, identifier: str) -> Path:
        return self.root / "kernels" / f"{identifier}.cuh"

    def report(self, name: str, suffix: str) -> Path:
        return self.root / "reports" / f"{name}.{suffix}"

    def profile(self, name: str, run: int) -> Path:
        return self.root / "profiles" / f"{name}-run{run}.ncu-rep"

    def results(self, name: str) -> Path:
        return self.root / "results" / f"{name}.jsonl"


def write_file(path: Path, content: str | bytes) -> Path:
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # Renaming would replace /dev/stdout or a pipe.
            path.write_bytes(data)
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        with drafting(path) as draft:
            with os.fdopen(draft.descriptor, "wb", closefd=False) as file:
                file.write(data)
            draft.publish()
    except OSError as error:
        raise TunerError(f"Cannot write {path}: {error.strerror}.") from error
    return path
