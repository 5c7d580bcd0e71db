"""A kernel's flags, include folders and movable constants, from the [compiler] table."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from tuner.errors import BadInput, shorten
from tuner.spec import schema
from tuner.spec.build_launches import knob_condition
from tuner.spec.compiling import PLACEHOLDER, Flag, moved_to_global
from tuner.spec.mistakes import Mistake, known, under
from tuner.spec.space import Space

_SET_ELSEWHERE = {
    r"-arch|--gpu-architecture|-code|--gpu-code|-gencode": "for sm_90a, set arch_specific. The GPU gives the rest",
    r"-I.*|--include-path": "give folders as include_folders",
}


def build_flags(file: schema.TemplateFile, space: Space) -> tuple[Flag, ...]:
    flags, names = list[Flag](), [*space.constants, *(knob.name for knob in space.knobs)]
    for index, table in enumerate(file.compiler.flags):
        with under("compiler", "flags", index):
            for pattern, remedy in _SET_ELSEWHERE.items():
                if re.fullmatch(pattern, table.flag.partition("=")[0]):
                    raise BadInput(f"{remedy}.")
            if not re.fullmatch(r"-[\w=.,+-]{1,200}", PLACEHOLDER.sub("0", table.flag), re.ASCII):
                raise BadInput(f"{shorten(table.flag)!r} is not one plain flag. Write a value as in --fmad=false.")
            for name in PLACEHOLDER.findall(table.flag):
                known(name, names)
            if (when := knob_condition(table, space)) is None or when.names:
                flags.append(Flag(table.flag, when))
    return tuple(flags)


def include_folders(file: schema.TemplateFile, folder: Path) -> list[Path]:
    folders = [folder / name for name in file.compiler.include_folders]
    for index, one in enumerate(folders):
        if not os.path.isdir(one):  # noqa: PTH112  (it takes a name that is too long, or has a NUL, for no folder)
            raise Mistake(("compiler", "include_folders", index), f"there is no folder {shorten(str(one), 200)}.")
    return folders


def movable_constants(file: schema.TemplateFile, sources: Mapping[str, str]) -> tuple[str, ...]:
    """Those that this kernel has. Where it is the template's only one, it must have them all."""
    names = file.compiler.movable_constants
    found = [name for name in names if any(moved_to_global(text, [name]) != text for text in sources.values())]
    for index, name in enumerate(names):
        if name not in found and len(file.kernels) == 1:
            place = ("compiler", "movable_constants", index)
            raise Mistake(place, f"the source declares no `__constant__ const` variable {shorten(name)!r}.")
    return tuple(found)
