"""The PTX and the sources that a cubin was made from."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from tuner.compile.cubin import Cubin
from tuner.compile.disassembly import calls_by_offset
from tuner.compile.instrument.ptx_statements import defines_kernel
from tuner.compile.ptx import is_made_from, target_of
from tuner.doors.program.fatbins import Read, ptx_at
from tuner.errors import TunerError
from tuner.profile.nsight.report_lines import is_library, short_names

_LARGEST_SOURCE = 16 << 20


def ptx_of(symbol: str, cubin: Path, read: Read, address: int | None, kept: Path | None) -> str | None:
    """The PTX that the cubin was made from, and never that for another architecture.

    `address` is what the program gave the driver to load, `read` reads its memory, and `kept` has the PTX that its
    build made. A cubin with line information has its PTX less the lines, which proves a candidate or stands in for it.
    """
    tables = Cubin.at(cubin)
    target = tables.target
    loaded = ptx_at(read, address, target.virtual) if address else []
    if embedded := tables.embedded_ptx():
        candidates = (ptx for texts in (loaded, _texts_in(kept, symbol)) for ptx in texts)
        found = next((ptx for ptx in candidates if is_made_from(tables, ptx)), embedded)
        return found if defines_kernel(found, symbol) else None

    def fits(ptx: str) -> bool:
        capability, suffix = target_of(ptx)
        return (capability, suffix == "a") == (target.virtual, target.is_specific) and defines_kernel(ptx, symbol)

    # Two files may each have a kernel of this name, and nothing then tells which is the cubin's.
    fitting = set(filter(fits, loaded)) or set(filter(fits, _texts_in(kept, symbol)))
    return fitting.pop() if len(fitting) == 1 else None


def _texts_in(kept: Path | None, symbol: str) -> Iterator[str]:
    for path in sorted(kept.rglob("*.ptx")) if kept else ():
        if symbol in (text := path.read_text(errors="replace")):
            yield text


def sources_of(
    cubin: Path, symbol: str, root: Path, note: Callable[[str], object] = str, built: float | None = None
) -> dict[str, tuple[str, str]]:
    """A short name and the text of each of the kernel's own sources, by its path in the line information.

    One that has changed since the build is left out, with a `note`. Some compilers record no time or size, so `built`
    may give a time by which the build had ended.
    """
    tables = Cubin.at(cubin)
    if not tables.has_lines:
        return {}
    try:
        last_lines = _last_lines(cubin.read_bytes(), symbol)
    except TunerError as error:
        note(f"The profile will have no source lines: {error}")
        return {}
    stamps = tables.source_stamps()
    names = _names([path for path in last_lines if _is_own(path, root)], root)
    sources = {}
    for path, name in names.items():
        try:
            status = (root / path).stat()
            if not (root / path).is_file() or status.st_size > _LARGEST_SOURCE:
                continue
            text = (root / path).read_text(encoding="utf-8", errors="replace")
        except OSError:
            continue
        time, size = stamps.get(path, (0, 0))
        is_newer = int(status.st_mtime) > (time or built or status.st_mtime)
        if is_newer or size not in (0, status.st_size) or last_lines[path] > text.count("\n") + 1:
            note(f"{name} has changed since the program was built, so its lines are left out. Build it again.")
        else:
            sources[path] = name, text
    return sources


def _last_lines(image: bytes, symbol: str) -> dict[str, int]:
    """The last line that the kernel has of each file."""
    last = defaultdict[str, int](int)
    for calls in calls_by_offset(image, symbol).get(symbol, {}).values():
        for path, line in calls:
            last[path] = max(last[path], line)
    return last


def _is_own(path: str, root: Path) -> bool:
    """The folders above the tree do not count, or all headers in /home/nvidia/project/include would be a library's."""
    real = Path(os.path.realpath(root / path))
    return not is_library(f"/{real.relative_to(root.resolve())}" if real.is_relative_to(root.resolve()) else path)


def _names(paths: list[str], root: Path) -> dict[str, str]:
    """Two files never share one."""
    real_root = root.resolve()
    real = {path: Path(os.path.realpath(root / path)) for path in paths}
    inside = {
        path: one.relative_to(real_root).as_posix() for path, one in real.items() if one.is_relative_to(real_root)
    }
    outside = short_names([path for path in paths if path not in inside])
    return inside | {path: str(real[path]) if name in inside.values() else name for path, name in outside.items()}
