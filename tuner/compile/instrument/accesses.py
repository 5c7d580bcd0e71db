"""What a PTX instruction asks of shared and global memory."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum

from tuner.compile.disassembly import ATOMIC, COPY, LOAD, STORE
from tuner.compile.instrument.ptx_statements import Address, Instruction

SHARED, GLOBAL, GENERIC = "shared", "global", "generic"

_KINDS = {"ld": LOAD, "ldu": LOAD, "st": STORE, "atom": ATOMIC, "red": ATOMIC}
_OTHER_SPACES = {"param", "local", "const"}
_TYPE = re.compile(r"(?:[bsuf]|bf|tf)(\d+)(?:x(\d))?")
_MATRIX_ROW_BYTES = 16
# The hardware or the assembler makes up these instructions' addresses, so no lane has one to give.
_UNCOUNTABLE = {"wmma", "wgmma", "cp", "multimem", "tcgen05"}
_TEXTURES = {"tex", "tld4", "suld", "sust", "sured"}


class Rule(IntEnum):
    """How the hardware serves a warp's lanes. rules.cuh has the same numbers."""

    LOAD = 0
    STORE = 1
    ATOMIC = 2
    MATRIX = 3


@dataclass(frozen=True)
class Access:
    """One address that each lane gives."""

    instruction: Instruction
    space: str
    kind: str
    address: Address | None  # None if its cost cannot be counted.
    width: int = 0  # Bytes a lane.
    rule: Rule = Rule.LOAD
    lanes: int = 32  # Only so many of the first lanes give an address.
    condition: str = ""  # An operand that turns a lane off: a predicate if true, a number if zero.
    one_lane: bool = False  # The assembler has one lane act for all.
    exact: bool = True

    def is_exact_in(self, space: str) -> bool:
        """Its wavefronts are only if their rule is one that has been seen to give the hardware's counts."""
        proven = self.rule in (Rule.LOAD, Rule.STORE) and self.kind != COPY
        return self.exact and (space == GLOBAL or proven)


def accesses_of(instruction: Instruction) -> list[Access]:
    words, addresses = instruction.words, instruction.addresses
    name, spaces = words[0], [word.partition("::")[0] for word in words]
    space = next((one for one in spaces if one in (SHARED, GLOBAL)), GENERIC)
    if name == "wgmma" and "mma_async" in words:
        return [Access(instruction, SHARED, LOAD, None, exact=False)]
    if not addresses or _OTHER_SPACES.intersection(spaces) or {"mbarrier", "prefetch"}.intersection(words):
        return []
    if name in _KINDS:
        kind = _KINDS[name]
        rule = {LOAD: Rule.LOAD, STORE: Rule.STORE, ATOMIC: Rule.ATOMIC}[kind]
        access = Access(instruction, space, kind, addresses[0], _width(words), rule)
        remote = "shared::cluster" in words or "async" in words or "bulk" in words
        return [replace(access, address=None, exact=False) if remote else access]
    if name in ("ldmatrix", "stmatrix"):
        rows = 8 * next(int(word[1:]) for word in words if re.fullmatch(r"x\d", word))
        kind = LOAD if name == "ldmatrix" else STORE
        return [Access(instruction, SHARED, kind, addresses[0], _MATRIX_ROW_BYTES, Rule.MATRIX, rows)]
    if words[:2] == ("cp", "async") and "bulk" not in words:
        return _copy(instruction)
    if name in _UNCOUNTABLE or name in _TEXTURES:
        kind = COPY if name == "cp" else STORE if {"store", "st", "sust"}.intersection(words) else LOAD
        return [Access(instruction, SHARED if name == "tcgen05" else space, kind, None, exact=False)]
    return []


def _width(words: tuple[str, ...]) -> int:
    vector = next((int(word[1:]) for word in words if re.fullmatch(r"v\d", word)), 1)
    element = next(filter(None, map(_TYPE.fullmatch, reversed(words))))
    return vector * int(element[1]) * int(element[2] or 1) // 8


def _copy(instruction: Instruction) -> list[Access]:
    """cp.async [to], [from], bytes, and perhaps how many of them to read, and perhaps a cache policy."""
    to, source = instruction.addresses
    size, *rest = (part.strip() for part in instruction.operands.rpartition("]")[2].split(",")[1:])
    conditions = rest[:-1] if "L2::cache_hint" in instruction.words else rest
    width = int(size, 0)
    return [
        Access(instruction, SHARED, COPY, to, width, Rule.STORE),
        Access(instruction, GLOBAL, COPY, source, width, condition="".join(conditions)),
    ]
