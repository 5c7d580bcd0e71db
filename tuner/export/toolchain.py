"""Building a header or an example project as its user would."""

import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tuner.compile.nvcc import find_nvcc
from tuner.errors import TunerError, shorten
from tuner.model.requirements import Version

_TIMEOUT_S = 900  # nvcc compiles each variant for each architecture, one after another.
_EXCERPT_LINES = 12  # About three errors, with their source lines.
_ERROR = re.compile(r"\b(error|fatal)\b[ #\w-]*:|undefined reference|CMake Error")


def nvcc_version(nvcc: str) -> Version | None:
    """None for a program that does not tell it."""
    try:
        match = re.search(r"release (\d+)\.(\d+)", _run("nvcc", [nvcc, "--version"]))
    except (TunerError, OSError):
        return None
    return Version(int(match[1]), int(match[2])) if match else None


def rejection(nvcc: str, source: str, flags: Sequence[str], arch: str) -> str:
    """Why nvcc does not compile it. Empty if it does."""
    given = " ".join(flags)
    usual = [flag for flag, sign in (("-std=c++17", "-std="), (f"-arch={arch}", "-gencode")) if sign not in given]
    with tempfile.TemporaryDirectory(prefix="tuner-") as folder:
        Path(folder, "header.cu").write_text(source, encoding="utf-8")
        try:
            _run("nvcc", [nvcc, *usual, *flags, "-c", "header.cu"], folder)
        except (TunerError, OSError) as error:
            return str(error)
    return ""


def build_and_run(project: Path) -> tuple[str, dict[str, bytes]]:
    """What its program prints, and the outputs that it leaves to be judged. It is built in a temporary folder."""
    nvcc = find_nvcc()
    cmake = shutil.which("cmake") or shutil.which("cmake", path=sysconfig.get_path("scripts"))
    if nvcc is None or cmake is None:
        raise TunerError(
            f"--verify needs {'cmake' if nvcc else 'nvcc'}, which was not found. The files are written. "
            "To get both: pip install cmake 'cuda-toolkit[nvcc,cudart,cccl]'"
        )
    with tempfile.TemporaryDirectory(prefix="tuner-") as build:
        libraries = f"-DCMAKE_CUDA_FLAGS=-L{Path(nvcc).resolve().parents[1] / 'lib'}"  # pip's toolkit has no lib64.
        configure = [cmake, "-S", str(project), "-B", build, f"-DCMAKE_CUDA_COMPILER={nvcc}", libraries]
        _run(f"CMake cannot set up {project}", configure)
        _run(f"{project} does not build", [cmake, "--build", build, "--parallel", "2"])
        printed = _run(f"{project} builds, but its program failed", [f"{build}/example"], build)
        return printed, {path.suffix[1:]: path.read_bytes() for path in Path(build).glob("got.*")}


def _run(failure: str, command: list[str], folder: str | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_TIMEOUT_S,
            cwd=folder,
        )
    except subprocess.TimeoutExpired as error:
        raise TunerError(f"{failure}: it took over {_TIMEOUT_S} s.") from error
    output = done.stdout.decode(errors="replace").strip()
    if done.returncode:
        raise TunerError(f"{failure}:\n{excerpt(output)}")
    return output


def excerpt(output: str) -> str:
    """From a build's first error on, since what ends its output is only make giving up."""
    lines = [shorten(line, 300) for line in output.splitlines() if line.strip()]
    first = next((index for index, line in enumerate(lines) if _ERROR.search(line)), None)
    return "\n".join(lines[-_EXCERPT_LINES:] if first is None else lines[first : first + _EXCERPT_LINES])
