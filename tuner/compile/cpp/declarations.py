"""A file of CUDA C++ as a list of declarations, found by brackets alone.

Where it is unsure what a declaration declares, it says "nothing", and such a one is never left out.

What is left out decides a kernel's fingerprint, so these rules are part of the stored format. The grammar cannot
stand in for them: it fails on some valid C++, such as `using A::x, A::y;`, and its next version may fail elsewhere.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from tuner.compile.cpp.tokens import WORD, Token

_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_CONDITIONS = ("if", "ifdef", "ifndef")
_LABELS = ("public", "protected", "private")
_CLASSES = ("struct", "class", "union")
# Code can use these with no mention of their names, or they change the layout of their class.
_USED_UNSEEN = {"operator", "virtual", "override", "final", "friend", "typedef", "static_assert", "begin", "end", "get"}
_BEFORE_BRACKETS = {"alignas", "decltype", "noexcept", "sizeof", "explicit"}


class Unclear(Exception):
    """The preprocessor changes the file's brackets, so its declarations cannot be told apart."""


@dataclass(frozen=True)
class Declaration:
    """A range of a file's tokens."""

    span: range
    names: frozenset[str] = frozenset()  # It is needed if any of these is used, and always if there are none.
    members: tuple["Declaration", ...] = ()
    is_namespace: bool = False

    def own_tokens(self) -> Iterator[int]:
        """The indices of those that belong to no member."""
        if not self.members:
            return iter(self.span)
        inside = range(self.members[0].span.start, self.members[-1].span.stop)
        return (index for index in self.span if index not in inside)


def declarations(tokens: Sequence[Token], macros: Collection[str]) -> tuple[Declaration, ...]:
    """`macros` are the names that any of the files defines."""
    return tuple(_Parser(tokens, macros).scope(range(len(tokens)), in_class=False))


class Outliner:
    """Splits ranges of one file's tokens."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens, self._texts = tokens, [token.text for token in tokens]
        self._closer = _matching_brackets(tokens)

    def outlines(self, span: range) -> Iterator[list[int]]:
        """One for each declaration, directive, and label such as `public:`."""
        at = span.start
        while at < span.stop:
            if self._tokens[at].directive is not None:
                outline = [at]
            elif self._texts[at] in _LABELS and self._texts[at + 1 : at + 2] == [":"]:
                outline = [at, at + 1]
            else:
                outline = self._outline(at, span.stop)
            yield outline
            at = outline[-1] + 1

    def _outline(self, at: int, stop: int) -> list[int]:
        """The indices of a declaration's tokens, less all that stand inside brackets."""
        outline = list[int]()
        while at < stop:
            outline += [at, self._closer[at]] if at in self._closer else [at]
            at = outline[-1] + 1
            last, following = self._texts[outline[-1]], self._texts[at] if at < stop else ""
            if last == ";" or (last == "}" and self._ends_with_its_body(outline, following)):
                break
        return outline

    def _ends_with_its_body(self, outline: list[int], following: str) -> bool:
        """As a namespace or a function does, where a class or a value goes on to a semicolon."""
        head = without_template([self._texts[index] for index in outline])
        if opens_namespace(head):
            return True
        is_function = "(" in head and ("operator" in head or "=" not in head) and head[0] not in (*_CLASSES, "enum")
        return is_function and following not in (";", ",", "{")


class _Parser(Outliner):
    """Says what each declaration of one file declares."""

    def __init__(self, tokens: Sequence[Token], macros: Collection[str]) -> None:
        super().__init__(tokens)
        self._macros = macros

    def scope(self, span: range, in_class: bool) -> Iterator[Declaration]:
        return (self._declaration(outline, in_class) for outline in self.outlines(span))

    def _declaration(self, outline: list[int], in_class: bool) -> Declaration:
        span = range(outline[0], outline[-1] + 1)
        head = without_template([self._texts[index] for index in outline])
        if self._tokens[span.start].directive is not None or (head[0] in _LABELS and head[1:] == [":"]):
            return Declaration(span)
        if opens_namespace(head):
            members = self.scope(range(outline[-2] + 1, outline[-1]), in_class=False)
            return Declaration(span, members=tuple(members), is_namespace=True)
        if not self._stands_alone(span) or any(word in _USED_UNSEEN or word in self._macros for word in head):
            return Declaration(span)
        match head:
            case ["struct" | "class", name, "{", "}", ";"] | ["struct" | "class", name, ":", *_, "{", "}", ";"]:
                members = self.scope(range(outline[-3] + 1, outline[-2]), in_class=True)
                return Declaration(span, frozenset([name]), tuple(members))
            case ["enum", *_, "{", "}", ";"]:
                words = {text for text in self._texts[span.start : span.stop] if WORD.fullmatch(text)}
                return Declaration(span, frozenset(words - {"enum", "class", "struct", "int", "unsigned"}))
            case ["using", name, "=", *_]:
                return Declaration(span, frozenset([name]))
        return Declaration(span, frozenset(_function_names(head) or _constant_names(head, in_class)))

    def _stands_alone(self, span: range) -> bool:
        """Whether it can be cut out with no effect on the preprocessor."""
        open_conditions = 0
        for directive in (token.directive for token in self._tokens[span.start : span.stop] if token.directive):
            if directive in _CONDITIONS:
                open_conditions += 1
            elif directive in ("elif", "else", "endif") and open_conditions:
                if directive == "endif":
                    open_conditions -= 1
            elif directive != "pragma":
                return False
        return open_conditions == 0


def _matching_brackets(tokens: Sequence[Token]) -> dict[int, int]:
    closer, opened, at_conditions = dict[int, int](), list[int](), list[list[int]]()
    for index, token in enumerate(tokens):
        if token.text in _OPENING:
            opened.append(index)
        elif token.text in _CLOSING:
            if not opened or tokens[opened[-1]].text != _OPENING[_CLOSING.index(token.text)]:
                raise Unclear
            closer[opened.pop()] = index
        elif token.directive in _CONDITIONS:
            at_conditions.append(opened[:])
        elif token.directive in ("elif", "else", "endif"):
            if not at_conditions or at_conditions[-1] != opened:
                raise Unclear
            if token.directive == "endif":
                at_conditions.pop()
        elif token.directive == "define" and token.text.count("{") != token.text.count("}"):
            raise Unclear
    if opened:
        raise Unclear
    return closer


def without_template(head: list[str]) -> list[str]:
    """What follows `template <...>`. An explicit specialization or instantiation is left whole."""
    if head[:2] != ["template", "<"] or head[2:3] == [">"]:
        return head
    depth = 0
    for index, text in enumerate(head[1:], 2):
        depth += {"<": 1, ">": -1, ">>": -2}.get(text, 0)
        if depth == 0:
            return head[index:] or head
    return head


def opens_namespace(head: list[str]) -> bool:
    is_namespace = head[0] == "namespace" or head[:2] == ["inline", "namespace"]
    return head[-1] == "}" and (is_namespace or (head[0] == "extern" and head[2:] == ["{", "}"]))


def _function_names(head: list[str]) -> list[str]:
    """Each word before a bracket, since an attribute from another header looks just like the function's name."""
    if head[-1] != "}" or head[0] in ("template", *_CLASSES) or "=" in head:
        return []
    before = [index - 1 for index, text in enumerate(head) if text == "("]
    named = [index for index in before if not head[index].startswith("__") and head[index] not in _BEFORE_BRACKETS]
    if not named or named[0] <= 0 or head[named[0] - 1] in ("::", "~") or not WORD.fullmatch(head[named[0]]):
        return []
    return [head[index] for index in named]


def _constant_names(head: list[str], in_class: bool) -> list[str]:
    """Of one constant or device variable. In a class, only a static constant takes no room."""
    end = next((index for index, text in enumerate(head) if text in ("=", "[", "{", ";", "(")), 0)
    qualifiers = set(head[:end])
    if in_class:
        is_plain = {"static", "constexpr"} <= qualifiers
    else:
        is_plain = not qualifiers.isdisjoint(("constexpr", "__device__", "__constant__"))
    if not is_plain or "," in head or head[end] == "(" or qualifiers & {"template", "__shared__", "enum", *_CLASSES}:
        return []
    return [head[end - 1]] if WORD.fullmatch(head[end - 1]) and head[end - 2] != "::" else []
