"""What a PTX instruction asks of shared and global memory."""

import re
from dataclasses import dataclass
from enum import IntEnum

from tuner.compile.disassembly import ATOMIC, COPY, GLOBAL, LOAD, SHARED, STORE
from tuner.compile.instrument.ptx_statements import Address, Instruction
from tuner.compile.instrument.unseen import CLUSTER

GENERIC = "generic"

_KINDS = {"ld": LOAD, "ldu": LOAD, "st": STORE, "atom": ATOMIC, "red": ATOMIC}
_TYPE = re.compile(r"(?:[bsuf]|bf|tf)(\d+)(?:x(\d))?")
_COPY_SIZE = re.compile(r"(4|8|16|0[xX]0*(?:4|8|10))U?")
_MATRIX_ROW_BYTES = 16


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
    address: Address
    width: int  # Bytes a lane.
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
    """Of an instruction that touches memory. Empty unless its cost can be counted."""
    words = instruction.words
    if {CLUSTER, "bulk", "mbarrier"}.intersection(words):
        return []
    if words[0] in _KINDS and "async" not in words:
        return _load_or_store(instruction)
    if words[0] in ("ldmatrix", "stmatrix") and "m8n8" in words:
        rows = 8 * next(int(word[1:]) for word in words if re.fullmatch(r"x\d", word))
        kind = LOAD if words[0] == "ldmatrix" else STORE
        return [Access(instruction, SHARED, kind, instruction.addresses[0], _MATRIX_ROW_BYTES, Rule.MATRIX, rows)]
    return _copy(instruction) if words[:2] == ("cp", "async") else []


def _load_or_store(instruction: Instruction) -> list[Access]:
    """Or an atomic."""
    words = instruction.words
    address = instruction.addresses[0]
    space = next((one for one in (SHARED, GLOBAL) if one in instruction.spaces), GENERIC)
    element = next(filter(None, map(_TYPE.fullmatch, reversed(words))), None)
    if element is None:
        return []
    if space == GENERIC and not instruction.bits(address.base):  # A variable's address does not tell its space.
        return []
    vector = next((int(word[1:]) for word in words if re.fullmatch(r"v\d", word)), 1)
    width = vector * int(element[1]) * int(element[2] or 1) // 8
    kind = _KINDS[words[0]]
    rule = {LOAD: Rule.LOAD, STORE: Rule.STORE, ATOMIC: Rule.ATOMIC}[kind]
    return [Access(instruction, space, kind, address, width, rule)]


def _copy(instruction: Instruction) -> list[Access]:
    """cp.async [to], [from], bytes, and perhaps how many of them to read, and perhaps a cache policy."""
    to, source = instruction.addresses
    size, *rest = "".join(instruction.operands.rpartition("]")[2].split()).split(",")[1:]
    literal = _COPY_SIZE.fullmatch(size)
    if not literal:
        return []
    conditions = rest[:-1] if "L2::cache_hint" in instruction.words else rest
    width = int(literal[1], 0)
    return [
        Access(instruction, SHARED, COPY, to, width, Rule.STORE),
        Access(instruction, GLOBAL, COPY, source, width, condition="".join(conditions)),
    ]
