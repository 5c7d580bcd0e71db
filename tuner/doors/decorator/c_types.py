"""The C types of a kernel's parameters, from the compiler: a variable that is added to the source holds them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tuner.compile.cache import compile_here
from tuner.compile.program import CompileError, Compiler, Program
from tuner.errors import TunerError
from tuner.model.elements import ELEMENT_TYPES

_MARK = b"tunertypes"
_END = 255
_POINTER, _TO_CONST = 64, 128
_ELEMENTS = {
    **{"bool": "bool", "float": "float", "double": "double", "char": "int8_t", "signed char": "int8_t"},
    **{"short": "int16_t", "int": "int", "long": "int64_t", "long long": "int64_t", "unsigned": "unsigned"},
    **{"unsigned char": "uint8_t", "unsigned short": "uint16_t", "unsigned long": "uint64_t"},
    **{"unsigned long long": "uint64_t", "__half": "half", "__nv_bfloat16": "bfloat16"},
}
_PROBE = """
template <class TunerT> struct TunerType {{ static constexpr int tuner_code = 0; }};
{specializations}
template <class TunerT> struct TunerType<TunerT*> {{ static constexpr int tuner_code = {pointer} + TunerType<TunerT>::tuner_code % {pointer}; }};
template <class TunerT> struct TunerType<const TunerT*> {{ static constexpr int tuner_code = {to_const} + TunerType<TunerT*>::tuner_code; }};
struct TunerCodes {{ unsigned char tuner_bytes[512]; }};
template <class... TunerT> constexpr TunerCodes tuner_codes(void (*)(TunerT...)) {{
  return {{{{{mark}, TunerType<TunerT>::tuner_code..., {end}}}}};
}}
__device__ TunerCodes tuner_types = tuner_codes(static_cast<decltype(&{entry})>(nullptr));
"""  # noqa: E501


@dataclass(frozen=True)
class CType:
    """One parameter's."""

    element: str | None  # A name in ELEMENT_TYPES, if it is a plain number or points to one.
    is_pointer: bool
    to_const: bool


def parameter_types(compiler: Compiler, programs: Iterable[Program]) -> list[CType]:
    """From the first of the programs that compiles."""
    errors = list[CompileError]()
    for program in programs:
        try:
            return _read(compile_here(compiler, _probe(program)).image)
        except CompileError as error:
            errors.append(error)
    raise errors[0]


def _probe(program: Program) -> Program:
    files, text = dict(program.files), "\n".join(text for _, text in program.files)
    specializations = (
        f"template <> struct TunerType<{name}> {{ static constexpr int tuner_code = {code}; }};"
        for code, (name, element) in enumerate(_ELEMENTS.items(), 1)
        if ELEMENT_TYPES[element].number.header in text
    )
    files[program.main] += _PROBE.format(
        specializations="\n".join(specializations),
        pointer=_POINTER,
        to_const=_TO_CONST,
        mark=", ".join(map(str, _MARK)),
        end=_END,
        entry=program.entries[0],
    )
    return replace(program, files=tuple(files.items()), entries=(), variables=("tuner_types",))


def _read(image: bytes) -> list[CType]:
    if listed := re.search(rb"\{(" + ", ".join(map(str, _MARK)).encode() + rb"[0-9, ]*)\}", image):  # PTX.
        image = bytes(map(int, listed[1].split(b",")))
    if not (found := re.search(_MARK + rb"([^\xff]*)\xff", image)):
        raise TunerError("The compiler did not tell the types of the kernel's parameters.")
    elements = [None, *_ELEMENTS.values()]
    return [CType(elements[code % _POINTER], code >= _POINTER, code >= _TO_CONST) for code in found[1]]
