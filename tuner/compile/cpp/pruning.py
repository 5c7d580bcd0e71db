"""Leaving out of a template's files the code that one kernel does not use.

A declaration stays if any code that stays has its name, in whatever scope. So too much may stay, but never too little.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tuner.compile.cpp.declarations import Declaration, Unclear, declarations
from tuner.compile.cpp.tokens import WORD, Token, defined_macros, tokenize
from tuner.model.kernel import Kernel

_COMMENTS_ABOVE = re.compile(r"(?:^[ \t]*//.*\n)*[ \t]*\Z", re.MULTILINE)
_REST_OF_LINE = re.compile(r"[ \t]*(?://.*)?\n")
_C_HEADER = re.compile(r"[\w.-]+\.h|c(std(def|int|io|lib)|assert|float|limits|math|string)")


def names_used(kernel: Kernel) -> frozenset[str]:
    """Those by which the tuner reaches into the sources. A knob's value may be a name too."""
    values = [*kernel.space.constants.values(), *(v for knob in kernel.space.knobs for v in knob.values)]
    texts = [*kernel.entries, *kernel.variables, *map(str, values)]
    texts += [flag.text.partition("=")[2] for flag in kernel.flags]
    return frozenset(WORD.findall(" ".join(texts)))


def pruned(files: Mapping[str, str], roots: Iterable[str]) -> dict[str, str]:
    """`roots` are the names that are used from outside the files."""
    tokens = {name: tokenize(text) for name, text in files.items()}
    directives = [token for own in tokens.values() for token in own if token.directive]
    if any(_may_use_unseen(directive, files) for directive in directives):
        return dict(files)
    macros = {name for text in files.values() for name in defined_macros(text)}
    try:
        found = {name: declarations(own, macros) for name, own in tokens.items()}
    except (Unclear, RecursionError):
        return dict(files)
    if any(_includes_a_fragment(found[name], tokens[name], files) for name in files):
        return dict(files)
    used = _used_words(found, tokens, roots)
    return {name: _cut(text, tokens[name], _unused(found[name], used)) for name, text in files.items()}


def _may_use_unseen(directive: Token, files: Mapping[str, str]) -> bool:
    """A macro can paste a name together, and a C++ library can call the members of a class that it is given."""
    if directive.directive == "include":
        return not (directive.included in files or _C_HEADER.fullmatch(directive.included))
    return " ## " in directive.text


def _includes_a_fragment(found: Sequence[Declaration], tokens: Sequence[Token], files: Mapping[str, str]) -> bool:
    """A file that is included inside a function, a class or a table is no list of declarations."""
    for one in found:
        if one.is_namespace:
            if _includes_a_fragment(one.members, tokens, files):
                return True
        elif len(one.span) > 1 and any(tokens[index].included in files for index in one.span):
            return True
    return False


def _used_words(
    found: Mapping[str, Sequence[Declaration]], tokens: Mapping[str, Sequence[Token]], roots: Iterable[str]
) -> set[str]:
    used, waiting = set(roots), defaultdict[str, list[tuple[str, Declaration]]](list)
    pending = [(file, one) for file, own in found.items() for one in own]
    kept = set[tuple[str, range]]()
    while pending:
        file, one = pending.pop()
        if one.names and used.isdisjoint(one.names):
            for name in one.names:
                waiting[name].append((file, one))
        elif (file, one.span) not in kept:
            kept.add((file, one.span))
            words = set(WORD.findall(" ".join(tokens[file][index].text for index in one.own_tokens())))
            pending += [item for word in words - used for item in waiting.pop(word, ())]
            pending += [(file, member) for member in one.members]
            used |= words
    return used


def _unused(found: Sequence[Declaration], used: set[str]) -> Iterator[range]:
    for one in found:
        if one.names and used.isdisjoint(one.names):
            yield one.span
        else:
            yield from _unused(one.members, used)


def _cut(text: str, tokens: Sequence[Token], unused: Iterable[range]) -> str:
    """Each goes with the comments just above it and beside it. One that opens the file may be a licence, and stays."""
    pieces, at = [], 0
    for span in unused:
        start, end = tokens[span[0]].start, tokens[span[-1]].end
        if span.start and (above := _COMMENTS_ABOVE.search(text, max(at, tokens[span.start - 1].end), start)):
            start = above.start()
        if text[start - 1 : start] in ("", "\n") and (rest := _REST_OF_LINE.match(text, end)):
            end = rest.end()
        pieces.append(text[at:start])
        at = end
    return "".join([*pieces, text[at:]])
