"""A kernel's parameters, as far as its text tells. They give the header its names, and show which arrays are const."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tuner.compile.cpp.tokens import WORD, Token, tokenize

_NESTING = {"(": 1, "[": 1, "<": 1, ")": -1, "]": -1, ">": -1, ">>": -2}
_QUALIFIERS = ("const", "volatile", "__restrict__", "__restrict", "__grid_constant__")


@dataclass(frozen=True)
class Declared:
    """One parameter."""

    name: str
    type: str  # Without its qualifiers, such as "unsigned int" or "float *".
    read_only: bool  # It points to const.


def declared_parameters(sources: Iterable[str], entry: str, count: int) -> list[Declared] | None:
    """None where macros or overloads leave them in doubt. `count` is the number of arguments that the caller has."""
    name = entry.partition("<")[0].rpartition("::")[2].strip()
    found = {one for text in sources for one in _declarations(tokenize(text), name)}
    fitting = [one for one in found if one and len(one) == count] if len(found) > 1 else list(found)
    return list(fitting[0]) if len(fitting) == 1 and fitting[0] is not None else None


def _declarations(tokens: Sequence[Token], name: str) -> Iterator[tuple[Declared, ...] | None]:
    texts, is_kernel = [token.text for token in tokens], False
    for at, text in enumerate(texts):
        is_kernel = text == "__global__" or (is_kernel and text not in (";", "{"))
        if is_kernel and text == name and texts[at + 1 : at + 2] == ["("]:
            parameters = list(map(_parameter, _split(texts[at + 2 :])))
            yield None if None in parameters else tuple(filter(None, parameters))


def _split(texts: Sequence[str]) -> Iterator[list[str]]:
    """At its commas, up to the bracket that closes the list."""
    depth, words = 0, list[str]()
    for text in texts:
        depth += _NESTING.get(text, 0)
        if depth < 0 or (depth == 0 and text == ","):
            yield words
            words = []
            if depth < 0:
                return
        else:
            words.append(text)


def _parameter(words: list[str]) -> Declared | None:
    if words[-2:] == ["[", "]"]:
        words = [*words[:-3], "*", *words[-3:-2]]
    if len(words) < 2 or not WORD.fullmatch(words[-1]) or any(word[0] in "#=" for word in words):
        return None
    read_only = words.count("*") == 1 and "const" in words[: words.index("*")]
    return Declared(words[-1], " ".join(word for word in words[:-1] if word not in _QUALIFIERS), read_only)
