"""The files that a template is made of, and those that hold its own data."""

import ast
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tuner.model.kernel import Kernel
from tuner.model.tunable import Tunable


@dataclass(frozen=True)
class OwnData:
    """What a template's cases are made from, besides code and random numbers."""

    files: frozenset[Path]
    is_used: bool  # It may be with no file known, as where a library fetches it.

    @classmethod
    def of(cls, kernel: Kernel, read: Iterable[Path]) -> Self:
        """`read` is what `files_read` saw while those cases and their answers were made."""
        files = frozenset(named_data_files(kernel).union(read))
        return cls(files, bool(files) or any(dimension.from_data for dimension in kernel.dimensions))


def source_files(kernel: Tunable) -> tuple[Path, ...]:
    return kernel.template.files if isinstance(kernel, Kernel) and kernel.template else ()


def named_data_files(kernel: Tunable) -> set[Path]:
    """Those whose names stand in the workload. `files_read` misses what C code opens, or a module has cached."""
    if not isinstance(kernel, Kernel) or kernel.template is None:
        return set()
    folder = kernel.template.folder
    strings = _strings(kernel.template.workload, folder, set())
    names = {text for text in strings if ("." in text or "/" in text) and not text.endswith(".py")}
    paths = (place / name for name in names for place in (folder, Path()))
    found = {path.resolve() for path in paths if os.path.isfile(path)}  # noqa: PTH113  (is_file raises for long texts)
    return found.difference(source_files(kernel))


def _strings(code: str | bytes, folder: Path, seen: set[str]) -> Iterator[str]:
    """With those of the modules in `folder` that it imports."""
    with suppress(SyntaxError, ValueError):  # Whatever runs the code reports that.
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
            module = node.name if isinstance(node, ast.alias) else getattr(node, "module", None)
            if module and module not in seen:
                seen.add(module)
                with suppress(OSError):
                    yield from _strings((folder / f"{module}.py").read_bytes(), folder, seen)
