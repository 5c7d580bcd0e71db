"""Accesses as the GPU runs them. ptxas merges, narrows, drops and rewrites those of the PTX."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuner.compile.disassembly import ATOMIC, COPY, LOAD, access_of, spaces_of, width_of
from tuner.compile.instrument.accesses import Access, Rule, accesses_of
from tuner.compile.instrument.ptx_statements import Instruction, PtxFunction
from tuner.compile.instrument.unseen import Unseen, touches_memory, unseen

_VOTES = ("VOTE", "VOTEU")

Opcodes = Mapping[int, Sequence[str]]  # By line of PTX.


def assembled_accesses(body: PtxFunction, opcodes: Opcodes) -> list[Access]:
    """An access whose fate the machine code does not make plain is left as the PTX has it, and is not `exact`."""
    accesses = [access for one in body.instructions if touches_memory(one) for access in accesses_of(one)]
    on_line = defaultdict[tuple[int, str], set[int]](set)  # The offsets of the instructions of a kind.
    for access in accesses:
        for line in access.instruction.lines:
            on_line[line, access.kind].add(access.instruction.start)
    found, by_block = list[Access](), defaultdict[tuple[int, str, str], list[tuple[Access, list[int]]]](list)
    for access in accesses:
        made, fixed = _made_of(access.instruction, opcodes), access.kind == COPY or access.rule is Rule.MATRIX
        widths = [access.width if fixed else width_of(one) for one in made if access_of(one) == access.kind]
        crowd = len({start for line in access.instruction.lines for start in on_line[line, access.kind]})
        if access.kind == ATOMIC:
            found.append(_atomic(access, made))
        elif crowd > 1:  # One line of inline PTX, whose instructions cannot be told apart.
            found.append(replace(access, exact=len(widths) % crowd == 0 and access.width in widths))
        else:
            by_block[access.instruction.block, access.space, access.kind].append((access, widths))
    first_at = {one.address: one.instruction.start for one in reversed(accesses)}
    for neighbours in by_block.values():
        found += _loads_or_stores(neighbours, {a for a, _ in neighbours if first_at[a.address] < a.instruction.start})
    return found


def unseen_accesses(body: PtxFunction, opcodes: Opcodes) -> list[Unseen]:
    """All the instructions that touch memory, in the PTX or in the machine code, and are not counted."""
    in_ptx = [one for one in body.instructions if touches_memory(one)]
    found = [unseen(one) for one in in_ptx if not accesses_of(one)]
    explained = {line for one in in_ptx for line in one.lines}
    for instruction in body.instructions:
        if explained.isdisjoint(instruction.lines) and "local" not in instruction.words:
            made = sorted({one.partition(".")[0] for one in _made_of(instruction, opcodes) if access_of(one)})
            found += [Unseen(instruction, opcode, spaces_of(opcode)) for opcode in made]
    return found


def _made_of(instruction: Instruction, opcodes: Opcodes) -> list[str]:
    return [opcode for line in instruction.lines for opcode in opcodes.get(line, ())]


def _atomic(access: Access, made: Sequence[str]) -> Access:
    atomics = [one for one in made if access_of(one) == ATOMIC]
    if not atomics or any(access_of(one) == LOAD or ".CAST" in one for one in made):
        return replace(access, exact=False)  # A loop of compare-and-swap, which runs as often as other warps make it.
    if all(".POPC.INC" in one for one in atomics):  # Lanes that add 1 to one word do so together.
        return replace(access, rule=Rule.STORE)
    return replace(access, one_lane=any(one.partition(".")[0] in _VOTES for one in made))


def _loads_or_stores(neighbours: Sequence[tuple[Access, list[int]]], repeats: set[Access]) -> list[Access]:
    """Those of one basic block, each with the widths of its machine instructions. One merged or repeated has none."""
    gone = [access for access, widths in neighbours if not widths]
    widened = sum(min(widths) > access.width for access, widths in neighbours if widths)
    merged = widened <= len(gone)  # Or else ptxas has merged the turns of a loop that it unrolled.
    # Where none is left, ptxas may have made one copy of the code serve several branches.
    found = [replace(one, exact=False) for one in gone if one not in repeats] if len(gone) == len(neighbours) else []
    for access, widths in neighbours:
        if len(set(widths)) > 1:
            found.append(replace(access, exact=False))
        elif widths and widths[0] > access.width:
            found.append(replace(access, width=widths[0]) if merged else replace(access, exact=False))
        elif widths:  # Several narrower ones are either its parts or copies of one part.
            found.append(replace(access, width=widths[0], exact=widths[0] == access.width or len(widths) == 1))
    return found
