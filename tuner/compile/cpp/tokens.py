"""CUDA C++ as preprocessing tokens, so that comments and layout make no difference.

A grammar cannot give these: it takes a macro's body for plain text. Stored fingerprints are hashes of them.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

WORD = re.compile(r"(?<!\w)[A-Za-z_]\w*")
CONDITIONS = ("if", "ifdef", "ifndef", "elif")
_OF_A_HEADER = re.compile(r"_(h|cuh?|hpp|included?)_*$", re.IGNORECASE)

_TOKEN = re.compile(
    r"""
    (?P<gap> (?: [ \t\f\v] | \\\n | //(?:\\\n|[^\n])*+ | /\*.*?(?:\*/|\Z) )++ )
    | \n
    | (?:u8|[uUL])?R"(?P<mark>[^\s()\\]{0,16})\(.*?(?:\)(?P=mark)"|\Z)
    | (?:u8|[uUL])?(?: "(?:\\.|[^"\\\n])*+" | '(?:\\.|[^'\\\n])*+' )
    | \.?[0-9](?:[eEpP][+-]|'\w|[\w.])*+
    | \w+
    | <<= | >>= | \.\.\. | ->\* | <=> | :: | \#\# | \+\+ | -- | -> | << | >> | && | \|\| | [-+*/%^&|<>=!]= | .
    """,
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    """A word, number, string or operator, or a whole preprocessor directive."""

    text: str
    start: int
    end: int
    directive: str | None = None  # Its name, such as "include".

    @property
    def operands(self) -> list[str]:
        """The names in a directive, after its own. The first of a #define is the macro."""
        return WORD.findall(self.text)[1:]

    @property
    def included(self) -> str:
        """The file that an #include names. Empty for any other token."""
        return self.text.removeprefix("#include ")[1:-1] if self.directive == "include" else ""


@lru_cache(256)  # The kernels of a template share their files.
def tokenize(text: str) -> tuple[Token, ...]:
    tokens, line = list[Token](), list[Token]()
    for match in _TOKEN.finditer(f"{text}\n"):
        if match[0] == "\n":
            tokens += [_directive(line)] if line and line[0].text == "#" else line
            line = []
        elif not match["gap"]:
            line.append(Token(match[0], *match.span()))
    return (*tokens, *line)


def directives(text: str, *names: str) -> list[Token]:
    return [token for token in tokenize(text) if token.directive in names]


def defined_macros(text: str) -> list[str]:
    return list(dict.fromkeys(name for token in directives(text, "define") for name in token.operands[:1]))


def include_guards(text: str) -> list[str]:
    """The macros that are defined, with no value, as soon as they are found missing, and have a header's name."""
    pairs = ((first, second) for first, second in pairwise(tokenize(text)) if first.directive == "ifndef")
    names = (first.operands for first, second in pairs if second.text == first.text.replace("#ifndef", "#define"))
    return [name for own in names for name in own if _OF_A_HEADER.search(name)]


def rewritten(text: str, replacement: Callable[[Token], str | None]) -> str:
    """With each token replaced, in order, but for those that get None."""
    pieces = []
    at = 0
    for token in tokenize(text):
        new = replacement(token)
        if new is not None:
            pieces += [text[at : token.start], new]
            at = token.end
    return "".join([*pieces, text[at:]])


def _directive(line: list[Token]) -> Token:
    texts = [token.text for token in line[1:]]
    if texts[:1] == ["include"]:
        texts[1:] = ["".join(texts[1:])]
    elif texts[:1] == ["define"] and texts[2:3] == ["("] and line[2].end == line[3].start:
        texts[1:3] = [f"{texts[1]}("]  # A space here would make it a macro with no parameters.
    return Token(f"#{' '.join(texts)}", line[0].start, line[-1].end, texts[0] if texts else "")
