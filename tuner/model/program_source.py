"""Where a program's files have its knobs, and what a variant changes there."""

from collections.abc import Mapping
from dataclasses import dataclass

from tuner.model.expr import Value

ENCODING = "latin-1"  # A character for each byte, so a file comes back exactly, whatever its own encoding is.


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
