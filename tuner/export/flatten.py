"""A template's files as one text, inside a namespace."""

import re
from collections.abc import Collection, Iterable, Mapping

from tuner.compile.cpp.entities import Sort, entities
from tuner.compile.cpp.sources import hidden_from_libraries
from tuner.compile.cpp.tokens import CONDITIONS, WORD, Token, defined_macros, directives, rewritten, tokenize
from tuner.compile.headers import STANDARD_HEADER

_C_LINKAGE = re.compile(r'extern\s+"C"')  # In a macro's body too.
_OF_THE_TOOLKIT = re.compile(r"CUDART_|NV_")  # Beyond the macros that configure its libraries.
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
        """What stands for it in the header. TUNER_UNROLL is for a count with a name in it, which may be a macro."""
        if token.directive is None:
            return None
        if token.text == "#pragma once" or token.included in _ALREADY_INCLUDED:
            return ""
        if token.included in self._files:
            return self.inline(token.included)
        if token.text.startswith(('#include "', "#include <")):
            return self._outside(token.text)
        count = token.text.removeprefix("#pragma unroll ")
        return f"TUNER_UNROLL({count})" if count != token.text and WORD.search(count) else None

    def _outside(self, include: str) -> str:
        hide = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in self._macros)
        show = "".join(f'#pragma pop_macro("{name}")\n' for name in self._macros)
        reopen = " ".join(f"namespace {scope} {{" for scope in self._scopes)
        return f"{'}' * len(self._scopes)}\n{hide}{include}\n{show}{reopen}"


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


def macros_to_hide(sources: Mapping[str, str], knobs: Collection[str], flags: Iterable[str]) -> list[str]:
    """The sources' defaults, as under an #ifndef, by which an includer could compile other code than was checked."""
    tested = {name for text in sources.values() for token in directives(text, *CONDITIONS) for name in token.operands}
    defined = {name for text in sources.values() for name in defined_macros(text)}
    standard = defined_macros(STANDARD_HEADER.read_text())
    of_flags = [name for flag in flags for name in WORD.findall(flag.removeprefix("-D"))]
    own = (tested & defined).difference(knobs, standard, of_flags)
    return sorted(name for name in hidden_from_libraries(own) if not _OF_THE_TOOLKIT.match(name))
