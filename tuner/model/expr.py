"""The expressions of template.toml: a small part of Python's syntax, parsed and never executed.

The same expression is evaluated here and rendered into exported C++.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

from tuner.errors import BadInput, shorten

Value = int | float | str
Scope = Mapping[str, Value]
_Evaluator = Callable[[Scope], Any]

_NAME = re.compile(r"'[^']*'|\"[^\"]*\"|(?<![\w.])\w++(?! ?\()")  # It passes over words in quotes, and functions.
MAX_LENGTH = 2000  # Room for a grid formula with a branch for every mode, and quick to parse.

_ARITHMETIC: dict[type, tuple[Callable[[int, int], int], str]] = {
    ast.Add: (int.__add__, "+"),
    ast.Sub: (int.__sub__, "-"),
    ast.Mult: (int.__mul__, "*"),
    ast.FloorDiv: (int.__floordiv__, "/"),
    ast.Mod: (int.__mod__, "%"),
}
_COMPARISONS: dict[type, tuple[Callable[[Any, Any], bool], str]] = {
    ast.Eq: (operator.eq, "=="),
    ast.NotEq: (operator.ne, "!="),
    ast.Lt: (operator.lt, "<"),
    ast.LtE: (operator.le, "<="),
    ast.Gt: (operator.gt, ">"),
    ast.GtE: (operator.ge, ">="),
    ast.In: (lambda item, items: item in items, "=="),
    ast.NotIn: (lambda item, items: item not in items, "!="),
}
# Exported headers define these too, as tuner_min and so on.
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {"min": min, "max": max, "ceil_div": lambda a, b: -(-a // b)}


class Expr:
    """A parsed expression. Calling it with values for its names evaluates it."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        if len(self.text) > MAX_LENGTH:
            raise BadInput(f"The expression {shorten(self.text)!r} is over {MAX_LENGTH} characters long.")
        try:
            self._tree = ast.parse(self.text, mode="eval").body
            self._evaluate = _evaluator(self._tree)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            cause = error.msg if isinstance(error, SyntaxError) else error
            raise BadInput(f"Cannot read the expression {shorten(self.text)!r}: {cause}.") from error
        self.names = _names(self._tree)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Expr, (self.text,)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, handler: Any) -> Any:
        """It is stored as its text."""
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(cls, handler(str))

    def __repr__(self) -> str:
        return f"Expr({self.text!r})"

    def __call__(self, scope: Scope) -> Value:
        try:
            value: Value = self._evaluate(scope)
        except (TypeError, ZeroDivisionError) as error:
            values = ", ".join(f"{name}={scope[name]}" for name in sorted(self.names))
            raise BadInput(f"Cannot evaluate {self.text!r} with {values or 'no names'}: {error}.") from error
        return value

    @property
    def operand(self) -> str:
        """Its text, as it can stand in a longer expression."""
        return self.text if isinstance(self._tree, ast.Name | ast.Constant) else f"({self.text})"

    def number(self, scope: Scope) -> int:
        value = self(scope)
        if isinstance(value, str):
            raise BadInput(f"{self.text!r} gives the word {value!r} where a number is needed.")
        if isinstance(value, float):
            raise BadInput(f"{self.text!r} gives {value} where a whole number is needed.")
        return int(value)

    def given(self, known: Scope) -> "Expr":
        """Without the branches and conditions that `known` settles."""
        if self.names.isdisjoint(known):
            return self
        try:
            return Expr(ast.unparse(_Settler(known).visit(ast.parse(self.text, mode="eval").body)))
        except (TypeError, ZeroDivisionError) as error:
            raise BadInput(f"Cannot evaluate {self.text!r}: {error}.") from error

    def replacing(self, values: "Mapping[str, int | Expr]") -> "Expr":
        """With those in place of their names."""
        if self.names.isdisjoint(values):
            return self
        texts = {name: f"({one.text})" if isinstance(one, Expr) else str(one) for name, one in values.items()}
        return Expr(_NAME.sub(lambda match: texts.get(match[0], match[0]), self.text))

    def cpp(self, known: Scope, spelling: Mapping[str, str]) -> str:
        """C++ for the same value: what depends only on `known` is folded, other names are respelled."""
        return _cpp(self.given(known)._tree, known, spelling)


@lru_cache(4096)  # Listed variants share most of their extents, and parsing is slow.
def constant(value: int) -> Expr:
    return Expr(str(value))


def product(factors: Sequence[Expr]) -> Expr:
    return Expr(" * ".join(one.operand for one in factors) or "1")


def split_expressions(given: Any, what: str) -> list[str]:
    """From a number, a text or a list of those. A text is split at the commas that are outside brackets."""
    parts = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(part, str | Integral) for part in parts):
        raise BadInput(f'{what} takes numbers or expressions as text, such as "ceil_div(n, BLOCK)".')
    text = ", ".join(str(part).strip().rstrip(",") for part in parts)
    try:
        listed = ast.parse(f"[{text}]", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise BadInput(f"{what}: cannot read {shorten(text)!r}.") from error
    found = listed.elts if isinstance(listed, ast.List) else [listed]
    return list(map(ast.unparse, found[0].elts if len(found) == 1 and isinstance(found[0], ast.Tuple) else found))


class _Settler(ast.NodeTransformer):
    """Removes the branches and conditions that the known values decide."""

    def __init__(self, known: Scope) -> None:
        self._known = known

    def _truth(self, node: ast.expr) -> bool | None:
        return bool(_evaluator(node)(self._known)) if _names(node) <= self._known.keys() else None

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        truth = self._truth(self.visit(node.test))
        return self.generic_visit(node) if truth is None else self.visit(node.body if truth else node.orelse)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        decisive, open_parts = isinstance(node.op, ast.Or), []
        for part in map(self.visit, node.values):
            if (truth := self._truth(part)) is decisive:
                return ast.Constant(decisive)
            open_parts += [part] if truth is None else []
        if len(open_parts) == 1 and isinstance(open_parts[0], ast.Compare | ast.BoolOp):
            return open_parts[0]
        if len(open_parts) == 1:  # `and` and `or` give 0 or 1, and a bare number would not.
            return ast.Compare(open_parts[0], [ast.NotEq()], [ast.Constant(0)])
        return ast.BoolOp(node.op, open_parts) if open_parts else ast.Constant(not decisive)


def _names(tree: ast.expr) -> frozenset[str]:
    if isinstance(tree, ast.Name):
        return frozenset([tree.id])
    children = tree.args if isinstance(tree, ast.Call) else ast.iter_child_nodes(tree)
    return frozenset().union(*(_names(child) for child in children if isinstance(child, ast.expr)))


def _on_numbers(function: Callable[[int, int], int], left: ast.expr, right: ast.expr) -> _Evaluator:
    first, second = _evaluator(left), _evaluator(right)

    def evaluate(scope: Scope) -> int:
        a, b = first(scope), second(scope)
        if not (isinstance(a, int) and isinstance(b, int)):
            raise TypeError("arithmetic needs whole numbers")
        return function(a, b)

    return evaluate


def _evaluator(node: ast.expr) -> _Evaluator:
    match node:
        case ast.Constant(value=int() | str() as value):
            return lambda scope: value
        case ast.Name(id=name):
            return operator.itemgetter(name)
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            return _on_numbers(_ARITHMETIC[type(op)][0], left, right)
        case ast.Call(ast.Name(id=name), [left, right], []) if name in _FUNCTIONS:
            return _on_numbers(_FUNCTIONS[name], left, right)
        case ast.UnaryOp(ast.USub(), operand):
            return _on_numbers(int.__sub__, ast.Constant(0), operand)
        case ast.UnaryOp(ast.Not(), operand):
            inner = _evaluator(operand)
            return lambda scope: not inner(scope)
        case ast.BoolOp(op, values):
            parts, combine = [_evaluator(value) for value in values], all if isinstance(op, ast.And) else any
            return lambda scope: combine(part(scope) for part in parts)
        case ast.IfExp(test, body, orelse):
            condition, yes, no = _evaluator(test), _evaluator(body), _evaluator(orelse)
            return lambda scope: yes(scope) if condition(scope) else no(scope)
        case ast.Compare(left, [ast.In() | ast.NotIn() as op], [ast.Tuple(items) | ast.List(items)]):
            item, members, test_in = _compared(left), [_compared(i) for i in items], _COMPARISONS[type(op)][0]
            return lambda scope: test_in(item(scope), [member(scope) for member in members])
        case ast.Compare(left, [op], [right]) if type(op) in _COMPARISONS and not isinstance(op, ast.In | ast.NotIn):
            first, second, compare = _compared(left), _compared(right), _COMPARISONS[type(op)][0]
            return lambda scope: compare(first(scope), second(scope))
        case ast.Compare(ops=[_, _, *_]):
            return _evaluator(_unchain(node))
    raise ValueError(
        f"{shorten(ast.unparse(node), 40)!r} is not allowed. Use integers, 'words', names, + - * // %, comparisons, "
        "in (...), and, or, not, if-else, min(a, b), max(a, b) and ceil_div(a, b)"
    )


def _compared(node: ast.expr) -> _Evaluator:
    """Only here may a float stand, for a knob that has such values."""
    match node:
        case ast.Constant(value=float()) | ast.UnaryOp(ast.USub(), ast.Constant(value=float())):
            value = ast.literal_eval(node)
            return lambda scope: value
    return _evaluator(node)


def _unchain(node: ast.Compare) -> ast.BoolOp:
    """a < b < c as a < b and b < c."""
    pairs = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
    return ast.BoolOp(ast.And(), [ast.Compare(left, [op], [right]) for left, op, right in pairs])


def _cpp(node: ast.expr, known: Scope, spelling: Mapping[str, str]) -> str:
    def render(child: ast.expr) -> str:
        return _cpp(child, known, spelling)

    if _names(node) <= known.keys():
        return str(Expr(ast.unparse(node)).number(known))
    match node:
        case ast.Name(id=name):
            return spelling[name]
        case ast.BinOp(left, op, right):
            return f"({render(left)} {_ARITHMETIC[type(op)][1]} {render(right)})"
        case ast.Call(ast.Name(id=name), [left, right]):
            return f"tuner_{name}({render(left)}, {render(right)})"
        case ast.UnaryOp(op, operand):
            return f"({'!' if isinstance(op, ast.Not) else '-'}{render(operand)})"
        case ast.BoolOp(op, values):
            return "(" + (" && " if isinstance(op, ast.And) else " || ").join(map(render, values)) + ")"
        case ast.IfExp(test, body, orelse):
            return f"({render(test)} ? {render(body)} : {render(orelse)})"
        case ast.Compare(left, [op], [ast.Tuple(items) | ast.List(items)]):
            join, symbol = " || " if isinstance(op, ast.In) else " && ", _COMPARISONS[type(op)][1]
            return "(" + join.join(f"{render(left)} {symbol} {render(item)}" for item in items) + ")"
        case ast.Compare(left, [op], [right]):
            return f"({render(left)} {_COMPARISONS[type(op)][1]} {render(right)})"
    assert isinstance(node, ast.Compare)
    return render(_unchain(node))
