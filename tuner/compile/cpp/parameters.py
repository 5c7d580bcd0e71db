"""The names of a function's parameters, which are in none of the compiler's output."""

from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile

from tree_sitter import Node

from tuner.compile.cpp.grammar import parse
from tuner.compile.cpp.tokens import tokenize

_NOT_THE_NAME = ("type", "size", "parameters", "default_value")  # Fields of a parameter's nodes.
_OF_BUILT_IN_TYPES = {"bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "void", "size_t"}
_OF_BUILT_IN_TYPES |= {"const", "__restrict__", "__restrict", "*", ",", ")"}


def parameter_names(sources: Iterable[str], entry: str, count: int) -> tuple[str, ...] | None:
    """None where macros or other declarations leave them in doubt. `count` is how many the compiler has found."""
    declared = (_names(listed) for text in sources for listed in _parameter_lists(text, entry))
    fitting = {names for names in declared if len(names) == count and all(names)}
    return fitting.pop() if len(fitting) == 1 else None


def has_built_in_types(sources: Iterable[str], entry: str, names: Iterable[str]) -> bool:
    """Whether it is declared in one way only, and with no macro, alias or template that could change a type."""
    lists = {listed for text in sources for listed in _parameter_lists(text, entry)}
    return len(lists) == 1 and set(lists.pop().split()) <= _OF_BUILT_IN_TYPES.union(names)


def _parameter_lists(text: str, entry: str) -> Iterator[str]:
    """What follows the entry's name and `(`, up to a body. Macros before the name would throw the grammar off."""
    name = entry.partition("<")[0].rpartition("::")[2].strip()
    words = [token.text for token in tokenize(text) if token.directive is None]
    for at, word in enumerate(words[:-1]):
        if word == name and words[at + 1] == "(":
            yield " ".join(takewhile(lambda word: word not in ("{", ";"), words[at + 2 :]))


def _names(parameter_list: str) -> tuple[str, ...]:
    """With `int` in front, the grammar cannot take `A* B c` for a product."""
    root = parse(f"void function(int, {parameter_list} {{}}")
    function = root.children[0].child_by_field_name("declarator")
    listed = function.child_by_field_name("parameters") if function else None
    if listed is None:
        return ()
    parts = groupby(listed.children[2:-1], lambda node: node.type == ",")
    return tuple(_last_identifier(list(nodes)) for is_comma, nodes in parts if not is_comma)


def _last_identifier(nodes: list[Node]) -> str:
    """It may be in an error's node, after a macro that stands for a qualifier."""
    for node in reversed(nodes):
        if node.type == "identifier":
            return (node.text or b"").decode()
        others = [node.child_by_field_name(field) for field in _NOT_THE_NAME]
        if found := _last_identifier([child for child in node.children if child not in others]):
            return found
    return ""
