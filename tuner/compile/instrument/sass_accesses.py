"""Accesses as the GPU runs them. ptxas merges, narrows, drops and rewrites those of the PTX."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuner.compile.disassembly import ATOMIC, COPY, LOAD, access_of, width_of
from tuner.compile.instrument.accesses import Access, Rule, accesses_of
from tuner.compile.instrument.ptx_statements import Instruction, PtxFunction

_VOTES = ("VOTE", "VOTEU")

Opcodes = Mapping[int, Sequence[str]]  # By line of PTX.


def assembled_accesses(body: PtxFunction, opcodes: Opcodes) -> list[Access]:
    """An access whose fate the machine code does not make plain is left as the PTX has it, and is not `exact`."""
    accesses = [access for instruction in body.instructions for access in accesses_of(instruction)]
    on_line = Counter(line for _, line in {(a.instruction.start, (a.instruction.lines[0], a.kind)) for a in accesses})
    found, by_block = list[Access](), defaultdict[tuple[int, str, str], list[tuple[Access, list[int]]]](list)
    for access in accesses:
        made, fixed = _made_of(access.instruction, opcodes), access.kind == COPY or access.rule is Rule.MATRIX
        widths = [access.width if fixed else width_of(one) for one in made if access_of(one) == access.kind]
        crowd = on_line[access.instruction.lines[0], access.kind]
        if access.address is None:
            found.append(access)
        elif access.kind == ATOMIC:
            found.append(_atomic(access, made))
        elif crowd > 1:  # One line of inline PTX, whose instructions cannot be told apart.
            found.append(replace(access, exact=len(widths) % crowd == 0 and access.width in widths))
        else:
            by_block[access.instruction.block, access.space, access.kind].append((access, widths))
    first_at = {one.address: one.instruction.start for one in reversed(accesses)}
    for neighbours in by_block.values():
        found += _loads_or_stores(neighbours, {a for a, _ in neighbours if first_at[a.address] < a.instruction.start})
    return found + _unexplained(body, accesses, opcodes)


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


def _unexplained(body: PtxFunction, accesses: Sequence[Access], opcodes: Opcodes) -> list[Access]:
    """Where the machine code touches memory and the PTX does not, such as a barrier in shared memory."""
    explained = {line for access in accesses for line in access.instruction.lines}
    return [
        Access(instruction, "generic", kind, None, exact=False)
        for instruction in body.instructions
        if explained.isdisjoint(instruction.lines) and "local" not in instruction.words
        for kind in sorted(set(filter(None, map(access_of, _made_of(instruction, opcodes)))))
    ]
