"""A kernel's code as a program had it, already compiled."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from tuner.model.own_call import OwnCall
from tuner.model.space import Variant

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class MachineCode:
    """The kernel's entries are then symbols, and its variables are too. Its sources serve only to show lines."""

    cubin: Path
    digest: str  # Of what runs.
    capability: int  # Of the GPU that ran it.
    ptx: Path | None = None  # That of the cubin. Counting needs it, unless the cubin has line information.
    paths: tuple[tuple[str, str], ...] = ()  # Each source's path in the line information, and its name.
    carveout: int | None = None  # The percent of the L1 that the program asked to have as shared memory.
    call: OwnCall | None = None  # Of a variant that its program was built with.


class VariantBuilds(Protocol):
    """Gets each variant's code and launches by building and running its program."""

    symbols: str  # A regular expression for those of any variant's kernels.

    def code_of(self, variant: Variant) -> MachineCode:
        """It waits for the build. It raises the Failure of a variant that has none."""

    def when_built(self, variant: Variant, work: Callable[[], _Result]) -> Future[_Result]:
        """Starts the build, which `work` follows. Requests for one variant share their future."""
