"""The types and literals that need no declaration in the program."""

import re

from tuner.doors.program.constants.terms import LARGEST_INT, PlainType

POINTER = PlainType(8)
_INTEGERS = {"char": 1, "short": 2, "int": 4, "long": 8, "longlong": 8, "size_t": 8, "ptrdiff_t": 8}
_INTEGERS |= {f"int{8 * size}_t": size for size in (1, 2, 4, 8)}
_FLOATS = {"half": 2, "nv_bfloat16": 2, "nv_fp8_e4m3": 1, "nv_fp8_e5m2": 1, "float": 4, "double": 8}
_INTEGER = re.compile(r"(0x[\da-f]+|0b[01]+|0[0-7]*|[1-9]\d{0,19})[ul]*")


def plain_type(spelt: str) -> PlainType | None:
    if spelt == "bool":
        return PlainType(1, 1)
    words = [word for word in spelt.split() if word not in ("signed", "unsigned")]
    name = "".join(words[:-1] if len(words) > 1 and words[-1] == "int" else words).removeprefix("__") or "int"
    is_unsigned = "unsigned" in spelt or name.startswith("u")
    name = name.removeprefix("u")
    if name in _INTEGERS:
        return PlainType(_INTEGERS[name], min(2 ** (8 * _INTEGERS[name] - (not is_unsigned)) - 1, LARGEST_INT))
    if name in _FLOATS and not is_unsigned:
        return PlainType(_FLOATS[name])
    element = (_INTEGERS | _FLOATS).get(name[:-1])
    return PlainType(element * int(name[-1])) if element and name[-1] in "1234" else None


def integer(literal: str) -> int | None:
    match = _INTEGER.fullmatch(literal.lower().replace("'", ""))
    if match is None:
        return None
    return int(match[1], 8 if match[1].isdigit() and match[1].startswith("0") else 0)
