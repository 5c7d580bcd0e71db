"""A kernel's flags and include folders, from the [compiler] table."""

import os
from pathlib import Path

from tuner.doors.template import schema
from tuner.doors.template.build_launches import knob_condition
from tuner.doors.template.mistakes import Mistake, under
from tuner.errors import shorten
from tuner.model.flags import Flag, check_flag
from tuner.model.space import Space


def build_flags(file: schema.TemplateFile, space: Space) -> tuple[Flag, ...]:
    flags = list[Flag]()
    names = [*space.constants, *(knob.name for knob in space.knobs)]
    for index, table in enumerate(file.compiler.flags):
        with under("compiler", "flags", index):
            check_flag(table.flag, names, "For sm_90a, set arch_specific.", "Give folders as include_folders.")
            when = knob_condition(table, space)
            if when is None or when.names:
                flags.append(Flag(table.flag, when))
    return tuple(flags)


def include_folders(file: schema.TemplateFile, folder: Path) -> list[Path]:
    folders = [folder / name for name in file.compiler.include_folders]
    for index, one in enumerate(folders):
        if not os.path.isdir(one):  # noqa: PTH112  (it takes a name that is too long, or has a NUL, for no folder)
            raise Mistake(("compiler", "include_folders", index), f"there is no folder {shorten(str(one), 200)}.")
    return folders
