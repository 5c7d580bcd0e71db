"""The code that the compiler is sure to read in a unit, with the arguments of the templates around it."""

from collections.abc import Iterator
from dataclasses import dataclass

from tuner.doors.program.constants.declarations import CLASSES, Kind, plain_name
from tuner.doors.program.constants.resolver import NAME_FORMS, Resolver
from tuner.doors.program.constants.syntax import Spot
from tuner.doors.program.constants.terms import Bindings, Instance, meaning

_MOST_INSTANCES = 500  # A template may instantiate itself without end, since `if constexpr` is not evaluated.
_MOST_NESTED_INSTANCES = 8
_UNSURE = ("template_declaration", "lambda_expression", "decltype", "noexcept", "requires_expression", "ERROR")
_LAZY_MEMBERS = ("function_definition", "field_declaration", *CLASSES)
_OF_INTEREST = ("static_assert_declaration", "declaration", "function_definition", "call_expression")


@dataclass(frozen=True)
class Compiled:
    """A static_assert, a declaration, a function or a call."""

    spot: Spot
    bindings: Bindings


def compiled_code(resolver: Resolver) -> Iterator[Compiled]:
    unit = resolver.unit
    waiting: list[tuple[Spot, Bindings, int]] = [(Spot(file, file.root), {}, 0) for file in unit.files]
    seen = set[tuple[Spot, Spot]]()
    for top, bindings, depth in waiting:  # It grows as instances are found.
        for spot in _sure_parts(top):
            if not unit.is_compiled(spot.file, spot.start):
                continue
            if spot.type in _OF_INTEREST:
                yield Compiled(spot, bindings)
            elif depth < _MOST_NESTED_INSTANCES and len(waiting) < len(unit.files) + _MOST_INSTANCES:
                instance = _instance(resolver, spot, bindings)
                if instance and (instance.declaration.statement, top) not in seen:
                    waiting.append((instance.declaration.statement, instance.bindings, depth + 1))
                    if spot.type == "identifier":  # Without arguments, each call would give the same.
                        seen.add((instance.declaration.statement, top))


def _sure_parts(top: Spot) -> Iterator[Spot]:
    """Statements of interest, and the names that may instantiate a template."""
    skipped = (*_UNSURE, *_LAZY_MEMBERS) if top.type in CLASSES else _UNSURE
    waiting = [top]
    while waiting:
        spot = waiting.pop()
        if spot.type in _OF_INTEREST or (spot.type in NAME_FORMS and _may_instantiate(spot)):
            yield spot
        if spot.type == "if_statement" and "constexpr" in spot.keywords:
            continue
        if spot.type == "sizeof_expression":  # A function that is named there is not instantiated.
            yield from (one for own in spot.fields("type") for one in own.of_type("template_type"))
        elif spot.type != "template_instantiation" or "extern" not in spot.keywords:
            waiting += (one for one in reversed(spot.children) if one.type not in skipped)


def _may_instantiate(name: Spot) -> bool:
    """A class is instantiated only where its members are needed, which a pointer to it does not."""
    parent = name.parent
    if parent is None:
        return False
    if parent.type == "qualified_identifier":
        return name == parent.child("scope") and parent.parent is not None and parent.parent.type != parent.type
    if parent.type == "declaration" and name == parent.child("type"):
        declared = (one.children[0] if one.type == "init_declarator" else one for one in parent.fields("declarator"))
        return "extern" not in parent.keywords and any(one.type == "identifier" for one in declared)
    own = plain_name(name)
    has_arguments = own is not None and own.parent is not None and own.parent.type == "template_function"
    return has_arguments or (parent.type == "call_expression" and name == parent.child("function"))


def _instance(resolver: Resolver, name: Spot, bindings: Bindings) -> Instance | None:
    own = plain_name(name)
    if own is None or (name.type == "identifier" and not resolver.unit.named(own.text)):
        return None
    found = meaning(resolver.term(name, bindings))
    if not isinstance(found, Instance) or not found.declaration.template_parameters:
        return None
    is_pointer = found.declaration.kind is Kind.CLASS and name.parent and name.parent.type == "binary_expression"
    return None if is_pointer else found  # The grammar takes `Tile<4>* p` for a product.
