"""What a template's baselines.py declares. The file is no part of a fingerprint: it cannot change a variant's time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from tuner.doors.template.python_file import Script
from tuner.doors.template.workload import ScriptWorkload
from tuner.errors import BadInput, unknown
from tuner.model.arrays import Library
from tuner.model.case import Inputs
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.text import read_text


class LibraryMissing(BadInput):
    """baselines.py imports a module that is not installed."""

    def __init__(self, module: str) -> None:
        super().__init__(module)
        self.module = module

    def __str__(self) -> str:
        return f"{self.module} is not installed"


@dataclass(frozen=True)
class Declared:
    """One baseline, as baselines.py gives it."""

    script: Script
    function: Callable[[Any, Inputs], Inputs]
    copies: int = 1  # At most this many run side by side, each on a core and a problem of its own.
    environment: Mapping[str, str] = field(default_factory=dict)
    gpu: Library | None = None  # It runs on the GPU, and takes this library's arrays.


def declared(kernel: Kernel, problem: Problem) -> dict[str, Declared]:
    if kernel.template is None or not (path := kernel.template.folder / "baselines.py").exists():
        return {}
    try:
        script = Script(path, read_text(path), ["baselines"])
    except BadInput as error:
        if isinstance(error.__cause__, ModuleNotFoundError):
            raise LibraryMissing(str(error.__cause__.name)) from error
        raise
    with script.blame("baselines()"):
        given = dict(script.module.baselines(ScriptWorkload(kernel).job(problem)))
        found = {
            str(name): Declared(script, **({"function": one} if callable(one) else one)) for name, one in given.items()
        }
    for name, one in found.items():
        if one.gpu not in (None, *get_args(Library)):
            raise BadInput(f"{path}: {name!r}: {unknown('GPU library', str(one.gpu), get_args(Library))}")
    return found
