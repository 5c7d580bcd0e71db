"""Making knobs reach a source where it has them.

A knob is a macro of its own name, unless the source declares that name. Then its macro has PLACED_PREFIX, and takes
the place of the constant's value, and of the name among an entry's template arguments.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tuner.compile.cpp.conditions import KeptText
from tuner.compile.cpp.device_part import unneeded_spans
from tuner.compile.cpp.host_code import is_program
from tuner.compile.cpp.places import Declared, Place, enumerator_scope, places_of
from tuner.compile.cpp.tokens import WORD, directives
from tuner.compile.program import own_files
from tuner.errors import BadInput, shorten, unknown
from tuner.model.kernel import PLACED_PREFIX

_MOST_LISTED = 12  # Places in a message.


class KnobMistake(BadInput):
    """The source has no one place for this knob."""

    def __init__(self, message: str, knob: str = "") -> None:
        super().__init__(message)
        self.knob = knob


@dataclass(frozen=True)
class Setting:
    """A knob or a constant, as a door has it."""

    name: str
    macro: str  # What it is defined as unless it is placed. Empty for nothing.
    scopes: tuple[str, ...] = ()  # Where its constants are, if the user says.
    is_word: bool = False  # Its values may be enumerators, with no scope before them.
    is_knob: bool = True


@dataclass(frozen=True)
class PlacedSources:
    """The sources as the compiler gets them."""

    sources: dict[str, str]
    spellings: dict[str, str]  # Of each setting that is placed, what the source calls it.

    def entry(self, text: str) -> str:
        name, bracket, arguments = text.partition("<")
        macros = {spelling: PLACED_PREFIX + knob for knob, spelling in self.spellings.items()}
        return name + bracket + re.sub(r"(?<![\w:])\w+", lambda word: macros.get(word[0], word[0]), arguments)

    def is_read(self, knob: str, entries: Iterable[str]) -> bool:
        """Whether a placed knob reaches any code. `entries` are as `entry` gave them."""
        macro = re.compile(rf"\b{PLACED_PREFIX}{knob}\b")
        return any(map(macro.search, (*self.sources.values(), *entries)))


def is_word(value: object) -> bool:
    return WORD.fullmatch(str(value)) is not None


def place_knobs(
    sources: Mapping[str, str], entries: Iterable[str], settings: Sequence[Setting], other_macros: Iterable[str] = ()
) -> PlacedSources:
    """`other_macros` are defined too, as by a flag. Every line keeps its number."""
    finder = _Finder(sources, list(entries), [*other_macros, *(one.macro for one in settings if one.macro)])
    edits, spellings = defaultdict[str, list[tuple[range, str]]](list), dict[str, str]()
    for setting in settings:
        spelling = finder.spelling(setting)
        places = finder.places(setting, spelling)
        if places is not None:
            spellings[setting.name] = spelling
            for place in places:
                edits[place.file].append(_edit(sources[place.file], place.declared, setting))
    texts = {name: _edited(text, edits[name]) for name, text in sources.items()}
    plain = [one.macro for one in settings if one.macro and one.name not in spellings]
    return PlacedSources(_without_definitions(texts, plain) if plain else texts, spellings)


class _Finder:
    """Decides which declarations each knob sets."""

    def __init__(self, sources: Mapping[str, str], entries: Sequence[str], macros: Sequence[str]) -> None:
        self._sources, self._entries, self._macros = sources, entries, macros
        self._arguments = set(WORD.findall(" ".join(entry.partition("<")[2] for entry in entries)))
        self._own = {name: sources[name] for name in own_files(sources)}

    def spelling(self, setting: Setting) -> str:
        """Its macro's name if the code has that anywhere, and else its own."""
        mention = re.compile(rf"\b{setting.macro}\b")
        is_read = setting.macro and any(map(mention.search, (*self._sources.values(), *self._entries)))
        return setting.macro if is_read or not setting.is_knob else setting.name

    def places(self, setting: Setting, name: str) -> list[Place] | None:
        """None if it is to be a plain macro."""
        is_macro = name == setting.macro
        declared = places_of(self._own, name, only_constants=not is_macro)
        if not (declared or setting.scopes):
            return [] if name in self._arguments and not is_macro else None
        if is_macro and not setting.scopes and not self._clashes(name, declared):
            return None
        kept = KeptText.of(self._sources, set(self._macros) - {name})
        live = [one for one in declared if kept.at(one.file, one.declared.start) is not False]
        constants = [one for one in live if one.declared.value is not None]
        chosen = self._in_scopes(setting, name, constants) if setting.scopes else self._meant(setting, name, constants)
        return chosen if chosen or is_macro or name in self._arguments else None

    def _clashes(self, name: str, declared: Iterable[Place]) -> bool:
        """Whether a macro of that name for the whole source would break it, or not last."""
        if any(token.operands == [name] for text in self._own.values() for token in directives(text, "undef")):
            return True
        others = [one for one in declared if not one.declared.is_macro]
        kept = KeptText.of(self._sources, self._macros) if others else KeptText()
        return any(kept.at(one.file, one.declared.start) is not False for one in others)

    def _in_scopes(self, setting: Setting, name: str, constants: list[Place]) -> list[Place]:
        for scope in setting.scopes:
            if not any(one.is_in(scope) for one in constants):
                found = f"It has one at {_listed(constants)}." if constants else "It has none anywhere."
                raise KnobMistake(f"the source has no constant {name} in {shorten(scope)!r}. {found}", setting.name)
        chosen = [one for one in constants if any(map(one.is_in, setting.scopes))]
        used = list(filter(self._is_used, constants))
        if used and not any(map(self._is_used, chosen)) and name not in self._arguments:
            raise KnobMistake(
                f"the kernel does not use the {name} at {_listed(chosen)}, and the one that it uses would keep its "
                f"value: {_listed(used)}. Add that to the knob's scope.",
                setting.name,
            )
        return chosen

    def _meant(self, setting: Setting, name: str, constants: list[Place]) -> list[Place]:
        """The constant that the kernel uses, and one in host code that a static_assert may be about."""
        macros = [one for one in constants if one.declared.is_macro]
        others = [one for one in constants if not (one.declared.is_macro or one.declared.is_default)]
        if name not in self._arguments:
            others += [one for one in constants if one.declared.is_default]
        used = list(filter(self._is_used, others))
        if _count(used) > 1:
            example = "::".join(used[0].declared.scopes) or f"{used[0].file}:{used[0].line}"
            raise KnobMistake(
                f"the kernel may use several constants named {name}: {_listed(used)}. "
                f"Give the knob a scope, such as {example!r}, or a list of them.",
                setting.name,
            )
        asserted = [one for one in others if one not in used and "static_assert" in self._outer_text(one)]
        return [*macros, *used, *(asserted if _count(asserted) == 1 and not used else [])]

    def _outer_text(self, place: Place) -> str:
        return self._sources[place.file][place.declared.outer.start : place.declared.outer.stop]

    def _is_used(self, place: Place) -> bool:
        return not any(place.declared.start in span for span in self._unneeded[place.file])

    @cached_property
    def _unneeded(self) -> dict[str, list[range]]:
        roots = WORD.findall(" ".join(self._entries))
        return unneeded_spans(self._sources, roots, is_program(self._sources, self._macros))


def _count(places: Iterable[Place]) -> int:
    """Those in one scope count once, since they are the branches of an #if."""
    return len({(one.file, one.declared.scopes) for one in places})


def _listed(places: Sequence[Place]) -> str:
    more = f" and {len(places) - _MOST_LISTED} more" if places[_MOST_LISTED:] else ""
    return ", ".join(map(str, places[:_MOST_LISTED])) + more


def _edit(text: str, declared: Declared, setting: Setting) -> tuple[range, str]:
    assert declared.value is not None
    old = text[declared.value.start : declared.value.stop]
    scope = enumerator_scope(old.strip()) if setting.is_word else ""
    new = declared.before_value + scope + PLACED_PREFIX + setting.name
    return declared.value, new + "\n" * old.count("\n")


def _edited(text: str, edits: Iterable[tuple[range, str]]) -> str:
    for span, new in sorted(edits, key=lambda edit: -edit[0].start):
        text = text[: span.start] + new + text[span.stop :]
    return text


def _without_definitions(sources: Mapping[str, str], macros: Iterable[str]) -> dict[str, str]:
    """A file's own #define of a knob would win over the tuner's. Its lines stay, empty, so that errors keep theirs."""
    # The end of the line is left where a comment opens, since that may go on.
    own = re.compile(rf"^[ \t]*#[ \t]*define[ \t]+({'|'.join(macros)})(?![\w(])(\\\n|(?!/[*/]).)*", re.MULTILINE)
    return {name: own.sub(lambda match: "\n" * match[0].count("\n"), text) for name, text in sources.items()}


def read_scopes(given: object, knobs: Collection[str]) -> dict[str, tuple[str, ...]]:
    """The `scopes` argument of a call from Python."""
    mistake = BadInput('scopes must be a dict from knobs to files or functions, such as {"BK": "run_gemm"}.')
    if not isinstance(given, Mapping | None):
        raise mistake
    scopes = dict[str, tuple[str, ...]]()
    for name, own in (given or {}).items():
        if name not in knobs:
            raise BadInput(f"scopes: {unknown('knob', str(name), knobs)}")
        scopes[name] = tuple(own) if isinstance(own, list | tuple) else (own,)
        if not all(isinstance(scope, str) for scope in scopes[name]):
            raise mistake
    return scopes
