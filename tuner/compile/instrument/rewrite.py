"""Putting a call of count.cu before each memory instruction, and at the start of each basic block."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from tuner.compile.disassembly import GLOBAL, SHARED, Calls, Place, innermost
from tuner.compile.instrument.accesses import GENERIC
from tuner.compile.instrument.arithmetic import operations
from tuner.compile.instrument.count_calls import REGISTERS, count_access, count_block, count_remote, count_run
from tuner.compile.instrument.ptx_statements import PtxFunction, bodies, only_newlines, without_comments
from tuner.compile.instrument.sass_accesses import Opcodes, assembled_accesses, unseen_accesses
from tuner.compile.instrument.unseen import CLUSTER
from tuner.compile.program import Site

_HEADER = re.compile(r"^[ \t]*\.(?:version|target|address_size)\b.*", re.MULTILINE)
_LINE_INFO = re.compile(r"^[ \t]*\.(?:loc|file)\s.*|^[ \t]*\.section\s+\.debug_\w+\s*\{[^}]*\}", re.MULTILINE)
_REGISTER_LIMITS = re.compile(r"\.(?:maxntid|minnctapersm|maxnreg)\s[\d\s,]*")
_MAY_WAIT = frozenset({"atom", "red", "volatile", "relaxed", "acquire", "release", "try_wait", "test_wait"})
_LEAST_REGISTERS = 32  # With so many, every SM still holds all the threads that it can.


def instrumented(
    ptx: str,
    opcodes: Opcodes,
    registers: Mapping[str, int],
    names: Mapping[str, str],
    places: Mapping[int, Calls] | None = None,
) -> tuple[str, tuple[Site, ...]]:
    """The PTX, with no header and no line information, and what each row of its counts is of.

    `registers` has what each kernel uses. The copy gets no more, so that as many of its blocks are resident.
    Lines are those of the files whose paths are in `names`. For PTX with no .loc, `places` has them by line of PTX.
    The site of an unseen access has the instruction's name as its `access`.
    """
    ptx = without_comments(ptx)
    rewriter = _Rewriter(ptx, names)
    for body in bodies(ptx, registers):
        if places:
            body = _placed(body, places)
        if body.is_entry:
            rewriter.limit_registers(body, max(registers[body.name], _LEAST_REGISTERS))
        rewriter.drop_setmaxnreg(body)
        rewriter.count_blocks(body)
        rewriter.note_arithmetic(body, opcodes)
        rewriter.count_accesses(body, opcodes)
        rewriter.note_unseen(body, opcodes)
    return bare(rewriter.text()), tuple(sorted(rewriter.sites, key=lambda site: site.row))


class _Rewriter:
    """The edits to a module, and the sites of the rows that they count in."""

    def __init__(self, ptx: str, names: Mapping[str, str]) -> None:
        self.sites = list[Site]()
        self._ptx = ptx
        self._names = names
        self._edits = defaultdict[tuple[int, int], str](str)  # By the span that each replaces.
        self._rows = 0
        self._block_rows = dict[int, int]()
        self._maps_other_blocks = bool(re.search(r"\bmapa\s*\.", ptx))

    def text(self) -> str:
        parts, done = [], 0
        for (start, stop), text in sorted(self._edits.items()):
            parts += [self._ptx[done:start], text]
            done = stop
        return "".join([*parts, self._ptx[done:]])

    def limit_registers(self, body: PtxFunction, registers: int) -> None:
        head = _REGISTER_LIMITS.sub("", self._ptx[body.head.start : body.head.stop])
        self._edits[body.head.start, body.head.stop] = f"{head}.maxnreg {registers}\n"

    def drop_setmaxnreg(self, body: PtxFunction) -> None:
        """A warp that asks for more registers waits until others free them, for ever if the copy has fewer to free.

        Without it, each warp keeps those that it was launched with, and spills if it needs more.
        """
        for instruction in body.instructions:
            if instruction.words[0] == "setmaxnreg":
                self._edits[instruction.start, instruction.stop] = ""

    def count_blocks(self, body: PtxFunction) -> None:
        self._edits[body.head.stop, body.head.stop + 1] = "{\n" + REGISTERS
        for start, weights in _blocks(body, self._names).items():
            row = self._block_rows[start] = self._new_row()
            self.sites += [Site(row, *place, instructions=count) for place, count in weights.items()]
            self._insert(start, count_block(row))

    def note_arithmetic(self, body: PtxFunction, opcodes: Opcodes) -> None:
        """It goes by the counts of the basic blocks, and so adds no code."""
        totals = Counter[tuple[int, str]]()
        on_line = Counter(line for one in body.instructions for line in one.lines)
        for one in (one for one in body.instructions if one.block in self._block_rows):
            made = [opcode for line in one.lines for opcode in opcodes.get(line, ())[:: on_line[line]]]
            for ceiling, count in operations(one, made):
                totals[self._block_rows[one.block], ceiling] += count
        self.sites += [Site(row, "", 0, ceiling=ceiling, operations=n) for (row, ceiling), n in totals.items()]

    def count_accesses(self, body: PtxFunction, opcodes: Opcodes) -> None:
        yields_from = _first_yielding_loop(body)
        for access in assembled_accesses(body, opcodes):
            start = access.instruction.start
            place = innermost(access.instruction.places, self._names)
            may_split = yields_from is not None and start > yields_from
            for space in (SHARED, GLOBAL) if access.space == GENERIC else (access.space,):
                row = self._new_row()
                self.sites.append(Site(row, *place, space, access.kind, access.is_exact_in(space), may_split=may_split))
                self._insert(start, count_access(access, space, row))
            if access.space == GENERIC and self._maps_other_blocks:
                row = self._new_row()
                self.sites.append(Site(row, *place, SHARED, f"{access.instruction.words[0]}.{CLUSTER}", exact=False))
                self._insert(start, count_remote(access, row))

    def note_unseen(self, body: PtxFunction, opcodes: Opcodes) -> None:
        """One with no predicate runs whenever its block does, so a run of wgmma gets no calls between them."""
        for unseen in unseen_accesses(body, opcodes):
            instruction = unseen.instruction
            if instruction.guard or instruction.block not in self._block_rows:
                row = self._new_row()
                self._insert(instruction.start, count_run(instruction, row))
            else:
                row = self._block_rows[instruction.block]
            place = innermost(instruction.places, self._names)
            self.sites += [Site(row, *place, space, unseen.name, exact=False) for space in unseen.spaces]

    def _new_row(self) -> int:
        self._rows += 1
        return self._rows - 1

    def _insert(self, offset: int, statements: str) -> None:
        self._edits[offset, offset] += f"{{\n{statements}}}\n"


def bare(ptx: str) -> str:
    """Every line keeps its number."""
    ptx = without_comments(ptx)
    for directive in (_HEADER, _LINE_INFO):
        ptx = directive.sub(lambda match: only_newlines(match[0]), ptx)
    return ptx


def _placed(body: PtxFunction, places: Mapping[int, Calls]) -> PtxFunction:
    """An instruction that left no machine code of its own goes with the next, into which ptxas has mostly folded it."""
    instructions = []
    calls: Calls = ()
    for one in reversed(body.instructions):
        calls = next((places[line] for line in one.lines if line in places), calls)
        instructions.append(replace(one, places=calls))
    return replace(body, instructions=tuple(reversed(instructions)))


def _first_yielding_loop(body: PtxFunction) -> int | None:
    """Its offset. ptxas has a loop yield that holds both a call and what could wait for another thread.

    Lanes that left that loop early then go on without the rest.
    """
    waits = [one.start for one in body.instructions if _MAY_WAIT.intersection(one.words)]
    loops = [(one.loops_from, one.start) for one in body.instructions if one.loops_from is not None]
    return min((start for start, end in loops if any(start < at < end for at in waits)), default=None)


def _blocks(body: PtxFunction, names: Mapping[str, str]) -> dict[int, Counter[Place]]:
    """How many instructions each basic block has of each line. A block that only jumps on does no work."""
    blocks = defaultdict[int, Counter[Place]](Counter)
    for instruction in body.instructions:
        if instruction.words[0] not in ("bra", "ret", "exit"):
            blocks[instruction.block][innermost(instruction.places, names)] += 1
    return blocks
