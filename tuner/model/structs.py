"""Structs as C++, for the source and for exported headers."""

from collections.abc import Iterable

from tuner.model.elements import ElementType

STRUCTS_FILE = "structs.cuh"  # A source includes this to get them.


def toolkit_headers(types: Iterable[ElementType]) -> list[str]:
    return sorted({run.number.header for element in types for run in element.runs} - {""})


def definitions(types: Iterable[ElementType]) -> str:
    """Of those that are structs, each after the ones that it holds."""
    texts = dict[str, str]()

    def define(element: ElementType) -> None:
        for member in element.members:
            define(member.type)
        if element.members:
            fields = (f"  {m.type.c_name} {m.name}{f'[{m.length}]' if m.length else ''};\n" for m in element.members)
            texts[element.name] = f"struct {element.name} {{\n{''.join(fields)}}};\n"

    for element in types:
        define(element)
    return "\n".join(texts.values())


def structs_file(types: Iterable[ElementType]) -> str:
    structs = [element for element in types if element.members]
    includes = "".join(f"#include <{name}>\n" for name in ("stdint.h", *toolkit_headers(structs)))
    return f"#pragma once\n{includes}\n{definitions(structs)}"
