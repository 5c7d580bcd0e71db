"""A capture's folder, in format 1: capture.json, the code, the memory before and after, and the pointers in those."""

import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from tuner.compile.cores import usable_cores
from tuner.digest import digest
from tuner.doors.program.capture_folder import CUBIN, MANIFEST, POINTERS, PTX
from tuner.errors import BadInput, shorten
from tuner.model.case import Bytes

FORMAT = 1
_CHECKSUM_BYTES = 2**24  # For each thread at a time.

Symbol = Annotated[str, StringConstraints(pattern=r"^[\w$.]+$")]
Extents = tuple[Annotated[int, Field(ge=1, lt=2**31)], ...]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class _Part(BaseModel):
    """It takes no unknown key."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Memory(_Part):
    """An allocation or a module's variable. An `input` has a .before file, an `output` an .after, an `inout` both."""

    name: Annotated[str, StringConstraints(pattern=r"^(memory|variable)_\d+$")]
    address: Count  # In the program.
    size: Annotated[int, Field(ge=1, lt=2**63)]
    kind: Literal["input", "output", "inout"]
    symbol: Symbol | Literal[""] = ""  # A variable's.
    type: Literal["uint8_t", "double", "float", "half", "bfloat16"] = "uint8_t"  # A float, where it is not exact.
    rtol: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    atol: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    compared: bool = True  # False for an `inout` that may end in any state.

    @property
    def before(self) -> str:
        return f"{self.name}.before"

    @property
    def after(self) -> str:
        return f"{self.name}.after"

    @property
    def files(self) -> list[str]:
        return {"input": [self.before], "output": [self.after], "inout": [self.before, self.after]}[self.kind]


class Source(_Part):
    """A file that the line information names."""

    path: str
    name: Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]{1,4096}$")]
    text: str


class _Launch(_Part):
    symbol: Symbol
    grid: Extents = Field(min_length=3, max_length=3)
    block: Extents = Field(min_length=3, max_length=3)
    shared_bytes: Count
    cooperative: bool
    cluster: Extents = Field(max_length=3)


class LaterLaunch(_Launch):
    """It follows the capture's first, as part of one call."""

    first_parameter: Count  # Among the capture's.


class Capture(_Launch):
    """The whole of capture.json."""

    format: Literal[1] = 1
    launch: Count  # Which of the kernel's it was, from 1.
    capability: Annotated[int, Field(ge=10, lt=10000)]
    carveout: Annotated[int, Field(ge=0, le=100)] | None
    parameters: tuple[Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{2})+$")], ...]
    memory: tuple[Memory, ...]
    sources: tuple[Source, ...]
    has_ptx: bool
    later: tuple[LaterLaunch, ...] = ()
    checksums: dict[str, str] = {}  # Of each other file.
    checksum: str = ""  # Of all the above.

    def updated(self, memory: Mapping[str, Mapping[str, Any]]) -> "Capture":
        """With new values for fields of its memory, by name."""
        return self.model_copy(update={"memory": tuple(m.model_copy(update=memory.get(m.name)) for m in self.memory)})

    def launches(self) -> list[tuple[_Launch, list[str]]]:
        """Each with the names of its parameters."""
        starts = [0, *(one.first_parameter for one in self.later), len(self.parameters)]
        names = list(map(parameter_name, range(len(self.parameters))))
        return [(one, names[a:b]) for one, (a, b) in zip((self, *self.later), pairwise(starts), strict=True)]

    @property
    def allocations(self) -> list[Memory]:
        """What pointers may point into. A pointer's target is a place in this list."""
        return [one for one in self.memory if not one.symbol]

    @property
    def files(self) -> list[str]:
        return [CUBIN, *[PTX] * self.has_ptx, POINTERS, *(name for one in self.memory for name in one.files)]

    @property
    def contents_digest(self) -> str:
        return digest(self.model_dump(exclude={"checksum"}, exclude_defaults=True))


def parameter_name(index: int) -> str:
    return f"parameter_{index}"


def contents(path: Path) -> Bytes:
    """It is read only as it is used."""
    return np.memmap(path, np.uint8, "r").view(np.ndarray) if path.stat().st_size else np.empty(0, np.uint8)


def checksum_of(path: Path) -> str:
    data = contents(path)
    parts = (data[start : start + _CHECKSUM_BYTES].data for start in range(0, data.size, _CHECKSUM_BYTES))
    with ThreadPoolExecutor(usable_cores()) as threads:
        return digest([data.size, *threads.map(zlib.crc32, parts)])


def seal(folder: Path, capture: Capture) -> Capture:
    """Writes the manifest, and removes the files that it does not name."""
    for path in folder.iterdir():
        if path.name not in capture.files:
            path.unlink()
    capture = capture.model_copy(update={"checksums": {name: checksum_of(folder / name) for name in capture.files}})
    capture = capture.model_copy(update={"checksum": capture.contents_digest})
    (folder / MANIFEST).write_text(capture.model_dump_json(indent=1))
    return capture


def damaged(folder: Path, cause: str) -> BadInput:
    return BadInput(f"The capture {folder} is damaged: {cause}. Copy it again, or capture the kernel anew.")


def read_capture(folder: Path) -> Capture:
    try:
        capture = Capture.model_validate_json((folder / MANIFEST).read_bytes())
    except FileNotFoundError as error:
        raise damaged(folder, f"{MANIFEST} is missing") from error
    except ValidationError as error:
        if newer := next((one["input"] for one in error.errors() if one["loc"] == ("format",)), None):
            cause = f"is in format {shorten(repr(newer))}, and this release reads format {FORMAT}"
            raise BadInput(f"The capture {folder} {cause}. Upgrade the tuner.") from error
        first = error.errors()[0]  # Its input may be the user's data.
        place = shorten(".".join(map(str, first["loc"])))
        raise damaged(
            folder, f"{MANIFEST} has a bad {place}" if place else f"{MANIFEST} is cut short or no JSON"
        ) from None
    if capture.checksum != capture.contents_digest:
        raise damaged(folder, f"{MANIFEST} has changed")
    return capture


def check_files(folder: Path, capture: Capture) -> None:
    for name in capture.files:
        if not (folder / name).is_file():
            raise damaged(folder, f"{name} is missing")
        if checksum_of(folder / name) != capture.checksums.get(name):
            raise damaged(folder, f"{name} has changed or is cut short")
