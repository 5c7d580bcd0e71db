"""A kernel's flags and include folders, from the [compiler] table."""

import os
import re
from pathlib import Path

from tuner.doors.template import schema
from tuner.doors.template.build_launches import knob_condition
from tuner.doors.template.mistakes import Mistake, known, under
from tuner.errors import BadInput, shorten
from tuner.model.flags import PLACEHOLDER, Flag
from tuner.model.space import Space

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
