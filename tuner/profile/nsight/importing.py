"""Nsight Compute output that the user already has, as launches to store."""

import hashlib
from pathlib import Path

from tuner.errors import BadInput
from tuner.profile.metrics import Counters
from tuner.profile.nsight import ncu
from tuner.profile.nsight.pages import read_launches
from tuner.profile.nsight.report_lines import MOST_LAUNCHES, imported_lines
from tuner.store.lines import SourceLine
from tuner.store.records import ImportedLaunch

_MOST_ROW_NOTES = 5  # More would push the table off the screen.


def is_report(path: Path) -> bool:
    return path.suffix.lower() in (".ncu-rep", ".ncu-repz", ".nsight-cuprof-report") and path.is_file()


def report_text(path: Path) -> str:
    """A .ncu-rep as CSV, with a point for its decimal mark."""
    if ncu.find_ncu() is None:
        raise BadInput(
            f"Reading {path} takes ncu. {ncu.INSTALL_REMEDY} Or, where it is installed, "
            "make a CSV: ncu --import REPORT --csv --page raw"
        )
    return ncu.raw_page(path)


def imported_launches(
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
    lines = dict(enumerate(_lines(path, len(launches), notes))) if is_report(path) else {}
    imports = [ImportedLaunch(file, one.name, one.gpu, one.metrics, lines.get(n, ())) for n, one in enumerate(launches)]
    return {digest: imports}


def _lines(path: Path, launches: int, notes: list[str]) -> list[tuple[SourceLine, ...]]:
    """Of a .ncu-rep's first launches."""
    try:
        lines = imported_lines(path, lambda view: ncu.source_page(path, view, "--launch-count", str(MOST_LAUNCHES)))
    except ncu.NsightError:
        lines = []
    if not any(lines) or len(lines) != min(launches, MOST_LAUNCHES):
        notes.append(f"{path} has no figures by line. To get them: nvcc -lineinfo, ncu --set full --import-source yes")
        return []
    if launches > MOST_LAUNCHES:
        notes.append(f"Of {path}, only the first {MOST_LAUNCHES} launches are read by line.")
    return lines
