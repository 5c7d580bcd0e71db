"""The arithmetic of a PTX instruction, by the ceiling that holds it. Where the count is unsure, it is too low."""

import math
import re
from collections.abc import Iterator, Sequence

from tuner.compile.instrument.ptx_statements import Instruction
from tuner.model.ceiling import UNKNOWN_WORK, Ceiling

_LANES = 32
# The opcodes of each pipe. Each takes the place of a multiply-add, where that is the pipe's measure.
_PIPES = {
    Ceiling.INTEGER: {"LOP3", "SHF", "PRMT", "IADD3", "LEA", "ISETP", "SEL", "IMNMX", "FMNMX", "FSETP", "FSEL"},
    Ceiling.FP32: {"FFMA", "FMUL", "FADD", "IMAD", "IDP"},
    Ceiling.FP64: {"DFMA", "DMUL", "DADD"},
}
_TENSOR_TYPES = {
    "f16": Ceiling.TENSOR_FP16,
    "bf16": Ceiling.TENSOR_BF16,
    "tf32": Ceiling.TENSOR_TF32,
    **dict.fromkeys(("e4m3", "e5m2"), Ceiling.TENSOR_FP8),
    **dict.fromkeys(("s8", "u8"), Ceiling.TENSOR_INT8),
}
_SHAPE = re.compile(r"m(\d+)n(\d+)k(\d+)")
_TYPE = re.compile(r"(?:bf|tf|[bfsu])\d+|u?e\dm\d")


def operations(instruction: Instruction, made: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Of one warp that runs it. `made` has the opcodes that ptxas made of it, which merges much of the PTX's logic.

    Those are too many where ptxas unrolled a loop, so an instruction counts once for each word of its result.
    """
    if instruction.words[0] == "mma" or instruction.words[:2] == ("wmma", "mma"):
        yield _matrix_product(instruction)
        return
    opcodes = [opcode.partition(".")[0] for opcode in made]
    words = 2 if {"b64", "s64", "u64"}.intersection(instruction.words) else 1
    for ceiling, own in _PIPES.items():
        if count := min(sum(opcode in own for opcode in opcodes), words):
            yield ceiling.value, count * _LANES * (1 if ceiling is Ceiling.INTEGER else 2)


def _matrix_product(instruction: Instruction) -> tuple[str, int]:
    """The ceilings are of dense products with sums of 32 bits, and others may be faster."""
    shape = next(filter(None, map(_SHAPE.fullmatch, instruction.words)), None)
    result, *operands = [word for word in instruction.words if _TYPE.fullmatch(word)] or [""]
    operand = operands[0] if operands[1:] else "f16"  # wmma does not name that type.
    is_plain = result in ("f32", "s32") and instruction.spaces.isdisjoint({"sp", "block_scale"})
    if not (shape and is_plain and operand in _TENSOR_TYPES):
        return UNKNOWN_WORK, 1
    return _TENSOR_TYPES[operand].value, 2 * math.prod(map(int, shape.groups()))
