"""Where a file declares a name, and whether it gives it a value there that a knob could replace."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from tuner.compile.cpp.grammar import parse
from tuner.compile.cpp.tokens import WORD, Token, tokenize

_OF_A_LAUNCH = {"threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize", "this"}
_AROUND_A_NAME = ("init_declarator", "array_declarator", "pointer_declarator", "reference_declarator")
_PARAMETERS = ("parameter_declaration", "optional_parameter_declaration")
_VARIABLES = ("declaration", "field_declaration", "for_range_loop")
_FILE_LEVEL = ("translation_unit", "declaration_list")
_ENUMERATOR = re.compile(r"(\w+\s*::\s*)+(?=\w+$)")
_MACRO_VALUE = re.compile(r"#\s*define\s+\w+(?![\w(])")


@dataclass(frozen=True)
class Declared:
    """One declaration or #define of a name. Offsets count characters."""

    start: int
    scopes: tuple[str, ...] = ()  # The namespaces, classes and functions around it.
    outer: range = range(0)  # The declaration at file level that has it.
    value: range | None = None  # What a knob's value would replace. None unless it is a constant.
    before_value: str = ""  # What the value needs before it.
    is_macro: bool = False
    is_default: bool = False  # Of a template's parameter.
    block: range | None = None  # The braces or the function template that it is local to, if any.


class Place(NamedTuple):
    """A declaration in one of the files."""

    file: str
    line: int
    declared: Declared

    def is_in(self, scope: str) -> bool:
        """`scope` is a file, a function, a class or a namespace, or a file and after a colon one of those or a line."""
        if is_named(self.file, scope):
            return True
        file, _, inner = re.sub(r"::", " ", scope).rpartition(":")
        if file and not is_named(self.file, file):
            return False
        return inner == str(self.line) or (bool(inner.split()) and set(inner.split()) <= set(self.declared.scopes))

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f" in {'::'.join(self.declared.scopes)}" if self.declared.scopes else "")


def is_named(file: str, name: str) -> bool:
    """A file's name may have fewer of its folders than the user gives, or more."""
    own, given = f"/{file}", f"/{name}"
    return own.endswith(given) or given.endswith(own)


def places_of(files: Mapping[str, str], name: str, only_constants: bool) -> list[Place]:
    """Parsing takes a while, and most files can be ruled out at a glance."""
    sign = re.compile(rf"\b{name}\s*[={{(,;}}]|define\s+{name}\b" if only_constants else rf"[\w*&>,{{]\s*\b{name}\b")
    return [
        Place(file, text.count("\n", 0, one.start) + 1, one)
        for file, text in files.items()
        if name in text and sign.search(text)
        for one in declarations_of(text, name)
    ]


def enumerator_scope(value: str) -> str:
    """The `Layout::` of `Layout::rows`. Empty for any other kind of value."""
    scope = _ENUMERATOR.match(value)
    return scope[0] if scope else ""


@lru_cache(64)
def _tree(text: str) -> Node:
    return parse(text.encode("ascii", "replace").decode())  # So that bytes count characters.


@lru_cache(1024)
def declarations_of(text: str, name: str) -> tuple[Declared, ...]:
    if not re.search(rf"\b{name}\b", text):
        return ()
    tokens = tokenize(text)
    macros = [_macro(text, one) for one in tokens if one.directive == "define" and one.operands[:1] == [name]]
    nodes = (_tree(text).descendant_for_byte_range(one.start, one.end) for one in tokens if one.text == name)
    others = (_declared(text, node) for node in nodes if node)
    return tuple(one for one in (*macros, *others) if one)


def _macro(text: str, define: Token) -> Declared | None:
    head = _MACRO_VALUE.match(text, define.start)
    return head and Declared(define.start, value=range(head.end(), define.end), before_value=" ", is_macro=True)


def _declared(text: str, name: Node) -> Declared | None:
    declarator = name
    while declarator.parent and declarator.parent.type in _AROUND_A_NAME and _is_declarator(declarator):
        declarator = declarator.parent
    statement = declarator.parent
    if statement is None or not _declares(statement, declarator):
        return None
    found = Declared(name.start_byte, tuple(_scopes(name))[::-1], _span(_outermost(statement)), block=_block(name))
    if statement.type == "enumerator" and statement.child_by_field_name("value") is None:
        return replace(found, value=range(name.end_byte, name.end_byte), before_value=" = ")
    value = _value(statement, declarator, name)
    if value is None or _varies(text, value, found):
        return found
    is_default = statement.type.startswith("optional")
    return replace(found, value=_without_brackets(value), is_default=is_default)


def _is_declarator(node: Node) -> bool:
    parent = node.parent
    return parent is not None and (
        node in parent.children_by_field_name("declarator") or parent.type == "reference_declarator"
    )


def _declares(statement: Node, declarator: Node) -> bool:
    """The grammar takes a macro for a name, and `a * B` for a pointer, where it cannot know better."""
    if statement.type in ("enumerator", "alias_declaration", "optional_type_parameter_declaration"):
        return declarator == statement.child_by_field_name("name")
    if statement.type == "type_parameter_declaration":
        return True
    following = declarator.next_sibling or statement.next_sibling
    if not _is_declarator(declarator) or (following and following.type == "ERROR"):
        return False
    if statement.type in _PARAMETERS and declarator.type != "identifier":
        function = next(
            one for one in _ancestors(statement) if one.type in (*_VARIABLES, "function_definition", *_FILE_LEVEL)
        )
        return function.type == "function_definition" and function.child_by_field_name("type") is not None
    return statement.type in (*_PARAMETERS, *_VARIABLES, "type_definition")


def _value(statement: Node, declarator: Node, name: Node) -> Node | None:
    """Of a constant, an enumerator, an alias, or a template's parameter that has a default."""
    if statement.type in ("alias_declaration", "type_definition"):
        return statement.child_by_field_name("type") if declarator == name else None
    if statement.type == "enumerator":
        return statement.child_by_field_name("value")
    if statement.parent and statement.parent.type == "template_parameter_list":
        return statement.child_by_field_name("default_value") or statement.child_by_field_name("default_type")
    qualifiers = {child.text for child in statement.children if child.type == "type_qualifier"}
    if statement.type in _PARAMETERS or qualifiers.isdisjoint((b"const", b"constexpr")):
        return None
    if statement.type == "field_declaration" and declarator == name:
        values = statement.children_by_field_name("default_value")
        return next((one for one in values if one.start_byte >= name.end_byte), None)
    return declarator.child_by_field_name("value") if name.parent == declarator else None


def _varies(text: str, value: Node, constant: Declared) -> bool:
    """Whether it follows from the launch, an argument, or a template's parameter. It is then no choice."""
    for word in set(WORD.findall(text[value.start_byte : value.end_byte])):
        earlier = text[constant.outer.start : constant.start]
        if word in _OF_A_LAUNCH:
            return True
        for match in re.finditer(rf"\b{word}\b", earlier):
            at = constant.outer.start + match.start()
            node = _tree(text).descendant_for_byte_range(at, at + len(word))
            other = node and _declared(text, node)
            if other and (other.value is None or other.is_default):
                return True
    return False


def _without_brackets(value: Node) -> range:
    if value.type in ("initializer_list", "argument_list"):
        return range(value.start_byte + 1, value.end_byte - 1)
    return _span(value)


def _span(node: Node) -> range:
    return range(node.start_byte, node.end_byte)


def _ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def _outermost(statement: Node) -> Node:
    outermost = statement
    for node in _ancestors(statement):
        if node.type in _FILE_LEVEL:
            break
        if not node.type.startswith(("preproc", "ERROR")):
            outermost = node
    return outermost


def _block(name: Node) -> range | None:
    for node in _ancestors(name):
        is_template = node.type == "template_parameter_list"
        if node.type == "compound_statement":
            return _span(node)
        if is_template and node.parent and node.parent.children[-1].type == "function_definition":
            return _span(node.parent)
    return None


def _scopes(name: Node) -> Iterator[str]:
    """From the innermost. A template's parameter belongs to what the template declares."""
    for node in _ancestors(name):
        if node.type == "template_parameter_list" and node.parent:
            node = node.parent.children[-1]
        if node.type == "function_definition":
            while inner := node.child_by_field_name("declarator"):
                node = inner
            yield from reversed(WORD.findall((node.text or b"").decode().partition("<")[0]))
        elif node.type.endswith(("_specifier", "namespace_definition")) and (own := node.child_by_field_name("name")):
            yield from reversed(WORD.findall((own.text or b"").decode().partition("<")[0]))
