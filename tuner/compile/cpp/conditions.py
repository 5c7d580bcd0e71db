"""Which parts of a source the preprocessor keeps, as far as that follows from which macros are defined."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tuner.compile.cpp.grammar import holds
from tuner.compile.cpp.tokens import Token, directives, include_guards, tokenize

DEFINED_BY_NVRTC = {"__CUDACC_RTC__": True, "__CUDACC__": True, "__CUDA_ARCH__": True, "__NVCC__": False}
_OF_OTHER_SYSTEMS = dict.fromkeys(("_WIN32", "_WIN64", "_MSC_VER", "__APPLE__", "__HIPCC__"), False)
_OF_A_LIBRARY = re.compile(r"_|CUDA|CUB_|CCCL_|THRUST_|NV_|M_|\w+_(MAX|MIN)$")  # Its headers are not read here.

Truth = bool | None  # None where it depends on a macro's value, or on the compiler.


class _Macros(dict[str, Truth]):
    """Whether each is defined. One that nobody has defined is not, unless a library may have."""

    def __missing__(self, name: str) -> Truth:
        return None if _OF_A_LIBRARY.match(name) else False


class _MacrosOfAnyBuild(_Macros):
    """A build's flags, or a header that is not read, may define any."""

    def __missing__(self, name: str) -> Truth:
        return None


@dataclass
class _Condition:
    """An #if that is still open."""

    outside: Truth  # Whether the text around it is kept.
    taken: Truth = False  # Whether one of its branches so far is.


@dataclass
class KeptText:
    """For each file that the entry file may reach, the offsets from which its text is kept, dropped, or either."""

    _changes: dict[str, list[tuple[int, Truth]]] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Mapping[str, str], macros: Iterable[str]) -> "KeptText":
        """Under NVRTC, with `macros` defined. The entry file is the first."""
        kept = cls()
        guards = {name: False for text in files.values() for name in include_guards(text)}
        defined = _Macros({**guards, **DEFINED_BY_NVRTC, **_OF_OTHER_SYSTEMS, **dict.fromkeys(macros, True)})
        kept._read(files, next(iter(files)), defined, True)
        return kept

    @classmethod
    def in_any_build(cls, name: str, text: str) -> "KeptText":
        """Of one file, whatever includes it and whichever flags compile it."""
        kept = cls()
        guards = dict.fromkeys(include_guards(text), False)
        kept._read({name: text}, name, _MacrosOfAnyBuild({**guards, **_OF_OTHER_SYSTEMS}), True)
        return kept

    def at(self, file: str, offset: int) -> Truth:
        return next((state for start, state in reversed(self._changes.get(file, [])) if start <= offset), False)

    def _read(self, files: Mapping[str, str], name: str, defined: _Macros, state: Truth) -> None:
        changes = self._changes[name] = [(0, state)]
        opened = list[_Condition]()
        for token in tokenize(files[name]):
            if token.directive in ("if", "ifdef", "ifndef"):
                opened.append(_Condition(state))
            if opened and token.directive in ("if", "ifdef", "ifndef", "elif", "else", "endif"):
                state = opened.pop().outside if token.directive == "endif" else _enter(opened[-1], token, defined)
                changes.append((token.end, state))
            elif token.directive is None or state is False:
                continue
            elif token.directive in ("define", "undef") and token.operands:
                macro, after = token.operands[0], token.directive == "define"
                defined[macro] = after if state or defined[macro] is after else None
            elif token.included in files and token.included not in self._changes:
                self._read(files, token.included, defined, state)


def _enter(condition: _Condition, branch: Token, defined: _Macros) -> Truth:
    """Whether the text after `branch` is kept."""
    own = True if branch.directive == "else" else holds(branch.text, {one: defined[one] for one in branch.operands})
    earlier = condition.taken
    condition.taken = True if earlier or own else None if None in (earlier, own) else False
    parts = (condition.outside, own, None if earlier is None else not earlier)
    return False if False in parts else None if None in parts else True


def are_alternatives(text: str, first: int, second: int) -> bool:
    """Whether the two offsets, in order, are in different branches of an #if, or each in an #if of its own."""
    depth = 0
    has_left = False
    for token in directives(text, "if", "ifdef", "ifndef", "elif", "else", "endif"):
        if first < token.start < second:
            if token.directive in ("elif", "else", "endif"):
                has_left = has_left or depth == 0
                depth = max(depth - 1, 0)
            depth += token.directive != "endif"
    return has_left and depth > 0
