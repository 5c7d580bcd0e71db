"""One kernel's source alone, as the program's own nvcc would compile it, with a macro at each knob's place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tuner.compile.cpp.device_part import device_part
from tuner.compile.cpp.sources import SourceCollector
from tuner.compile.headers import is_the_compilers, without_host_headers
from tuner.compile.nvcc import device_flags
from tuner.compile.program import Program
from tuner.doors.program.nvcc_hook import NvccCall
from tuner.errors import TunerError
from tuner.model.flags import parse_options
from tuner.model.kernel import PLACED_PREFIX
from tuner.model.program_source import ProgramSource
from tuner.model.space import Variant
from tuner.text import text_of

_MOST_BYTES = 2**26


def device_sources(
    calls: Sequence[NvccCall], source: ProgramSource, function: str, variables: Sequence[str], arch: str
) -> Iterator[Program]:
    """For each file that the build compiles with that function in it. They have no entry and no knobs' values yet."""
    macros = {place: f"{PLACED_PREFIX}{number}" for number, place in enumerate(source.places)}
    placed = source.with_texts(macros.items())
    for call in calls:
        try:
            options = parse_options(call.options)
            generated = {str(call.root / name): text_of(Path(name), data, _MOST_BYTES) for name, data in placed.items()}
            folders = [call.folder / one for one in options.folders]
            files = SourceCollector(call.folder, generated, folders, is_the_compilers).collect(call.source)
        except TunerError:  # The build has removed a file, or reads it in a way of its own.
            continue
        if any(function in text for text in files.values()) and not options.includes:
            main = next(iter(files))
            roots = [function, *variables, *options.macros.values()]
            first, files = without_host_headers(device_part(files, roots, macros.values()))
            files[main] = f"{first}#line 1\n{files[main]}"
            defined = tuple(options.macros.items())
            flags = tuple(device_flags(options.flags))
            program = Program(main, tuple(files.items()), defined, (), arch, True, tuple(variables), flags)
            yield replace(program, nvcc=call.nvcc)


def of_variant(program: Program, source: ProgramSource, variant: Variant, entry: str) -> Program:
    values = variant.values
    texts = (
        source.files[one.file][one.start : one.stop]
        if values[one.knob] == one.original
        else one.spelling(values[one.knob])
        for one in source.places
    )
    macros = ((f"{PLACED_PREFIX}{number}", " ".join(text.split())) for number, text in enumerate(texts))
    return replace(program, macros=(*program.macros, *macros), entries=(entry,))
