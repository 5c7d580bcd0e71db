"""Where a program's files have its knobs, and what a variant changes there."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from tuner.model.expr import Value

ENCODING = "latin-1"  # A character for each byte, so a file comes back exactly, whatever its own encoding is.
BOM = "\xef\xbb\xbf"  # UTF-8's, in ENCODING.
ORIGINAL = "original"  # A knob's value for what the source has today, where that is no one number or word.
IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


def is_harmless(value: Value) -> bool:
    """Whether it is one number or one word, to C++ and to a shell alike."""
    if isinstance(value, str):
        return IDENTIFIER.fullmatch(value) is not None
    return math.isfinite(value) if isinstance(value, float) else -(2**63) <= value < 2**64


def plain_text(text: str) -> str:
    """A file in ENCODING with blanks for its BOM and its carriage returns, so that every offset stays."""
    if text.startswith(BOM):
        text = " " * len(BOM) + text.removeprefix(BOM)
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

    def spelling(self, value: Value) -> str:
        """Of any value but the original, in ENCODING."""
        return f"{self.before}{value}{self.after}".encode().decode(ENCODING)


@dataclass(frozen=True)
class ProgramSource:
    """A knob with no place stands in the program's commands."""

    files: Mapping[str, str]  # Those that have places, in ENCODING.
    places: tuple[KnobPlace, ...]
    name: str = ""  # The kernel's, as the user typed it.

    def edited(self, values: Mapping[str, Value]) -> dict[str, bytes]:
        """Only the files that change."""
        changed = (place for place in self.places if values[place.knob] != place.original)
        return self.with_texts((place, place.spelling(values[place.knob])) for place in changed)

    def with_texts(self, edits: Iterable[tuple[KnobPlace, str]]) -> dict[str, bytes]:
        """The files of those places, with the texts in them."""
        texts = dict[str, str]()
        for place, new in sorted(edits, key=lambda edit: -edit[0].start):
            text = texts.get(place.file, self.files[place.file])
            texts[place.file] = text[: place.start] + new + text[place.stop :]
        return {name: text.encode(ENCODING) for name, text in sorted(texts.items())}

    def overlap(self) -> tuple[KnobPlace, KnobPlace] | None:
        """Two places that share some text, if any do."""
        for first, second in pairwise(sorted(self.places, key=lambda one: (one.file, one.start))):
            if first.file == second.file and (second.start < first.stop or second.start == first.start):
                return first, second
        return None
