"""Where the files that ship with the package are, and the CUDA toolkit's programs."""

import importlib.util
import os
import shutil
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Literal

import platformdirs


def user_cache() -> Path:
    return Path(os.environ.get("TUNER_CACHE_DIR") or platformdirs.user_cache_dir("kernel-variant-tuner"))


@cache
def shipped(folder: Literal["templates", "templates/include", "results/recorded"]) -> Path:
    package = Path(__file__).resolve().parent
    packed = package / "_data"
    return (packed if packed.is_dir() else package.parent) / folder


def toolkit_program(name: str, variable: str, more: Iterable[Path] = ()) -> str | None:
    """The one that the environment `variable` names. Else the user's own, and else one that pip installed."""
    return next(toolkit_programs(name, variable, more), None)


def toolkit_programs(name: str, variable: str, more: Iterable[Path] = ()) -> Iterator[str]:
    """All that there are, in that order."""
    toolkits = (*installed_toolkits(), *pip_toolkits())
    folders = [os.environ.get("PATH", ""), *(f"{toolkit}/bin" for toolkit in toolkits), *map(str, more)]
    return filter(None, (shutil.which(os.environ.get(variable) or name, path=folder) for folder in folders))


def installed_toolkits() -> list[str]:
    """The folders where the user may have one."""
    return list(filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")))


def pip_toolkits() -> list[str]:
    spec = importlib.util.find_spec("nvidia")
    return [f"{folder}/cu13" for folder in (spec and spec.submodule_search_locations) or ()]
