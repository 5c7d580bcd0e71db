"""A tuned kernel over a file."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tuner.api import choose
from tuner.api.load import start_opening
from tuner.errors import BadInput, hiding_keys
from tuner.measure.listener import Listener
from tuner.model.arguments import Kind
from tuner.model.kernel import Kernel
from tuner.model.problem import parse_size
from tuner.outputs.writer import writer_for
from tuner.runtime.arguments import host_bytes
from tuner.runtime.chunks import Chunks, Pace, stream_of
from tuner.runtime.files import open_sink, open_source
from tuner.runtime.loading import load_variant
from tuner.runtime.pipeline import pump
from tuner.runtime.values import file_of, read_values, split_arguments
from tuner.runtime.whole_file import WholeCall
from tuner.select.query import VariantQuery
from tuner.store.database import Database
from tuner.store.records import Transfer
from tuner.workspace import PathLike, Workspace


@dataclass(frozen=True)
class Ran:
    """How much went through a kernel, and how fast."""

    bytes_in: int
    bytes_out: int
    seconds: float  # From the first read until the output is on the disk.
    variant: str
    chunk_bytes: int
    streams: int


@hiding_keys()
def run(
    kernel: PathLike,
    source: PathLike,
    destination: PathLike,
    arguments: Mapping[str, Any] | choose.Texts = (),
    *,
    variant: str = "best",
    workspace: PathLike = ".",
    device: int = 0,
    problem: choose.Problems = (),
    require: choose.Texts = (),
    constant_time: bool = False,
    allow_timing_leaks: bool = False,
    chunk: choose.Size = None,
    streams: int | None = None,
    verify: bool = False,
    force: bool = False,
    listener: Listener | None = None,
) -> Ran:
    """`arguments` has bytes and numbers by name, or is the texts of --arg. "-" is the standard input or output."""
    place = Workspace.at(workspace)
    loaded = choose.admitting(choose.template_to_run(kernel, place), require, constant_time, allow_timing_leaks)
    hears = listener or Listener()
    stream = stream_of(loaded)
    if stream.whole and streams is not None:
        raise BadInput(f"{loaded.name} takes its input in one call, so --streams has nothing to set.")
    given = arguments if isinstance(arguments, Mapping) else split_arguments(loaded, choose.as_list(arguments))
    values, dimensions = _sort_out(loaded, read_values(loaded, given), choose.one_problem(loaded, None, problem))
    for name, text in given.items():
        if isinstance(text, str) and text.startswith("@") and file_of(text).resolve() == Path(destination).resolve():
            raise BadInput(f"The output would replace the file that holds {name}. Name another.")
    if reason := writer_for(place, [loaded]).why_protected(Path(destination)):
        raise BadInput(f"{reason} Name another output.")
    asked = {"chunk_bytes": None if chunk is None else parse_size(str(chunk)), "streams": streams}
    changes = {name: value for name, value in asked.items() if value is not None}
    Pace(**changes)
    with open_source(os.fspath(source)) as reader, open_sink(os.fspath(destination), force, reader) as write:
        hears.step("Opening the GPU")
        query = VariantQuery(variant, loaded.problem(dimensions))
        tuned = load_variant(loaded, query, place, device, start_opening(device), hears.note, hears)
        pace = replace(_tuned_pace(loaded, place, tuned.gpu), **changes)
        chunks = None if stream.whole else Chunks(tuned.launcher, dimensions, pace.chunk_bytes)
        if chunks and reader.size:
            chunks.plan(reader.size % chunks.in_bytes or chunks.in_bytes)

        def report(done: int) -> None:
            hears.streamed(done, reader.size)

        hears.step(f"Running {loaded.name}")
        report(0)
        start = time.monotonic()
        if chunks:
            sizes = pump(chunks, values, pace.streams, verify, reader.read, write, report)
            pace = replace(pace, chunk_bytes=chunks.in_bytes)
        else:
            size, output = WholeCall(tuned.launcher, dimensions, values).run(reader, pace.chunk_bytes, verify, report)
            write(memoryview(output))
            sizes = size, len(output)
            pace = replace(pace, streams=1)
    return Ran(*sizes, time.monotonic() - start, tuned.variant, pace.chunk_bytes, pace.streams)


def _sort_out(
    kernel: Kernel, given: dict[str, Any], dimensions: dict[str, int]
) -> tuple[dict[str, Any], dict[str, int]]:
    """The values of the arguments, and every dimension but those that the inputs' lengths set."""
    stream = stream_of(kernel)
    cut = stream.dimension
    arrays = {one.name: host_bytes(one, given.get(one.name, b"")).tobytes() for one in stream.other_inputs}
    given = {name: value for name, value in given.items() if name not in arrays}
    of_arrays = {name for one in stream.other_inputs for name in one.count.names}
    sizes = {argument.name: argument.dimension for argument in kernel.of_kind(Kind.DIMENSION)}
    needed = kernel.given_on_host
    dimensions = dimensions | {sizes[name]: value for name, value in given.items() if name in sizes}
    if cut in dimensions or given.keys() - sizes.keys() - {argument.name for argument in needed}:
        names = [*(argument.name for argument in needed), *arrays, *(name for name in sizes if sizes[name] != cut)]
        raise BadInput(
            f"{kernel.name} takes only these: {', '.join(names) or 'none'}. Its {cut} follows from the input."
        )
    missing = [argument for argument in needed if argument.name not in given]
    forms = {a.name: "@FILE" if a.secret else "HEX" if a.kind.is_array else "N" for a in missing}
    forms |= {n: "N" for n, d in sizes.items() if d not in (cut, *dimensions, *of_arrays) and _scales(kernel, d)}
    if forms:
        raise BadInput(f"{kernel.name} needs {' '.join(f'--arg {name}={form}' for name, form in forms.items())}")
    from_lengths = {cut, *of_arrays} - dimensions.keys()
    others = {name: value for name, value in kernel.problem(dimensions).items if name not in from_lengths}
    return {argument.name: given[argument.name] for argument in needed} | arrays, others


def _scales(kernel: Kernel, name: str) -> bool:
    return next(dimension.scales for dimension in kernel.dimensions if dimension.name == name)


def _tuned_pace(kernel: Kernel, workspace: Workspace, gpu: str) -> Pace:
    """The fastest of the last `tune --transfer` here, of this kernel or else a relative. It is the machine's own."""
    with Database(workspace.database) as database:
        names = (kernel.name, *kernel.relatives)
        setups = [
            (names.index(s.kernel), key) for key, s in database.setups().items() if s.kernel in names and s.gpu == gpu
        ]
        for _, key in sorted(setups, key=lambda item: item[0]):
            if transfers := database.all(Transfer, key):
                best = min((one for one in transfers if one.run == transfers[-1].run), key=lambda one: one.time_ns)
                return Pace(best.chunk_bytes, best.streams)
    return Pace()
