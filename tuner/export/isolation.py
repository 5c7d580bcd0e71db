"""The macros by which a program that includes a header could make it compile other code than was checked."""

import re
from collections.abc import Collection, Iterable, Mapping

from tuner.compile.cpp.sources import hidden_from_libraries
from tuner.compile.cpp.tokens import CONDITIONS, WORD, defined_macros, directives
from tuner.compile.headers import STANDARD_HEADER

_OF_THE_TOOLKIT = re.compile(r"CUDART_|NV_")  # Beyond those that configure its libraries.


def macros_to_hide(sources: Mapping[str, str], knobs: Collection[str], flags: Iterable[str]) -> list[str]:
    """Those for which the sources have a default, as under an #ifndef, that held when they were checked."""
    tested = {name for text in sources.values() for token in directives(text, *CONDITIONS) for name in token.operands}
    defined = {name for text in sources.values() for name in defined_macros(text)}
    standard = defined_macros(STANDARD_HEADER.read_text())
    of_flags = [name for flag in flags for name in WORD.findall(flag.removeprefix("-D"))]
    own = (tested & defined).difference(knobs, standard, of_flags)
    return sorted(name for name in hidden_from_libraries(own) if not _OF_THE_TOOLKIT.match(name))
