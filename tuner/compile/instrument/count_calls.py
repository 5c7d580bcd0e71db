"""The PTX that calls count.cu. Lanes that an instruction leaves out make the call too, so the warp does not part."""

from collections.abc import Iterable

from tuner.compile.instrument.accesses import GENERIC, Access
from tuner.compile.instrument.ptx_statements import Instruction

REGISTERS = ".reg .b64 tuner_wide; .reg .b32 tuner_word; .reg .pred tuner_on, tuner_and;\n"


def count_block(row: int) -> str:
    return _call("lanes", row, 1)


def count_run(instruction: Instruction, row: int) -> str:
    """Only the lanes that run it."""
    return _lane_is_on(instruction, []) + _call("lanes", row, "tuner_word")


def count_access(access: Access, space: str, row: int) -> str:
    """What it costs in that space."""
    conditions = []
    if access.space == GENERIC:
        conditions.append(f"isspacep.{space} tuner_and, tuner_wide")
    if access.lanes < 32:
        conditions.append(f"mov.u32 tuner_word, %laneid; setp.lt.u32 tuner_and, tuner_word, {access.lanes}")
    if access.instruction.bits(access.condition.lstrip("!")) == 1:
        conditions.append(f"setp.eq.xor.u32 tuner_and, 0, 0, {access.condition}")
    elif access.condition:
        conditions.append(f"setp.ne.u32 tuner_and, {access.condition}, 0")
    call = _call(space, row, "tuner_word", access.width, int(access.rule), int(access.one_lane), address="tuner_wide")
    return _address(access) + _lane_is_on(access.instruction, conditions) + call


def count_remote(access: Access, row: int) -> str:
    """The lanes whose generic address is in the shared memory of another block of the cluster."""
    conditions = [
        "isspacep.shared::cluster tuner_and, tuner_wide",
        "isspacep.shared tuner_and, tuner_wide; not.pred tuner_and, tuner_and",
    ]
    return _address(access) + _lane_is_on(access.instruction, conditions) + _call("lanes", row, "tuner_word")


def _address(access: Access) -> str:
    """Sets tuner_wide."""
    base = access.address.base
    bits = access.instruction.bits(base)
    move = f"cvt.u64.u{bits}" if bits in (8, 16, 32) else "mov.u64"
    return f"{move} tuner_wide, {base};\nadd.s64 tuner_wide, tuner_wide, {access.address.offset};\n"


def _lane_is_on(instruction: Instruction, conditions: Iterable[str]) -> str:
    """Sets tuner_word to 1 if the instruction's predicate and all the conditions hold. Each sets tuner_and."""
    guard = instruction.guard
    statements = [f"setp.eq.and.u32 tuner_on, 0, 0, {guard};\n" if guard else "setp.eq.u32 tuner_on, 0, 0;\n"]
    statements += [f"{condition}; and.pred tuner_on, tuner_on, tuner_and;\n" for condition in conditions]
    return "".join(statements) + "selp.u32 tuner_word, 1, 0, tuner_on;\n"


def _call(function: str, *words: object, address: str = "") -> str:
    values = [(32, word) for word in words] + ([(64, address)] if address else [])
    names = [f"tuner_{index}" for index in range(len(values))]
    declared = "".join(f".param .b{bits} {name}; " for name, (bits, _) in zip(names, values, strict=True))
    stored = "".join(f"st.param.b{bits} [{name}], {value}; " for name, (bits, value) in zip(names, values, strict=True))
    return f"{declared}{stored}call tuner_count_{function}, ({', '.join(names)});\n"
