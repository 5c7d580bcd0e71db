"""Which of a tree's declarations belong with one kernel."""

import os
import posixpath
from collections.abc import Mapping
from functools import cached_property

from tuner.compile.cpp.conditions import KeptText
from tuner.compile.cpp.literals import code_tokens
from tuner.compile.cpp.places import Place
from tuner.compile.cpp.tokens import WORD, directives
from tuner.doors.program.definitions import global_functions
from tuner.doors.program.settings import plain_name


class KernelReach:
    """The kernel, the functions that launch or instantiate it, and the files that those include."""

    def __init__(self, texts: Mapping[str, str], function: str) -> None:
        """`texts` are as `plain_text` gives them. `function` is the kernel's name, or a part of it."""
        self._texts = texts
        self._part = "".join(WORD.findall(function.partition("<")[0].partition("(")[0])[-1:])
        self._kept = dict[str, KeptText]()

    def is_kept(self, file: str, offset: int) -> bool | None:
        """By the preprocessor. None if that depends on the build."""
        if file not in self._kept:
            self._kept[file] = KeptText.in_any_build(file, self._texts[file])
        return self._kept[file].at(file, offset)

    def has(self, place: Place) -> bool:
        declared = place.declared
        if declared.block is None:
            return place.file in self.files
        is_in_kernel = not self.names.isdisjoint(declared.scopes)
        return is_in_kernel or any(at in declared.block for at in self._mentions.get(place.file, ()))

    @cached_property
    def files(self) -> set[str]:
        """Those that name the kernel, and all that they include."""
        found = list(self._mentions)
        for file in found:  # It grows as includes are found.
            for token in directives(self._texts[file], "include"):
                included = self._included(file, token.included)
                if included and included not in found and self.is_kept(file, token.start) is not False:
                    found.append(included)
        return set(found)

    @cached_property
    def names(self) -> set[str]:
        """A whole name wins over the longer ones that it is a part of."""
        if not self._part:
            return set()
        texts = (text for text in self._texts.values() if self._part in text and "__global__" in text)
        defined = {name for text in texts for name, _ in global_functions(text) if self._part in name}
        return defined if defined and self._part not in defined else {self._part}

    @cached_property
    def _mentions(self) -> dict[str, list[int]]:
        """By file, the offsets at which live code names the kernel."""
        mentions = dict[str, list[int]]()
        for file, text in self._texts.items():
            if any(name in text for name in self.names):
                for token in code_tokens(text):
                    if token.text in self.names and self.is_kept(file, token.start) is not False:
                        mentions.setdefault(file, []).append(token.start)
        return mentions

    def _included(self, includer: str, name: str) -> str | None:
        """The build's include folders are unknown, so of the files that fit, it is the nearest."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
        if beside in self._texts:
            return beside
        tail = "/" + posixpath.normpath(name).replace("../", "")
        fitting = [file for file in self._texts if f"/{file}".endswith(tail)]
        return max(fitting, key=lambda file: len(os.path.commonpath([file, includer])), default=None)


def function_in(texts: Mapping[str, str], typed: str) -> str:
    """The kernel's whole plain name, if the sources define just one that fits what the user typed."""
    defined = KernelReach(texts, plain_name(typed)).names
    return min(defined) if len(defined) == 1 else plain_name(typed)
