"""A template's files as one text, inside a namespace."""

import re
from collections.abc import Collection, Mapping

from tuner.compile.cpp.entities import Sort, entities
from tuner.compile.cpp.host_code import is_host_header
from tuner.compile.cpp.sources import expandable_unroll, hidden_from_libraries, while_hidden
from tuner.compile.cpp.tokens import WORD, Token, rewritten, tokenize

_C_LINKAGE = re.compile(r'extern\s+"C"')  # In a macro's body too.
_ALREADY_INCLUDED = ("stddef.h", "stdint.h", "cuda_runtime.h")


class Flattener:
    """Inlines each of the template's files once. Other includes step out of the namespaces, `scopes`, and back."""

    def __init__(
        self,
        files: Mapping[str, str],
        scopes: tuple[str, ...],
        done: Collection[str] = (),
        macros: Collection[str] = (),
    ) -> None:
        """`macros` are the knobs that are defined there, which a library must not see."""
        self._files, self._scopes, self._macros = files, scopes, hidden_from_libraries(macros)
        self.done = set(done)

    def inline(self, name: str) -> str:
        if name in self.done:
            return ""
        self.done.add(name)
        # C linkage ignores namespaces, so two variants of such a kernel would clash.
        text = _C_LINKAGE.sub('extern "C++"', rewritten(self._files[name], self._directive))
        return re.sub(r"\n{3,}", "\n\n", f"\n{text.strip()}\n")

    def _directive(self, token: Token) -> str | None:
        """What stands for it in the header."""
        if token.directive is None:
            return None
        if token.text == "#pragma once" or token.included in _ALREADY_INCLUDED:
            return ""
        if token.included in self._files:
            return self.inline(token.included)
        if token.text.startswith(('#include "', "#include <")):
            return self._outside(token)
        return expandable_unroll(token)

    def _outside(self, include: Token) -> str:
        """A program's device part may do without its host headers, which need not be installed."""
        reopen = " ".join(f"namespace {scope} {{" for scope in self._scopes)
        lines = f"{'}' * len(self._scopes)}\n{while_hidden(include.text, self._macros)}{reopen}"
        name = include.text.removeprefix("#include ")
        return f"#if __has_include({name})\n{lines}\n#endif" if is_host_header(include.included) else lines


def shared_includes(files: Mapping[str, str], entry: str, macros: Collection[str]) -> list[str]:
    """The includes that open the entry file and read no knob. All variants can share one copy of these."""
    shared = []
    for token in tokenize(files[entry]):
        if token.included not in files:
            break
        reached = Flattener(files, ())
        reached.inline(token.included)
        code = " ".join(one.text for name in reached.done for one in tokenize(files[name]))
        if not set(macros).isdisjoint(WORD.findall(code)):
            break
        shared.append(token.included)
    flattener = Flattener(files, ())
    common = "".join(map(flattener.inline, shared))
    # A variant has a namespace of its own, where a second declaration of a name would hide the first.
    return shared if _top_level_names(common).isdisjoint(_top_level_names(flattener.inline(entry))) else []


def _top_level_names(text: str) -> set[str]:
    """Of what a later declaration can add to: overloads, specializations, definitions and a namespace's members."""
    return {one.name for one in entities(text) if one.top_level and one.sort is not Sort.VARIABLE}
