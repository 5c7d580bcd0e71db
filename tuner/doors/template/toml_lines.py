"""The line on which a TOML file sets a key."""

import bisect
import re
import tomllib
from contextlib import suppress
from typing import Any

Keys = tuple[str | int, ...]

_OPENING = re.compile(r"""^[ \t]*(\[|[\w"'. -]+=)""", re.MULTILINE)
_MOST_FALSE_OPENINGS = 50  # Lines inside one long value that look like keys. Each costs a parse of the file.


def line_of(text: str, keys: Keys) -> int:
    """Where that key, or else its table, is set. The parser keeps no places, so this asks it about ever less text."""
    cuts = [*(match.start() for match in _OPENING.finditer(text)), len(text)]

    def depth_after(index: int) -> int:
        for cut in cuts[index + 1 : index + 1 + _MOST_FALSE_OPENINGS]:
            with suppress(tomllib.TOMLDecodeError):  # The cut is inside a value of several lines.
                return depth(tomllib.loads(text[:cut]), keys)
        return 0

    index = bisect.bisect_left(range(len(cuts) - 1), depth(tomllib.loads(text), keys), key=depth_after)
    return 1 + text.count("\n", 0, cuts[index])


def depth(value: Any, keys: Keys) -> int:
    """How many of the keys lead somewhere."""
    for found, key in enumerate(keys):
        try:
            value = value[key]
        except (LookupError, TypeError):
            return found
    return len(keys)
