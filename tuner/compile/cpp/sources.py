"""A template's source files, read once so that what is hashed is what is compiled."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from tuner.compile.cpp.tokens import WORD, Token, tokenize
from tuner.locate import shipped
from tuner.text import read_text

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">].*$', re.MULTILINE)
UNROLL_MACROS = """// nvcc expands no macro in a #pragma line, and a knob is one.
#define TUNER_PRAGMA(...) _Pragma(#__VA_ARGS__)
#define TUNER_UNROLL(...) TUNER_PRAGMA(unroll (__VA_ARGS__))"""
_CONFIGURES_A_LIBRARY = re.compile(r"_|NDEBUG|(CUB|CCCL|THRUST|CUDA|LIBCUDACXX)_")


def as_a_file(text: str) -> tuple[str, dict[str, str]]:
    """For source that a program gave as text: the name to collect, and the `generated` file of that name."""
    name, plain = "tuner_kernel.cu", text.replace("\r\n", "\n").removeprefix("\ufeff")
    return name, {name: f"{plain}\n"}


class SourceCollector:
    """Gives each file one name, however it is included, and makes every #include use that name."""

    def __init__(
        self,
        folder: Path,
        generated: Mapping[str, str] | None = None,
        more: Sequence[Path] = (),
        is_the_compilers: Callable[[Path, str], bool] = lambda folder, name: False,
    ) -> None:
        """`generated` has texts by name, which count as files in the folder. `more` folders are searched next.

        `is_the_compilers` says which headers of a folder to leave to the compiler.
        """
        self._is_the_compilers = is_the_compilers
        self._folder, self._more, self._names = folder, more, dict[Path, str]()
        self._generated = {(folder / name).resolve(): text for name, text in (generated or {}).items()}

    @property
    def paths(self) -> list[Path]:
        """Of the files that have been collected."""
        return [path for path in self._names if path not in self._generated]

    def collect(self, root: str) -> dict[str, str]:
        """`root` first, and then all it includes, by name. The compiler finds the files that are not the template's."""
        paths, texts = [(self._folder / root).resolve()], {}
        self._name(paths[0], root)
        for path in paths:  # It grows as includes are found.
            text = self._generated.get(path) or read_text(path)
            texts[self._names[path]] = INCLUDE.sub(partial(self._include, path, paths), text)
        return texts

    def avoiding(self, sources: Mapping[str, str], macros: Iterable[str]) -> dict[str, str]:
        """A knob may have the name of a parameter in portable.cuh, such as `threads`. The parameter then gives way."""
        texts, shared = dict(sources), shipped("templates/include").resolve()
        for name in (name for path, name in self._names.items() if path.parent == shared and name in texts):
            if taken := (words_read({name: texts[name]}) or set()).intersection(macros):
                texts[name] = re.sub(rf"\b({'|'.join(taken)})\b", r"tuner_\1", texts[name])
        return texts

    def _include(self, includer: Path, paths: list[Path], line: re.Match[str]) -> str:
        places = (includer.parent, self._folder, *self._more, shipped("templates/include"), shipped("templates"))
        candidates = ((place / line[1]).resolve() for place in places if not self._is_the_compilers(place, line[1]))
        path = next((one for one in candidates if one in self._generated or one.is_file()), None)
        if path is None:
            return line[0]
        if path not in paths:
            paths.append(path)
        return (
            line.string[line.start() : line.start(1)]
            + self._name(path, line[1])
            + line.string[line.end(1) : line.end()]
        )

    def _name(self, path: Path, written: str) -> str:
        """As it is first written, or with as many of its folders as tell it from another file. It never leads up."""
        if path not in self._names:
            plain = "/".join("parent" if part == ".." else part for part in Path(written).parts if part != "/")
            longer = ("/".join(path.parts[-count:]) for count in range(2, len(path.parts) + 1))
            self._names[path] = next(name for name in (plain, *longer) if name not in self._names.values())
        return self._names[path]


def hidden_from_libraries(macros: Iterable[str]) -> list[str]:
    """A library's header may use a knob's name for something else. Those that may be meant to configure it stay."""
    return [name for name in macros if not _CONFIGURES_A_LIBRARY.match(name)]


def while_hidden(include: str, macros: Collection[str]) -> str:
    """Lines for nvcc that include a header with those macros undefined."""
    hide = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in macros)
    show = "".join(f'#pragma pop_macro("{name}")\n' for name in macros)
    return f"{hide}{include}\n{show}"


def expandable_unroll(token: Token) -> str | None:
    """For a `#pragma unroll` whose count has a name, which may be a macro. It needs UNROLL_MACROS."""
    count = token.text.removeprefix("#pragma unroll ")
    return f"TUNER_UNROLL({count})" if count != token.text and WORD.search(count) else None


def words_read(sources: Mapping[str, str]) -> set[str] | None:
    """The names in the code, bar those in an #ifndef. None if it may paste others together."""
    code = " ".join(token.text for text in sources.values() for token in tokenize(text) if token.directive != "ifndef")
    return None if "##" in code else set(re.findall(r"\w+", code))
