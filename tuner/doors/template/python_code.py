"""A Python file as plain data: no comments, layout, docstrings, or functions that nothing calls."""

import ast
from collections.abc import Iterable

_LOOKS_UP_BY_TEXT = {"globals", "vars", "locals", "eval", "exec", "modules", "__import__"}


def essence(text: str, roots: Iterable[str]) -> object:
    """`roots` are the functions that are called from outside. It is the same under every version of Python."""
    try:
        statements = ast.parse(text).body
        return _plain(_used(statements, set(roots)))
    except (SyntaxError, ValueError, RecursionError):  # Running it says what is wrong, and where.
        return text


def _used(statements: list[ast.stmt], used: set[str]) -> list[ast.stmt]:
    def is_needed(statement: ast.stmt) -> bool:
        if not isinstance(statement, ast.FunctionDef) or statement.name in used:
            return True
        return bool(statement.decorator_list or used & _LOOKS_UP_BY_TEXT)  # A decorator may register it somewhere.

    kept = set[ast.stmt]()
    while more := [statement for statement in statements if statement not in kept and is_needed(statement)]:
        kept.update(more)
        for node in (node for statement in more for node in ast.walk(statement)):
            if isinstance(node, ast.Name | ast.Attribute):
                used.add(node.id if isinstance(node, ast.Name) else node.attr)
    return [statement for statement in statements if statement in kept]


def _plain(value: object) -> object:
    match value:
        case ast.Constant(value=str(text)):
            return ["text", text]
        case ast.Constant(value=bytes(data)):
            return ["bytes", data.hex()]
        case ast.Constant(value=int(number)):
            return [type(number).__name__, hex(number)]
        case ast.Constant(value=other):
            return [type(other).__name__, str(other)]
        case ast.JoinedStr(values=parts):  # Some versions add empty texts.
            return ["JoinedStr", _plain([part for part in parts if getattr(part, "value", None) != ""])]
        case ast.AST():  # Newer versions add fields, which are empty in older code.
            fields = {name: _plain(field) for name, field in ast.iter_fields(value)}
            return [type(value).__name__, {name: field for name, field in fields.items() if field not in (None, [])}]
        case list():
            return [_plain(item) for item in value if not _is_docstring(item)]
    return value


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
