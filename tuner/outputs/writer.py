"""The one writer of outputs. It replaces only what the tuner wrote and nobody has edited, and never an input."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from tuner.errors import BadInput, TunerError
from tuner.locate import user_cache
from tuner.model.kernel import Kernel
from tuner.model.tunable import Tunable
from tuner.outputs.formats import Format, also_requiring, checksum_matches, required_in
from tuner.workspace import Workspace, is_stream, write_file

_MOST_READ_BYTES = 2**30  # A larger file, in the way of a smaller output, is taken for the user's without being read.


@dataclass(frozen=True)
class Output:
    """One file to write."""

    path: Path
    content: str | bytes
    format: Format
    tags: Collection[str] = ()  # Those that all of its variants have.


@dataclass(frozen=True)
class _Plan:
    """An output that may be written."""

    path: Path
    content: bytes
    format: Format
    to_back_up: bytes | None = None


class _InTheWay(Exception):
    """The file at an output's path must stay. The text says why."""

    def __init__(self, reason: str, way_out: str = "Give -o another name, or move that file away.") -> None:
        super().__init__(reason)
        self.way_out = way_out


class Writer:
    """Writes one command's outputs. `notes` has what its user must be told of that."""

    def __init__(self, workspace: Workspace, inputs: Iterable[Path] = (), data: Iterable[Path] = ()) -> None:
        """Outputs are as private as the database and `inputs`. `data` is also read, but goes into no output."""
        self.workspace, self.notes = workspace, list[str]()
        self._inputs = [workspace.database, *inputs]
        self._protected = [*self._inputs, *data]

    def check(self, *outputs: Output) -> None:
        """Refuses what `write` would."""
        self._plans(outputs)

    def write(self, *outputs: Output) -> tuple[Path, ...]:
        """All of them, or none if any would replace a file that must stay."""
        return tuple(map(self._carry_out, self._plans(outputs)))

    def write_or_divert(self, output: Output) -> Path:
        """For the end of a long job, which a refusal would waste. NAME.new.SUFFIX takes a path that must stay."""
        path, reasons = output.path, list[_InTheWay]()
        for number in count(1):
            try:
                plan = _plan(replace(output, path=path), self._read(path))
                break
            except _InTheWay as reason:
                reasons.append(reason)
                path = output.path.with_stem(f"{output.path.stem}.new{number if number > 1 else ''}")
        if reasons:
            self._note(f"{reasons[0]} It stays as it is, and the new {output.format.name} is {path}.")
        return self._carry_out(plan)

    def remove(self, path: Path, format: Format) -> bool:
        """Deletes an earlier output that is outdated. False if it must stay."""
        try:
            earlier = self._read(path)
            if earlier and not _is_unedited(path, earlier, format):
                self._back_up(path, earlier)
        except _InTheWay:
            return False
        if earlier:
            path.resolve().unlink(missing_ok=True)
        return True

    def why_protected(self, path: Path) -> str | None:
        """Why nothing may be written there, even by force."""
        if _is_same_file(path, self.workspace.database):
            return f"{path} is the workspace's database."
        if any(_is_same_file(path, one) for one in self._protected):
            return f"{path} is an input of this command."
        return None

    def _plans(self, outputs: Sequence[Output]) -> list[_Plan]:
        try:
            earlier = {output.path: self._read(output.path, len(output.content)) for output in outputs}
            return [_plan(output, earlier[output.path], list(earlier.values())) for output in outputs]
        except _InTheWay as reason:
            raise BadInput(f"{reason} {reason.way_out}") from None

    def _read(self, path: Path, new_size: int = 0) -> bytes:
        """What writing there would destroy."""
        if reason := self.why_protected(path):
            raise _InTheWay(reason, "Give -o another name.")
        try:
            if is_stream(path):
                return b""
            status = path.stat()
            if stat.S_ISREG(status.st_mode) and status.st_size <= max(_MOST_READ_BYTES, 2 * new_size):
                return path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            if not os.path.lexists(path):  # Its folder is at fault, so no other name in it would do.
                raise TunerError(f"Cannot write {path}: {error.strerror}.") from error
            raise _InTheWay(f"{path} is there already, and cannot be read: {error.strerror}.") from error
        raise _InTheWay(f"{path} is there already, and is no file of ours.")

    def _carry_out(self, plan: _Plan) -> Path:
        if plan.to_back_up:
            self._back_up(plan.path, plan.to_back_up)
        if plan.format.is_replaced and not plan.format.footer:
            _remember(plan.content)
        return write_file(plan.path, plan.content, self._inputs)

    def _back_up(self, path: Path, content: bytes) -> None:
        name = f"{path.stem}.{hashlib.sha256(content).hexdigest()[:12]}{path.suffix}"
        copy = self.workspace.backup(name)
        while copy.exists() and copy.read_bytes() != content:  # The user has gone on working in an earlier copy.
            copy = copy.with_stem(f"{copy.stem}+")
        write_file(copy, content, [path])
        self._note(f"Kept the earlier {path} as {copy}, since it has no checksum to tell whether it was edited.")

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def writer_for(
    workspace: Workspace, kernels: Sequence[Tunable], inputs: Iterable[Path] = (), data: Iterable[Path] = ()
) -> Writer:
    """For outputs that are made from those kernels. `inputs` and `data` are further files, as for a Writer."""
    with_source = [kernel for kernel in kernels if isinstance(kernel, Kernel)]
    sources = [path for kernel in with_source for path in kernel.files]
    named = [path for kernel in with_source for path in kernel.data_files()]
    return Writer(workspace, [*sources, *inputs], [*named, *data])


def _plan(output: Output, earlier: bytes, companions: Sequence[bytes] = ()) -> _Plan:
    """`companions` are the earlier contents of the files that are written with it."""
    path, format = output.path, output.format
    content = output.content.encode() if isinstance(output.content, str) else output.content
    required = required_in(earlier)
    if lost := sorted(required.difference(output.tags)):
        raise _InTheWay(
            f"{path} was made with --require {lost[0]}, and the new {format.name} is not {lost[0]}.",
            "Give that option again, give -o another name, or delete the file.",
        )
    content = also_requiring(content, required - required_in(content))
    loses_nothing = earlier in (b"", content) or _is_unedited(path, earlier, format, companions)
    return _Plan(path, format.with_checksum(content), format, None if loses_nothing else earlier)


def _is_unedited(path: Path, content: bytes, format: Format, companions: Sequence[bytes] = ()) -> bool:
    """False for a file that looks like the tuner's, with nothing to tell by. It raises for one that is the user's."""
    matches = checksum_matches(content)
    digest = hashlib.sha256(content).hexdigest().encode()  # A manifest has those of its cubins.
    if matches or os.path.lexists(_marker(content)) or any(digest in other for other in companions):
        return True
    if matches is False:
        raise _InTheWay(f"{path} has been edited since it was written.")
    if not format.resembles(content):
        raise _InTheWay(f"{path} is there already, and is no {format.name} of ours.")
    return False


def _marker(content: bytes) -> Path:
    """An output whose format has no room for a checksum is remembered by this empty file."""
    return user_cache() / "outputs" / hashlib.sha256(content).hexdigest()


def _remember(content: bytes) -> None:
    with suppress(OSError):  # The file then counts as one that may have been edited.
        marker = _marker(content)
        marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        marker.touch()


def _is_same_file(path: Path, other: Path) -> bool:
    """Through symbolic and hard links. Neither need exist."""
    try:
        return path.samefile(other)
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)
