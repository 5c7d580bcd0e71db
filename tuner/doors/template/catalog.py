"""Finding a kernel by what the user typed: a built-in name or the path of a template."""

import difflib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from tuner.doors.template.build import build_kernel
from tuner.doors.template.mistakes import Mistake, in_file
from tuner.doors.template.parts import Keys, merged, read_parts
from tuner.doors.template.schema import Conditional, Table, TemplateFile
from tuner.errors import BadInput, shorten, unknown
from tuner.locate import shipped
from tuner.model.kernel import Kernel

DEFAULT_KERNEL = "aes128-ctr"


class NoSuchKernel(BadInput):
    """The name is neither built in nor a path."""


def read_template(folder: Path) -> TemplateFile:
    path = folder / "template.toml"
    try:
        return TemplateFile.model_validate(merged(read_parts(path)))
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and is the better thing to say.
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        keys = tuple(part for part in first["loc"] if part not in ("int", "float", "str", "constrained-str", "[key]"))
        with in_file(path):
            raise Mistake(keys, _cause(first["type"], keys, first["msg"], first["input"])) from error


def _cause(kind: str, keys: Keys, message: str, value: object) -> str:
    if kind == "extra_forbidden":
        names = {name for tables in (Table, Conditional) for t in tables.__subclasses__() for name in t.model_fields}
        names.add("include")  # It is read before the schema is applied.
        near = difflib.get_close_matches(str(keys[-1]), names - {keys[-1]}, n=1)
        return "there is no such key." + "".join(f" Did you mean {name}?" for name in near)
    if kind == "missing":
        return "this key is needed."
    if "values" in keys[-2:-1]:
        remedy = 'Put other values in quotes, as in "0.5f" or "true".'
        return f"{shorten(repr(value))} is no integer or word, and no finite float. {remedy}"
    return f"{message}, not {shorten(repr(value), 40)}." if kind.endswith(("_type", "_error")) else f"{message}."


def _builtin_templates() -> Iterator[tuple[Path, TemplateFile]]:
    paths = sorted(shipped("templates").glob("[!_]*/template.toml"))
    return ((path.parent, read_template(path.parent)) for path in paths)


def builtin_kernels() -> dict[str, str]:
    """Their names and descriptions."""
    return {name: table.description for _, file in _builtin_templates() for name, table in file.kernels.items()}


def builtin_named(text: str) -> str | None:
    return next((name for name in builtin_kernels() if _folded(name) == _folded(text)), None)


def _folded(name: str) -> str:
    return re.sub(r"[-_]", "", name.lower())


def load_kernel(reference: str) -> Kernel:
    """`reference` is FOLDER, FOLDER:KERNEL, or else a built-in name in any letter case and hyphenation."""
    is_own = _exists(f"{reference}/template.toml")
    for folder, file in () if is_own else _builtin_templates():
        for name in file.kernels:
            if _folded(name) == _folded(reference):
                return build_kernel(file, folder, name, name)
    place, chosen = reference, ""
    if not _exists(place) and ":" in reference:
        place, _, chosen = reference.rpartition(":")
    if not _exists(place):
        if "/" in reference:
            raise BadInput(f"There is no template at {shorten(reference, 200)}.")
        raise NoSuchKernel(str(unknown("kernel", reference, builtin_kernels())))
    folder = Path(place) if Path(place).is_dir() else Path(place).parent
    file = read_template(folder)
    if not chosen and len(file.kernels) > 1:
        raise BadInput(f"{folder} has several kernels: {', '.join(file.kernels)}. Name one, as in {folder}:NAME.")
    name = chosen or next(iter(file.kernels))
    if name not in file.kernels:
        raise unknown("kernel", name, file.kernels)
    return build_kernel(file, folder, name, reference)


def _exists(place: str) -> bool:
    return os.path.exists(place)  # noqa: PTH110  (it takes any name)
