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
template <class... TunerT>
TunerCodes<int({each_byte} * sizeof(TunerT) + TunerType<TunerT>::tuner_code)...> tuner_codes(void (*)(TunerT...));
using TunerSignature = decltype(tuner_codes(static_cast<decltype(&{entry})>(nullptr)));
template <class TunerT> __global__ void tuner_probe() {{}}
"""
_MANGLED_INT = re.compile(r"Li(\d+)E")


@dataclass(frozen=True)
class ParameterType:
    """The type of one parameter of a __global__ function."""

    size: int  # In bytes.
    element: ElementType | None  # If it is a plain number, or points to one.
    is_pointer: bool
    to_const: bool
    vector: ElementType | None = None  # If it is one of CUDA's vectors of floats, or points to one.


def read_signature(build: Callable[[Program], Binary], programs: Iterable[Program]) -> list[ParameterType]:
    """Of the first entry, in the first of the programs that compiles. If none does, it raises the first error."""
    errors = list[CompileError]()
    for program in programs:
        try:
            (probe,) = build(_with_probe(program)).functions
        except CompileError as error:
            errors.append(error)
        else:
            return [_decoded(int(code)) for code in _MANGLED_INT.findall(probe.symbol)]
    raise errors[0]


def _with_probe(program: Program) -> Program:
    names = [*_ELEMENTS, *(f"struct {name}" for name in _VECTORS)]
    elements = (_ELEMENT.format(_DECLARED_IF.get(name, 1), name, code) for code, name in enumerate(names, 1))
    files = dict(program.files)
    files[program.main] += _PROBE.format(
        elements="\n".join(elements),
        pointer=_POINTER,
        to_const=_TO_CONST,
        each_byte=_EACH_BYTE,
        entry=program.entries[0],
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
    return ParameterType(code // _EACH_BYTE, element, bool(code & _POINTER), bool(code & _TO_CONST), vector)
