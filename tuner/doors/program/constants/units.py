"""A program's translation units: which files each includes, and which declaration a name means there."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from tuner.compile.cpp.sources import INCLUDE
from tuner.compile.cpp.tokens import WORD
from tuner.doors.program.constants.declarations import (
    CLASSES,
    Declaration,
    Kind,
    Macro,
    declared_in,
    parameters,
    plain_name,
)
from tuner.doors.program.constants.syntax import ParsedFile, Spot

_COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")
_BLOCKS = ("compound_statement", "field_declaration_list", "for_statement", "if_statement", "while_statement")
_WITH_PARAMETERS = ("template_declaration", "function_definition", "lambda_expression")
_MOST_NESTED_INCLUDES = 200  # As in GCC.

_ByName = Mapping[str, Sequence[Declaration]]


class Sources:
    """A program's files, each parsed when it is first needed."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self._parsed = dict[str, ParsedFile]()
        self._units = dict[str, Unit]()
        self._scopes = dict[Spot, _ByName]()
        self._by_base_name = defaultdict[str, list[str]](list)
        for name in texts:
            self._by_base_name[posixpath.basename(name)].append(name)

    def file(self, name: str) -> ParsedFile:
        if name not in self._parsed:
            self._parsed[name] = ParsedFile(name, self.texts[name])
        return self._parsed[name]

    def unit(self, root: str) -> "Unit":
        if root not in self._units:
            self._units[root] = Unit(self, root)
        return self._units[root]

    def naming(self, word: str) -> Iterator[ParsedFile]:
        """The files that have the word in their code."""
        pattern = re.compile(rf"\b{re.escape(word)}\b")
        files = (self.file(name) for name, text in self.texts.items() if word in text and pattern.search(text))
        return (file for file in files if file.mentions(word))

    def roots(self, name: str) -> list[str]:
        """The files that a build may compile to reach this one."""
        reaching = [name]
        for one in reaching:  # It grows as includers are found.
            reaching += sorted(self._includers[one].difference(reaching))
        compiled = [one for one in reaching if one.endswith(_COMPILED)]
        return compiled or [one for one in reaching if not self._includers[one]] or [name]

    def included(self, includer: str, spelt: str) -> list[str]:
        """The files that an #include may mean, the nearest first."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), spelt))
        if beside in self.texts:
            return [beside]
        ending = "/" + posixpath.normpath(spelt).replace("../", "")
        found = (one for one in self._by_base_name[posixpath.basename(spelt)] if f"/{one}".endswith(ending))
        return sorted(found, key=lambda one: -len(posixpath.commonprefix([one, includer])))

    def scope(self, spot: Spot) -> _ByName:
        """The declarations in a block, a class or a list of parameters, or in all the namespaces of a file."""
        if spot not in self._scopes:
            names = defaultdict[str, list[Declaration]](list)
            for one in _declarations(spot):
                names[one.name.text].append(one)
            self._scopes[spot] = dict(names)
        return self._scopes[spot]

    @cached_property
    def _includers(self) -> Mapping[str, set[str]]:
        includers = defaultdict[str, set[str]](set)
        for name, text in self.texts.items():
            for spelt in INCLUDE.findall(text.removeprefix("\xef\xbb\xbf")):
                for target in self.included(name, spelt):
                    includers[target].add(name)
        return includers


class Unit:
    """A file that is compiled, with all that it includes."""

    def __init__(self, sources: Sources, root: str) -> None:
        self.sources = sources
        self.files = dict[ParsedFile, tuple[int, ...]]()  # With the offsets of the #includes that lead to each.
        self.doubtful = set[ParsedFile]()  # Included under an #if, or one of several files of that name.
        self._macros = defaultdict[str, list[Macro]](list)
        self._globals = defaultdict[str, list[Declaration]](list)
        self._read(sources.file(root), (), is_sure=True)

    def is_compiled(self, file: ParsedFile, offset: int) -> bool:
        """Whatever the build defines."""
        return file not in self.doubtful and not file.is_conditional(offset)

    def macros(self, name: str, use: Spot) -> list[Macro]:
        """The definitions that may hold there, the latest first."""
        found = list[Macro]()
        for macro in reversed(self._macros.get(name, ())):
            if self._precedes(macro.file, macro.start, use.home):
                found.append(macro)
                if self.is_compiled(macro.file, macro.start):
                    break
        return found if any(macro.body is not None for macro in found) else []

    def named(self, name: str) -> Sequence[Declaration]:
        """In any namespace."""
        return self._globals.get(name, ())

    def lookup(self, name: str, use: Spot, qualifiers: Sequence[str] = ()) -> list[Declaration]:
        """Several, if it is overloaded or specialized, or if the branches of an #if each declare it."""
        found = [] if qualifiers else self._locals(name, use.home)
        return found or self._in_namespaces(name, use.home, tuple(qualifiers))

    def _locals(self, name: str, use: Spot) -> list[Declaration]:
        for scope in use.ancestors():
            if scope.type in (*_BLOCKS, *_WITH_PARAMETERS, "enumerator_list", "for_range_loop"):
                declared = self.sources.scope(scope).get(name, ())
                in_class = scope.type == "field_declaration_list"
                if found := [one for one in declared if in_class or one.name.start <= use.start]:
                    return found
            if found := self._members_from_elsewhere(name, scope):
                return found
        return []

    def _members_from_elsewhere(self, name: str, scope: Spot) -> list[Declaration]:
        """Those of a class's bases, or of the class of a member function that is defined outside it."""
        heads = scope.of_type("base_class_clause") if scope.type in CLASSES else []
        if scope.type == "function_definition":
            heads = [one for own in scope.fields("declarator") for one in own.of_type("qualified_identifier")]
        names = [word for head in heads for word in WORD.findall(head.text)]
        bodies = dict[Spot, None]()
        for word in names:  # It grows by the bases of each.
            for one in self.named(word):
                if one.kind is Kind.CLASS and one.body and one.body not in bodies:
                    bodies[one.body] = None
                    names += WORD.findall(" ".join(base.text for base in one.statement.of_type("base_class_clause")))
        return [one for body in bodies for one in self.sources.scope(body).get(name, ())]

    def _in_namespaces(self, name: str, use: Spot, qualifiers: tuple[str, ...]) -> list[Declaration]:
        visible = [
            (namespaces(one.statement), one)
            for one in self.named(name)
            if one.kind in (Kind.FUNCTION, Kind.CLASS) or self._precedes(one.name.file, one.name.start, use)
        ]
        around = () if qualifiers[:1] == ("",) else namespaces(use)
        wanted = tuple(filter(None, qualifiers))
        for depth in range(len(around), -1, -1):
            if found := [one for path, one in visible if path == (*around[:depth], *wanted)]:
                return found
        return [one for path, one in visible if path[len(path) - len(wanted) :] == wanted]  # By `using namespace`.

    def _precedes(self, file: ParsedFile, offset: int, use: Spot) -> bool:
        return (*self.files[file], offset) <= (*self.files[use.file], use.start)

    def _read(self, file: ParsedFile, path: tuple[int, ...], is_sure: bool) -> None:
        self.files[file] = path
        if not is_sure:
            self.doubtful.add(file)
        for name, declared in self.sources.scope(Spot(file, file.root)).items():
            self._globals[name] += declared
        for directive in file.directives:
            if macro := Macro.of(file, directive):
                self._macros[macro.name].append(macro)
            targets = self.sources.included(file.name, directive.included) if directive.included else []
            if targets and self.sources.file(targets[0]) not in self.files and len(path) < _MOST_NESTED_INCLUDES:
                is_plain = len(targets) == 1 and self.is_compiled(file, directive.start)
                self._read(self.sources.file(targets[0]), (*path, directive.start), is_plain)


def namespaces(spot: Spot) -> tuple[str, ...]:
    """Around it, from the outermost."""
    names = (name for one in spot.ancestors() if one.type == "namespace_definition" for name in one.fields("name"))
    return tuple(word for name in reversed(list(names)) for word in WORD.findall(name.text))


def _declarations(scope: Spot) -> Iterator[Declaration]:
    if scope.type in _WITH_PARAMETERS:
        yield from filter(None, parameters(scope))
    elif scope.type == "for_range_loop":
        for declarator in scope.fields("declarator"):
            if name := plain_name(declarator):
                yield Declaration(Kind.VARIABLE, name, scope, declarator)
    else:
        yield from declared_in(scope)
    if scope.parent is None:
        for one in scope.descendants(skipping=("function_definition", "declaration", *CLASSES)):
            if one.type == "namespace_definition":
                yield from (found for body in one.fields("body") for found in declared_in(body))
