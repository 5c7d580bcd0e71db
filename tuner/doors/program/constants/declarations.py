"""The names that a scope declares."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from tuner.compile.cpp.tokens import WORD, Token
from tuner.doors.program.constants.syntax import ParsedFile, Spot

CLASSES = ("struct_specifier", "class_specifier", "union_specifier")
NAMES = ("identifier", "type_identifier", "field_identifier", "namespace_identifier")
_TRANSPARENT = (
    *("template_declaration", "linkage_specification", "declaration_list", "case_statement", "labeled_statement"),
    *("init_statement", "condition_clause", "ERROR"),
)
_DEFINE = re.compile(r"#[\s\\]*(?:define|undef)[\s\\]+(\w+)(\([^)]*\))?")


class Kind(Enum):
    VARIABLE = auto()
    PARAMETER = auto()
    TEMPLATE_PARAMETER = auto()
    ENUMERATOR = auto()
    ALIAS = auto()
    CLASS = auto()  # Or an enumeration.
    FUNCTION = auto()
    USING = auto()


@dataclass(frozen=True)
class Declaration:
    """One name that a statement or a list of parameters declares."""

    kind: Kind
    name: Spot
    statement: Spot
    declarator: Spot
    initializer: Spot | None = None  # Or a default, or what an alias stands for.

    @property
    def is_constant(self) -> bool:
        return not self.statement.keywords.isdisjoint(("const", "constexpr"))

    @property
    def wrappers(self) -> list[Spot]:
        """What makes it a pointer, a reference, an array or a function."""
        around = (one for one in self.name.ancestors() if one.type.endswith("declarator"))
        return [one for one in around if one.type != "init_declarator" and one.start in self.declarator.span]

    @property
    def values(self) -> list[Spot]:
        """It has several in `dim3 block(X, Y)`."""
        if self.initializer is None:
            return []
        if self.initializer.type == "parameter_list":  # The grammar took `dim3 block(X)` for a function.
            return self.name.file.expressions(self.initializer.span[1:-1], self.statement)
        is_list = self.initializer.type in ("argument_list", "initializer_list")
        return self.initializer.children if is_list else [self.initializer]

    @property
    def template_parameters(self) -> list["Declaration | None"]:
        template = self.statement.parent
        return parameters(template) if template and template.type == "template_declaration" else []

    @property
    def body(self) -> Spot | None:
        return self.statement.child("body")

    @property
    def is_specialization(self) -> bool:
        return self.name.parent is not None and self.name.parent.type in ("template_function", "template_type")


@dataclass(frozen=True)
class Macro:
    """A #define, or an #undef, which has no body."""

    name: str
    file: ParsedFile
    start: int
    parameters: tuple[str, ...] | None
    body: range | None

    @classmethod
    def of(cls, file: ParsedFile, directive: Token) -> "Macro | None":
        head = _DEFINE.match(file.text, directive.start)
        if head is None:
            return None
        names = tuple(WORD.findall(head[2])) if head[2] else None
        body = range(head.end(), directive.end) if directive.directive == "define" else None
        return cls(head[1], file, directive.start, names, body)


def declared_in(scope: Spot) -> Iterator[Declaration]:
    """By the statements of a block, a class or a namespace."""
    waiting = scope.children[::-1]
    while waiting:
        statement = waiting.pop()
        if statement.type in _TRANSPARENT:
            waiting += statement.children[::-1]
        else:
            yield from declared_by(statement)


def declared_by(statement: Spot) -> Iterator[Declaration]:
    name = statement.child("name")
    if statement.type in (*CLASSES, "enum_specifier"):
        if name and statement.child("body") and (own := plain_name(name)):
            yield Declaration(Kind.CLASS, own, statement, name)
        if statement.keywords.isdisjoint(("class", "struct", "union")):
            yield from (one for item in statement.items("body") for one in declared_by(item))
    elif statement.type == "enumerator" and name:
        yield Declaration(Kind.ENUMERATOR, name, statement, name, statement.child("value"))
    elif statement.type == "alias_declaration" and name:
        yield Declaration(Kind.ALIAS, name, statement, name, statement.child("type"))
    elif statement.type == "using_declaration" and "namespace" not in statement.keywords:
        for target in statement.of_type("qualified_identifier"):
            if own := plain_name(target):
                yield Declaration(Kind.USING, own, statement, target, target)
    elif statement.type in ("declaration", "field_declaration", "type_definition", "function_definition"):
        for specifier in statement.fields("type"):
            yield from declared_by(specifier)
        yield from filter(None, (_declaration(statement, one) for one in statement.fields("declarator")))


def parameters(owner: Spot) -> list[Declaration | None]:
    """Of a template, a function or a lambda. None stands for one with no name."""
    kind = Kind.TEMPLATE_PARAMETER if owner.type == "template_declaration" else Kind.PARAMETER
    listing: Spot | None = owner
    while listing and not listing.child("parameters"):
        listing = listing.child("declarator")
    return [_parameter(kind, one) for one in listing.items("parameters")] if listing else []


def plain_name(spot: Spot) -> Spot | None:
    """In a declarator or a qualified name."""
    inner: Spot | None = spot
    while inner and inner.type not in NAMES:
        if inner.type in ("reference_declarator", "parenthesized_declarator", "variadic_declarator"):
            inner = next(iter(inner.children), None)
        else:
            inner = inner.child("declarator") or inner.child("name")
    return inner


def _parameter(kind: Kind, spot: Spot) -> Declaration | None:
    declarator = spot.child("declarator") or spot.child("name")
    if declarator is None and "type_parameter" in spot.type:
        declarator = next(iter(spot.children), None)
    name = declarator and plain_name(declarator)
    default = spot.child("default_value") or spot.child("default_type")
    return Declaration(kind, name, spot, declarator, default) if declarator and name else None


def _declaration(statement: Spot, declarator: Spot) -> Declaration | None:
    name = plain_name(declarator)
    if name is None:
        return None
    if statement.type == "type_definition":
        return Declaration(Kind.ALIAS, name, statement, declarator, statement.child("type"))
    if statement.type == "function_definition":
        return Declaration(Kind.FUNCTION, name, statement, declarator)
    initializer = declarator.child("value") or statement.child("value")
    if statement.type == "field_declaration":
        later = (one for one in statement.fields("default_value") if one.start > name.start)
        initializer = next(later, None)
    found = Declaration(Kind.VARIABLE, name, statement, declarator, initializer)
    if initializer or not any(one.type == "function_declarator" for one in found.wrappers):
        return found
    specifier = statement.child("type")
    if statement.inside("compound_statement") or (specifier and specifier.text == "dim3"):
        return Declaration(Kind.VARIABLE, name, statement, name, declarator.child("parameters"))
    return Declaration(Kind.FUNCTION, name, statement, declarator)
