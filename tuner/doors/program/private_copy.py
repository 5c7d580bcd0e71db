"""A private copy of a user's tree, built again by the user's own command, with line information and PTX."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tuner.compile.output import MOST_LOG_LINES, excerpt
from tuner.doors.program.fatbins import extract_ptx
from tuner.doors.program.redirection import Redirection
from tuner.doors.program.tree_copy import copy_tree, listed
from tuner.errors import BadInput, TunerError, os_errors_as, shorten
from tuner.process import kill_group

# A cache does not see the flags that nvcc takes from the environment, and would give back the old objects.
_NO_CACHES = dict.fromkeys(("CCACHE_DISABLE", "SCCACHE_NO_CACHE", "SCCACHE_RECACHE", "BUILDCACHE_DISABLE"), "1")
_INSTALLS = re.compile(r"\bpip[\d.]*\s+(-\S+\s+)*install\b|\bsetup\.py\b[^;&|]*\s(install|develop)\b|\buv\s+sync\b")
_ERROR = re.compile(r"\b(error|fatal)\s*(:|#)|Error\b|undefined reference|: (command )?not found|No such file|\*\*\*")
_MOST_LOG_BYTES = 16 << 20


@dataclass(frozen=True)
class PrivateCopy:
    """A tree in which building and running change nothing of the user's."""

    root: Path
    kept: Path  # Has the PTX in the files that the build made. With line information, each cubin has its own too.
    environment: Mapping[str, str]  # What to set for a command there, so that code which it compiles gets lines too.
    _redirect: Redirection

    def command(self, text: str) -> str:
        """With every path into the user's tree turned to the copy."""
        self._redirect.learn(text)
        return self._redirect(text)


@contextlib.contextmanager
def rebuilt(root: Path, build: str, timeout_s: float, leave_out: Collection[Path]) -> Iterator[PrivateCopy]:
    """Nothing of the copy or of the build's processes is left once this ends."""
    root = root.resolve()
    _check_command(build, root)
    with copied(root, leave_out) as copy:
        before = _modified(copy.root)
        run_build(copy, build, timeout_s)
        _keep_ptx([path for path, time in _modified(copy.root).items() if before.get(path) != time], copy.kept)
        yield copy


@contextlib.contextmanager
def copied(root: Path, leave_out: Collection[Path]) -> Iterator[PrivateCopy]:
    """Not built yet. Its CUDA sources are newer than all else in it."""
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
        folder = Path(name)
        redirect = Redirection(root, folder / "copy", tree.environments)
        for value in os.environ.values():
            redirect.learn(value)
        copy_tree(tree, redirect)
        (folder / "ptx").mkdir()
        (folder / "tmp").mkdir()
        environment = _environment(folder, redirect) | {"PWD": str(redirect.mirrored(root))}
        yield PrivateCopy(redirect.mirrored(root), folder / "ptx", environment, redirect)


def _check_command(build: str, root: Path) -> None:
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
        "TMPDIR": str(folder / "tmp"),  # A compiler that is killed leaves its files.
        "TORCH_EXTENSIONS_DIR": str(folder / "torch_extensions"),
        "PIP_TARGET": str(folder / "packages"),  # For a pip that a Makefile or a script starts.
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder / "packages"), turned.get("PYTHONPATH")])),
        "PYTHONDONTWRITEBYTECODE": "1",  # A virtual environment is still the user's own.
    }


def run_build(copy: PrivateCopy, build: str, timeout_s: float) -> None:
    """Its output shows only if it fails."""
    name = f"The build `{shorten(build, 200)}`"
    with tempfile.TemporaryFile() as log:
        with os_errors_as(TunerError, f"{name} cannot be started"):
            process = subprocess.Popen(
                copy.command(build),
                shell=True,
                cwd=copy.root,
                env={**os.environ, **copy.environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            status = process.wait(timeout_s)
            failure = f"failed with exit status {status} in a private copy of the tree." if status else ""
        except subprocess.TimeoutExpired:
            failure = f"did not end within {timeout_s:g} s. --timeout sets the limit."
        finally:
            _end_session(process)
        if failure:
            log.seek(0)
            errors = _errors_in(log.read(_MOST_LOG_BYTES).decode(errors="replace"), copy)
            raise TunerError(f"{name} {failure}\n{errors}".strip())


def _end_session(process: "subprocess.Popen[bytes]") -> None:
    """Ninja gives each compiler a process group of its own, so ending the build's group is not enough."""
    kill_group(process)
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getsid(int(entry.name)) == process.pid:
                os.killpg(os.getpgid(int(entry.name)), signal.SIGKILL)


def _errors_in(log: str, copy: PrivateCopy) -> str:
    """Its last lines, if none reads as an error."""
    lines = list(filter(str.strip, log.replace(f"{copy.root}/", "").splitlines()))
    first = next((index for index, line in enumerate(lines) if _ERROR.search(line)), -MOST_LOG_LINES)
    return excerpt(lines[first:])


def _modified(root: Path) -> dict[Path, int]:
    """Of each file. No link is followed."""
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return {path: path.stat().st_mtime_ns for path in paths if not path.is_symlink() and path.is_file()}


def _keep_ptx(made: Collection[Path], kept: Path) -> None:
    """From the objects. Only if there are none is it from programs and libraries, which hold the same again."""
    objects = [path for path in made if path.suffix in (".o", ".fatbin")]
    linked = [path for path in made if os.access(path, os.X_OK)]
    for number, path in enumerate(objects or linked):
        folder = kept / str(number)
        folder.mkdir()
        extract_ptx(path, folder)
    for number, path in enumerate(path for path in made if path.suffix == ".ptx"):
        (kept / f"{number}.ptx").write_bytes(path.read_bytes())
