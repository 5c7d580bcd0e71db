"""Putting a call of count.cu before each memory instruction, and at the start of each basic block."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from tuner.compile.disassembly import Place, innermost
from tuner.compile.instrument.accesses import GENERIC, GLOBAL, SHARED, Access
from tuner.compile.instrument.ptx_statements import PtxFunction, bodies, without_comments
from tuner.compile.instrument.sass_accesses import Opcodes, assembled_accesses
from tuner.compile.program import SOURCE_ROOT, Site

_HEADER = re.compile(r"^\s*\.(?:version|target|address_size)\b.*", re.MULTILINE)
_LINE_INFO = re.compile(r"^\s*\.(?:loc|file)\s.*|^\s*\.section\s+\.debug_\w+\s*\{[^}]*\}", re.MULTILINE)
_REGISTER_LIMITS = re.compile(r"\.(?:maxntid|minnctapersm|maxnreg)\s[\d\s,]*")
_REGISTERS = ".reg .b64 tuner_wide; .reg .b32 tuner_word; .reg .pred tuner_on, tuner_and;\n"
_MAY_WAIT = frozenset({"atom", "red", "volatile", "relaxed", "acquire", "release"})
_LEAST_REGISTERS = 32  # With so many, every SM still holds all the threads that it can.


def instrumented(
    ptx: str, opcodes: Opcodes, registers: Mapping[str, int], own_files: Collection[str]
) -> tuple[str, tuple[Site, ...]]:
    """The PTX, with no header and no line information, and what each row of its counts is of.

    `registers` has what each kernel uses. The copy gets no more, so that as many of its blocks are resident.
    Lines are those of `own_files`.
    """
    ptx, sites = without_comments(ptx), list[Site]()
    names = {root + name: name for root in ("", SOURCE_ROOT) for name in own_files}
    edits = defaultdict[tuple[int, int], str](str)  # By the span that each replaces.
    for body in bodies(ptx, registers):
        if body.is_entry:
            head = _REGISTER_LIMITS.sub("", ptx[body.head.start : body.head.stop])
            edits[body.head.start, body.head.stop] = f"{head}.maxnreg {max(registers[body.name], _LEAST_REGISTERS)}\n"
        edits[body.head.stop, body.head.stop + 1] = "{\n" + _REGISTERS
        for start, weights in _blocks(body, names).items():
            row = _next_row(sites)
            sites += [Site(row, *place, instructions=count) for place, count in weights.items()]
            edits[start, start] += f"{{\n{_call('lanes', row, '1')}}}\n"
        yields_from = _first_yielding_loop(body)
        for access in assembled_accesses(body, opcodes):
            place, start = innermost(access.instruction.places, names), access.instruction.start
            for space in (SHARED, GLOBAL) if access.space == GENERIC and access.address else (access.space,):
                exact, may_split = access.is_exact_in(space), yields_from is not None and start > yields_from
                sites.append(Site(_next_row(sites), *place, space, access.kind, exact, may_split=may_split))
                edits[start, start] += "{\n" + "".join(_counting(access, space, sites[-1].row)) + "}\n"
    parts, done = [], 0
    for (start, stop), text in sorted(edits.items()):
        parts += [ptx[done:start], text]
        done = stop
    return bare("".join([*parts, ptx[done:]])), tuple(sites)


def bare(ptx: str) -> str:
    return _LINE_INFO.sub("", _HEADER.sub("", without_comments(ptx)))


def _next_row(sites: Sequence[Site]) -> int:
    return sites[-1].row + 1 if sites else 0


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


def _counting(access: Access, space: str, row: int) -> Iterator[str]:
    """Lanes that the instruction leaves out make the call too, so that the warp does not part."""
    guard = access.instruction.guard
    yield f"setp.eq.and.u32 tuner_on, 0, 0, {guard};\n" if guard else "setp.eq.u32 tuner_on, 0, 0;\n"
    if (address := access.address) is None:
        yield "selp.u32 tuner_word, 1, 0, tuner_on;\n" + _call("lanes", row, "tuner_word")
        return
    yield f"{'cvt.u64.u32' if access.instruction.bits(address.base) == 32 else 'mov.u64'} tuner_wide, {address.base};\n"
    yield f"add.s64 tuner_wide, tuner_wide, {address.offset};\n"
    conditions = []
    if access.space == GENERIC:
        conditions.append(f"isspacep.{space} tuner_and, tuner_wide")
    if access.lanes < 32:
        conditions.append(f"mov.u32 tuner_word, %laneid; setp.lt.u32 tuner_and, tuner_word, {access.lanes}")
    if access.condition:
        predicate = access.instruction.bits(access.condition) == 1
        conditions.append(
            f"not.pred tuner_and, {access.condition}" if predicate else f"setp.ne.u32 tuner_and, {access.condition}, 0"
        )
    for condition in conditions:
        yield f"{condition}; and.pred tuner_on, tuner_on, tuner_and;\n"
    yield "selp.u32 tuner_word, 1, 0, tuner_on;\n"
    rule, one_lane = int(access.rule), int(access.one_lane)
    yield _call(space, row, "tuner_word", access.width, rule, one_lane, address="tuner_wide")


def _call(function: str, *words: object, address: str = "") -> str:
    values = [(32, word) for word in words] + ([(64, address)] if address else [])
    names = [f"tuner_{index}" for index in range(len(values))]
    declared = "".join(f".param .b{bits} {name}; " for name, (bits, _) in zip(names, values, strict=True))
    stored = "".join(f"st.param.b{bits} [{name}], {value}; " for name, (bits, value) in zip(names, values, strict=True))
    return f"{declared}{stored}call tuner_count_{function}, ({', '.join(names)});\n"
