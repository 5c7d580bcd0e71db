"""Other code for a kernel's job, on the CPU or from a GPU library, to be timed beside its variants."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from tuner.errors import BadInput
from tuner.model.arrays import Library
from tuner.model.case import Inputs
from tuner.model.problem import Problem


class LibraryMissing(BadInput):
    """The baselines need a module that is not installed."""

    def __init__(self, module: str) -> None:
        super().__init__(module)
        self.module = module

    def __str__(self) -> str:
        return f"{self.module} is not installed"


@dataclass(frozen=True)
class BaselineFunction:
    """One baseline. It is no part of a fingerprint, since it cannot change a variant's time."""

    job: Callable[[Problem], Any]  # Makes the function's first argument.
    blame: Callable[[str], AbstractContextManager[None]]  # Blames errors in that step on the user's file.
    function: Callable[[Any, Inputs], Inputs]
    copies: int = 1  # At most this many run side by side, each on a core and a problem of its own.
    environment: Mapping[str, str] = field(default_factory=dict)
    gpu: Library | None = None  # It runs on the GPU, and takes this library's arrays.
