"""The part of a program that one kernel needs: no host code, and no other kernel.

NVRTC compiles that in a fraction of the time that nvcc takes for the whole, and a header can hold it. It is found
by names, so it may have too much. If it has too little, it does not compile, and nvcc gets the whole.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from tuner.compile.cpp.declarations import Outliner, Unclear, opens_namespace
from tuner.compile.cpp.entities import Entity, Sort, entities
from tuner.compile.cpp.host_code import DEVICE_MARKS, with_their_macros
from tuner.compile.cpp.tokens import WORD, Token, tokenize

_CALLED_UNSEEN = ("operator", "begin", "end", "get", "swap")  # By the language, or by a library.
_CONSTANT = ("const", "constexpr")
_LIBRARY_MACRO = re.compile(r"_[A-Z]\w*")  # It may stand for __device__.
_WORD_OR_OTHER = re.compile(r"\w+|::|\S")
_ASSERTS = "inline void tuner_asserts_{}() {{"


@dataclass(frozen=True, eq=False)
class _Piece:
    """A declaration outside any function or class, or a directive."""

    file: str
    tokens: Sequence[Token]
    names: frozenset[str] | None  # It is needed if one of these is. If None, it always is.
    namespaces: frozenset[str] = frozenset()  # Those around it. Only code that names them all can reach it.
    is_host_code: bool = False

    @property
    def span(self) -> range:
        return range(self.tokens[0].start, self.tokens[-1].end)


def _words(tokens: Iterable[Token]) -> set[str]:
    code = (token.text for token in tokens if not token.text.endswith('"'))
    return set(WORD.findall(" ".join(code)))


def unneeded_spans(files: Mapping[str, str], roots: Iterable[str], of_a_program: bool) -> dict[str, list[range]]:
    """By file, the declarations that code which names `roots` cannot reach."""
    spans = {name: list[range]() for name in files}
    for piece in _unneeded(_pieces(tuple(files.items())), set(roots), of_a_program):
        spans[piece.file].append(piece.span)
    return spans


def device_part(files: Mapping[str, str], roots: Iterable[str], knobs: Collection[str]) -> dict[str, str]:
    """Every line keeps its number. A host function that has `knobs`, which are macros, keeps its static_asserts."""
    return dict(_device_part(tuple(files.items()), frozenset(roots), frozenset(knobs)))


@lru_cache(8)  # Variants share it.
def _device_part(files: tuple[tuple[str, str], ...], roots: frozenset[str], knobs: frozenset[str]) -> dict[str, str]:
    pieces = _pieces(files)
    asserts = {piece: own for piece in pieces if piece.is_host_code and (own := _asserts(piece.tokens, knobs))}
    unneeded = _unneeded(pieces, set(roots).union(*map(_words, asserts.values())), of_a_program=True)
    texts = dict(files)
    for number, piece in reversed(list(enumerate(unneeded))):
        text, span = texts[piece.file], piece.span
        kept = [token for token in piece.tokens if token.directive not in (None, "pragma")]
        left = _only(text, span, sorted([*kept, *asserts.get(piece, ())], key=lambda token: token.start))
        if piece in asserts:
            left = f"{_ASSERTS.format(number)}{left}}}"
        texts[piece.file] = text[: span.start] + left + text[span.stop :]
    return texts


def _only(text: str, span: range, tokens: Iterable[Token]) -> str:
    """Those tokens of the span, each on its own line still."""
    parts, at = [], span.start
    for token in tokens:
        gap = text[at : token.start]
        parts += [gap if gap.isspace() else "\n" * gap.count("\n"), text[token.start : token.end]]
        at = token.end
    return "".join(parts) + "\n" * text.count("\n", at, span.stop)


def _unneeded(pieces: Sequence[_Piece], used: set[str], of_a_program: bool) -> list[_Piece]:
    namespaces = frozenset[str]().union(*(piece.namespaces for piece in pieces))
    waiting = [piece for piece in pieces if not (of_a_program and piece.is_host_code)]
    needed = set[_Piece]()
    pastes = False  # A macro may make any name.
    while found := [piece for piece in waiting if pastes or _is_reached(piece, used)]:
        needed.update(found)
        waiting = [piece for piece in waiting if piece not in needed]
        used.update(*(_mentions(piece, namespaces) for piece in found))
        pastes = any(" ## " in token.text for piece in found for token in piece.tokens if token.directive)
    return [piece for piece in pieces if piece not in needed and piece.tokens[0].directive is None]


def _mentions(piece: _Piece, namespaces: Collection[str]) -> Iterator[str]:
    """A name that is known to be in one of the sources' namespaces comes as `namespace::name`."""
    code = " ".join(token.text for token in piece.tokens if not token.text.endswith('"'))
    words = ["", "", *_WORD_OR_OTHER.findall(code)]
    for before, between, name in zip(words, words[1:], words[2:], strict=False):
        scope = before if between == "::" else ""
        if scope in namespaces:
            yield from (name, f"{scope}::{name}") if name in namespaces else [f"{scope}::{name}"]
        elif piece.namespaces and name in (piece.names or ()) and not scope:
            yield from (f"{own}::{name}" for own in piece.namespaces)
        else:
            yield name


def _is_reached(piece: _Piece, used: set[str]) -> bool:
    if piece.names is None:
        return True
    qualified = (f"{namespace}::{name}" for namespace in piece.namespaces for name in piece.names)
    return piece.namespaces <= used and not used.isdisjoint((*piece.names, *qualified))


@lru_cache(8)
def _pieces(files: tuple[tuple[str, str], ...]) -> list[_Piece]:
    """A file that is included inside a declaration, or whose brackets depend on the preprocessor, is one piece."""
    marks = with_their_macros(DEVICE_MARKS, dict(files))
    classes = {one.name for _, text in files for one in entities(text) if _is_primary_class(one)}
    split = dict[str, list[_Piece]]()
    for name, text in files:
        try:
            split[name] = list(_Splitter(name, text, marks, classes).scope(range(len(tokenize(text))), frozenset()))
        except (Unclear, RecursionError):
            continue
    fragments = {token.included for own in split.values() for piece in own for token in piece.tokens[1:]}
    whole = [_Piece(name, tokenize(text), None) for name, text in files if name not in split.keys() - fragments]
    parts = [piece for name, own in split.items() if name not in fragments for piece in own]
    return [piece for piece in (*parts, *whole) if piece.tokens]


def _is_primary_class(entity: Entity) -> bool:
    return entity.sort is Sort.SCOPE and entity.head[2] in ("{", ";", ":")


class _Splitter(Outliner):
    """Says of each declaration of one file what it declares, and where it runs."""

    def __init__(self, name: str, text: str, marks: frozenset[str], classes: Collection[str]) -> None:
        """`classes` are those that the sources declare themselves."""
        super().__init__(tokenize(text))
        self._name, self._marks, self._classes = name, marks, classes
        self._entities = {one.start: one for one in entities(text)}

    def scope(self, span: range, namespaces: frozenset[str]) -> Iterator[_Piece]:
        for outline in self.outlines(span):
            head = [self._texts[index] for index in outline]
            tokens = self._tokens[outline[0] : outline[-1] + 1]
            if opens_namespace(head):
                own = filter(WORD.fullmatch, head[1:2] if head[0] == "namespace" else [])
                yield from self.scope(range(outline[-2] + 1, outline[-1]), namespaces.union(own))
                continue
            defines = [token for token in tokens if token.directive == "define"]
            yield from (_Piece(self._name, [token], frozenset(token.operands[:1])) for token in defines)
            if tokens[0].directive not in ("define", "include"):
                entity = self._entities.get(tokens[0].start)
                names = self._names(entity, head, tokens)
                is_host_code = entity is not None and self._is_host_code(entity)
                yield _Piece(self._name, tokens, None if names is None else frozenset(names), namespaces, is_host_code)

    def _names(self, entity: Entity | None, head: list[str], tokens: Sequence[Token]) -> Iterable[str] | None:
        match entity.head if entity else head:
            case ["template", second, *_] if second != "<":  # An explicit instantiation.
                return []
            case ["enum", *_] | ["typedef", "enum", *_]:
                return _words(tokens) - {"typedef", "enum", "class", "int", "unsigned"}
            case ["using" | "namespace", name, "=", *_]:
                return [name]
            case ["using", first, *_, name, ";"] if first != "namespace" and "," not in head and "operator" not in head:
                return [name]
            case ["typedef", *_, name, ";"] if entity is None and WORD.fullmatch(name) and "," not in head:
                return [name]
        if entity is None or entity.name in _CALLED_UNSEEN:
            return None
        if entity.sort is Sort.SCOPE:  # A specialization of a library's class is used with no mention.
            instances = filter(WORD.fullmatch, head[head.index("}") :] if "}" in head else [])
            return [entity.name, *instances] if entity.name in (*self._classes, "{") else None
        return filter(WORD.fullmatch, head) if entity.sort is Sort.VARIABLE and "," in head else [entity.name]

    def _is_host_code(self, entity: Entity) -> bool:
        if entity.sort is Sort.SCOPE or any(
            word in self._marks or _LIBRARY_MACRO.fullmatch(word) for word in entity.head
        ):
            return False
        return not any(word in entity.head for word in (_CONSTANT if entity.sort is Sort.VARIABLE else ["constexpr"]))


def _asserts(function: Sequence[Token], knobs: frozenset[str]) -> list[Token]:
    """Its own static_asserts with the constants that they need, if any of those has a knob."""
    if function[0].text == "template" or function[-1].text != "}" or "static_assert" not in _words(function):
        return []
    outliner = Outliner(function)
    *_, opening, closing = next(outliner.outlines(range(len(function))))
    kept, used = list[Token](), set[str]()
    for outline in reversed(list(outliner.outlines(range(opening + 1, closing)))):
        statement = function[outline[0] : outline[-1] + 1]
        head = [function[index].text for index in outline]
        declared = {name for name, after in pairwise(head) if after in ("=", "{")}
        if head[0] == "static_assert" or (head[0] in (*_CONSTANT, "static", "using") and declared & used):
            kept[:0] = [token for token in statement if token.directive is None]
            used |= _words(statement)
    return kept if used & knobs else []
