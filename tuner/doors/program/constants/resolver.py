"""From an expression at a place in a program to the term that it stands for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tuner.compile.cpp.tokens import WORD
from tuner.doors.program.constants import terms
from tuner.doors.program.constants.declarations import NAMES, Declaration, Kind, Macro, parameters
from tuner.doors.program.constants.plain_types import POINTER, integer, plain_type
from tuner.doors.program.constants.syntax import Spot
from tuner.doors.program.constants.terms import (
    CHOICE,
    GROUP,
    Bindings,
    Instance,
    KnobUse,
    Named,
    Number,
    Opaque,
    Operation,
    PlainType,
    Term,
)
from tuner.doors.program.constants.units import Unit
from tuner.model.program_source import KnobPlace

NAME_FORMS = (*NAMES, "qualified_identifier", "template_function", "template_type")
_SPELT_OUT = {"and": "&&", "or": "||", "not": "!", "bitand": "&", "bitor": "|", "xor": "^", "not_eq": "!="}
_MOST_STEPS = 3000  # For one expression. Macros that each use the last one twice would take for ever.
_MOST_DEPTH = 60  # Each level takes several of Python's 1,000 frames.


@dataclass(frozen=True)
class _Context:
    """What an expression's meaning depends on, besides its place."""

    top: Spot  # The expression that was asked about.
    bindings: Bindings
    macro_arguments: Mapping[str, Term] = field(default_factory=dict)
    opened: tuple[Declaration | Macro, ...] = ()  # Those whose values are being worked out.
    depth: int = 0

    def entering(self, declaration: Declaration | Macro, bindings: Bindings | None = None) -> "_Context":
        return _Context(self.top, {**self.bindings, **(bindings or {})}, {}, (*self.opened, declaration), self.depth)


class Resolver:
    """Reads expressions in one translation unit. What it cannot be sure of is Opaque."""

    def __init__(self, unit: Unit, places: Sequence[KnobPlace] = ()) -> None:
        self.unit = unit
        self._places = places
        self._steps = 0

    def term(self, spot: Spot, bindings: Bindings) -> Term:
        self._steps = 0
        return self._term(spot, _Context(spot, bindings))

    def _term(self, spot: Spot | None, context: _Context) -> Term:
        self._steps += 1
        if spot is None or self._steps > _MOST_STEPS or context.depth > _MOST_DEPTH:
            return Opaque()
        term = self._by_form(spot, replace(context, depth=context.depth + 1))
        is_sure = not spot.node.has_error and self.unit.is_compiled(spot.file, spot.start)
        for place in self._places:
            if place.file == spot.file.name and place.start <= spot.start < place.stop:
                if spot.file.text[place.start : place.stop].strip() == spot.text:
                    return KnobUse(place.knob, term)
                is_sure = is_sure and spot.span.stop > place.stop
        return term if is_sure else Opaque((term,))

    def _by_form(self, spot: Spot, context: _Context) -> Term:
        def read(name: str) -> Term:
            return self._term(spot.child(name), context)

        operator = "".join(_SPELT_OUT.get(one.text, one.text) for one in spot.fields("operator"))
        match spot.type:
            case "number_literal" | "identifier" | "type_identifier" if spot.text in context.macro_arguments:
                return context.macro_arguments[spot.text]
            case "number_literal":
                value = integer(spot.text)
                return Opaque() if value is None else Number(value, spot)
            case "true" | "false":
                return Number(spot.type == "true")
            case "parenthesized_expression" | "condition_clause" if len(spot.children) == 1:
                return Operation(GROUP, (self._term(spot.children[0], context),))
            case "binary_expression":
                return terms.operation(operator, read("left"), read("right"))
            case "unary_expression" if operator == "!":
                return terms.operation(operator, read("argument"))
            case "conditional_expression":
                return terms.operation(CHOICE, read("condition"), read("consequence"), read("alternative"))
            case "cast_expression":
                inner = read("value")
                return terms.converted(inner, read("type")) if terms.is_single(inner) else Opaque((inner,))
            case "sizeof_expression":
                return _size(read("type") if spot.child("type") else read("value"))
            case "primitive_type" | "sized_type_specifier":
                return plain_type(spot.text) or Opaque()
            case "type_descriptor":
                return self._type_or_value(spot, context)
            case "call_expression":
                return self._call(spot, context)
            case "field_expression":
                return Opaque((read("argument"),))
            case "lambda_expression":
                return Opaque()
            case form if form in NAME_FORMS:
                return self._name(spot, context)
        is_list = spot.type in ("initializer_list", "compound_literal_expression")
        return Opaque(self._each(spot.children, context), "" if is_list else spot.type)

    def _each(self, spots: Sequence[Spot], context: _Context) -> tuple[Term, ...]:
        return tuple(self._term(spot, context) for spot in spots)

    def _type_or_value(self, spot: Spot, context: _Context) -> Term:
        """In a template's arguments, the grammar takes `F(A, B)` for a function's type."""
        declarator = spot.child("declarator")
        if declarator is None:
            return self._term(spot.child("type"), context)
        if declarator.text == "*":
            return POINTER
        found = self._each(spot.file.expressions(spot.span, spot), context)
        return found[0] if len(found) == 1 else Opaque(found)

    def _name(self, spot: Spot, context: _Context) -> Term:
        """A name, perhaps with scopes and template arguments."""
        qualifiers = [""] if spot.text.startswith("::") else []
        found: Term | None = None
        for piece in _pieces(spot):
            name = (piece.child("name") or piece).text
            arguments = self._each(piece.items("arguments"), context)
            if macros := [one for one in self._macros(name, spot, context) if one.parameters is None]:
                found = self._expanded(macros, spot, (), context)
            elif found is not None:
                found = self._member(found, name, arguments, context)
            elif declarations := self.unit.lookup(name, spot, qualifiers):
                found = self._one_of(declarations, arguments, context)
            elif arguments:
                found = Opaque(arguments)
            else:
                qualifiers.append(name)
        return found or plain_type(qualifiers[-1] if qualifiers and qualifiers[-1] else "?") or Opaque()

    def _member(self, owner: Term, name: str, arguments: Sequence[Term], context: _Context) -> Term:
        match terms.meaning(owner):
            case Instance(declaration, bindings) if declaration.body:
                members = self.unit.sources.scope(declaration.body).get(name, ())
                inside = replace(context, bindings={**context.bindings, **bindings})
                return self._one_of(members, arguments, inside) if members else Opaque((owner,))
        return Opaque((owner,))

    def _one_of(self, declarations: Sequence[Declaration], arguments: Sequence[Term], context: _Context) -> Term:
        defined = [one for one in declarations if one.kind is not Kind.FUNCTION or one.body]
        found = tuple(self._declared(one, arguments, context) for one in defined)
        signatures = {len(parameters(one.declarator)) for one in declarations if one.kind is Kind.FUNCTION}
        is_plain = len(found) == 1 and len(signatures) <= 1 and not any(one.is_specialization for one in declarations)
        if is_plain and self.unit.is_compiled(defined[0].name.file, defined[0].name.start):
            return found[0]
        return Opaque(found or tuple(arguments))

    def _declared(self, declaration: Declaration, arguments: Sequence[Term], context: _Context) -> Term:
        if declaration in context.opened:
            return Opaque()
        own = self._bound(declaration, arguments, context.entering(declaration))
        if declaration.kind in (Kind.CLASS, Kind.FUNCTION):
            is_member = declaration.statement.inside("field_declaration_list", "compound_statement")
            return Instance(declaration, {**context.bindings, **own} if is_member else own)
        if declaration.kind is Kind.USING:
            target = self._term(declaration.initializer, context.entering(declaration))
            return Opaque((target, *arguments)) if arguments else target
        return Named(declaration, self._value(declaration, context.entering(declaration, own)))

    def _bound(self, template: Declaration, arguments: Sequence[Term], context: _Context) -> Bindings:
        """A parameter that the compiler would deduce is Opaque."""
        bound = dict[Declaration, Term]()
        deduced = WORD.findall(template.declarator.text)
        for index, parameter in enumerate(template.template_parameters):
            if parameter is None:
                continue
            if "variadic" in parameter.statement.type:
                bound[parameter] = Opaque(tuple(arguments[index:]))
                arguments = ()
            elif index < len(arguments):
                bound[parameter] = arguments[index]
            elif parameter.initializer and parameter.name.text not in deduced:
                bound[parameter] = Named(
                    parameter, self._term(parameter.initializer, context.entering(template, bound))
                )
            else:
                bound[parameter] = Opaque()
        return bound

    def _value(self, declaration: Declaration, context: _Context) -> Term:
        if declaration.kind in (Kind.PARAMETER, Kind.TEMPLATE_PARAMETER):
            given = context.bindings.get(declaration)
            return Opaque() if given is None else self._typed(given, declaration, context)
        if declaration.kind is Kind.ENUMERATOR and declaration.initializer is None:
            return self._counted(declaration, context)
        values = self._each(declaration.values, context)
        if declaration.kind is Kind.VARIABLE:
            top = context.top
            assigned = (
                one for one in assigned_values(declaration) if one.file is not top.file or one.start < top.start
            )
            values += self._each(list(assigned), context)
            is_per_object = declaration.statement.type == "field_declaration"
            if not declaration.is_constant or (is_per_object and "static" not in declaration.statement.keywords):
                return Opaque(values)
        if len(values) != 1 or declaration.wrappers:
            return Opaque(values)
        return self._typed(values[0], declaration, context) if declaration.kind is Kind.VARIABLE else values[0]

    def _typed(self, value: Term, declaration: Declaration, context: _Context) -> Term:
        specifier = declaration.statement.child("type")
        if specifier is None or specifier.text == "auto":
            return value
        return terms.converted(value, self._term(specifier, context))

    def _counted(self, enumerator: Declaration, context: _Context) -> Term:
        """An enumerator with no value is one more than the one before it."""
        end = enumerator.name.span.stop
        for place in self._places:
            if (place.file, place.start) == (enumerator.name.file.name, end):
                return KnobUse(place.knob, Opaque())
        listed = enumerator.statement.parent
        earlier = [one for one in listed.children if one.start < enumerator.name.start] if listed else []
        if not earlier:
            return Number(0)
        return Operation("+", (self._term(earlier[-1].child("name"), context), Number(1)))

    def _macros(self, name: str, use: Spot, context: _Context) -> list[Macro]:
        return [one for one in self.unit.macros(name, use) if one not in context.opened]

    def _expanded(self, macros: Sequence[Macro], use: Spot, arguments: Sequence[Term], context: _Context) -> Term:
        found = list[Term]()
        for macro in macros:
            names = macro.parameters or ()
            body = macro.file.expressions(macro.body, use, names) if macro.body else []
            inside = replace(context.entering(macro), macro_arguments=dict(zip(names, arguments, strict=False)))
            is_plain = len(body) == 1 and len(names) == len(arguments)
            found.append(
                Named(macro, self._term(body[0], inside) if is_plain else Opaque(tuple(arguments), macro.name))
            )
        return found[0] if len(found) == 1 else Opaque(tuple(found))

    def _call(self, spot: Spot, context: _Context) -> Term:
        function = spot.child("function")
        arguments = self._each(spot.items("arguments"), context)
        if function is None:
            return Opaque(arguments)
        if macros := [one for one in self._macros(function.text, spot, context) if one.parameters is not None]:
            return self._expanded(macros, spot, arguments, context)
        if function.text.startswith("static_cast") and len(arguments) == len(function.items("arguments")) == 1:
            return terms.converted(arguments[0], self._term(function.items("arguments")[0], context))
        callee = self._term(function, context)
        match terms.meaning(callee):
            case PlainType() if len(arguments) == 1:
                return terms.converted(arguments[0], callee)
            case Instance(declaration) as instance if declaration.kind is Kind.FUNCTION:
                return self._returned(instance, arguments, context)
            case Opaque(()) if function.text.removeprefix("std::") in ("min", "max") and len(arguments) == 2:
                return Operation(function.text.removeprefix("std::"), arguments)
        return Opaque((callee, *arguments), "" if function.text == "dim3" else function.text)

    def _returned(self, function: Instance, arguments: Sequence[Term], context: _Context) -> Term:
        """Known for a constexpr function that only declares constants and returns."""
        declaration = function.declaration
        *before, last = declaration.statement.items("body") or [declaration.statement]
        listed = parameters(declaration.statement)
        is_small = last.type == "return_statement" and all(
            one.type == "static_assert_declaration" or not one.keywords.isdisjoint(("const", "constexpr"))
            for one in before
        )
        if not (is_small and last.children and declaration.is_constant and len(listed) == len(arguments)):
            return Opaque((function, *arguments), declaration.name.text)
        given = {one: value for one, value in zip(listed, arguments, strict=True) if one}
        inside = context.entering(declaration, {**function.bindings, **given})
        value = self._typed(self._term(last.children[0], inside), declaration, inside)
        return Named(declaration, value)


def assigned_values(variable: Declaration) -> list[Spot]:
    """What statements in its block assign to a variable, or to its fields."""
    block = variable.statement.inside("compound_statement", "function_definition")
    if block is None or variable.is_constant:
        return []
    values = list[Spot]()
    for mention in block.file.mentions(variable.name.text, block):
        assignment = mention.inside("assignment_expression")
        if assignment and assignment.start == mention.start > variable.name.start:
            values += assignment.fields("right") if "=" in assignment.keywords else [assignment]
    return values


def _pieces(name: Spot) -> Iterator[Spot]:
    """Between the `::`."""
    rest: Spot | None = name
    while rest and rest.type == "qualified_identifier":
        yield from rest.fields("scope")
        rest = rest.child("name")
    if rest:
        yield rest.children[0] if rest.type == "dependent_name" and rest.children else rest


def _size(of: Term) -> Term:
    plain = terms.meaning(of)
    return Number(plain.size) if isinstance(plain, PlainType) else Opaque((of,), "sizeof")
