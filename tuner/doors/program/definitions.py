"""Finding where a tree of sources defines the kernels that a program launched."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tuner.compile.cpp.tokens import WORD, Token, tokenize
from tuner.doors.program.names import function_name, namespaces, replacing_bad_bytes
from tuner.doors.program.source_tree import CPP_SUFFIXES, TreeSearch

_MOST_PARSED_BYTES = 4 * 2**20  # A second or two.
_LONGEST_HEAD = 2000  # Tokens from __global__ to the body.
_TRITON = re.compile(r"^[ \t]*@(?:triton\.)?jit\b(?:(?!\bdef\b).){0,2000}\bdef\s+(\w+)", re.MULTILINE | re.DOTALL)


class Definition(NamedTuple):
    """A __global__ function, or one of Triton's."""

    file: str  # From the tree's root.
    line: int
    is_triton: bool


@dataclass
class Definitions:
    """What a search found. Each kernel's likeliest definition is first."""

    by_symbol: dict[str, list[Definition]] = field(default_factory=dict)
    was_cut_short: bool = False


def find_definitions(root: Path, symbols: Collection[str], programs: Collection[str] = ()) -> Definitions:
    """By name. Among namesakes, a file wins that names the kernel's namespaces, and then one named as the program."""
    wanted = defaultdict[str, list[str]](list)
    for symbol in symbols:
        wanted[function_name(symbol)].append(symbol)
    search = TreeSearch(root)
    ranked = defaultdict[str, list[tuple[int, bool, Definition]]](list)
    for path, text, words in _files_with(search, wanted):
        for name, offset, is_triton in _defined_in(text, path.suffix == ".py"):
            file = replacing_bad_bytes(str(path.relative_to(root)))
            definition = Definition(file, text.count("\n", 0, offset) + 1, is_triton)
            for symbol in wanted.get(name, []):
                if not is_triton or symbol == name:
                    missing = len(set(namespaces(symbol)) - words)
                    ranked[symbol].append((missing, path.stem not in programs, definition))
    found = Definitions(was_cut_short=search.was_cut_short)
    for symbol, own in ranked.items():
        best = min(one[:2] for one in own)
        found.by_symbol[symbol] = [one[2] for one in own if one[:2] == best]
    return found


def _files_with(search: TreeSearch, names: Collection[str]) -> Iterator[tuple[Path, str, set[str]]]:
    """Those that may define a kernel with one of the names, each with its text and its words."""
    parsed = 0
    for path, data in search.files((*CPP_SUFFIXES, ".py")):
        if b"__global__" in data or (b"triton" in data and b"jit" in data):
            text = data.decode(errors="replace").replace("\r\n", "\n")
            words = set(WORD.findall(text))
            if not words.isdisjoint(names):
                parsed += len(data)
                yield path, text, words
        if parsed > _MOST_PARSED_BYTES:
            search.was_cut_short = True
            return


def _defined_in(text: str, is_python: bool) -> Iterator[tuple[str, int, bool]]:
    """Each kernel's name, where that stands, and whether it is Triton's."""
    if is_python:
        yield from ((match[1], match.start(1), True) for match in _TRITON.finditer(text))
    yield from ((name, offset, False) for name, offset in global_functions(text))


def global_functions(text: str) -> Iterator[tuple[str, int]]:
    """Those in strings too, where programs keep the source that they give to NVRTC."""
    tokens = tokenize(text)
    for index, token in enumerate(tokens):
        if token.text == "__global__":
            if name := _name_before_body(tokens[index : index + _LONGEST_HEAD]):
                yield name.text, name.start
        elif token.directive is None and "__global__" in token.text and token.text.endswith(("'", '"')):
            start = token.text.index("__global__")
            yield from ((name, token.start + start + at) for name, at in global_functions(token.text[start:-1]))


def _name_before_body(tokens: Sequence[Token]) -> Token | None:
    """Attributes have brackets too, so it is the last word with any that is not an attribute's. None with no body."""
    name = word = None
    depth = angles = 0
    for token in tokens:
        if depth == 0 and token.text in ("{", ";"):
            return name if token.text == "{" else None
        if depth == 0 and token.text == "(" and word and not re.fullmatch(r"__\w+__|noexcept|requires", word.text):
            name = word
        if depth == 0:
            angles += {"<": 1, ">": -1, ">>": -2}.get(token.text, 0)
            word = token if angles == 0 and WORD.fullmatch(token.text) else word
        depth += {"(": 1, ")": -1}.get(token.text, 0)
    return None
