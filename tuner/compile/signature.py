"""A kernel's parameters, as the compiler sees them through any macros, aliases and templates.

A probe that is added to the source gets them as a function's template arguments, so its mangled name lists them.
Only the compiler's front end has to run for that.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from tuner.compile.program import Binary, CompileError, Program
from tuner.model.elements import ELEMENT_TYPES, ElementType

SYNTAX_ONLY = "-fdevice-syntax-only"
_ALLOW_UNUSED = "--diag-suppress=177"  # The probe does not use the entry, and flags may make that an error.
MOST_PROBED = 8  # Variants that are worth trying, since a source may refuse some with a static_assert.

# Each parameter becomes one number: the sum of its element's place here, from 1, and the terms below.
_ELEMENTS = {
    "bool": "bool",
    "char": "int8_t",
    "signed char": "int8_t",
    "unsigned char": "uint8_t",
    "short": "int16_t",
    "unsigned short": "uint16_t",
    "int": "int",
    "unsigned": "unsigned",
    "long": "int64_t",
    "unsigned long": "uint64_t",
    "long long": "int64_t",
    "unsigned long long": "uint64_t",
    "float": "float",
    "double": "double",
    "__half": "half",
    "__nv_bfloat16": "bfloat16",
}
_VECTORS = ("float2", "float3", "float4", "double2", "double3")  # Their places follow. CUDA 13 deprecates double4.
_TENSOR_MAP = "CUtensorMap_st"  # Its place is the last.
_POINTER = 64
_TO_CONST = 128
_EACH_BYTE = 256
_DECLARED_IF = {"__half": "defined __CUDA_FP16_TYPES_EXIST__", "__nv_bfloat16": "defined __CUDA_BF16_TYPES_EXIST__"}

# Knobs are macros, so every name has a prefix.
_ELEMENT = "#if {}\ntemplate <> struct TunerElement<{}> : TunerCode<{}> {{}};\n#endif"
_PROBE = """
template <int TunerN> struct TunerCode {{ static const int tuner_code = TunerN; }};
template <class TunerT> struct TunerElement : TunerCode<0> {{}};
{elements}
template <class TunerT> struct TunerType : TunerElement<TunerT> {{}};
template <class TunerT> struct TunerType<TunerT*> : TunerCode<{pointer} + TunerElement<TunerT>::tuner_code> {{}};
template <class TunerT> struct TunerType<const TunerT*> : TunerCode<{to_const} + TunerType<TunerT*>::tuner_code> {{}};
template <int... TunerN> struct TunerCodes {{}};
template <int TunerN, class... TunerT>
TunerCodes<TunerN, int({each_byte} * sizeof(TunerT) + TunerType<TunerT>::tuner_code)...>
tuner_codes(void (*)(TunerT...));
template <unsigned long long... TunerN> struct TunerSizes {{}};
template <class... TunerT> struct TunerAll {{}};
using TunerSignature = TunerAll<{entries}, TunerSizes<{sizes}>>;
template <class TunerT> __global__ void tuner_probe() {{}}
"""
# An entry's numbers follow its own place, which is less than any of them. So no two lists are alike, and the mangled
# name abbreviates none.
_ENTRY = "decltype(tuner_codes<{}>(static_cast<decltype(&{})>(nullptr)))"
_MANGLED_INT = re.compile(r"Li(\d+)E")
_MANGLED_SIZE = re.compile(r"Ly(\d+)E")


@dataclass(frozen=True)
class ParameterType:
    """The type of one parameter of a __global__ function."""

    size: int  # In bytes.
    element: ElementType | None  # If it is a plain number, or points to one.
    is_pointer: bool
    to_const: bool
    vector: ElementType | None = None  # If it is one of CUDA's vectors of floats, or points to one.
    is_tensor_map: bool = False  # It is a CUtensorMap, or points to one.

    @property
    def is_of_floats(self) -> bool:
        return self.vector is not None or (self.element is not None and self.element.is_float)

    def __str__(self) -> str:
        known = "CUtensorMap" if self.is_tensor_map else self.element or self.vector
        if not self.is_pointer:
            return str(known or f"a struct of {self.size} bytes")
        return f"{'const ' if self.to_const else ''}{known}*" if known else "a pointer"


@dataclass(frozen=True)
class Signatures:
    """What the host must know of a program to call it."""

    entries: list[list[ParameterType]]
    variable_sizes: list[int]  # In bytes.


def read_signatures(build: Callable[[Program], Binary], program: Program) -> Signatures:
    (probe,) = build(_with_probe(program)).functions
    entries = list[list[ParameterType]]()
    for code in map(int, _MANGLED_INT.findall(probe.symbol)):
        if code < _EACH_BYTE:
            entries.append([])
        else:
            entries[-1].append(_decoded(code))
    return Signatures(entries, list(map(int, _MANGLED_SIZE.findall(probe.symbol))))


def read_signature(build: Callable[[Program], Binary], programs: Iterable[Program]) -> list[ParameterType]:
    """Of the first entry, in the first of the programs that compiles. If none does, it raises the first error."""
    errors = list[CompileError]()
    for program in programs:
        try:
            return read_signatures(build, program).entries[0]
        except CompileError as error:
            errors.append(error)
    raise errors[0]


def _with_probe(program: Program) -> Program:
    names = [*_ELEMENTS, *(f"struct {name}" for name in (*_VECTORS, _TENSOR_MAP))]
    elements = (_ELEMENT.format(_DECLARED_IF.get(name, 1), name, code) for code, name in enumerate(names, 1))
    files = dict(program.files)
    files[program.main] += _PROBE.format(
        elements="\n".join(elements),
        pointer=_POINTER,
        to_const=_TO_CONST,
        each_byte=_EACH_BYTE,
        entries=", ".join(_ENTRY.format(place, entry) for place, entry in enumerate(program.entries)),
        sizes=", ".join(f"sizeof({name})" for name in program.variables),
    )
    return replace(
        program,
        files=tuple(files.items()),
        entries=("tuner_probe<TunerSignature>",),
        flags=(*program.flags, SYNTAX_ONLY, _ALLOW_UNUSED),
        variables=(),
        early=(),
    )


def _decoded(code: int) -> ParameterType:
    place = code % _POINTER
    element = ELEMENT_TYPES.get(dict(enumerate(_ELEMENTS.values(), 1)).get(place, ""))
    vector = ELEMENT_TYPES.get(dict(enumerate(_VECTORS, 1 + len(_ELEMENTS))).get(place, ""))
    is_tensor_map = place == 1 + len(_ELEMENTS) + len(_VECTORS)
    size = code // _EACH_BYTE
    return ParameterType(size, element, bool(code & _POINTER), bool(code & _TO_CONST), vector, is_tensor_map)
