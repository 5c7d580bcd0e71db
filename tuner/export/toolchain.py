"""Building and running an example project as its user would."""

import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from tuner.errors import TunerError
from tuner.locate import toolkit_program

_TIMEOUT_S = 900  # nvcc compiles each variant for each architecture, one after another.
_LAST_LINES = 12  # Of a failed build's output, to show in the error.


def find_nvcc() -> str | None:
    return toolkit_program("nvcc", "CUDACXX")


def build_and_run(project: Path) -> str:
    """What the project's program prints. It is built in a temporary folder."""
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
        return _run(f"{project} builds, but its program failed", [f"{build}/example"])


def _run(failure: str, command: list[str]) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=_TIMEOUT_S
        )
    except subprocess.TimeoutExpired as error:
        raise TunerError(f"{failure}: it took over {_TIMEOUT_S} s.") from error
    output = done.stdout.decode(errors="replace").strip()
    if done.returncode:
        raise TunerError("\n".join([f"{failure}:", *output.splitlines()[-_LAST_LINES:]]))
    return output
