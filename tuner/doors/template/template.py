"""A template's folder as the source of a kernel's cases."""

import ast
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.model.elements import ElementType
from tuner.model.expr import Value
from tuner.model.kernel import Kernel

if TYPE_CHECKING:
    from tuner.doors.template.workload import TemplateWorkload


@dataclass(frozen=True)
class Template:
    """It travels to workers and to other machines, where the folder may not exist."""

    folder: Path
    script: str  # The text of workload.py.
    structs: tuple[ElementType, ...]
    files: tuple[Path, ...]  # template.toml with its parts, workload.py, and the sources with their includes.
    constants: Mapping[str, Value] | None = None  # For the script, where the kernel is of another version.

    def workload(self, kernel: Kernel) -> "TemplateWorkload":
        from tuner.doors.template.workload import TemplateWorkload  # It needs NumPy, and a stored answer does not.

        return TemplateWorkload(kernel, self)

    def data_files(self) -> set[Path]:
        """Those whose names stand in the script. `files_read` misses what C code opens, or a module has cached."""
        strings = _strings(self.script, self.folder, set())
        names = {text for text in strings if ("." in text or "/" in text) and not text.endswith(".py")}
        paths = (place / name for name in names for place in (self.folder, Path()))
        found = {path.resolve() for path in paths if os.path.isfile(path)}  # noqa: PTH113  (is_file raises for long texts)
        return found.difference(self.files)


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
