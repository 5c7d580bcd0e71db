"""Whether a kernel is sure to need an array. The compiler drops one that is never read, or never written."""

from collections.abc import Iterator

from tuner.doors.program.constants.declarations import Declaration, Kind, declared_by, parameters
from tuner.doors.program.constants.resolver import Resolver
from tuner.doors.program.constants.syntax import Spot
from tuner.doors.program.constants.terms import Bindings, Instance, Named, meaning, within

_MOST_HOPS = 4  # Through pointers and calls.
_OF_A_THREAD = ("threadIdx", "blockIdx")
_BRANCHES = ("if_statement", "switch_statement", "conditional_expression")
_UNEVALUATED = ("sizeof_expression", "decltype", "lambda_expression", "ERROR")
_KEEP_AN_ADDRESS = ("parenthesized_expression", "field_expression", "binary_expression")


def is_surely_used(array: Declaration, resolver: Resolver, bindings: Bindings) -> bool:
    return {"read", "write"} <= set(_accesses(array, resolver, bindings, _MOST_HOPS))


def _accesses(variable: Declaration, resolver: Resolver, bindings: Bindings, hops: int) -> Iterator[str]:
    function = variable.statement.inside("function_definition")
    if function is None or hops == 0:
        return
    exits = (one for one in function.file.mentions("return", function) if _may_be_dropped(one, resolver))
    end = min((one.start for one in exits), default=function.span.stop)
    for use in function.file.mentions(variable.name.text, function):
        is_live = variable.name.start < use.start < end and not _may_be_dropped(use, resolver)
        if is_live and resolver.unit.lookup(use.text, use) == [variable]:
            yield from _accesses_at(use, max(len(variable.wrappers), 1), resolver, bindings, hops)


def _accesses_at(use: Spot, levels: int, resolver: Resolver, bindings: Bindings, hops: int) -> Iterator[str]:
    """Follows an address outward through its expression. After `levels` subscripts, it is an element."""
    for outer in use.ancestors():
        call = outer.parent if outer.type == "argument_list" else None
        callee = call and call.child("function")
        if outer.type == "subscript_expression" and use == outer.child("argument"):
            levels -= 1
        elif outer.type == "pointer_expression":
            levels = 1 if outer.text.startswith("&") else levels - 1
        elif outer.type == "assignment_expression" and use == outer.child("left"):
            yield from ["write"] if levels <= 0 else []
            return
        elif outer.type == "cast_expression" or (callee and "_cast" in callee.text):
            levels = min(levels, 1)
        elif callee and levels > 0:
            yield from _accesses_in(callee, outer.children.index(use), resolver, bindings, hops)
            return
        elif outer.type == "init_declarator" and levels > 0 and outer.parent:
            for pointer in declared_by(outer.parent):
                if pointer.declarator == outer and pointer.wrappers:
                    yield from _accesses(pointer, resolver, bindings, hops - 1)
            return
        elif outer.type not in (*_KEEP_AN_ADDRESS, "argument_list", "call_expression"):
            yield from (
                ["read"] if levels <= 0 and outer.type not in ("expression_statement", "update_expression") else []
            )
            return
        elif callee and levels <= 0:
            yield "read"
            return
        use = outer


def _accesses_in(callee: Spot, index: int, resolver: Resolver, bindings: Bindings, hops: int) -> Iterator[str]:
    match meaning(resolver.term(callee, bindings)):
        case Instance(function, own):
            for parameter in filter(None, parameters(function.statement)[index : index + 1]):
                yield from _accesses(parameter, resolver, own, hops - 1)
        case _ if callee.text.startswith("atomic"):
            yield "write"


def _may_be_dropped(use: Spot, resolver: Resolver) -> bool:
    """Whether the preprocessor, or a condition that is known when compiling, decides if it is there."""
    if use.inside(*_UNEVALUATED) or not resolver.unit.is_compiled(use.file, use.start):
        return True
    conditions = [own for one in use.ancestors() if one.type in _BRANCHES for own in one.fields("condition")]
    return not all(_varies(clause, resolver) for condition in conditions for clause in _clauses(condition))


def _clauses(condition: Spot) -> Iterator[Spot]:
    waiting = [condition]
    for spot in waiting:  # It grows by the operands of each && and ||.
        is_logical = any(one.text in ("&&", "||", "!", "and", "or", "not") for one in spot.fields("operator"))
        if is_logical or spot.type in ("condition_clause", "parenthesized_expression"):
            waiting += spot.children
        else:
            yield spot


def _varies(clause: Spot, resolver: Resolver) -> bool:
    """Whether it follows from the thread, or from an argument of the kernel."""
    texts = [clause.text]
    for term in within(resolver.term(clause, {})):
        if isinstance(term, Named) and isinstance(term.declaration, Declaration):
            texts.append(term.declaration.declarator.text)
            function = term.declaration.statement.inside("function_definition")
            if term.declaration.kind is Kind.PARAMETER and function and "__global__" in function.keywords:
                return True
    return any(word in text for text in texts for word in _OF_A_THREAD)
