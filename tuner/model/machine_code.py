"""A kernel's code as a program had it, already compiled."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class MachineCode:
    """The kernel's one entry is then a symbol, and its variables are too. Its sources serve only to show lines."""

    cubin: Path
    digest: str  # Of the cubin and the PTX.
    capability: int  # Of the GPU that ran it.
    ptx: Path | None = None  # That of the cubin. Counting needs it.
    paths: tuple[tuple[str, str], ...] = ()  # Each source's path in the line information, and its name.
    carveout: int | None = None  # The percent of the L1 that the program asked to have as shared memory.
