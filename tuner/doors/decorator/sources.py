"""A decorated function's source files, with its knobs in their places."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.compile.cpp.knobs import PlacedSources, Setting, is_word, place_knobs, read_scopes
from tuner.compile.cpp.sources import SourceCollector, as_a_file
from tuner.compile.headers import is_the_compilers
from tuner.doors.decorator.watch import innermost
from tuner.errors import BadInput, shorten
from tuner.model.expr import Value
from tuner.model.flags import macros_of


def read_sources(
    source: Any,
    body: Callable[..., Any],
    entry: str,
    knobs: Mapping[str, Sequence[Value]],
    flags: Sequence[str],
    options: Mapping[str, Any],
) -> PlacedSources:
    """`options` has the `scopes` and `include_folders` that `autotune` was given."""
    home = Path(getattr(getattr(innermost(body), "__code__", None), "co_filename", ".")).parent
    folders = _folders(options["include_folders"], home)
    if not isinstance(source, str | os.PathLike):
        raise BadInput("the first argument must be the kernel's text, or the path of its file.")
    if isinstance(source, str) and re.search(r"[\n{;]", source):
        name, texts = as_a_file(source)
        collector = SourceCollector(home, texts, [Path(), *folders], is_the_compilers)
    else:
        path = _from(home, source)
        collector = SourceCollector(path.parent, {}, folders, is_the_compilers)
        name = path.name
    scopes = read_scopes(options["scopes"], knobs)
    settings = [Setting(knob, knob, scopes.get(knob, ()), is_word(values[0])) for knob, values in knobs.items()]
    placed = place_knobs(collector.collect(name), [entry], settings, macros_of(flags))
    return replace(placed, sources=collector.avoiding(placed.sources, knobs))


def _from(home: Path, path: str | os.PathLike[str]) -> Path:
    """A path starts from the function's own file, or else from the current folder."""
    return home / path if os.path.exists(home / path) else Path(path)  # noqa: PTH110  (it takes any name)


def _folders(given: Any, home: Path) -> list[Path]:
    names = [given] if isinstance(given, str | os.PathLike) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str | os.PathLike) for name in names):
        raise BadInput("include_folders must be a list of paths.")
    folders = [_from(home, name) for name in names]
    for folder in folders:
        if not os.path.isdir(folder):  # noqa: PTH112  (it takes any name)
            raise BadInput(f"include_folders: there is no folder {shorten(str(folder), 200)}.")
    return folders
