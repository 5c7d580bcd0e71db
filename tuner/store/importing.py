"""Reading a file of results, ours or another tuner's, and what the user should know of it."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tuner.errors import BadInput, shorten
from tuner.store import imported
from tuner.store.database import Database
from tuner.store.foreign.entries import Foreign
from tuner.store.foreign.objectives import TIME_NAMES
from tuner.store.foreign.reading import read_foreign
from tuner.store.merge import Merged
from tuner.store.records import Setup
from tuner.text import text_of

MOST_BYTES = 256 * 2**20  # A file is parsed in memory, where it takes several times its size.


@dataclass(frozen=True)
class Stated:
    """What the user says of another tuner's file, in place of what the file says."""

    kernel: str | None = None
    gpu: str | None = None
    arch: str | None = None
    higher_is_better: bool | None = None  # Of its objective.


def read_text(path: Path) -> str:
    return text_of(path, _unpacked(path), MOST_BYTES)


def _unpacked(path: Path) -> bytes:
    """Gzipped or not."""
    try:
        with path.open("rb") as file:
            if file.peek(2)[:2] != b"\x1f\x8b":
                return file.read(MOST_BYTES + 1)
            with gzip.open(file) as packed:
                return packed.read(MOST_BYTES + 1)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise BadInput(f"Cannot read {path}: its compressed data is damaged or cut short.") from error
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from error


def load_foreign(
    database: Database, path: Path, text: str, stated: Stated, free_name: Callable[[str, list[str]], str]
) -> list[str]:
    """Returns what the user should know. `free_name` gives what a kernel of that name and those knobs is stored as."""
    found = read_foreign(text)
    if stated.kernel and len({str(one.kernel) for one in found}) > 1:
        raise BadInput("it has several kernels, so --kernel cannot name it.")
    saved = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    notes = list[str]()
    for foreign in found:
        own_name = imported.kernel_name(stated.kernel or str(foreign.kernel or path.name.partition(".")[0]))
        name = free_name(own_name, foreign.knobs)
        directed = foreign.with_direction(stated.higher_is_better)
        with database.transaction():
            setup = imported.store(database, directed, name, stated.gpu, stated.arch, path.name, saved)
        notes += _gaps(path, foreign, stated, setup)
    return notes


def _gaps(path: Path, foreign: Foreign, stated: Stated, setup: Setup) -> Iterator[str]:
    if foreign.torn:
        yield f"{path} ends in the middle of a trial, which is left out."
    if not (stated.gpu or foreign.gpu):
        yield f"{path} names no GPU. To say which it is of, import it with --gpu NAME."
    elif not setup.capability:
        yield f"The architecture of {setup.gpu} is unknown. To say which it is, import {path} with --arch."
    if foreign.untimed:
        yield f"{path} gives no time for {foreign.untimed:,} trials, which count as failed."
    for objective in foreign.objectives[:1]:
        if objective.lower() not in TIME_NAMES and not any(objective in entry.scores for entry in foreign.entries):
            yield f"{path} gives no value of its objective {shorten(objective, 40)!r}, so it ranks by time."


def replacements(merged: Merged) -> Iterator[str]:
    where = f"of {merged.kernel} on {merged.gpu}"
    if merged.replaced:
        yield f"{merged.replaced:,} times {where} are replaced, since these were measured later."
    if merged.outdated:
        yield f"{merged.outdated:,} times {where} are not replaced: those that are here were measured later."
