"""One file of a program as a syntax tree, with its directives kept beside it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from tree_sitter import Node

from tuner.compile.cpp.grammar import parse
from tuner.compile.cpp.tokens import Token, tokenize

_OPENS = ("if", "ifdef", "ifndef")
# The grammar stumbles over these, and none of them bears on a constant's value.
_SPECIFIERS = {"__grid_constant__", "__restrict__", "__forceinline__", "__noinline__", "__inline__"}
_ATTRIBUTES = {"__align__", "alignas", "__attribute__", "__cluster_dims__", "__maxnreg__", "__declspec"}
_AS_ARGUMENTS = "int _ = f("


class ParsedFile:
    """The tree has every branch of an #if, one after the other. Offsets are those of the file."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = re.sub(r"[^\n -~]", " ", text.replace("\\\r\n", " \\\n"))
        tokens = tokenize(self.text)
        self.directives = [token for token in tokens if token.directive is not None]
        self.conditionals = list(_conditionals(tokens))
        self.root = parse(_blanked(self.text, _not_for_the_grammar(tokens)))
        self._words = defaultdict[str, list[Token]](list)
        for token in tokens:
            self._words[token.text].append(token)

    def is_conditional(self, offset: int) -> bool:
        return any(offset in span for span in self.conditionals)

    def line(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def at(self, start: int, stop: int) -> "Spot":
        return Spot(self, self.root.descendant_for_byte_range(start, stop) or self.root)

    def next_code(self, offset: int) -> "Spot":
        """The first word or sign from there that is in no comment or directive."""
        token = next((one for one in tokenize(self.text) if one.start >= offset and one.directive is None), None)
        return self.at(token.start, token.end) if token else Spot(self, self.root)

    def mentions(self, word: str, within: "Spot | None" = None) -> list["Spot"]:
        """Outside comments, strings and directives."""
        span = within.span if within else range(len(self.text))
        return [self.at(token.start, token.end) for token in self._words.get(word, ()) if token.start in span]

    def matching(self, pattern: re.Pattern[str]) -> list["Spot"]:
        return [one for word in filter(pattern.search, self._words) for one in self.mentions(word)]

    def expressions(self, span: range, home: "Spot", values: Sequence[str] = ()) -> list["Spot"]:
        """Reads text as expressions between commas. The names in `values` are known not to be types."""
        root = _arguments(self.text[span.start : span.stop], tuple(values))
        return Spot(self, root, span.start - len(_AS_ARGUMENTS), home).children if root else []


@dataclass(frozen=True)
class Spot:
    """A node of a file's tree, or of a piece of the file that was parsed by itself, such as a macro's body."""

    file: ParsedFile
    node: Node
    shift: int = 0  # From the piece's offsets to the file's.
    used_at: "Spot | None" = field(default=None, compare=False)

    @property
    def home(self) -> "Spot":
        """Where its names are looked up."""
        return self.used_at.home if self.used_at else self

    @property
    def type(self) -> str:
        return self.node.type

    @property
    def span(self) -> range:
        return range(self.node.start_byte + self.shift, self.node.end_byte + self.shift)

    @property
    def start(self) -> int:
        return self.node.start_byte + self.shift

    @property
    def text(self) -> str:
        return self.file.text[self.start : self.span.stop]

    @property
    def place(self) -> str:
        return f"{self.file.name}:{self.file.line(self.start)}"

    @property
    def children(self) -> list["Spot"]:
        return [self._to(child) for child in self.node.named_children if child.type != "comment"]

    @property
    def keywords(self) -> set[str]:
        """Such as `const` and `__global__`, of a declaration."""
        specifiers = ("type_qualifier", "storage_class_specifier")
        return {self._to(one).text for one in self.node.children if not one.is_named or one.type in specifiers}

    @property
    def parent(self) -> "Spot | None":
        parent = self.node.parent
        return self._to(parent) if parent else None

    def ancestors(self) -> Iterator["Spot"]:
        spot = self.parent
        while spot:
            yield spot
            spot = spot.parent

    def inside(self, *types: str) -> "Spot | None":
        return next((one for one in self.ancestors() if one.type in types), None)

    def child(self, name: str) -> "Spot | None":
        return next(iter(self.fields(name)), None)

    def fields(self, name: str) -> list["Spot"]:
        return [self._to(child) for child in self.node.children_by_field_name(name)]

    def items(self, name: str) -> list["Spot"]:
        """Of the list in that field, such as a call's arguments."""
        listed = self.child(name)
        return listed.children if listed else []

    def of_type(self, *types: str) -> list["Spot"]:
        return [child for child in self.children if child.type in types]

    def descendants(self, skipping: Sequence[str] = ()) -> Iterator["Spot"]:
        """Itself first, in the order of the text. It gives nodes of the types in `skipping`, but not their insides."""
        waiting = [self.node]
        while waiting:
            node = waiting.pop()
            yield self._to(node)
            if node.type not in skipping or node == self.node:
                waiting += reversed(node.named_children)

    def _to(self, node: Node) -> "Spot":
        return Spot(self.file, node, self.shift, self.used_at)


@lru_cache(4096)
def _arguments(text: str, values: tuple[str, ...]) -> Node | None:
    for name in values:  # In `(a) - (b)`, the grammar could take the first for a cast.
        text = re.sub(rf"\b{name}\b", "1" * len(name), text)
    text = text.replace("\\\n", "  ")
    root = parse(f"{_AS_ARGUMENTS}{text}\n);")
    listed = root.descendant_for_byte_range(len(_AS_ARGUMENTS) - 1, len(_AS_ARGUMENTS) + len(text) + 2)
    return listed if listed and listed.type == "argument_list" and not root.has_error else None


def _conditionals(tokens: Sequence[Token]) -> Iterator[range]:
    """From each #if to its #endif, but for an include guard."""
    code = [token for token in tokens if token.text != "#pragma once"]
    has_guard = len(code) > 2 and code[1].text == code[0].text.replace("#ifndef", "#define") != code[0].text
    opened = list[Token]()
    for token in code:
        if token.directive in _OPENS:
            opened.append(token)
        elif token.directive == "endif" and opened:
            first = opened.pop()
            if not (has_guard and first is code[0] and token is code[-1]):
                yield range(first.start, token.end)


def _not_for_the_grammar(tokens: Sequence[Token]) -> Iterator[Token]:
    depth = 0  # Of the brackets after an attribute.
    previous = ""
    for token in tokens:
        in_attribute = depth > 0 or (previous in _ATTRIBUTES and token.text == "(")
        if in_attribute:
            depth += (token.text == "(") - (token.text == ")")
        if in_attribute or token.directive is not None or token.text in _SPECIFIERS or token.text in _ATTRIBUTES:
            yield token
        previous = token.text


def _blanked(text: str, tokens: Iterable[Token]) -> str:
    kept = bytearray(text.encode())
    for token in tokens:
        kept[token.start : token.end] = b" " * (token.end - token.start)
    return kept.decode()
