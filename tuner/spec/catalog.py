"""Finding a kernel by what the user typed: a built-in name or the path of a template."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from tuner.errors import BadInput, shorten, unknown
from tuner.locate import shipped
from tuner.spec.build import build_kernel
from tuner.spec.kernel import Kernel
from tuner.spec.schema import TemplateFile
from tuner.spec.sources import read_text

DEFAULT_KERNEL = "aes128-ctr"


def read_template(folder: Path) -> TemplateFile:
    path = folder / "template.toml"
    try:
        return TemplateFile.model_validate(tomllib.loads(read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path}: {error}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"] if part not in ("int", "str", "constrained-str"))
        cause = "there is no such key" if first["type"] == "extra_forbidden" else first["msg"]
        raise BadInput(f"{path}: {shorten(place)}: {cause}.") from error


def _builtin_templates() -> Iterator[tuple[Path, TemplateFile]]:
    return ((path.parent, read_template(path.parent)) for path in sorted(shipped("templates").glob("*/template.toml")))


def builtin_kernels() -> dict[str, str]:
    """Their names and descriptions."""
    return {name: table.description for _, file in _builtin_templates() for name, table in file.kernels.items()}


def _folded(name: str) -> str:
    return re.sub(r"[-_]", "", name.lower())


def load_kernel(reference: str) -> Kernel:
    """`reference` is a built-in name in any letter case and hyphenation, FOLDER, or FOLDER:KERNEL."""
    for folder, file in _builtin_templates():
        for name in file.kernels:
            if _folded(name) == _folded(reference):
                return build_kernel(file, folder, name, name)
    place, chosen = reference, ""
    if not _exists(place) and ":" in reference:
        place, _, chosen = reference.rpartition(":")
    if not _exists(place):
        if "/" in reference:
            raise BadInput(f"There is no template at {shorten(reference, 200)}.")
        raise unknown("kernel", reference, builtin_kernels())
    folder = Path(place) if Path(place).is_dir() else Path(place).parent
    file = read_template(folder)
    if not chosen and len(file.kernels) > 1:
        raise BadInput(f"{folder} has several kernels: {', '.join(file.kernels)}. Name one, as in {folder}:NAME.")
    name = chosen or next(iter(file.kernels))
    if name not in file.kernels:
        raise unknown("kernel", name, file.kernels)
    return build_kernel(file, folder, name, reference)


def _exists(place: str) -> bool:
    try:
        return bool(place) and Path(place).exists()
    except (OSError, ValueError):
        return False
