"""One template's Python, as another calls it."""

import ast
import os
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from tuner.doors.template.python_file import Script
from tuner.errors import BadInput, shorten, unknown
from tuner.locate import shipped
from tuner.text import read_text

_lock = threading.RLock()
_loading = list[Path]()  # The files that are being run, each borrowed by the one before it.


def workload_of(template: str | os.PathLike[str]) -> ModuleType:
    """The workload.py of a built-in template, by its folder's name, or of the template at a Path."""
    path = _file_of(template)
    with _lock:
        if path in _loading:
            raise BadInput(f"{path} borrows itself while it loads. Move one call of workload_of into a function.")
        _loading.append(path)
        try:
            return _module(path, read_text(path))
        finally:
            _loading.pop()


def borrowed(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The text of each built-in workload that this one names, however indirectly, and the names it may use there."""
    built_in, texts, names = _built_in(), [text], set[str]()
    for own in texts:  # It grows as more are found.
        for node in _nodes(own):
            match node:
                case ast.Call(ast.Name("workload_of") | ast.Attribute(attr="workload_of"), args, keywords):
                    given = [*args, *(keyword.value for keyword in keywords)]
                    named = (one.value for one in given if isinstance(one, ast.Constant))
                    found = [read_text(built_in[name]) for name in named if isinstance(name, str) and name in built_in]
                    texts += [one for one in found if one not in texts]
                case ast.Attribute(attr=name) | ast.Constant(value=str(name)):  # The second may be for getattr.
                    names.add(name)
    return ((own, tuple(sorted(names))) for own in texts[1:])


def _nodes(text: str) -> Iterator[ast.AST]:
    try:
        return ast.walk(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):  # Running it says what is wrong, and where.
        return iter(())


@lru_cache(32)
def _module(path: Path, text: str) -> ModuleType:
    return Script(path, text, ()).module


def _built_in() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(shipped("templates").glob("[!_]*/workload.py"))}


def _file_of(template: object) -> Path:
    if isinstance(template, str):
        if template not in (built_in := _built_in()):
            raise BadInput(f"workload_of: {unknown('built-in template', template, built_in)} Give a folder as a Path.")
        return built_in[template]
    if not isinstance(template, os.PathLike):
        raise BadInput(f"workload_of takes a built-in template's name or a Path, not {type(template).__name__}.")
    if not (path := Path(template, "workload.py")).is_file():
        raise BadInput(f"workload_of: {shorten(os.fspath(template), 200)} has no workload.py.")
    return path.resolve()
