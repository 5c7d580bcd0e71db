"""Leading a build's calls of nvcc to quick_nvcc.py. CMake and PyTorch call it by its path, so PATH would not do."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_SOURCE = Path(__file__).with_suffix(".c")
_SCRIPT = Path(__file__).with_name("quick_nvcc.py")


class NvccCall(NamedTuple):
    """How a build has compiled one source."""

    root: Path  # The copy of the tree.
    nvcc: str
    folder: Path  # The current one.
    source: str
    options: list[str]


def nvcc_calls(cache: Path, root: Path) -> list[NvccCall]:
    """The latest for each source, of the builds that kept their objects in `cache`."""
    log = cache / "calls"
    lines = map(json.loads, log.read_text().splitlines() if log.exists() else ())
    calls = (NvccCall(root, nvcc, Path(folder), source, options) for nvcc, folder, source, options in lines)
    return list({(call.folder, call.source): call for call in calls}.values())


class NvccHook:
    """Where it cannot be had, builds are plain."""

    def __init__(self, folder: Path, capability: int | None) -> None:
        self._library = folder / "nvcc_hook.so"
        self._capability = None if os.environ.get("CUDA_FORCE_PTX_JIT") == "1" else capability
        self.is_on = not re.search(r"[\s:]", str(folder)) and self._compile()  # LD_PRELOAD has no quoting.
        self.has_worked = False

    def _compile(self) -> bool:
        compiler = shutil.which("cc") or shutil.which("gcc")
        if compiler is None:
            return False
        command = [compiler, "-shared", "-fPIC", str(_SOURCE), "-o", str(self._library)]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def variables(self, cache: Path) -> dict[str, str]:
        """For a build that keeps its objects in `cache`."""
        cache.mkdir(exist_ok=True)
        return {
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {self._library}".strip(),
            "TUNER_NVCC_PYTHON": sys.executable,
            "TUNER_NVCC_SCRIPT": str(_SCRIPT),
            "TUNER_NVCC_CACHE": str(cache),
            "TUNER_NVCC_CAPABILITY": str(self._capability or 0),
        }
