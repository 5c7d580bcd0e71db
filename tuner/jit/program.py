"""What goes into a compiler and what comes out."""

import hashlib
import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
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
    variables: tuple[str, ...] = ()  # In __constant__ memory, for the host to set.

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(f"{_digest(self.files)} {replace(self, files=())}".encode()).hexdigest()


@lru_cache(8)
def _digest(files: tuple[tuple[str, str], ...]) -> str:
    """Variants share their files, and hashing those would take as long as a trial."""
    return hashlib.sha256(repr(files).encode()).hexdigest()


@dataclass(frozen=True)
class Binary:
    image: bytes
    symbol: str
    registers: int
    static_shared: int
    spill_bytes: int
    variables: tuple[str, ...] = ()  # The symbols of the program's.


class Compiler(Protocol):
    def identity(self) -> str:
        """Its name, version and flags: all besides a Program that decides a Binary."""

    def compile(self, program: Program) -> Binary: ...


def program_for(kernel: "Kernel", variant: "Variant", arch: str) -> Program:
    macros = tuple((name, str(value)) for name, value in kernel.macros(variant).items())
    variables = tuple(argument.name for argument in kernel.constant_arguments)
    return Program(kernel.source, tuple(kernel.sources.items()), macros, kernel.entry, arch, variables=variables)


def labelled_program(kernel: "Kernel", variant: "Variant", arch: str, label: str) -> Program:
    """The same code with line information and `label` in its function's name, for a profiler to show."""
    plain = program_for(kernel, variant, arch)
    function = re.split("::", kernel.entry.partition("<")[0])[-1]
    renamed = f"{function}_{label}"
    entry = re.sub(rf"\b{function}\b", renamed, kernel.entry)
    return replace(plain, macros=(*plain.macros, (function, renamed)), entry=entry, line_info=True)
