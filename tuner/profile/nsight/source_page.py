"""ncu's source page as CSV: the counters of each machine instruction, and what they come to by line. Pure functions."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from tuner.compile.disassembly import OPCODE, Place, access_of, width_of
from tuner.store.lines import MIXED, SourceLine, by_line

# A column goes by its label if the report has a section that gives it one, and else by its metric.
_COLUMNS = {
    "wavefronts": ("L1 Wavefronts Shared", "memory_l1_wavefronts_shared"),
    "ideal_wavefronts": ("L1 Wavefronts Shared Ideal", "memory_l1_wavefronts_shared_ideal"),
    "sectors": ("L2 Theoretical Sectors Global", "memory_l2_theoretical_sectors_global"),
    "ideal_sectors": ("L2 Theoretical Sectors Global Ideal", "memory_l2_theoretical_sectors_global_ideal"),
    "stall_samples": ("Warp Stall Sampling (All Samples)", "group:smsp__pcsamp_warp_stall_reasons"),
    "instructions": ("Instructions Executed", "inst_executed"),
    "instruction_lanes": ("Predicated-On Thread Instructions Executed", "thread_inst_executed_true"),
}
_FIGURES = {column: figure for figure, columns in _COLUMNS.items() for column in columns}
_STALL = re.compile(r"(?:stall|smsp__pcsamp_warps_issue_stalled)_(\w+)(?<!_not_issued)")
_LONG_NAMES = {
    "dispatch": "dispatch_stall", "imc": "imc_miss", "lg": "lg_throttle", "long_sb": "long_scoreboard",
    "math": "math_pipe_throttle", "mio": "mio_throttle", "no_inst": "no_instruction",
    "no_instructions": "no_instruction", "short_sb": "short_scoreboard", "sleep": "sleeping", "tex": "tex_throttle",
}  # fmt: skip
_NO_STALLS = ("selected", "not_selected")  # Such a warp is ready to run.


@dataclass(frozen=True)
class SassInstruction:
    """One row of the page for SASS."""

    address: int
    opcode: str
    figures: Mapping[str, int]  # By the names that SourceLine has. Zeros are left out.
    stalls: Mapping[str, int]  # Samples by reason, if the report has the section SourceCounters.


@dataclass(frozen=True)
class Sass:
    """What one launch ran."""

    symbol: str
    instructions: list[SassInstruction]


def _rows(page: str) -> Iterator[list[str]]:
    """Each line alone, since ncu does not escape the quotes in source text."""
    return (next(csv.reader([line[:100_000]])) for line in page.replace("\r", "").split("\n") if line.startswith('"'))


def read_code(page: str) -> list[Sass]:
    """From `--print-source sass`."""
    launches, figures, stalls = list[Sass](), dict[int, str](), dict[int, str]()
    for row in _rows(page):
        if row[0] == "Kernel Name":
            launches.append(Sass(row[1], []))
        elif row[0] == "Address":
            figures = {index: _FIGURES[name] for index, name in enumerate(row) if name in _FIGURES}
            stalls = {
                index: _LONG_NAMES.get(match[1], match[1])
                for index, name in enumerate(row)
                if (match := _STALL.fullmatch(name)) and match[1] not in _NO_STALLS
            }
        elif launches and row[0].startswith("0x") and (match := re.search(OPCODE, row[1])):
            own, waits = _counts(row, figures), _counts(row, stalls)
            launches[-1].instructions.append(SassInstruction(int(row[0], 16), match["opcode"], own, waits))
    return launches


def _counts(row: list[str], names: Mapping[int, str]) -> dict[str, int]:
    return {name: int(row[index]) for index, name in names.items() if row[index].isdecimal() and row[index] != "0"}


def read_places(page: str) -> dict[tuple[str, int], Place]:
    """By symbol and address, from `--print-source cuda,sass`. Inlined code has its own line there, not its caller's."""
    places, file, symbol, line = {}, "", "", 0
    for row in _rows(page):
        if row[0] == "File Path":
            file = row[1]
        elif row[0] == "Function Name":
            symbol = row[1]
        elif row[0].isdecimal():
            line = int(row[0])
        elif row[2:] and row[2].startswith("0x"):
            places[symbol, int(row[2], 16)] = file, line
    return places


def read_texts(page: str) -> dict[str, dict[int, str]]:
    """Each file's lines, from `--print-source cuda`, or those that have code from `cuda,sass`."""
    texts, file = defaultdict[str, dict[int, str]](dict), ""
    for first, rest in re.findall(r'^"(File Name|File Path|\d+)","(.*?)"(?:,"-","-",.*|\r?)$', page, re.MULTILINE):
        if first.isdecimal():
            texts[file][int(first)] = rest
        else:
            file = rest
    return dict(texts)


def lines_of(code: Sass, place_of: Callable[[int], Place]) -> list[SourceLine]:
    """`place_of` takes an instruction's address."""
    parts, stalls = [], defaultdict[Place, Counter[str]](Counter)
    for instruction in code.instructions:
        if instruction.figures or instruction.stalls:
            place = place_of(instruction.address)
            parts.append(_part(place, instruction))
            stalls[place].update(instruction.stalls)
    unknown = {(part.file, part.line) for part in parts if part.wavefronts and not part.shared_requests}
    lines = []
    for line in by_line(parts):
        own, requests = stalls[line.file, line.line], 0 if (line.file, line.line) in unknown else line.shared_requests
        lines.append(replace(line, shared_requests=requests, stall=max(own, key=own.__getitem__, default="")))
    return lines


def _part(place: Place, instruction: SassInstruction) -> SourceLine:
    figures, access = instruction.figures, access_of(instruction.opcode) or MIXED
    ran, lanes = figures.get("instructions", 0), figures.get("instruction_lanes", 0)
    wavefronts, sectors = figures.get("wavefronts", 0), figures.get("sectors", 0)
    ideal_wavefronts, ideal_sectors = figures.get("ideal_wavefronts", wavefronts), figures.get("ideal_sectors", sectors)
    narrow = width_of(instruction.opcode) <= 4 and "SM" not in instruction.opcode.partition(".")[0]
    return SourceLine(
        *place,
        shared_access=access if wavefronts else "",
        # A warp with no active lane runs the instruction too, but makes no request.
        shared_requests=ideal_wavefronts if narrow and not ran else min(ran, ideal_wavefronts),
        wavefronts=wavefronts,
        ideal_wavefronts=ideal_wavefronts,
        global_access=access if sectors else "",
        global_requests=min(ran, ideal_sectors),
        sectors=sectors,
        ideal_sectors=ideal_sectors,
        request_lanes=lanes if wavefronts or sectors else 0,
        stall_samples=figures.get("stall_samples", 0),
        instructions=ran if lanes else 0,
        instruction_lanes=lanes,
    )
