"""The functions, variables, classes and namespaces that a file declares, as far as brackets alone can tell."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from tuner.compile.cpp.declarations import Outliner, Unclear, opens_namespace, without_template
from tuner.compile.cpp.tokens import Token, tokenize

_NOT_ENTITIES = {"typedef", "using", "static_assert", "template", "namespace", "asm"}
_CLASSES = {"struct", "class", "union"}
_TAKE_BRACKETS = {"alignas", "decltype", "noexcept", "sizeof", "explicit"}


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


def entities(text: str) -> list[Entity]:
    """Classes' data members are left out. So is everything in a file whose brackets depend on the preprocessor."""
    tokens = tokenize(text)
    try:
        return list(_in_scope(tokens, Outliner(tokens), range(len(tokens)), in_class=False, top_level=True))
    except (Unclear, RecursionError):
        return []


def _in_scope(
    tokens: Sequence[Token], outliner: Outliner, span: range, in_class: bool, top_level: bool
) -> Iterator[Entity]:
    for outline in outliner.outlines(span):
        texts = [tokens[index].text for index in outline]
        inside = range(outline[texts.index("{")] + 1, outline[texts.index("}")]) if "{" in texts else range(0)
        head = texts if opens_namespace(texts) else _from_its_specifiers(texts)
        if tokens[outline[0]].directive is not None or len(head) < 3:
            continue
        sort, name = _classify(head, in_class)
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


def _classify(head: list[str], in_class: bool) -> tuple[Sort | None, str]:
    if opens_namespace(head):
        name = head[head.index("namespace") + 1] if "namespace" in head else "{"
        return (None if name == "{" else Sort.SCOPE), name
    if "operator" in head and head[0] != "using":
        return Sort.FUNCTION, "operator"
    words = [word for word in _less_template_arguments(_less_attributes(head)) if word not in ("typedef", "final")]
    end = next((index for index, word in enumerate(words) if word in ("(", "=", "[", "{", ";")), 0)
    if end == 0:
        return None, ""
    if words[0] in _CLASSES and words[end] in ("{", ";") and (words[end] == "{" or end == 2):
        return Sort.SCOPE, words[1]
    if head[0] in _NOT_ENTITIES or words[0] == "enum":
        return None, ""
    name = words[end - 1]
    if words[end] == "(":
        is_pointer, is_macro_call = words[end + 2 : end + 3] in (["("], ["["]), end == 1 and not in_class
        return (None if is_pointer or is_macro_call else Sort.FUNCTION), name
    return (None if in_class or "::" in words[end - 2 : end] else Sort.VARIABLE), name


def _less_attributes(head: list[str]) -> Iterator[str]:
    """Without such as `alignas(16)` and `__launch_bounds__(256)`, whose brackets make no function."""
    index = 0
    while index < len(head):
        word = head[index]
        if head[index + 1 : index + 2] == ["("] and (word in _TAKE_BRACKETS or word[:2] == word[-2:] == "__"):
            index += 3
        else:
            yield word
            index += 1


def _less_template_arguments(words: Iterable[str]) -> Iterator[str]:
    """Up to any initializer, where < may be a comparison."""
    depth = 0
    for word in words:
        if depth == 0 and word != "<":
            yield word
            if word == "=":
                return
        depth = max(depth + {"<": 1, ">": -1, ">>": -2}.get(word, 0), 0)
