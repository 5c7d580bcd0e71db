"""What lets a header stand in any program, even the one that its kernel came from, before or after its headers."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from tuner.compile.cpp.entities import Entity, Sort, entities
from tuner.compile.cpp.sources import hidden_from_libraries
from tuner.compile.cpp.tokens import (
    CONDITIONS,
    WORD,
    Token,
    defined_macros,
    directives,
    include_guards,
    rewritten,
    tokenize,
)
from tuner.compile.headers import STANDARD_HEADER
from tuner.export.for_nvcc import may_overload_cudas
from tuner.model.flags import macros_of

_OF_THE_TOOLKIT = re.compile(r"CUDART_|NV_")  # Beyond the macros that configure its libraries.
# A call with an argument of such a type also finds the program's own functions. A template may be given one.
_MAY_TAKE_A_GLOBAL_TYPE = re.compile(
    r"\b(template|\w*(char|short|int|long|float|double)[1-4]|\w*(half|bf|fp8|floatX)\w*)\b"
)
_RENAMED = "tuned_{}"


@dataclass(frozen=True)
class SavedMacros:
    """The macros that a header's source changes. The includer gets each back as it was."""

    names: list[str]
    hidden: set[str]  # The source was checked with its own values of these, so it does not see the includer's.
    has_standard: bool  # A standard header may define one too. It must be read first, or the includer would lose it.

    @classmethod
    def of(cls, texts: Collection[str], other_names: Iterable[str], flags: Iterable[str]) -> Self:
        """`other_names` are not macros in the header, though the includer may have macros of those names."""
        changed = {name for text in texts for one in directives(text, "define", "undef") for name in one.operands[:1]}
        tested = {name for text in texts for one in directives(text, *CONDITIONS) for name in one.operands}
        standard = changed.intersection(defined_macros(STANDARD_HEADER.read_text()))
        configuring = changed.difference(
            name for name in hidden_from_libraries(changed) if not _OF_THE_TOOLKIT.match(name)
        )
        guards = {name for text in texts for name in include_guards(text)}
        visible = ((standard | configuring) & tested).difference(guards).union(macros_of(flags))
        names = changed.union(other_names, ["assert"] if "NDEBUG" in changed else [])
        return cls(sorted(names), names - visible - {"assert"}, bool(standard))


def with_own_function_names(files: Mapping[str, str], kept: Collection[str]) -> dict[str, str]:
    """Renames the functions that argument-dependent lookup would also find in the program. `kept` names stay."""
    code = " ".join(token.text for text in files.values() for token in tokenize(text))
    if " ## " in code:
        return dict(files)
    found = (one.name for text in files.values() for one in entities(text) if _may_be_ambiguous(one, text))
    of_others = re.findall(r"(?:\.|->|::) (?:template )?(\w+)", code)  # A member, or a library's function.
    names = set(found).difference(kept, of_others)
    if not names:
        return dict(files)

    def renamed(text: str) -> str:
        def replacement(token: Token) -> str | None:
            if token.directive not in (None, "define") or names.isdisjoint(token.operands or [token.text]):
                return None
            return WORD.sub(
                lambda word: _RENAMED.format(word[0]) if word[0] in names else word[0], text[token.start : token.end]
            )

        return rewritten(text, replacement)

    return {name: renamed(text) for name, text in files.items()}


def _may_be_ambiguous(entity: Entity, text: str) -> bool:
    if entity.sort is not Sort.FUNCTION or not entity.top_level or "__global__" in entity.head:
        return False
    declaration = text[entity.start : entity.end].partition("{")[0]
    if entity.name == "operator" or "extern" in declaration or may_overload_cudas(entity.name):
        return False
    return _MAY_TAKE_A_GLOBAL_TYPE.search(declaration) is not None
