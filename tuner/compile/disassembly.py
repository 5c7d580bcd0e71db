"""A cubin's machine code beside the lines that it came from, by nvdisasm."""

import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tuner.compile.cubin import Cubin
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
_LOCAL_ACCESS = re.compile(r"\b((?:STL|LDL)[\w.]*)\s(.*)")
_FIXED_SLOT = re.compile(r"\[R1(\+0x\w+)?\]")  # R1 is the stack pointer.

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


def code_of(cubin: bytes, *functions: int) -> str:
    """Of the functions with these indices in the symbol table."""
    return _listing(cubin, *_only(functions))


def opcodes_of(cubin: bytes, kernel: str) -> list[str]:
    return [opcode for _, _, opcode in _instructions(_listing_of(cubin, kernel))]


def spilled_bytes(cubin: bytes, kernel: str) -> int:
    """Of its stores. nvdisasm shows ptxas's marks on spills only with its analysis of dataflow."""
    return spills_in(_listing(cubin, *_only([Cubin(cubin).index_of(kernel)]), dataflow=True))


def spills_in(listing: str) -> int:
    """An older ptxas marks none. A stack that is read back, and only at fixed places, holds nothing else."""
    accesses = _LOCAL_ACCESS.findall(listing)
    spills = [opcode for opcode, operands in accesses if "SpillRefill" in operands]
    is_read_back = any(opcode.startswith("LDL") for opcode, _ in accesses)
    if not spills and is_read_back and all(_FIXED_SLOT.search(operands) for _, operands in accesses):
        spills = [opcode for opcode, _ in accesses]
    return sum(width_of(opcode) for opcode in spills if opcode.startswith("STL"))


def opcodes_by_line(cubin: bytes, kernel: str = "") -> dict[int, list[str]]:
    """By line of PTX, for that kernel or for all."""
    found = defaultdict[int, list[str]](list)
    for _, line, opcode in _instructions(_listing_of(cubin, kernel, "--print-line-info-ptx")):
        found[line].append(opcode)
    return dict(found)


def calls_by_ptx_line(cubin: bytes, kernel: str) -> dict[int, Calls]:
    """For the lines that became machine code."""
    calls = calls_by_offset(cubin, kernel)[kernel]
    instructions = _instructions(_listing_of(cubin, kernel, "--print-line-info-ptx"))
    return {line: calls[offset] for offset, line, _ in instructions}


def calls_by_offset(cubin: bytes, kernel: str = "") -> dict[str, dict[int, Calls]]:
    """By symbol, for that kernel or for all functions."""
    found, pending = defaultdict[str, dict[int, Calls]](dict), list[Place]()
    symbol, calls = "", Calls()
    for row in _ROW.finditer(_listing_of(cubin, kernel, "--print-line-info-inline")):
        if row["symbol"]:
            symbol, calls = row["symbol"], ()
        elif row["line"]:
            pending.append((row["file"], int(row["line"])))
        else:
            calls, pending = tuple(pending) or calls, []
            found[symbol][int(row["offset"], 16)] = calls
    return dict(found)


def _instructions(listing: str) -> Iterator[tuple[int, int, str]]:
    """Each one's offset, line and opcode."""
    line = 0
    for row in _ROW.finditer(listing):
        if row["line"]:
            line = int(row["line"])
        elif row["opcode"] and "@!PT" not in row[0]:  # Such a one never runs. ptxas pads fences with these loads.
            yield int(row["offset"], 16), line, row["opcode"]


def _only(functions: Iterable[int]) -> list[str]:
    return ["--cuda-function-index", ",".join(map(str, functions))]


def _listing_of(cubin: bytes, kernel: str, *options: str) -> str:
    return _listing(cubin, *options, *(_only([Cubin(cubin).index_of(kernel)]) if kernel else ()))


def _listing(cubin: bytes, *options: str, dataflow: bool = False) -> str:
    """Of several nvdisasm, only some may know its architecture and format."""
    failure = "nvdisasm was not found"
    with tempfile.TemporaryDirectory(prefix="tuner-") as folder:
        (path := Path(folder, "variant.cubin")).write_bytes(cubin)
        for program in toolkit_programs("nvdisasm", "TUNER_NVDISASM"):
            command = [program, "--print-code", *options, *([] if dataflow else ["--no-dataflow"]), str(path)]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
            if done.returncode == 0:
                return done.stdout
            failure = f"nvdisasm cannot read the kernel: {done.stderr.strip()[:200]}"
    raise TunerError(f"{failure}. {INSTALL_REMEDY}")
