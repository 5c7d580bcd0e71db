"""A patch that adds a header, which chooses a program's knobs by architecture."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import NamedTuple

from tuner.compile.cpp.literals import tokens_in
from tuner.compile.cpp.tokens import directives, include_guards, tokenize
from tuner.errors import BadInput
from tuner.export.header import environment
from tuner.model.expr import Value
from tuner.model.program_source import BOM, ENCODING, KnobPlace, ProgramSource, plain_text


@dataclass(frozen=True)
class ArchValues:
    """The knobs' values for one architecture."""

    capability: int
    values: Mapping[str, Value]
    comments: Sequence[str] = ()


class _Spelling(NamedTuple):
    """What places must have in common to read one macro."""

    knob: str
    before: str
    after: str
    original: str


def changed_places(source: ProgramSource, archs: Sequence[ArchValues]) -> list[KnobPlace]:
    return [place for place in source.places if any(one.values[place.knob] != place.original for one in archs)]


def guarded_files(
    name: str, source: ProgramSource, archs: Sequence[ArchValues], command: str, is_automatic: bool
) -> dict[str, bytes]:
    """The new header, and the files that read it. If `is_automatic`, only CUDA's compiler sees the places."""
    places = changed_places(source, archs)
    files = sorted({place.file for place in places})
    header = posixpath.join(posixpath.commonpath([posixpath.dirname(file) for file in files]), f"tuned_{name}.h")
    if any(posixpath.basename(header) in text for text in (*source.files, *source.files.values())):
        raise BadInput(
            f"{name} was tuned with its guard in place. Undo that patch with `git apply -R`, and tune again."
        )
    macros = _macros(name, source, places)
    constants = {_constant(macros[place]): macros[place] for place in places if _is_in_a_pragma(source, place)}
    branches = [
        {
            "capability": one.capability,
            "comments": list(map(_as_a_comment, one.comments)),
            "definitions": {macros[place]: _text(source, place, one.values[place.knob]) for place in places},
        }
        for one in archs
    ]
    text = (
        environment()
        .get_template("by_arch.h.j2")
        .render(
            name=name,
            command=_as_a_comment(command),
            is_automatic=is_automatic,
            arch=f"TUNED_ARCH_OF_{name.upper()}",
            branches=branches,
            originals={macros[place]: _text(source, place, place.original) for place in places},
            constants=constants,
        )
    )
    edits = [_reading(source, place, macros[place]) for place in places]
    edits += [_including(file, source.files[file], header) for file in files]
    return source.with_texts(edits) | {header: f"{text.rstrip()}\n".encode(ENCODING)}


def _macros(name: str, source: ProgramSource, places: Iterable[KnobPlace]) -> dict[KnobPlace, str]:
    """One for each knob, and more where its places differ, as in their suffixes."""
    by_spelling = dict[_Spelling, str]()
    macros = dict[KnobPlace, str]()
    for place in places:
        spelling = _Spelling(place.knob, place.before, place.after, _text(source, place, place.original))
        if spelling not in by_spelling:
            usual = f"TUNED_{name.upper()}_{place.knob}"
            names = chain([usual], (f"{usual}_{number}" for number in count(2)))
            by_spelling[spelling] = next(one for one in names if one not in by_spelling.values())
        macros[place] = by_spelling[spelling]
    return macros


def _constant(macro: str) -> str:
    return "tuned" + macro.removeprefix("TUNED")


def _text(source: ProgramSource, place: KnobPlace, value: Value) -> str:
    """As one line, with no comment."""
    if value != place.original:
        return place.spelling(value)
    text = plain_text(source.files[place.file][place.start : place.stop])
    if re.search(r"\n|/[/*]", text):
        return " ".join(token.text for token in tokens_in(text, range(len(text))))
    return text


def _is_in_a_pragma(source: ProgramSource, place: KnobPlace) -> bool:
    return any(one.start < place.start < one.end for one in directives(plain_text(source.files[place.file]), "pragma"))


def _reading(source: ProgramSource, place: KnobPlace, macro: str) -> tuple[KnobPlace, str]:
    word = _constant(macro) if _is_in_a_pragma(source, place) else macro
    return place, f" {word}" if place.start == place.stop else word


def _including(file: str, text: str, header: str) -> tuple[KnobPlace, str]:
    """After the file's opening comment and its guard, and before all else, so that no condition hides it."""
    plain = plain_text(text)
    tokens = tokenize(plain)
    if tokens[0].text == "#pragma once":
        tokens = tokens[1:]
    elif tokens[-1].directive == "endif" and set(tokens[0].operands) & set(include_guards(plain)):
        tokens = tokens[2:]
    first = len(BOM) if text.startswith(BOM) else 0
    at = max(plain.rfind("\n", 0, tokens[0].start) + 1, first)
    if plain[at : tokens[0].start].strip():  # A comment ends on that line.
        at = first
    path = "../" * (file.count("/") - header.count("/")) + posixpath.basename(header)
    ending = "\r\n" if "\r\n" in text else "\n"
    return KnobPlace("", file, 0, at, at, ""), f'#include "{path}"{ending}'


def _as_a_comment(text: str) -> str:
    """A backslash would take the next line into the comment."""
    return re.sub(r"[^ -~]|\\", "?", text)
