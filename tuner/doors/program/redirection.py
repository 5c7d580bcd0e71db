"""Turning paths into the user's tree to its copy, however they are spelt."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

_BEFORE = r"(?<![\w.~*-])(?:-[A-Za-z]*)?"  # A path may start after an option such as -I, but not within another path.
_ABSOLUTE = re.compile(rf"{_BEFORE}((?:/[\w.+@~-]+)+)")
_PATH_START = re.compile(rf"{_BEFORE}\Z")
_VARIABLE_END = re.compile(r'(?:[)}]"?|\$\w+")\Z')
_GOES_ON = re.compile(r"/[\w.+@~-]")
_LOOK_BACK = 64  # Characters, for an option or a variable's name.
_ESCAPED_SPACES = (" ", "\\ ", "$ ")  # The last two are those of the shell and Make, and of Ninja.
_HOMES = ("~", "$HOME", "${HOME}", "$(HOME)", "$ENV{HOME}")


class Redirection:
    """The copy of /a/b is `mirror`/a/b."""

    def __init__(self, root: Path, mirror: Path, shared: Collection[Path]) -> None:
        """`root` has no symbolic link in it. The folders in `shared` are not copied, so paths into them stay."""
        self._root = root
        self._mirror = mirror
        self._shared = shared
        self._targets = dict[str, str]()  # By spelling.
        self._seen = set[str]()
        self._add(str(root), root)
        # Where one of these stands alone, a relative path may go on from it into the tree. /home and /tmp stay.
        self._above = {name: parent for parent in root.parents[:-2] for name in _from_home(str(parent))}
        self._targets |= {name: str(self.mirrored(parent)) for name, parent in self._above.items()}
        for variable in ("PWD", "HOME"):
            self.learn(os.environ.get(variable, ""))

    def mirrored(self, path: Path) -> Path:
        return self._mirror / path.relative_to("/")

    def learn(self, text: str) -> None:
        """Of the paths in it that lead into the tree through symbolic links."""
        for path in set(_ABSOLUTE.findall(text)) - self._seen:
            for start in map(str, [*reversed(Path(path).parents), path]):
                if start in self._targets and start not in self._above:
                    break
                if start not in self._seen and (real := self._inside(start)):
                    self._add(start, real)
                    break
                self._seen.add(start)

    def __call__(self, text: str) -> str:
        present = sorted((one for one in self._targets if one in text), key=len, reverse=True)
        if not present:
            return text
        return re.sub(rf"(?:{'|'.join(map(re.escape, present))})(?![\w.+@~-])", self._replacement, text)

    def _replacement(self, match: re.Match[str]) -> str:
        """With a tree at /src, as in many containers, $(TOP)/src is some other folder."""
        path = match[0]
        before = match.string, max(match.start() - _LOOK_BACK, 0), match.start()
        if not _PATH_START.search(*before) or (path.rfind("/") == 0 and _VARIABLE_END.search(*before)):
            return path
        if path in self._above and _GOES_ON.match(match.string, match.end()):
            return path
        return self._targets[path]

    def _inside(self, path: str) -> Path | None:
        real = Path(os.path.realpath(path))
        is_copied = real.is_relative_to(self._root) and not any(map(real.is_relative_to, self._shared))
        return real if is_copied else None

    def _add(self, path: str, real: Path) -> None:
        for start in _from_home(path):
            for space in _ESCAPED_SPACES:
                self._add_spelling(start, real, space)

    def _add_spelling(self, start: str, real: Path, space: str) -> None:
        self._targets.setdefault(start.replace(" ", space), str(self.mirrored(real)).replace(" ", space))
        for folder in self._shared:
            if folder.is_relative_to(real):
                unchanged = f"{start}/{folder.relative_to(real)}".replace(" ", space)
                self._targets[unchanged] = unchanged


def _from_home(path: str) -> Iterator[str]:
    """It, and its spellings that start with the home folder."""
    yield path
    home = os.environ.get("HOME", "").rstrip("/")
    if home and path.startswith(f"{home}/"):
        yield from (name + path.removeprefix(home) for name in _HOMES)
