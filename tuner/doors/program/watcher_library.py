"""Building the watcher, once for each version of it and of CUPTI."""

import hashlib
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from tuner.compile.cu12 import cu12_files
from tuner.compile.headers import toolkit_folders
from tuner.compile.output import first_errors
from tuner.errors import TunerError
from tuner.locate import installed_toolkits, pip_toolkits, user_cache
from tuner.workspace import write_file

_SOURCES = Path(__file__).with_name("watcher")
_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-pthread", "-fno-strict-aliasing")


def watcher_library(flags: tuple[str, ...] = ()) -> Path:
    """`flags` go to the C compiler too."""
    cupti, headers = _cupti()
    compiler = shutil.which(os.environ.get("CC") or "cc") or shutil.which("gcc") or shutil.which("clang")
    if compiler is None:
        raise TunerError("Watching a program needs a C compiler, and none was found. Install gcc, or set CC.")
    folders = (f"-isystem{folder}" for folder in (headers, *toolkit_folders()))
    sources = map(str, sorted(_SOURCES.glob("*.c")))
    arguments = [*_FLAGS, *flags, *folders, *sources, str(cupti), "-Xlinker", f"-rpath={cupti.parent}", "-ldl"]
    facts = [
        arguments,
        cupti.stat().st_mtime_ns,
        sysconfig.get_platform(),
        *map(Path.read_bytes, sorted(_SOURCES.iterdir())),
    ]
    library = user_cache().absolute() / "watcher" / f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(prefix="tuner-") as folder:
            built = Path(folder, "watcher.so")
            done = subprocess.run([compiler, *arguments, "-o", built], capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise TunerError(f"{compiler} cannot build the watcher:\n{first_errors(done.stderr)}")
            write_file(library, built.read_bytes())
    return library


def _cupti() -> tuple[Path, Path]:
    """Its library, and the folder of its headers. pip's comes first, since it goes with the other headers."""
    for root in map(Path, (*cu12_files("cuda_cupti"), *pip_toolkits(), *installed_toolkits())):
        for place in (root, root / "extras" / "CUPTI"):
            library = min(place.glob("lib*/libcupti.so.*"), default=None)
            if library and (place / "include" / "cupti.h").is_file():
                return library, place / "include"
    raise TunerError("Watching a program needs CUPTI, which was not found. Run: pip install 'cuda-toolkit[cupti]'")
