"""The folder that gets a capture: private, whole or not there at all, and never in place of the user's files."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tuner.errors import BadInput, TunerError

MANIFEST = "capture.json"
CUBIN = "code.cubin"
PTX = "code.ptx"
POINTERS = "pointers.npz"  # A table for each argument that has any, named as its file is: NAME.before or NAME.after.
_OWN_FILE = re.compile(
    r"capture\.json|code\.(cubin|ptx)|pointers\.npz|(memory|variable)_\d+\.(before|after)|\.gitignore"
)


def is_capture(reference: str) -> bool:
    return any(os.path.isfile(f"{reference}/{name}") for name in (MANIFEST, POINTERS))  # noqa: PTH113  (it takes any name)


@contextlib.contextmanager
def staging_for(output: Path) -> Iterator[Path]:
    """A private folder on its disk, for `publish`. It is gone afterwards."""
    _require_replaceable(output)
    nearest = next(folder for folder in output.resolve().parents if folder.exists())
    try:
        staging = tempfile.TemporaryDirectory(prefix=".tuner-capture-", dir=nearest)
    except OSError as error:
        raise TunerError(f"Cannot write {output}: {error.strerror}.") from error
    with staging:
        yield Path(staging.name)


def publish(made: Path, output: Path) -> None:
    """`made` lies in the staging folder, which gets any earlier capture in its place."""
    for folder in (made, *filter(Path.is_dir, made.iterdir())):
        (folder / ".gitignore").write_text("*\n")
        for path in (folder, *folder.iterdir()):
            path.chmod(0o700 if path.is_dir() else 0o600)
    _require_replaceable(output)
    target = output.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        shutil.move(target, made.with_name("replaced"))
    made.rename(target)


def _require_replaceable(output: Path) -> None:
    if output.resolve() in (Path.cwd(), *Path.cwd().parents):
        raise BadInput(f"A capture needs a folder of its own, and {output} holds the current one.")
    if os.path.lexists(output) and not (output.is_dir() and _holds_only_captures(output)):
        raise BadInput(f"{output} is there already, and is not just an earlier capture. Give -o a new folder.")


def _holds_only_captures(folder: Path) -> bool:
    entries = list(folder.iterdir())
    files = {path.name for path in entries if not path.is_dir() or path.is_symlink()}
    inner = [path for path in entries if path.name not in files]
    is_ours = MANIFEST in files or (files == {".gitignore"} and bool(inner))
    are_captures = all((path / MANIFEST).is_file() and _holds_only_captures(path) for path in inner)
    return not entries or (is_ours and all(map(_OWN_FILE.fullmatch, files)) and are_captures)
