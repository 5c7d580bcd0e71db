"""A cubin's machine code beside the lines that it came from, by nvdisasm. The cubin has line information."""

import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from tuner.errors import TunerError
from tuner.locate import toolkit_programs

INSTALL_REMEDY = "Run: pip install nvidia-cuda-nvdisasm"
LOAD, STORE, ATOMIC, COPY = "load", "store", "atomic", "copy"
SHARED, GLOBAL = "shared", "global"

_ACCESSES = {
    **dict.fromkeys(("LDS", "LDG", "LD", "LDSM"), LOAD),
    **dict.fromkeys(("STS", "STG", "ST", "STSM"), STORE),
    **dict.fromkeys(("ATOMS", "ATOMG", "ATOM", "RED", "REDG"), ATOMIC),
    "LDGSTS": COPY,
}
_SPACES = {
    **dict.fromkeys(("LDS", "LDSM", "STS", "STSM", "ATOMS"), (SHARED,)),
    **dict.fromkeys(("LDG", "STG", "ATOMG", "REDG"), (GLOBAL,)),
}
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}
OPCODE = r"\{?\s*(?:@!?\w+\s+)?(?P<opcode>[A-Z][\w.]*)"
_ROW = re.compile(
    rf"""^\s*(?:\.section\s+\.text\.(?P<symbol>[^,\s]+)
    | //\#\#\ File\ "(?P<file>.*?)",\ line\ (?P<line>\d+)
    | /\*(?P<offset>[0-9a-f]+)\*/\s+{OPCODE})""",
    re.MULTILINE | re.VERBOSE,
)

Place = tuple[str, int]  # A file and a line of it.
Calls = tuple[Place, ...]  # An instruction's line, and then each call that it was inlined through.


def find_nvdisasm() -> str | None:
    return next(toolkit_programs("nvdisasm", "TUNER_NVDISASM"), None)


def access_of(opcode: str) -> str | None:
    """What it does to shared or global memory."""
    return _ACCESSES.get(opcode.partition(".")[0])


def spaces_of(opcode: str) -> tuple[str, ...]:
    """Those that an access may touch."""
    return _SPACES.get(opcode.partition(".")[0], (SHARED, GLOBAL))


def width_of(opcode: str) -> int:
    """The bytes that each lane moves."""
    return next((_WIDTHS[word] for word in opcode.split(".") if word in _WIDTHS), 4)


def innermost(calls: Iterable[Place], names: Mapping[str, str]) -> Place:
    """The first line in the kernel's own files, so that a library's code counts for the line that calls it.

    `names` has what each of those files is called, by its path.
    """
    return next(((names[file], line) for file, line in calls if file in names and line), ("", 0))


def opcodes_by_line(cubin: bytes) -> dict[int, list[str]]:
    """By line of PTX."""
    found, line = defaultdict[int, list[str]](list), 0
    for row in _ROW.finditer(_listing(cubin, "--print-line-info-ptx")):
        if row["line"]:
            line = int(row["line"])
        elif row["opcode"] and "@!PT" not in row[0]:  # Such a one never runs. ptxas pads fences with these loads.
            found[line].append(row["opcode"])
    return dict(found)


def calls_by_offset(cubin: bytes) -> dict[str, dict[int, Calls]]:
    """For each function's symbol."""
    found, pending = defaultdict[str, dict[int, Calls]](dict), list[Place]()
    symbol, calls = "", Calls()
    for row in _ROW.finditer(_listing(cubin, "--print-line-info-inline")):
        if row["symbol"]:
            symbol, calls = row["symbol"], ()
        elif row["line"]:
            pending.append((row["file"], int(row["line"])))
        else:
            calls, pending = tuple(pending) or calls, []
            found[symbol][int(row["offset"], 16)] = calls
    return dict(found)


def _listing(cubin: bytes, lines: str) -> str:
    """Of several nvdisasm, only some may know its architecture and format."""
    failure = "nvdisasm was not found"
    with tempfile.TemporaryDirectory(prefix="tuner-") as folder:
        (path := Path(folder, "variant.cubin")).write_bytes(cubin)
        for program in toolkit_programs("nvdisasm", "TUNER_NVDISASM"):
            command = [program, "--print-code", lines, "--no-dataflow", str(path)]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
            if done.returncode == 0:
                return done.stdout
            failure = f"nvdisasm cannot read the kernel: {done.stderr.strip()[:200]}"
    raise TunerError(f"{failure}. {INSTALL_REMEDY}")
