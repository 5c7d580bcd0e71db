"""Which sources include which, read from their text. Where that leaves a doubt, a source counts as including."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from tuner.doors.program.file_kinds import is_source, text_of

_INCLUDE = re.compile(r"""^[^\n#]{0,80}?#[ \t]*(?:include(?:_next)?|embed)\b[ \t\\\r\n]*(?:["<]([^">\n]+)|\w)""", re.M)
_ANY = ""  # What `#include MACRO` includes.
_MOST_OUTSIDE_FILES = 3000  # About a second's reading.


def included_by(text: str) -> set[str]:
    """As they are spelt. An empty one stands for a name that a macro gives."""
    return set(_INCLUDE.findall(text))


class IncludeGraph:
    """Files are matched by their last names alone, since the search path is the build's secret."""

    def __init__(self, includes: Mapping[Path, Collection[str]], links: Mapping[Path, Path]) -> None:
        self._includers = defaultdict[str, set[Path]](set)
        for path, names in includes.items():
            for name in names:
                self._includers[Path(name).name].add(path)
        for link, target in links.items():
            self._includers[target.name] |= self._includers[link.name]

    def is_included(self, path: Path) -> bool:
        return bool(self._includers.get(path.name))

    def reaching(self, paths: Iterable[Path]) -> set[Path]:
        """These, and all that include one of them, directly or not."""
        found = set(paths)
        if found:
            found.update(self._includers.get(_ANY, ()))
        waiting = list(found)
        while waiting:
            new = self._includers.get(waiting.pop().name, set()) - found
            found |= new
            waiting += new
        return found


def outside_sources(includes: Mapping[Path, Collection[str]], named: Collection[Path], root: Path) -> dict[Path, str]:
    """The text of the files outside the tree that its sources reach. `named` are paths that the build mentions."""
    folders = [folder for path in named for folder in (path, path / "include") if os.access(folder, os.X_OK)]
    waiting = [path for path in named if is_source(path)]
    searched = set[str]()

    def follow(path: Path, names: Collection[str]) -> None:
        for name in sorted(filter(None, names)):
            waiting.append(path.parent / name)
            if name not in searched:
                searched.add(name)
                waiting.extend(folder / name for folder in folders)

    for path, names in includes.items():
        follow(path, names)
    texts = dict[Path, str]()
    for path in waiting:  # It grows as files are read.
        if len(texts) < _MOST_OUTSIDE_FILES and os.access(path, os.R_OK) and path.is_file():
            real = path.resolve()
            if real not in texts and not real.is_relative_to(root):
                texts[real] = text_of(real) or ""
                follow(real, included_by(texts[real]))
    return texts
