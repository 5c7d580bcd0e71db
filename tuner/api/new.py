"""A small working template, to edit into one's own."""

import re
from pathlib import Path

from tuner.doors.template.catalog import builtin_named
from tuner.errors import BadInput
from tuner.export.names import RESERVED
from tuner.locate import shipped
from tuner.outputs.formats import TEMPLATE
from tuner.outputs.writer import Output, Writer
from tuner.workspace import PathLike, Workspace

_FILES = ("template.toml", "kernel.cu", "workload.py")


def new(folder: PathLike) -> list[Path]:
    """Its kernel is named after the folder. No file that exists is touched."""
    place = Path(folder)
    if place.exists() and not place.is_dir():
        raise BadInput(f"{place} is a file. Name a new folder.")
    if taken := [name for name in _FILES if (place / name).exists()]:
        raise BadInput(f"{place / taken[0]} is there already. Name a new folder.")
    name = re.sub(r"[^a-z0-9_]+", "-", place.resolve().name.lower())[:60].strip("-_") or "kernel"
    if not name[0].isalpha() or builtin_named(name) or name.replace("-", "_") in RESERVED:
        name = f"my-{name}"
    texts = {file: (shipped("templates") / "_starter" / file).read_text("utf-8") for file in _FILES}
    named = {file: text.replace("[kernels.starter]", f"[kernels.{name}]") for file, text in texts.items()}
    return list(Writer(Workspace(place)).write(*(Output(place / file, text, TEMPLATE) for file, text in named.items())))
