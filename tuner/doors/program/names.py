"""Kernels' symbols as people read them, and finding a kernel by a part of its name."""

import ctypes
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache

from tuner.errors import BadInput, shorten

_LONGEST = 100  # Characters of a short name, past which its template arguments are left out.
_MOST_LISTED = 20
_ANONYMOUS = "(anonymous namespace)::"
_LOCAL_PREFIX = re.compile(r"^__nv_static_\w+?_(?=_Z)")  # nvcc gives it to a static kernel in relocatable code.
# In a symbol: a literal or a back reference, whose digits mean something else, or else the length of the next word.
_LENGTH = re.compile(r"L[a-z]n?\d+E|[ST][0-9A-Z]{0,3}_|(?P<length>[1-9]\d{0,2})")
_ENABLE_IF = re.compile(r"^(?:\w+::)*enable_if<.*?>::type ")  # The only return type that a kernel has but void.
_PLAIN_WORDS = frozenset(
    ("array", "bool", "char", "const", "false", "lambda", "long", "operator", "signed", "true", "unsigned", "void")
)


@cache
def demangled(symbol: str) -> str:
    """With its parameters. A symbol that is not C++'s stays as it is."""
    mangled = _LOCAL_PREFIX.sub("", symbol)
    if not mangled.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    address = demangle(mangled.encode(), None, None, None)
    if not address:
        return _outline(mangled) or symbol
    text = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text


def _outline(mangled: str) -> str:
    """Its name and the words of its template arguments. libstdc++ refuses a symbol of over 1,024 characters."""
    name, arguments = list[str](), list[str]()
    at = len(re.findall(r"^_ZN?L?", mangled)[0])
    while match := _LENGTH.search(mangled, at):
        is_in_name = match.start() == at and not arguments
        at = match.end() + int(match["length"] or 0)
        (name if is_in_name and match["length"] else arguments).append(mangled[match.end() : at])
    qualified = "::".join(part for part in name if not part.startswith("_GLOBAL__N"))
    return f"{qualified}<{', '.join(filter(None, arguments))}>" if qualified and arguments else qualified


@cache
def full_name(symbol: str) -> str:
    """With its template arguments, and no return type or parameters."""
    text = demangled(symbol).replace(_ANONYMOUS, "")
    if text == symbol:
        return text
    depth = 0
    for at in reversed(range(len(text)) if text.endswith(")") else ()):
        depth += {")": 1, "(": -1}.get(text[at], 0)
        if depth == 0:
            text = text[:at]
            break
    return _ENABLE_IF.sub("", text.removeprefix("void "))


def short_name(symbol: str) -> str:
    name = full_name(symbol)
    return name if len(name) <= _LONGEST else shorten(name.partition("<")[0], _LONGEST) + "<...>" * ("<" in name)


def readable_names(symbols: Sequence[str]) -> list[str]:
    """Short names, in which long template arguments give way to their rarest word, as in `each<...AddFunctor...>`.

    Kernels that would still share a name are numbered.
    """
    words = [_telling_words(symbol) for symbol in symbols]
    uses = Counter(word for own in words for word in own)
    names = []
    for symbol, own in zip(symbols, words, strict=True):
        name = short_name(symbol)
        if name.endswith("<...>") and own:
            rarest = min(own, key=lambda word: (uses[word], -len(word)))
            name = f"{name.removesuffix('>')}{shorten(rarest, _LONGEST).removesuffix('...')}...>"
        names.append(name)
    sharing = Counter(names)
    seen = Counter[str]()
    for index in sorted(range(len(names)), key=symbols.__getitem__):
        name = names[index]
        if sharing[name] > 1:
            seen[name] += 1
            names[index] = f"{name} #{seen[name]}"
    return names


def _telling_words(symbol: str) -> list[str]:
    """Of its template arguments, less namespaces and the parameters of the functions that hold lambdas."""
    arguments = re.sub(r"\([^()]*\)", "()", full_name(symbol).partition("<")[2])
    words = re.findall(r"\b[A-Za-z_]\w{3,}\b(?!::)", arguments)
    return [word for word in dict.fromkeys(words) if word not in _PLAIN_WORDS]


def function_name(symbol: str) -> str:
    """As its source declares it, with no namespace and no template arguments."""
    return full_name(symbol).partition("<")[0].rpartition("::")[2]


def parameter_types(symbol: str) -> list[str]:
    """As in ["float const*", "int"]. Empty for a symbol that does not tell them."""
    listed = demangled(symbol).replace(_ANONYMOUS, "").partition(full_name(symbol))[2][1:-1]
    types, depth = [""], 0
    for character in listed:
        depth += (character in "<(") - (character in ">)")
        types[-1:] = [types[-1], ""] if character == "," and not depth else [types[-1] + character]
    return [one.strip() for one in types if one]


def variable_name(symbol: str) -> str:
    """The same in every copy of the tree, which a static variable's symbol is not."""
    return re.sub(r"^_INTERNAL_\w+::", "", demangled(symbol).replace(_ANONYMOUS, ""))


def namespaces(symbol: str) -> list[str]:
    """The outermost first."""
    return full_name(symbol).partition("<")[0].split("::")[:-1]


def is_part_of(part: str, symbol: str) -> bool:
    """Spaces do not count, and `...` stands for any text."""
    rest = _squeezed(demangled(symbol).replace(_ANONYMOUS, ""))
    for piece in filter(None, _squeezed(part).split("...")):
        _, found, rest = rest.partition(piece)
        if not found:
            return part == symbol
    return True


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


def replacing_bad_bytes(text: str) -> str:
    """Of a command or a path, which need not be UTF-8, for the database and the report, which must be."""
    return text.encode(errors="replace").decode()


def _listed(symbols: Collection[str], among: Collection[str]) -> str:
    lines = [f"\n  {unambiguous_name(symbol, among)}" for symbol in list(symbols)[:_MOST_LISTED]]
    return "".join(lines) + (f"\n  and {len(symbols) - _MOST_LISTED} more" if len(symbols) > _MOST_LISTED else "")


def _squeezed(text: str) -> str:
    return text.replace(" ", "")
