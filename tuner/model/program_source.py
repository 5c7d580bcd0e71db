"""Where a program's files have its knobs, and what a variant changes there."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from tuner.model.expr import Value

ENCODING = "latin-1"  # A character for each byte, so a file comes back exactly, whatever its own encoding is.
ORIGINAL = "original"  # A knob's value for what the source has today, where that is no one number or word.
IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


def is_harmless(value: Value) -> bool:
    """Whether it is one number or one word, to C++ and to a shell alike."""
    if isinstance(value, str):
        return IDENTIFIER.fullmatch(value) is not None
    return math.isfinite(value) if isinstance(value, float) else -(2**63) <= value < 2**64


def plain_text(text: str) -> str:
    """A file in ENCODING with blanks for its BOM and its carriage returns, so that every offset stays."""
    if text.startswith("\xef\xbb\xbf"):
        text = "   " + text[3:]
    return text.replace("\\\r\n", " \\\n").replace("\r", " ")


@dataclass(frozen=True)
class KnobPlace:
    """The text that a knob's value replaces."""

    knob: str
    file: str  # From the tree's root.
    line: int
    start: int  # In bytes.
    stop: int
    original: Value  # With this value, the text stays as it is spelt.
    before: str = ""  # What another value needs around it, such as an enumerator's scope or a literal's suffix.
    after: str = ""


@dataclass(frozen=True)
class ProgramSource:
    """A knob with no place stands in the program's commands."""

    files: Mapping[str, str]  # Those that have places, in ENCODING.
    places: tuple[KnobPlace, ...]

    def edited(self, values: Mapping[str, Value]) -> dict[str, bytes]:
        """Only the files that change."""
        texts = dict[str, str]()
        for place in sorted(self.places, key=lambda place: -place.start):
            if values[place.knob] != place.original:
                text = texts.get(place.file, self.files[place.file])
                new = f"{place.before}{values[place.knob]}{place.after}".encode().decode(ENCODING)
                texts[place.file] = text[: place.start] + new + text[place.stop :]
        return {name: text.encode(ENCODING) for name, text in sorted(texts.items())}
