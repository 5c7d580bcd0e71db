"""A private copy of a user's tree, built again by the user's own command, with line information and PTX."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tuner.compile.output import MOST_LOG_LINES, excerpt
from tuner.doors.program.fatbins import extract_ptx
from tuner.doors.program.process_tree import ProcessTree
from tuner.doors.program.redirection import Redirection
from tuner.doors.program.tree_copy import Tree, copy_tree, listed
from tuner.errors import BadInput, TunerError, os_errors_as, shorten
from tuner.process import kill_group

# A cache does not see the flags that nvcc takes from the environment, and would give back the old objects.
_NO_CACHES = dict.fromkeys(("CCACHE_DISABLE", "SCCACHE_NO_CACHE", "SCCACHE_RECACHE", "BUILDCACHE_DISABLE"), "1")
_INSTALLS = re.compile(r"\bpip[\d.]*\s+(-\S+\s+)*install\b|\bsetup\.py\b[^;&|]*\s(install|develop)\b|\buv\s+sync\b")
_ERROR = re.compile(r"\b(error|fatal)\s*(:|#)|Error\b|undefined reference|: (command )?not found|No such file|\*\*\*")
_STATIC_ASSERT = re.compile(r"error.*(static assertion failed|static_assert failed)")
_MOST_LOG_BYTES = 16 << 20
_NICENESS = 10  # Programs that are being timed get the cores first.
_POLL_S = 0.05

STOPPED = "The builds were stopped."
# What a copy's folder holds.
MIRROR = "copy"
TEMPORARY = "tmp"
TORCH_EXTENSIONS = "torch_extensions"


class BuildFailed(TunerError):
    """The user's build command failed. The message has its first errors, with paths from the tree's root."""

    def __init__(self, message: str, is_static_assert: bool = False, timed_out: bool = False) -> None:
        super().__init__(message)
        self.is_static_assert = is_static_assert
        self.timed_out = timed_out


@dataclass(frozen=True)
class PrivateCopy:
    """A tree in which building and running change nothing of the user's."""

    root: Path
    kept: Path  # Has the PTX in the files that the build made. With line information, each cubin has its own too.
    environment: Mapping[str, str]  # What to set for a command there, so that code which it compiles gets lines too.
    redirect: Redirection

    def command(self, text: str) -> str:
        """With every path into the user's tree turned to the copy."""
        self.redirect.learn(text)
        return self.redirect(text)


@contextlib.contextmanager
def rebuilt(root: Path, build: str, timeout_s: float, leave_out: Collection[Path]) -> Iterator[PrivateCopy]:
    """Nothing of the copy or of the build's processes is left once this ends."""
    root = root.resolve()
    check_command(build, root)
    with copied(root, leave_out) as copy:
        before = _modified(copy.root)
        run_build(copy, build, timeout_s)
        keep_ptx([path for path, at in _modified(copy.root).items() if before.get(path) != at], copy.kept)
        yield copy


@contextlib.contextmanager
def copied(root: Path, leave_out: Collection[Path]) -> Iterator[PrivateCopy]:
    """Not built yet. Its CUDA sources are newer than all else in it."""
    with room_for(root, leave_out) as (tree, folder):
        yield copy_into(folder, tree)


@contextlib.contextmanager
def room_for(root: Path, leave_out: Collection[Path]) -> Iterator[tuple[Tree, Path]]:
    """What there is to copy, and a temporary folder that it fits."""
    root = root.resolve()
    temporary = Path(tempfile.gettempdir()).resolve()
    if not root.is_dir():
        raise BadInput(f"{root} is no folder, so there is no tree to copy.")
    if temporary.is_relative_to(root):
        raise BadInput(
            f"--build copies {root} to {temporary}, which is inside it. Run from the project's own folder, or set "
            "TMPDIR to a folder outside."
        )
    tree = listed(root, {(root / path).resolve() for path in leave_out}, temporary)
    with tempfile.TemporaryDirectory(prefix="tuner-", dir=temporary, ignore_cleanup_errors=True) as name:
        yield tree, Path(name)


def copy_into(folder: Path, tree: Tree, without: Collection[Path] = ()) -> PrivateCopy:
    redirect = Redirection(tree.root, folder / MIRROR, tree.environments)
    for value in os.environ.values():
        redirect.learn(value)
    copy_tree(tree, redirect, without)
    (folder / "ptx").mkdir()
    (folder / TEMPORARY).mkdir()
    environment = _environment(folder, redirect) | {"PWD": str(redirect.mirrored(tree.root))}
    return PrivateCopy(redirect.mirrored(tree.root), folder / "ptx", environment, redirect)


def check_command(build: str, root: Path) -> None:
    if not isinstance(build, str) or not build.strip() or "\0" in build:
        raise BadInput("Give the build's command line as one text, as in --build make.")
    if _INSTALLS.search(build):
        raise BadInput(
            "--build runs in a temporary copy, and installing from there would replace your own package. "
            "Build in place, as in --build 'python setup.py build_ext --inplace'."
        )
    for word in re.findall(r"[^\s;&|()'\"=]+", build):
        path = root / re.sub(r"^~(?=/)", lambda _: str(Path.home()), re.sub(r"^-[BC]", "", word))
        if os.access(path / "CMakeCache.txt", os.F_OK) and not path.resolve().is_relative_to(root):
            raise BadInput(
                f"The build folder {path.resolve()} is outside {root}, so it is not copied, and would build your own "
                "files. Run from a folder that holds both, or use --build 'cmake -B copy && cmake --build copy'."
            )


def _environment(folder: Path, redirect: Redirection) -> dict[str, str]:
    turned = {name: redirect(value) for name, value in os.environ.items() if name != "HOME"}
    changed = {name: value for name, value in turned.items() if value != os.environ[name]}
    return {
        **changed,
        **_NO_CACHES,
        # Not --keep, with which two sources of one name would overwrite each other's files in a parallel build.
        "NVCC_APPEND_FLAGS": f"{turned.get('NVCC_APPEND_FLAGS', '')} -lineinfo".strip(),
        "TMPDIR": str(folder / TEMPORARY),  # A compiler that is killed leaves its files.
        "TORCH_EXTENSIONS_DIR": str(folder / TORCH_EXTENSIONS),
        "PIP_TARGET": str(folder / "packages"),  # For a pip that a Makefile or a script starts.
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder / "packages"), turned.get("PYTHONPATH")])),
        "PYTHONDONTWRITEBYTECODE": "1",  # A virtual environment is still the user's own.
    }


def run_build(copy: PrivateCopy, build: str, timeout_s: float, stop: threading.Event | None = None) -> None:
    """At low priority. Its output shows only if it fails."""
    name = f"The build `{shorten(build, 200)}`"
    with tempfile.TemporaryFile() as log:
        with os_errors_as(TunerError, f"{name} cannot be started"):
            process = subprocess.Popen(
                ["nice", f"-n{_NICENESS}", "/bin/sh", "-c", copy.command(build)],
                cwd=copy.root,
                env={**os.environ, **copy.environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            with contextlib.suppress(OSError):  # Where Linux shares the cores out by session, only this counts.
                Path(f"/proc/{process.pid}/autogroup").write_text(str(_NICENESS))
            status = _wait(process, timeout_s, stop or threading.Event())
        finally:
            ProcessTree(process.pid).signal(signal.SIGKILL)  # Ninja gives each compiler a group of its own.
            kill_group(process)
        if status == 0:
            return
        log.seek(0)
        output = log.read(_MOST_LOG_BYTES).decode(errors="replace")
    failure = f"failed with exit status {status} in a private copy of the tree."
    if status is None:
        failure = f"did not end within {timeout_s:g} s. --timeout sets the limit."
    message = f"{name} {failure}\n{_errors_in(output, copy)}".strip()
    raise BuildFailed(message, is_static_assert=bool(_STATIC_ASSERT.search(output)), timed_out=status is None)


def _wait(process: "subprocess.Popen[bytes]", timeout_s: float, stop: threading.Event) -> int | None:
    """Its exit status, or None once the time is up."""
    deadline = time.monotonic() + timeout_s
    while not stop.is_set():
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL_S)
        if time.monotonic() > deadline:
            return None
    raise TunerError(STOPPED)


def _errors_in(log: str, copy: PrivateCopy) -> str:
    """Its last lines, if none reads as an error."""
    log = log.replace(f"{copy.root}/", "").replace(str(copy.redirect.mirrored(Path("/"))), "")
    lines = list(filter(str.strip, log.splitlines()))
    first = next((index for index, line in enumerate(lines) if _ERROR.search(line)), -MOST_LOG_LINES)
    return excerpt(lines[first:])


def _modified(root: Path) -> dict[Path, int]:
    """Of each file. No link is followed."""
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return {path: path.stat().st_mtime_ns for path in paths if not path.is_symlink() and path.is_file()}


def keep_ptx(made: Collection[Path], kept: Path) -> None:
    """From the objects. Only if there are none is it from programs and libraries, which hold the same again."""
    objects = [path for path in made if path.suffix in (".o", ".fatbin")]
    linked = [path for path in made if os.access(path, os.X_OK)]
    for number, path in enumerate(objects or linked):
        folder = kept / str(number)
        folder.mkdir()
        extract_ptx(path, folder)
    for number, path in enumerate(path for path in made if path.suffix == ".ptx"):
        (kept / f"{number}.ptx").write_bytes(path.read_bytes())
