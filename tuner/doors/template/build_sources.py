"""A kernel's source files, with its knobs in their places."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tuner.compile.cpp.knobs import KnobMistake, PlacedSources, Setting, is_word, place_knobs
from tuner.compile.cpp.sources import SourceCollector
from tuner.compile.headers import is_the_compilers
from tuner.doors.template.mistakes import Mistake, under
from tuner.doors.template.schema import TemplateFile
from tuner.errors import BadInput, shorten
from tuner.model.flags import Flag, macros_of


def collector_for(file: TemplateFile, folder: Path, generated: Mapping[str, str]) -> SourceCollector:
    folders = [folder / name for name in file.compiler.include_folders]
    for index, one in enumerate(folders):
        if not os.path.isdir(one):  # noqa: PTH112  (it takes a name that is too long, or has a NUL, for no folder)
            raise Mistake(("compiler", "include_folders", index), f"there is no folder {shorten(str(one), 200)}.")
    return SourceCollector(folder, generated, folders, is_the_compilers)


def build_sources(
    file: TemplateFile, name: str, collector: SourceCollector, entries: Iterable[str], flags: Sequence[Flag]
) -> PlacedSources:
    """Of the kernel `name`."""
    table, prefix = file.kernels[name], file.macro_prefix
    with under("kernels", name, "source") if table.source else under("source"):
        if not (source := table.source or file.source):
            raise BadInput("the entry file must be named, at the top or for each kernel.")
        sources = collector.collect(source)
    settings = [
        Setting(constant, prefix + constant, is_word=is_word(value), is_knob=False)
        for constant, value in table.constants.items()
    ]
    settings += [
        Setting(knob, prefix + knob, tuple(own.scope), is_word(own.values[0])) for knob, own in file.knobs.items()
    ]
    try:
        placed = place_knobs(sources, entries, settings, macros_of(flag.text for flag in flags))
    except KnobMistake as mistake:
        keys = ("knobs",) if mistake.knob in file.knobs else ("kernels", name, "constants")
        raise Mistake((*keys, mistake.knob), str(mistake)) from mistake
    return replace(placed, sources=collector.avoiding(placed.sources, [one.macro for one in settings]))
