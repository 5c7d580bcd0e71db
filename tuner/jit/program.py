"""What goes into a compiler and what comes out."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from tuner.errors import TunerError

if TYPE_CHECKING:
    from tuner.spec.kernel import Kernel
    from tuner.spec.space import Variant


class CompileError(TunerError):
    """The compiler refused the source. The message holds its first errors."""


@dataclass(frozen=True)
class Program:
    main: str
    files: tuple[tuple[str, str], ...]
    macros: tuple[tuple[str, str], ...]
    entry: str  # A C++ name, template arguments and all.
    arch: str
    line_info: bool = False

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()


@dataclass(frozen=True)
class Binary:
    image: bytes
    symbol: str
    registers: int
    static_shared: int
    spill_bytes: int


class Compiler(Protocol):
    def identity(self) -> str:
        """Its name, version and flags: all besides a Program that decides a Binary."""

    def compile(self, program: Program) -> Binary: ...


def program_for(kernel: "Kernel", variant: "Variant", arch: str) -> Program:
    macros = tuple((name, str(value)) for name, value in kernel.macros(variant).items())
    return Program(kernel.source, tuple(kernel.sources.items()), macros, kernel.entry, arch)


def labelled_program(kernel: "Kernel", variant: "Variant", arch: str, label: str) -> Program:
    """The same code with line information and `label` in its function's name, for a profiler to show."""
    plain = program_for(kernel, variant, arch)
    function = re.split("::", kernel.entry.partition("<")[0])[-1]
    renamed = f"{function}_{label}"
    entry = re.sub(rf"\b{function}\b", renamed, kernel.entry)
    return Program(plain.main, plain.files, (*plain.macros, (function, renamed)), entry, arch, line_info=True)
