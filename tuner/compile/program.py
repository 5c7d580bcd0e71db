"""What goes into a compiler and what comes out."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Protocol

from tuner.errors import TunerError
from tuner.locate import shipped
from tuner.model.machine_code import MachineCode
from tuner.model.own_call import OwnCall

if TYPE_CHECKING:
    from tuner.model.kernel import Kernel
    from tuner.model.space import Variant

SOURCE_ROOT = "/kernel/"  # Where line information says that a kernel's files are, whichever folder it is compiled in.
SYNTAX_ONLY = "-fdevice-syntax-only"  # With this flag, a Binary has only its symbols.
COUNTS = "tuner_counts"  # An instrumented binary's table: rows of copies of four 64-bit counts.
COUNT_COPIES = 16  # With more, counting gets no faster.


class CompileError(TunerError):
    """The compiler refused the source. The message holds its first errors."""


@dataclass(frozen=True)
class Program:
    """All that a compiler is given for one variant."""

    main: str
    files: tuple[tuple[str, str], ...]
    macros: tuple[tuple[str, str], ...]
    entries: tuple[str, ...]  # C++ names, template arguments and all.
    arch: str
    line_info: bool = False
    variables: tuple[str, ...] = ()  # C++ names of __constant__ and __device__ variables, for the host to reach.
    flags: tuple[str, ...] = ()
    arch_suffix: str = ""
    cooperative: tuple[int, ...] = ()  # The places among `entries` of those that are only launched so.
    early: tuple[int, ...] = ()  # Those of the ones that may start early.
    instrumented: bool = False  # It counts what its instructions cost, and so is never timed or exported.
    nvcc: str = ""  # The one that a program's own build uses, in place of our compilers.
    machine_code: MachineCode | None = None  # In place of `files`. Its entry and its variables are then symbols.

    @property
    def is_precompiled(self) -> bool:
        """Its Binary is a file that exists already, and so is not cached."""
        return self.machine_code is not None and not self.instrumented

    @property
    def line_names(self) -> dict[str, str]:
        """The names of the files whose lines a profile shows, by their paths in the line information."""
        if self.machine_code:
            return dict(self.machine_code.paths)
        return {root + name: name for root in ("", SOURCE_ROOT) for name in self.own_files}

    @property
    def own_files(self) -> list[str]:
        return own_files(dict(self.files))

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(f"{_digest(self.files)} {replace(self, files=())}".encode()).hexdigest()


def own_files(files: Iterable[str]) -> list[str]:
    """Not the headers that all templates share. Like the toolkit's, their code counts for the line that calls it."""
    return [name for name in files if not (shipped("templates/include") / name).is_file()]


@lru_cache(8)
def _digest(files: tuple[tuple[str, str], ...]) -> str:
    """Variants share their files, and hashing those would take as long as a trial."""
    return hashlib.sha256(repr(files).encode()).hexdigest()


@dataclass(frozen=True)
class Function:
    """One compiled __global__ function, and what it needs."""

    symbol: str
    registers: int
    static_shared: int
    spill_bytes: int


@dataclass(frozen=True)
class Site:
    """What a row of an instrumented binary's counts says of a line: a memory instruction's cost, or else its lanes."""

    row: int
    file: str  # Empty for code that belongs to no line of the kernel's.
    line: int
    space: str = ""  # shared, global or tensor, or generic where nothing tells.
    access: str = ""  # load, store, atomic or copy. Of one that counting cannot see, the instruction's name.
    exact: bool = True
    instructions: int = 0  # Of PTX, that the line has in the row's basic block.
    may_split: bool = False  # The copy's warps may come to it in parts, where the original's come whole.
    ceiling: str = ""  # With this it is of no line, and tells only of the arithmetic in the row's basic block:
    operations: int = 0  # so many under that ceiling, for each warp.


@dataclass(frozen=True)
class Binary:
    """A compiled Program. What it needs is what its most demanding function needs."""

    image: bytes
    functions: tuple[Function, ...]  # One for each of the program's entries.
    variables: tuple[str, ...] = ()  # The symbols of the program's.
    code: str = ""  # A digest of what its functions run, where the compiler can tell that from the rest of the image.
    sites: tuple[Site, ...] = ()  # Of an instrumented one, whose `functions` need what the original's do.
    compiler: str = ""  # The identity of the one that made it, if that is not the Compiler's own.
    call: OwnCall | None = None  # These three are as its MachineCode has them.
    carveout: int | None = None
    paths: tuple[tuple[str, str], ...] = ()

    @property
    def registers(self) -> int:
        return max(function.registers for function in self.functions)

    @property
    def spill_bytes(self) -> int:
        return max(function.spill_bytes for function in self.functions)


class Compiler(Protocol):
    """NVRTC with nvcc behind it, or the tests' stand-in for them."""

    def identity(self) -> str:
        """Its name, version and flags. Times are stored under this."""

    def stamp(self, toolkit: bool) -> str:
        """All else besides a Program that decides a Binary: its very build, and the headers that it supplies."""

    def compile(self, program: Program) -> Binary: ...


def program_for(kernel: "Kernel", variant: "Variant", arch: str) -> Program:
    if code := kernel.machine_code_of(variant):
        return machine_program(kernel, code, arch)
    macros = tuple((name, str(value)) for name, value in kernel.macros(variant).items())
    variables = kernel.variables
    files = tuple(kernel.sources_of(variant).items())
    entries, flags = kernel.entries_of(variant), kernel.flags_of(variant)
    launches = kernel.launches_of(kernel.space.scope(variant))
    plain = {launch.entry for launch in launches if not launch.cooperative}
    cooperative = tuple(index for index, entry in enumerate(entries) if entry not in plain)
    early = tuple(entries.index(launch.entry) for launch in launches if launch.starts_early)
    return Program(
        kernel.source, files, macros, entries, arch, False, variables, flags, kernel.arch_suffix, cooperative, early
    )


def machine_program(kernel: "Kernel", code: MachineCode, arch: str) -> Program:
    entries, variables = (code.call.symbols, code.call.variables) if code.call else (kernel.entries, kernel.variables)
    return Program("", (), (), entries, arch, variables=variables, machine_code=code)


def as_launched(binary: Binary, code: MachineCode) -> Binary:
    return replace(binary, call=code.call, carveout=code.carveout, paths=code.paths)


def instrumented_program(kernel: "Kernel", variant: "Variant", arch: str) -> Program:
    return replace(program_for(kernel, variant, arch), line_info=True, instrumented=True)


def labelled_program(kernel: "Kernel", variant: "Variant", arch: str, label: str) -> Program:
    """The same code with line information and `label` in its functions' names, for a profiler to show.

    Machine code stays as it is.
    """
    plain = program_for(kernel, variant, arch)
    return plain if plain.machine_code else replace(with_label(plain, label), line_info=True)


def with_label(plain: Program, label: str) -> Program:
    functions = [re.split("::", entry.partition("<")[0])[-1] for entry in plain.entries]
    renamed = {function: f"{function}_{label}" for function in functions}
    entries = tuple(re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), entry) for entry in plain.entries)
    return replace(plain, macros=(*plain.macros, *renamed.items()), entries=entries)
