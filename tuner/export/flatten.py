"""A template's files as one text, inside a namespace."""

import re
from collections.abc import Collection, Mapping

from tuner.compile.cpp.sources import COMMENT, INCLUDE, hidden_from_libraries
from tuner.compile.cpp.tokens import WORD, tokenize
from tuner.export.for_nvcc import top_level_names

_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once.*\n?", re.MULTILINE)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
_C_LINKAGE = re.compile(r'extern\s+"C"')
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
        text = _C_LINKAGE.sub('extern "C++"', _PRAGMA_ONCE.sub("", _expanding_unrolls(self._files[name])))
        return re.sub(r"\n{3,}", "\n\n", f"\n{INCLUDE.sub(self._include, text).strip()}\n")

    def _include(self, match: re.Match[str]) -> str:
        if match[1] in self._files:
            return self.inline(match[1])
        if match[1] in _ALREADY_INCLUDED:
            return ""
        hide = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in self._macros)
        show = "".join(f'#pragma pop_macro("{name}")\n' for name in self._macros)
        reopen = " ".join(f"namespace {scope} {{" for scope in self._scopes)
        return f"{'}' * len(self._scopes)}\n{hide}{match[0]}\n{show}{reopen}"


def _expanding_unrolls(text: str) -> str:
    """With the header's TUNER_UNROLL in place of each `#pragma unroll` whose count has a name in it."""
    for token in reversed(tokenize(text)):
        count = token.text.removeprefix("#pragma unroll ")
        if token.directive == "pragma" and count != token.text and WORD.search(count):
            text = f"{text[: token.start]}TUNER_UNROLL({count}){text[token.end :]}"
    return text


def shared_includes(files: Mapping[str, str], entry: str, macros: Collection[str]) -> list[str]:
    """The includes that open the entry file and read no knob. All variants can share one copy of these."""
    reads_knob = re.compile(rf"\b({'|'.join(macros)})\b" if macros else r"(?!)")
    shared = []
    for line in filter(str.strip, COMMENT.sub("", files[entry]).splitlines()):
        match = INCLUDE.match(line)
        if not match or match[1] not in files:
            break
        if reads_knob.search(COMMENT.sub("", Flattener(files, ()).inline(match[1]))):
            break
        shared.append(match[1])
    flattener = Flattener(files, ())
    common = "".join(map(flattener.inline, shared))
    # A variant has a namespace of its own, where a second declaration of a name would hide the first.
    return shared if top_level_names(common).isdisjoint(top_level_names(flattener.inline(entry))) else []


def defined_macros(text: str) -> list[str]:
    return list(dict.fromkeys(_DEFINE.findall(text)))
