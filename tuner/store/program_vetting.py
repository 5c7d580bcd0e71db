"""Checks on a stored program's files and knobs. They may come from anywhere, and a patch is made of them."""

import re

from tuner.errors import BadInput
from tuner.model.program_source import IDENTIFIER, KnobPlace, ProgramSource, is_harmless
from tuner.model.space import Space

_NO_BYTE = re.compile(r"[^\x00-\xff]")
_PATH = re.compile(r"[^\0\ud800-\udc7f\udd00-\udfff]{1,4096}")  # The other surrogates stand for bytes.
_BEFORE = re.compile(r" ?(= )?(\w+::)*", re.ASCII)
_AFTER = re.compile(r"[uUlLzZfF]{0,3}")


def vet_program(source: ProgramSource, space: Space) -> None:
    if not all(map(_is_in_the_tree, source.files)):
        raise BadInput("a file's path leads out of the program's tree, or into .git")
    if any(_NO_BYTE.search(text) for text in source.files.values()):
        raise BadInput("a file's text has a character that stands for no byte")
    if not all(
        IDENTIFIER.fullmatch(one.name) and all(map(is_harmless, (one.default, *one.values))) for one in space.knobs
    ):
        raise BadInput("a knob's name or value is more than one word or number")
    if not all(_is_sound(place, source, space) for place in source.places):
        raise BadInput("a knob's place is out of range or malformed")
    if source.overlap():
        raise BadInput("two knobs' places overlap")


def _is_in_the_tree(name: str) -> bool:
    parts = re.split(r"[/\\]", name.lower())
    return bool(_PATH.fullmatch(name)) and {"", ".", "..", ".git"}.isdisjoint(parts)


def _is_sound(place: KnobPlace, source: ProgramSource, space: Space) -> bool:
    return (
        place.file in source.files
        and 0 <= place.start <= place.stop <= len(source.files[place.file])
        and place.line > 0
        and place.original == space.knob(place.knob).default
        and bool(_BEFORE.fullmatch(place.before) and _AFTER.fullmatch(place.after))
    )
