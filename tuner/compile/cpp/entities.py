"""The functions, variables, classes and namespaces that a file declares."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise

from tuner.compile.cpp.declarations import Outliner, Unclear, opens_namespace, without_template
from tuner.compile.cpp.grammar import declarator
from tuner.compile.cpp.tokens import Token, tokenize

_ATTRIBUTE = re.compile(r"__\w+__|alignas|_Pragma")  # The grammar knows only some, and only in some places.


class Sort(Enum):
    """What a declaration declares."""

    FUNCTION = auto()
    VARIABLE = auto()
    SCOPE = auto()  # A class or a named namespace.


@dataclass(frozen=True)
class Entity:
    """One declaration."""

    sort: Sort
    name: str
    head: list[str]  # Its tokens outside brackets, from `specifiers_at` on.
    start: int  # In the text.
    specifiers_at: int  # Past any `template <...>`, `extern "C"` and [[attribute]].
    end: int
    top_level: bool


@lru_cache(256)  # A header asks about each file several times.
def entities(text: str) -> tuple[Entity, ...]:
    """Classes' data members are left out. So is everything in a file whose brackets depend on the preprocessor."""
    tokens = tokenize(text)
    try:
        return tuple(_in_scope(tokens, Outliner(tokens), range(len(tokens)), in_class=False, top_level=True))
    except (Unclear, RecursionError):
        return ()


def _in_scope(
    tokens: Sequence[Token], outliner: Outliner, span: range, in_class: bool, top_level: bool
) -> Iterator[Entity]:
    for outline in outliner.outlines(span):
        texts = [tokens[index].text for index in outline]
        inside = range(outline[texts.index("{")] + 1, outline[texts.index("}")]) if "{" in texts else range(0)
        head = texts if opens_namespace(texts) else _from_its_specifiers(texts)
        if tokens[outline[0]].directive is not None or len(head) < 3:
            continue
        if opens_namespace(head):
            name = head[head.index("namespace") + 1] if "namespace" in head else "{"
            sort = None if name == "{" else Sort.SCOPE
        else:
            sort, name = _classify(_for_the_grammar(tokens, outline[-len(head) :]), in_class)
        if sort:
            start, first, last = (tokens[outline[index]] for index in (0, -len(head), -1))
            yield Entity(sort, name, head, start.start, first.start, last.end, top_level)
        if opens_namespace(head):
            yield from _in_scope(tokens, outliner, inside, in_class=False, top_level=top_level and sort is None)
        elif sort is Sort.SCOPE:
            yield from _in_scope(tokens, outliner, inside, in_class=True, top_level=False)


def _from_its_specifiers(head: list[str]) -> list[str]:
    while True:
        if head[:3] == ["template", "<", ">"]:
            head = head[3:]
        elif head[:2] in (["[", "]"], ["extern", '"C"']):
            head = head[2:]
        elif len(shorter := without_template(head)) < len(head):
            head = shorter
        else:
            return head


def _for_the_grammar(tokens: Sequence[Token], outline: list[int]) -> list[str]:
    """Up to any initializer, with no attributes' arguments. Brackets hold a stand-in, or else a pointer's name."""
    words = list[str]()
    for index, following in pairwise([*outline, outline[-1]]):
        word = tokens[index].text
        if word == "=":
            return [*words, ";"]
        if word == ")" and words[-3:-2] and _ATTRIBUTE.fullmatch(words[-3]):
            del words[-3:]
        elif word == "(" and tokens[index + 1].text in ("*", "&"):
            words += [token.text for token in tokens[index:following]]
        elif word == "(" and words[-1:] == [")"]:  # With `x`, a pointer to a function would read as a call.
            words += [word, "int"]
        elif tokens[index].directive is None:
            words += [word, "x"] if word in ("(", "[") else [word]
    return words


def _classify(words: list[str], in_class: bool) -> tuple[Sort | None, str]:
    match words:
        case ["typedef", "struct" | "class" | "union", name, *_] if "{" in words:
            return Sort.SCOPE, name
        case ["typedef" | "using" | "static_assert" | "template" | "namespace" | "asm" | "enum", *_]:
            return None, ""
        case _ if "operator" in words:
            return Sort.FUNCTION, "operator"
        case ["struct" | "class" | "union", name, *_] if len(words) == 3 or ("{" in words and words[-1] == ";"):
            return Sort.SCOPE, name
    found = declarator([word for word in words if word != "friend" and not _ATTRIBUTE.fullmatch(word)], in_class)
    if found is None:
        return None, ""
    if found.is_function:
        return Sort.FUNCTION, found.name
    return (None if in_class or found.is_qualified else Sort.VARIABLE), found.name
