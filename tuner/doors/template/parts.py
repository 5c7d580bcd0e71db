"""A template.toml and the files that it includes, read as one, and the line on which each key is set."""

import bisect
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from tuner.errors import BadInput
from tuner.text import read_text

Keys = tuple[str | int, ...]

MAX_PARTS = 64  # Far more than a template has tables.
_OPENING = re.compile(r"""^[ \t]*(\[|[\w"'. -]+=)""", re.MULTILINE)
_MOST_FALSE_OPENINGS = 50  # Lines inside one long value that look like keys. Each costs a parse of the file.


@dataclass(frozen=True)
class Part:
    """One of the files."""

    path: Path
    text: str
    values: dict[str, Any]

    def place(self, keys: Keys) -> str:
        return f"{self.path}:{_line_of(self.text, keys)}"


def read_parts(path: Path, seen: set[Path] | None = None) -> list[Part]:
    """In the order that they count: what a file includes comes before the file."""
    seen = {path.resolve()} if seen is None else seen
    part, earlier = _parse(path), []
    names = part.values.pop("include", [])
    if not isinstance(names, list) or not all(isinstance(name, str) and "\0" not in name for name in names):
        raise BadInput(f'{part.place(("include",))}: include: write a list of files, as in ["knobs.toml"].')
    for name in names:
        included = path.parent / name
        try:
            resolved = included.resolve(strict=True)
        except (OSError, RuntimeError) as error:
            raise BadInput(f"{part.place(('include',))}: include: there is no file {included}.") from error
        if resolved in seen:
            raise BadInput(f"{part.place(('include',))}: include: {name} is part of this template already.")
        if len(seen) == MAX_PARTS:
            raise BadInput(f"{part.place(('include',))}: include: a template can have at most {MAX_PARTS} such files.")
        seen.add(resolved)
        earlier += read_parts(included, seen)
    return [*earlier, part]


@lru_cache(MAX_PARTS)
def _toml_values(text: str) -> Mapping[str, Any]:
    """Each look-up of a kernel by its name reads the built-in templates again."""
    return tomllib.loads(text)


def _parse(path: Path) -> Part:
    text = read_text(path)
    try:
        return Part(path, text, dict(_toml_values(text)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        raise BadInput(f"{path}{f':{line[1]}' if line else ''}: {error}.") from error


def merged(parts: Sequence[Part]) -> dict[str, Any]:
    """Lists are joined, and so are tables, but nothing may be set twice."""
    whole: dict[str, Any] = {}
    for index, part in enumerate(parts):
        for key, value in part.values.items():
            before = whole.setdefault(key, value)
            if before is value or (key == "format" and before == value):
                continue
            tables = isinstance(before, dict) and isinstance(value, dict)
            if isinstance(before, list) and isinstance(value, list):
                whole[key] = before + value
            elif tables and before.keys().isdisjoint(value):
                whole[key] = before | value
            else:
                keys = (key, min(before.keys() & value.keys())) if tables else (key,)
                raise BadInput(f"{part.place(keys)}: {'.'.join(keys)} is set in {place_of(parts[:index], keys)} too.")
    return whole


def place_of(parts: Sequence[Part], keys: Keys) -> str:
    """The file and line of a key of the merged template, or else of its table."""
    match keys:
        case (str(name), int(index), *rest):
            for part in (part for part in parts if isinstance(part.values.get(name), list)):
                if index < len(part.values[name]):
                    return part.place((name, index, *rest))
                index -= len(part.values[name])
    return max(reversed(parts), key=lambda part: _depth(part.values, keys)).place(keys)


def _line_of(text: str, keys: Keys) -> int:
    """Where that key, or else its table, is set. The parser keeps no places, so this asks it about ever less text."""
    cuts = [*(match.start() for match in _OPENING.finditer(text)), len(text)]

    def depth_after(index: int) -> int:
        for cut in cuts[index + 1 : index + 1 + _MOST_FALSE_OPENINGS]:
            with suppress(tomllib.TOMLDecodeError):  # The cut is inside a value of several lines.
                return _depth(tomllib.loads(text[:cut]), keys)
        return 0

    index = bisect.bisect_left(range(len(cuts) - 1), _depth(tomllib.loads(text), keys), key=depth_after)
    return 1 + text.count("\n", 0, cuts[index])


def _depth(value: Any, keys: Keys) -> int:
    """How many of the keys lead somewhere."""
    for found, key in enumerate(keys):
        try:
            value = value[key]
        except (LookupError, TypeError):
            return found
    return len(keys)
