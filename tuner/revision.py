"""Reading a git revision's files. The user's working tree, index and stash are never written to."""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tuner.errors import BadInput, TunerError, shorten

# Writing even a private index would run the user's hooks, and could leave a shared index in the repository.
_NO_TRACE = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "core.sparseCheckout=false")
_SEE_EVERY_EDIT = ("core.ignoreStat=false", "core.checkStat=default", "core.trustctime=true")
_SETTINGS = _NO_TRACE + _SEE_EVERY_EDIT
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")  # They may be relative to another folder.
_OVERLOOKED = (b"h", b"s", b"S")  # The tags of `git ls-files -v` for assume-unchanged and skip-worktree.
_SUBMODULE = b"160000"


@dataclass(frozen=True)
class Revision:
    """A commit of the repository whose working tree is `top`. Paths are those in the working tree, and absolute."""

    name: str
    commit: str
    top: Path

    @classmethod
    def find(cls, name: str, folder: Path) -> Self:
        """In the repository that holds `folder`."""
        try:
            top = Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel").removesuffix(b"\n")))
        except TunerError as error:
            raise BadInput(
                f"{shorten(name)} is no folder, and git finds no repository at {folder.absolute()}. Commit the old "
                f"version, or give --against a folder with a copy of it.\n{error}"
            ) from error
        try:
            commit = _git(top, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").decode().strip()
            _git(top, "cat-file", "-e", commit)  # rev-parse also takes an exclusion, such as ^HEAD.
        except (TunerError, ValueError) as error:
            raise BadInput(f"--against: {shorten(name)!r} is no folder, and no commit of {top}.") from error
        return cls(name, commit, top.resolve())

    def __str__(self) -> str:
        short = self.commit[:7]
        return short if self.commit.startswith(self.name) else f"{self.name} ({short})"

    def files(self) -> set[Path]:
        """Less its submodules."""
        entries = _git(self.top, "ls-tree", "-r", "-z", self.commit).split(b"\0")[:-1]
        return {self._path(one.partition(b"\t")[2]) for one in entries if not one.startswith(_SUBMODULE)}

    def changed(self) -> set[Path]:
        """The tracked paths that differ now. Unlike `git diff`, it does not refresh the user's index."""
        with tempfile.TemporaryDirectory(prefix="tuner-") as folder:
            index = Path(folder, "index")
            own = self.top / os.fsdecode(_git(self.top, "rev-parse", "--git-path", "index").removesuffix(b"\n"))
            if own.exists():
                index.write_bytes(own.read_bytes())
                os.utime(index, ns=(0, own.stat().st_mtime_ns))  # Git rereads the files that are no older than it.
            self._overlook_nothing(index)
            _git(self.top, "update-index", "-q", "--unmerged", "--refresh", index=index)
            return self._paths("diff-index", "--name-only", "-z", self.commit, "--", index=index)

    def _overlook_nothing(self, index: Path) -> None:
        """Clears the marks under which git ignores an edit. What a sparse checkout has left out keeps its own."""
        entries = _git(self.top, "ls-files", "-v", "-z", index=index).split(b"\0")[:-1]
        marked = [one[2:] for one in entries if one.startswith(_OVERLOOKED) and os.path.lexists(self._path(one[2:]))]
        for option in ("--no-assume-unchanged", "--no-skip-worktree") if marked else ():
            _git(self.top, "update-index", option, "-z", "--stdin", index=index, given=b"\0".join([*marked, b""]))

    def untracked(self) -> set[Path]:
        """Less what is ignored."""
        return self._paths("ls-files", "--others", "--exclude-standard", "-z")

    def write(self, paths: Iterable[Path], folder: Path) -> None:
        """As a checkout would make them, with `folder` in place of `top`."""
        names = b"".join(os.fsencode(path.relative_to(self.top)) + b"\0" for path in paths)
        with tempfile.TemporaryDirectory(prefix="tuner-") as scratch:
            index = Path(scratch, "index")
            _git(self.top, "read-tree", self.commit, index=index)
            _git(self.top, "checkout-index", f"--prefix={folder}/", "-z", "--stdin", index=index, given=names)

    def _paths(self, *arguments: str, index: Path | None = None) -> set[Path]:
        return set(map(self._path, _git(self.top, *arguments, index=index).split(b"\0")[:-1]))

    def _path(self, name: bytes) -> Path:
        return self.top / os.fsdecode(name)


def _git(folder: Path, *arguments: str, index: Path | None = None, given: bytes = b"") -> bytes:
    environment = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
    environment |= {"GIT_INDEX_FILE": str(index)} if index else {}
    command = ["git", "-C", str(folder), *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    try:
        done = subprocess.run(command, input=given, capture_output=True, env=environment, check=False)
    except FileNotFoundError as error:
        raise TunerError("git is not installed.") from error
    if done.returncode:
        raise TunerError(f"git {arguments[0]}: {shorten(done.stderr.decode(errors='replace').strip(), 400)}")
    return done.stdout
