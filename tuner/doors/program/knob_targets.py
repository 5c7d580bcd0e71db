"""Finding the text that a knob's target means, or saying why there is no one such place."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tuner.compile.cpp.conditions import are_alternatives
from tuner.compile.cpp.literals import code_tokens, number
from tuner.compile.cpp.places import Place, is_named, places_of
from tuner.compile.cpp.tokens import Token, defined_macros
from tuner.doors.program.kernel_reach import KernelReach
from tuner.doors.program.knob_syntax import LiteralAt, NamedConstant, Target
from tuner.errors import BadInput, shorten, unknown
from tuner.model.program_source import plain_text

_MOST_LISTED = 20  # Places in a message.
_FILE_SCOPE = re.compile(r"(?P<file>.*\.[\w+]+)(?::(?P<inner>.*))?")
_ASSIGNED = re.compile(r"\b([A-Za-z_]\w*)\s*=(?!=)")


class Site(NamedTuple):
    """A value in one of the files."""

    file: str
    span: range
    before: str = ""  # What a value needs before it, where there is none today.
    is_overridable: bool = False  # A macro under a condition, which a -D may switch off.
    is_one_less: bool = False  # As the 255 of (n + 255) / 256.


class TargetFinder:
    """Looks for targets in one tree, for one kernel."""

    def __init__(self, files: Mapping[str, str], function: str, root: Path) -> None:
        self.texts = {name: plain_text(text) for name, text in files.items()}
        self._root = root.resolve()
        self._reach = KernelReach(self.texts, function)

    def sites(self, target: Target) -> list[Site]:
        found = self._constants(target) if isinstance(target, NamedConstant) else self._literals(target)
        for site in found:
            self._refuse_link(site.file)
        return found

    def _constants(self, target: NamedConstant) -> list[Site]:
        """One constant. It has several sites if the branches of an #if each give it a value."""
        declared = self._without_links(places_of(self.texts, target.name, only_constants=True))
        live = [one for one in declared if self._reach.is_kept(one.file, one.declared.start) is not False]
        in_scope = self._in_scope(live, target.scope)
        groups = self._grouped(one for one in in_scope if one.declared.value is not None)
        if not groups:
            raise self._no_constant(target, live, in_scope)
        near = groups if len(groups) == 1 else [group for group in groups if any(map(self._reach.has, group))]
        if len(near) != 1:
            which = "the kernel may use" if near else "none is clearly the kernel's among"
            choices = self._spelt(target.name, near or groups, live)
            raise BadInput(
                f"The knob {shorten(str(target))} is ambiguous: {which} {len(choices)} constants of that name. "
                f"Give one of these, or several with + between them:{_listed(choices)}"
            )
        return [self._site(place) for place in near[0]]

    def _site(self, place: Place) -> Site:
        declared = place.declared
        assert declared.value is not None
        is_overridable = declared.is_macro and self._reach.is_kept(place.file, declared.start) is None
        return Site(place.file, declared.value, declared.before_value, is_overridable)

    def _without_links(self, places: list[Place]) -> list[Place]:
        """A link to a file of the tree would have each of its constants again."""
        files = {self._root / one.file for one in places}
        twins = {path for path in files if path.is_symlink() and path.resolve() in files}
        return [one for one in places if self._root / one.file not in twins]

    def _in_scope(self, places: list[Place], scope: str) -> list[Place]:
        if match := _FILE_SCOPE.fullmatch(scope):
            files = self._files_named(match["file"])
            places = [one for one in places if one.file in files]
            scope = match["inner"] or ""
        return [one for one in places if not scope or one.is_in(scope)]

    def _grouped(self, constants: Iterable[Place]) -> list[list[Place]]:
        """Those that the branches of an #if choose between are one."""
        ordered = sorted(constants, key=lambda one: (one.file, one.declared.start))
        groups = [[one] for one in ordered[:1]]
        for last, place in pairwise(ordered):
            is_beside = (last.file, last.declared.scopes) == (place.file, place.declared.scopes)
            if is_beside and are_alternatives(self.texts[place.file], last.declared.start, place.declared.start):
                groups[-1].append(place)
            else:
                groups.append([place])
        return groups

    def _spelt(self, name: str, groups: Sequence[list[Place]], among: list[Place]) -> list[str]:
        """Each as a target that means it alone: by its function or class if that will do, since lines move."""
        constants = [one for one in among if one.declared.value is not None]
        choices = []
        for group in groups:
            first = group[0]
            scope = ":".join(filter(None, [first.file, "::".join(first.declared.scopes)]))
            if set(self._in_scope(constants, scope)) == set(group):
                choices.append(f"{scope}:{name}  (line {first.line})")
            else:
                choices.append("+".join(f"{one.file}:{one.line}:{name}" for one in group))
        return choices

    def _no_constant(self, target: NamedConstant, live: list[Place], in_scope: list[Place]) -> BadInput:
        name = target.name
        elsewhere = self._grouped(one for one in live if one.declared.value is not None)
        if elsewhere:
            choices = _listed(self._spelt(name, elsewhere, live))
            return BadInput(f"There is no constant {name} in {shorten(target.scope)!r}. Give one of these:{choices}")
        otherwise = f"Name a literal as FILE:LINE, or write {{{name}}} in the build or run command."
        variables = [one for one in in_scope if self._reach.has(one)] or in_scope
        if variables:
            return BadInput(f"{name} at {variables[0]} is not a constant with a value of its own. {otherwise}")
        texts = [self.texts[file] for file in sorted(self._reach.files)]
        names = {one for text in texts for one in (*defined_macros(text), *_ASSIGNED.findall(text))} - {name}
        near = re.search(r" Did you mean .*?\?", str(unknown("knob", name, sorted(names))))
        return BadInput(f"The live code of this tree has no constant {name}.{near[0] if near else ''} {otherwise}")

    def _literals(self, target: LiteralAt) -> list[Site]:
        file = self._the_file(target.file)
        lines = self.texts[file].removesuffix("\n").split("\n")
        if not 1 <= target.line <= len(lines):
            raise BadInput(f"The knob {target} is past the file's ends: {file} has lines 1 to {len(lines)}.")
        start = sum(len(line) + 1 for line in lines[: target.line - 1])
        line = range(start, start + len(lines[target.line - 1]))
        tokens = list(code_tokens(self.texts[file]))
        literals = [one for one in tokens if one.start in line and number(one.text)]
        if not literals:
            raise BadInput(
                f"{file}:{target.line} has no number in its code: {shorten(lines[target.line - 1].strip())!r}."
            )
        if self._reach.is_kept(file, literals[0].start) is False:
            raise BadInput(f"{file}:{target.line} is in a branch of an #if that is never compiled. Name a live line.")
        chosen = [one for one in literals if _is_meant(target, one, start)]
        if not chosen or (len(chosen) > 1 and target.every is None):
            choices = _listed(_literal_choices(LiteralAt(file, target.line), literals, start))
            count = f"{len(chosen)} literals" if chosen else "no literal"
            raise BadInput(f"{target} fits {count}. Give one of these, or several with + between them:{choices}")
        rounding = [one for divisor in chosen for one in _rounding_up(tokens, divisor)]
        return [Site(file, range(one.start, one.end), is_one_less=one in rounding) for one in (*chosen, *rounding)]

    def _the_file(self, name: str) -> str:
        files = self._files_named(name)
        near = files if len(files) == 1 else [file for file in files if file in self._reach.files]
        if len(near) != 1:
            raise BadInput(f"{len(files)} files are called {name}. Give one of these:{_listed(files)}")
        return near[0]

    def _files_named(self, name: str) -> list[str]:
        """A whole path from the root wins over the longer ones that end in it."""
        path = os.path.relpath(self._root / name, self._root)
        if path.startswith("../"):  # The user's path to the root may lead through a link.
            path = os.path.relpath((self._root / name).resolve(), self._root)
        if path.startswith("../"):
            raise BadInput(f"{name} is outside the tree, so it cannot be patched. Run from a folder that holds it.")
        self._refuse_link(path)
        if path in self.texts:
            return [path]
        if os.path.lexists(self._root / path):
            raise BadInput(f"{name} is not among the tree's C++ and CUDA files, or is in a hidden or generated folder.")
        found = [file for file in self.texts if is_named(file, path)]
        if not found:
            raise unknown("source file", name, self.texts)
        return found

    def _refuse_link(self, file: str) -> None:
        real = Path(os.path.realpath(self._root / file))
        if real == self._root / file:
            return
        if real.is_relative_to(self._root):
            advice = f"Name {real.relative_to(self._root)} instead."
        else:
            advice = f"It leads outside the tree, to {real}: run from a folder that holds that."
        raise BadInput(f"{file} is reached by a symbolic link, so it cannot be patched. {advice}")


def _integer(literal: Token) -> int | None:
    found = number(literal.text)
    return found.value if found and isinstance(found.value, int) else None


def _rounding_up(tokens: Sequence[Token], divisor: Token) -> list[Token]:
    """The 255 of (n + 255) / 256. If it stayed, a patch would be right only at the sizes that were checked."""
    at = tokens.index(divisor)
    plus, literal, *closing = tokens[at - 4 : at] if at >= 4 else (divisor, divisor)
    is_rounding = [one.text for one in (plus, *closing)] == ["+", ")", "/"]
    value = _integer(literal)
    return [literal] if is_rounding and value is not None and value + 1 == _integer(divisor) else []


def _is_meant(target: LiteralAt, literal: Token, line_start: int) -> bool:
    if target.column is not None:
        return literal.start <= line_start + target.column - 1 < literal.end
    return _integer(literal) is not None and target.every in (None, _integer(literal))


def _literal_choices(line: LiteralAt, literals: Sequence[Token], line_start: int) -> list[str]:
    values = [value for value in map(_integer, literals) if value is not None]
    each = [f"{line}:{one.start - line_start + 1}  ({one.text})" for one in literals]
    return each + [f"{line}/{value}  (every {value})" for value in dict.fromkeys(values) if values.count(value) > 1]


def _listed(choices: Sequence[str]) -> str:
    more = [f"and {len(choices) - _MOST_LISTED} more"] if choices[_MOST_LISTED:] else []
    return "".join(f"\n  {one}" for one in (*choices[:_MOST_LISTED], *more))
