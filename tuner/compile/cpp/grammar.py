"""What tree-sitter's CUDA grammar makes of one declaration, or of one #if.

It gets a piece at a time, since macros and some valid C++ throw it off, and an error then swallows what follows.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

_CUDA = Language(tree_sitter_cuda.language())
_DECLARATIONS = ("function_definition", "declaration", "field_declaration")


class Declarator(NamedTuple):
    """What a declaration declares: of several things, the last."""

    name: str  # With no scope and no template arguments.
    is_function: bool
    is_qualified: bool  # As in `A::name`, so it was declared before.


def parse(text: str) -> Node:
    return Parser(_CUDA).parse(text.encode()).root_node


@lru_cache(1024)
def _valid(text: str) -> Node | None:
    """None where the grammar reports an error."""
    root = parse(text)
    return None if root.has_error else root.children[0]


def _text(node: Node) -> str:
    return (node.text or b"").decode().replace(" ", "")


def _without_macros(words: Sequence[str]) -> Iterator[str]:
    """Macros that stand for specifiers are no C++. So ever more words go from the start, and then from the end too."""
    if "(" not in words:
        return (" ".join(words[start:]) for start in range(len(words)))
    to_parameters = [*words[: words.index(")") + 1], ";"]
    return (" ".join(part[start:]) for part in (words, to_parameters) for start in range(words.index("(")))


def declarator(words: Sequence[str], in_class: bool) -> Declarator | None:
    texts = (f"struct S {{ {text} }};" if in_class else text for text in _without_macros(words))
    node = next(filter(None, map(_valid, texts)), None)
    if node and in_class:
        node = node.children[-1].named_child(0)
    if node is None or node.type not in _DECLARATIONS:
        return None
    has_type = node.child_by_field_name("type") is not None
    is_function = False
    node = node.children_by_field_name("declarator")[-1] if node.child_by_field_name("declarator") else None
    while node and node.type.endswith("declarator"):
        if node.type != "parenthesized_declarator":
            is_function = node.type == "function_declarator"
        node = node.child_by_field_name("declarator") or node.named_children[-1]
    if node is None or not (has_type or in_class or node.type == "qualified_identifier"):  # It is a macro's call.
        return None
    return Declarator(_plain_name(node), is_function, node.type == "qualified_identifier")


def _plain_name(node: Node) -> str:
    inner = node.child_by_field_name("name")
    return _plain_name(inner) if inner else _text(node)


def holds(directive: str, defined: Mapping[str, bool | None]) -> bool | None:
    """Whether an #if, #ifdef, #ifndef or #elif holds, given which macros are `defined`. None if others decide."""
    name, _, rest = directive.partition(" ")
    condition = {"#ifdef": f"defined {rest}", "#ifndef": f"!defined {rest}"}.get(name, rest)
    node = _valid(f"#if {condition}\n#endif\n")
    return _value(node.named_children[0], defined) if node else None


def _value(node: Node, defined: Mapping[str, bool | None]) -> bool | None:
    if node.type == "number_literal":
        return {"0": False, "1": True}.get(_text(node))
    if node.type == "preproc_defined":
        return defined.get(_text(node.named_children[0]))
    if node.type == "identifier":  # Of those that are defined, only the compiler's are known not to be 0.
        is_defined = defined.get(_text(node))
        return None if is_defined and not _text(node).startswith("__") else is_defined
    operands = [_value(child, defined) for child in node.named_children]
    match [child.type for child in node.children if not child.is_named]:
        case _ if node.type == "parenthesized_expression":
            return operands[0]
        case ["!"] if operands[0] is not None:
            return not operands[0]
        case ["&&"]:
            return False if False in operands else operands[0] and operands[1]
        case ["||"]:
            return True if True in operands else None if None in operands else False
    return None
