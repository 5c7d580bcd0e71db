"""Kernels' symbols as people read them, and finding a kernel by a part of its name."""

import ctypes
import re
from collections.abc import Collection
from functools import cache

from tuner.errors import BadInput, shorten

_LONGEST = 100  # Characters of a short name, past which its template arguments are left out.
_MOST_LISTED = 20
_ANONYMOUS = "(anonymous namespace)::"


@cache
def demangled(symbol: str) -> str:
    """With its parameters. A symbol that is not C++'s stays as it is."""
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    address = demangle(symbol.encode(), None, None, None)
    if not address:
        return symbol
    text = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text


def full_name(symbol: str) -> str:
    """With its template arguments, and no parameters."""
    text = demangled(symbol).removeprefix("void ").replace(_ANONYMOUS, "")
    depth = 0
    for at in reversed(range(len(text)) if text.endswith(")") else ()):
        depth += {")": 1, "(": -1}.get(text[at], 0)
        if depth == 0:
            return text[:at]
    return text


def short_name(symbol: str) -> str:
    name = full_name(symbol)
    return name if len(name) <= _LONGEST else shorten(name.partition("<")[0], _LONGEST) + "<...>" * ("<" in name)


def function_name(symbol: str) -> str:
    """As its source declares it, with no namespace and no template arguments."""
    return full_name(symbol).partition("<")[0].rpartition("::")[2]


def is_part_of(part: str, symbol: str) -> bool:
    """Spaces do not count."""
    return _squeezed(part) in _squeezed(demangled(symbol).replace(_ANONYMOUS, "")) or part == symbol


def matching(part: str, symbols: Collection[str]) -> list[str]:
    """A whole name wins over the longer ones that it is a part of."""
    for name_of in (str, demangled, full_name, function_name):
        if exact := [symbol for symbol in symbols if _squeezed(name_of(symbol)) == _squeezed(part)]:
            return exact
    return [symbol for symbol in symbols if is_part_of(part, symbol)]


def the_one(part: str, symbols: Collection[str]) -> str:
    """Of the kernels that a program launched, the most important first."""
    found = matching(part, symbols)
    if len(found) == 1:
        return found[0]
    if found:
        raise BadInput(
            f"{shorten(part)!r} is part of {len(found)} kernels' names. Give one of these:{_listed(found, symbols)}"
        )
    raise BadInput(
        f"The program launched no kernel with {shorten(part)!r} in its name. It launched:{_listed(symbols, symbols)}"
    )


def unambiguous_name(symbol: str, symbols: Collection[str]) -> str:
    """The shortest handy text that finds it among `symbols`."""
    words = sorted(set(re.findall(r"[A-Za-z_]\w{3,}", full_name(symbol))), key=lambda word: (-len(word), word))
    plain = [function_name(symbol), *(name for name in [full_name(symbol)] if len(name) <= _LONGEST)]
    candidates = (*plain, *words, full_name(symbol), demangled(symbol))
    return next((one for one in candidates if matching(one, symbols) == [symbol]), symbol)


def _listed(symbols: Collection[str], among: Collection[str]) -> str:
    lines = [f"\n  {unambiguous_name(symbol, among)}" for symbol in list(symbols)[:_MOST_LISTED]]
    return "".join(lines) + (f"\n  and {len(symbols) - _MOST_LISTED} more" if len(symbols) > _MOST_LISTED else "")


def _squeezed(text: str) -> str:
    return text.replace(" ", "")
