"""Nsight Compute output that the user already has, and results from another machine or another tuner."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tuner.api import choose
from tuner.compile.arch import parse_arch
from tuner.doors.template.catalog import builtin_named, load_kernel
from tuner.errors import BadInput, unknown
from tuner.outputs.formats import REPORTS
from tuner.outputs.writer import Output, Writer
from tuner.profile.metrics import Counters
from tuner.profile.nsight import ncu
from tuner.profile.nsight.importing import imported_launches, is_report, report_text
from tuner.profile.nsight.printed_numbers import MARKS
from tuner.report.report import Report, choose_format
from tuner.select.ranking import store_champion
from tuner.store import recording
from tuner.store.database import Database
from tuner.store.foreign.reading import is_foreign
from tuner.store.importing import Stated, load_foreign, read_text, replacements
from tuner.store.merge import Merged, merge
from tuner.store.records import ImportedLaunch
from tuner.store.vetting import vetted
from tuner.workspace import PathLike, Workspace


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
    place = Workspace.at(workspace)
    format = choose_format(format, output)
    if not files:
        raise BadInput("Name a file to import.")
    if decimal is not None and decimal not in MARKS:
        raise unknown("decimal mark", decimal, MARKS)
    paths = [Path(file) for file in files]
    asked = ncu.metric_names(choose.as_list(metrics)) or None
    destination = _report_path(place, paths, format, output)
    stated = Stated(kernel, gpu, None if arch is None else parse_arch(arch).name, objective_higher_is_better)
    profiled = dict[str, list[ImportedLaunch]]()  # By the digest of their file.
    notes = list[str]()
    with ExitStack() as stack:
        sources = list[Database]()
        for path in paths:
            text = report_text(path) if is_report(path) else read_text(path)
            try:
                if recording.is_recording(text):
                    sources.append(stack.enter_context(Database(None)))
                    recording.load(sources[-1], text, vetted)
                elif is_foreign(text):
                    sources.append(stack.enter_context(Database(None)))
                    notes += load_foreign(sources[-1], path, text, stated, _stored_name)
                else:
                    mark = "." if is_report(path) else MARKS.get(decimal or "")
                    profiled |= imported_launches(path, text, asked, mark, notes)
            except BadInput as error:
                raise BadInput(f"Cannot import {path}: {error}") from error
        launches = [launch for own in profiled.values() for launch in own]
        pages = [Output(destination, Report(imports=[launches]).render(format), REPORTS[format])] if launches else []
        writer = Writer(place, paths)
        writer.check(*pages)
        merged = _store(place, sources, profiled)
    profiles = tuple(Counters.of(launch.name, launch.metrics, launch.lines) for launch in launches)
    report = writer.write(*pages)[0] if pages else None
    notes += writer.notes
    notes += [note for one in merged for note in replacements(one)]
    return Imported(profiles, report, merged, tuple(dict.fromkeys(notes)))


def _report_path(workspace: Workspace, paths: list[Path], format: str, output: PathLike | None) -> Path:
    name = "import-" + re.sub(r"[^\w.-]", "_", paths[0].stem)[:50] if len(paths) == 1 else "import"
    destination = workspace.output(output, workspace.report(name, format))
    if any(destination.resolve() == path.resolve() for path in paths):
        raise BadInput(f"{destination} is a file to import. Give -o another name.")
    return destination


def _stored_name(name: str, knobs: list[str]) -> str:
    """Results with the name and the knobs of a built-in kernel are that kernel's."""
    builtin = builtin_named(name)
    return builtin if builtin and load_kernel(builtin).knows(knobs) else name


def _store(
    workspace: Workspace, sources: list[Database], profiled: dict[str, list[ImportedLaunch]]
) -> tuple[Merged, ...]:
    with Database(workspace.database, write=True) as database, database.transaction():
        merged = tuple(merge(database, sources))
        for kernel in {one.kernel for one in merged}:
            for setup in database.setups(kernel):
                store_champion(database, setup)
        for digest, launches in profiled.items():
            database.add_import(digest, launches)
    return merged
