"""A template's own structs, laid out as C does."""

import re
from collections.abc import Mapping

from tuner.doors.template.mistakes import known, under
from tuner.errors import BadInput
from tuner.model.elements import ELEMENT_TYPES, ElementType, Member
from tuner.model.numbers import integer

_LARGEST_BYTES = 4096  # A kernel's parameters may take no more on older GPUs.


def element_types(tables: Mapping[str, Mapping[str, str]]) -> dict[str, ElementType]:
    """The built-in ones and the template's. A field may have the type of a struct above its own."""
    types = dict(ELEMENT_TYPES)
    for name, fields in tables.items():
        with under("structs", name):
            if name in types:
                raise BadInput("that is a built-in type's name.")
            types[name] = _laid_out(name, fields, types)
    return types


def _laid_out(name: str, fields: Mapping[str, str], types: Mapping[str, ElementType]) -> ElementType:
    members, end = list[Member](), 0
    for field, text in fields.items():
        with under(field):
            match = re.fullmatch(r"(\w+)(?:\[([1-9][0-9]{0,3})\])?", text.strip())
            if not match or match[1] == "void":
                raise BadInput('write a type such as "float3", or an array such as "int[4]".')
            element, length = types[known(match[1], types, "type")], int(match[2] or 0)
        members.append(Member(field, element, length, _rounded_up(end, element.alignment)))
        end = members[-1].offset + max(length, 1) * element.size
    if not 0 < end <= _LARGEST_BYTES:
        raise BadInput(f"a struct takes 1 to {_LARGEST_BYTES:,} bytes, and this one {end:,}.")
    alignment = max(member.type.alignment for member in members)
    return ElementType(name, name, integer(8, False), _rounded_up(end, alignment), alignment, members=tuple(members))


def _rounded_up(value: int, step: int) -> int:
    return -(-value // step) * step
