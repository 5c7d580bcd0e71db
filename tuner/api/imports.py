"""Nsight Compute output that the user already has, and results from another machine or another tuner."""

import gzip
import hashlib
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tuner.api import choose
from tuner.api.report import Contents, choose_format
from tuner.compile.arch import parse_arch
from tuner.doors.template.catalog import builtin_named, load_kernel
from tuner.errors import BadInput, shorten, unknown
from tuner.outputs.formats import REPORTS
from tuner.outputs.writer import Output, Writer
from tuner.profile.metrics import Counters
from tuner.profile.nsight import ncu
from tuner.profile.nsight.failure import NsightError
from tuner.profile.nsight.pages import read_launches
from tuner.profile.nsight.printed_numbers import MARKS
from tuner.profile.nsight.report_lines import MOST_LAUNCHES, imported_lines
from tuner.select.ranking import store_champion
from tuner.store import imported, recording
from tuner.store.database import Database
from tuner.store.foreign.entries import Foreign
from tuner.store.foreign.objectives import TIME_NAMES
from tuner.store.foreign.reading import is_foreign, read_foreign
from tuner.store.lines import SourceLine
from tuner.store.merge import Merged, merge
from tuner.store.records import ImportedLaunch
from tuner.store.vetting import vetted
from tuner.text import text_of
from tuner.workspace import PathLike, Workspace

MOST_BYTES = 256 * 2**20  # A file is parsed in memory, where it takes several times its size.
_MOST_ROW_NOTES = 5  # More would push the table off the screen.


@dataclass(frozen=True)
class Imported:
    """What the files brought: profiles, results, or both."""

    profiles: tuple[Counters, ...]
    report: Path | None  # Of the profiles.
    results: tuple[Merged, ...]
    notes: tuple[str, ...] = ()


def import_files(
    *files: PathLike,
    workspace: PathLike = ".",
    metrics: choose.Texts = (),
    decimal: str | None = None,
    kernel: str | None = None,
    gpu: str | None = None,
    arch: str | None = None,
    objective_higher_is_better: bool | None = None,
    format: str | None = None,
    output: PathLike | None = None,
) -> Imported:
    """Stores ncu's CSV or .ncu-rep files and reports on them, and merges results. One bad file stores nothing.

    `decimal` is "point" or "comma", for a file whose own numbers do not tell. `kernel`, `gpu` and `arch` name what
    another tuner's file is of, and `objective_higher_is_better` says which way its objective goes.
    """
    place, format = Workspace.at(workspace), choose_format(format, output)
    if not files:
        raise BadInput("Name a file to import.")
    if decimal is not None and decimal not in MARKS:
        raise unknown("decimal mark", decimal, MARKS)
    paths, asked = [Path(file) for file in files], ncu.metric_names(choose.as_list(metrics)) or None
    name = "import-" + re.sub(r"[^\w.-]", "_", paths[0].stem)[:50] if len(paths) == 1 else "import"
    destination = place.output(output, place.report(name, format))
    if any(destination.resolve() == path.resolve() for path in paths):
        raise BadInput(f"{destination} is a file to import. Give -o another name.")
    read, notes = dict[str, list[ImportedLaunch]](), list[str]()
    names = kernel, gpu, None if arch is None else parse_arch(arch).name
    with ExitStack() as stack:
        sources = []
        for path in paths:
            text, mark = _text_of(path, MARKS.get(decimal or ""))
            try:
                if recording.is_recording(text):
                    sources.append(stack.enter_context(Database(None)))
                    recording.load(sources[-1], text, vetted)
                elif is_foreign(text):
                    sources.append(stack.enter_context(Database(None)))
                    found = read_foreign(text)
                    if kernel and len({str(one.kernel) for one in found}) > 1:
                        raise BadInput("it has several kernels, so --kernel cannot name it.")
                    found = [one.with_direction(objective_higher_is_better) for one in found]
                    notes += [note for one in found for note in _load_foreign(sources[-1], path, one, *names)]
                else:
                    read |= _launches(path, text, asked, mark, notes)
            except BadInput as error:
                raise BadInput(f"Cannot import {path}: {error}") from error
        together = [launch for launches in read.values() for launch in launches]
        writer = Writer(place, paths)
        reports = (
            [Output(destination, Contents(imports=[together]).render(format), REPORTS[format])] if together else []
        )
        writer.check(*reports)
        with Database(place.database, write=True) as database, database.transaction():
            merged = tuple(merge(database, sources))
            for key, setup in database.setups().items():
                if (setup.kernel, setup.gpu, setup.problem) in {(one.kernel, one.gpu, one.problem) for one in merged}:
                    store_champion(database, key)
            for digest, launches in read.items():
                database.add_import(digest, launches)
    profiles = tuple(Counters.of(launch.name, launch.metrics, launch.lines) for launch in together)
    report = writer.write(*reports)[0] if reports else None
    notes += writer.notes
    notes += [note for one in merged for note in _changes(one)]
    return Imported(profiles, report, merged, tuple(dict.fromkeys(notes)))


def _load_foreign(
    database: Database, path: Path, foreign: Foreign, kernel: str | None, gpu: str | None, arch: str | None
) -> list[str]:
    """Returns what the user should know."""
    name = imported.kernel_name(kernel or str(foreign.kernel or path.name.partition(".")[0]))
    notes = [f"{path} ends in the middle of a trial, which is left out."] if foreign.torn else []
    builtin = builtin_named(name)
    if builtin and load_kernel(builtin).knows(foreign.knobs):
        name = builtin
    saved = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    with database.transaction():
        setup = imported.store(database, foreign, name, gpu, arch, path.name, saved)
    if not (gpu or foreign.gpu):
        notes.append(f"{path} names no GPU. To say which it is of, import it with --gpu NAME.")
    elif not setup.capability:
        notes.append(f"The architecture of {setup.gpu} is unknown. To say which it is, import {path} with --arch.")
    if foreign.untimed:
        notes.append(f"{path} gives no time for {foreign.untimed:,} trials, which count as failed.")
    for objective in foreign.objectives[:1]:
        if objective.lower() not in TIME_NAMES and not any(objective in entry.scores for entry in foreign.entries):
            notes.append(f"{path} gives no value of its objective {shorten(objective, 40)!r}, so it ranks by time.")
    return notes


def _changes(merged: Merged) -> Iterator[str]:
    where = f"of {merged.kernel} on {merged.gpu}"
    if merged.replaced:
        yield f"{merged.replaced:,} times {where} are replaced, since these were measured later."
    if merged.outdated:
        yield f"{merged.outdated:,} times {where} are not replaced: those that are here were measured later."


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


def _is_report(path: Path) -> bool:
    return path.suffix.lower() in (".ncu-rep", ".ncu-repz", ".nsight-cuprof-report") and path.is_file()


def _text_of(path: Path, decimal: str | None) -> tuple[str, str | None]:
    """And its decimal mark, where that is known."""
    if not _is_report(path):
        return text_of(path, _unpacked(path), MOST_BYTES), decimal
    if (program := ncu.find_ncu()) is None:
        raise BadInput(
            f"Reading {path} takes ncu. {ncu.INSTALL_REMEDY} Or, where it is installed, "
            "make a CSV: ncu --import REPORT --csv --page raw"
        )
    return ncu.raw_page(program, path), "."


def _launches(
    path: Path, text: str, asked: list[str] | None, decimal: str | None, notes: list[str]
) -> dict[str, list[ImportedLaunch]]:
    """Under a digest of the file. What the user should know goes to `notes`."""
    left_out = list[str]()
    launches = read_launches(text, asked, decimal, left_out)
    notes += [f"In {path}, {note}" for note in left_out[:_MOST_ROW_NOTES]]
    if left_out[_MOST_ROW_NOTES:]:
        notes.append(f"So are {len(left_out) - _MOST_ROW_NOTES:,} more lines.")
    if not any(launch.metrics for launch in launches):
        raise BadInput(
            "it has no launch that Nsight Compute measured. It should be the output of `ncu` or `ncu --csv`, "
            "a .ncu-rep, a Kernel Tuner cache, a T4, KTT or wisdom file, "
            "or the output of `tuner export --format results`."
        )
    if all(Counters.of("", launch.metrics).bank_conflicts is None for launch in launches):
        notes.append(f"{path} has no bank conflicts. To get them: ncu --csv --page raw --set full PROGRAM")
    file = path.name.encode(errors="replace").decode()
    digest = hashlib.sha256(f"{file}\n{text}".encode(errors="replace")).hexdigest()
    lines = dict(enumerate(_lines(path, len(launches), notes))) if _is_report(path) else {}
    imports = [ImportedLaunch(file, one.name, one.gpu, one.metrics, lines.get(n, ())) for n, one in enumerate(launches)]
    return {digest: imports}


def _lines(path: Path, launches: int, notes: list[str]) -> list[tuple[SourceLine, ...]]:
    """Of a .ncu-rep's first launches."""
    program, limit = ncu.require_ncu(), ("--launch-count", str(MOST_LAUNCHES))
    try:
        lines = imported_lines(path, lambda view: ncu.source_page(program, path, view, *limit))
    except NsightError:
        lines = []
    if not any(lines) or len(lines) != min(launches, MOST_LAUNCHES):
        notes.append(f"{path} has no figures by line. To get them: nvcc -lineinfo, ncu --set full --import-source yes")
        return []
    if launches > MOST_LAUNCHES:
        notes.append(f"Of {path}, only the first {MOST_LAUNCHES} launches are read by line.")
    return lines
