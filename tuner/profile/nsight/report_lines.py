"""The figures by line of a .ncu-rep: its source page, with inlined library code put under the line that calls it."""

import contextlib
import posixpath
import re
import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from tuner.compile.cubin import CUBIN_START
from tuner.compile.disassembly import Calls, Place, calls_by_offset, innermost
from tuner.errors import TunerError
from tuner.profile.nsight.source_page import Sass, lines_of, read_code, read_places, read_texts
from tuner.store.lines import SourceLine, numbered, with_text

MOST_LAUNCHES = 64  # Of an imported report. The page has a row for every instruction of each.
_LIBRARY = re.compile(
    r"^/usr/include/|/(cuda(-[\d.]+)?|nvidia|targets|Library|gcc|(site|dist)-packages)/(.*/)?include/"
    r"|-packages/triton/language/",
    re.IGNORECASE,
)
_CUBIN = re.compile(CUBIN_START, re.DOTALL)

SourcePage = Callable[[str], str]  # Takes what --print-source does.


def is_library(path: str) -> bool:
    """Whether it is a header of the toolkit, of the system or of an installed package."""
    return bool(_LIBRARY.search(path.replace("\\", "/")))


def own_lines(
    code: Sass, calls: Mapping[int, Calls], names: Mapping[str, str], sources: Mapping[str, str], launch: int
) -> list[SourceLine]:
    """Of a variant that was compiled from `sources`, which `names` has by their paths. `calls` are its function's."""
    lines = lines_of(code, lambda address: innermost(calls.get(address - code.instructions[0].address, ()), names))
    return with_text(lines, {name: numbered(sources.get(name, "")) for name in names.values()}, launch)


def imported_lines(report: Path, page: SourcePage) -> list[tuple[SourceLine, ...]]:
    """For each of its first launches. One with no line information has none."""
    if not (places := read_places(both := page("cuda,sass"))):
        return []
    launches = read_code(page("sass"))
    texts = read_texts(both) | read_texts(page("cuda"))  # The second has whole files, but leaves out some headers.
    known = _calls_in(report.read_bytes(), {code.symbol for code in launches})
    chains = [_chains(code, known.get(code.symbol, {}), places) for code in launches]
    files = {file for own in chains for calls in own.values() for file, _ in calls}
    names = short_names({file for file in files if not is_library(file)} or files)
    sources = {name: texts.get(file, {}) for file, name in names.items()}
    found = []
    for code, own in zip(launches, chains, strict=True):
        at = {address: innermost(calls, names) for address, calls in own.items()}
        lines = with_text(lines_of(code, at.__getitem__), sources)
        found.append(tuple(lines) if any(line.file for line in lines) else ())
    return found


def _chains(code: Sass, calls: Mapping[int, Calls], places: Mapping[tuple[str, int], Place]) -> dict[int, Calls]:
    """By address. The page's own lines serve where the cubin could not be read."""
    addresses = [instruction.address for instruction in code.instructions]
    return {
        address: calls.get(address - addresses[0]) or tuple(filter(None, [places.get((code.symbol, address))]))
        for address in addresses
    }


def short_names(files: Collection[str]) -> dict[str, str]:
    """Without the folders that all are in."""
    paths = {file: posixpath.normpath("/" + file.replace("\\", "/").lstrip("/")) for file in files}
    folder = posixpath.commonpath(list(map(posixpath.dirname, paths.values())) or ["/"])
    return {file: posixpath.relpath(path, folder) for file, path in paths.items()}


def _calls_in(report: bytes, symbols: Collection[str]) -> dict[str, dict[int, Calls]]:
    found = dict[str, dict[int, Calls]]()
    for cubin in _cubins(report):
        if b".debug_line" in cubin and any(symbol.encode() in cubin for symbol in symbols):
            with contextlib.suppress(TunerError):
                found = calls_by_offset(cubin) | found
    return found


def _cubins(report: bytes) -> Iterator[bytes]:
    """A report holds them as they are. Each ends with its table of sections or of segments."""
    for match in _CUBIN.finditer(report[:-64]):
        fields: Sequence[int] = struct.unpack_from("<2Q6x4H", report, match.start() + 32)
        segments_at, sections_at, segment_bytes, segments, section_bytes, sections = fields
        size = max(segments_at + segments * segment_bytes, sections_at + sections * section_bytes)
        yield report[match.start() : match.start() + size]
