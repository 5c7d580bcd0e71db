"""Memory instructions whose cost cannot be counted, since no lane gives an address in the block's own memory."""

from dataclasses import dataclass

from tuner.compile.disassembly import GLOBAL, SHARED
from tuner.compile.instrument.ptx_statements import Instruction

TENSOR = "tensor"  # Blackwell's tensor memory.
CLUSTER = "shared::cluster"

# These take an address, and move none of the data there.
_NO_TRAFFIC = {"createpolicy", "fence", "txq", "suq"}
# The modifiers that tell one instruction from another, and are no option of it.
_NAME_WORDS = {"async", "bulk", "reduce", "prefetch", "tensor", "mbarrier", "load", "store", "ld", "st", "red"}
_NAME_WORDS |= {"ld_reduce", "mma", "mma_async", "cp", "alloc", "commit", "shift", "replace", "cp_fenceproxy"}
# Where an instruction goes, if its modifiers need not say.
_SPACES = {
    **dict.fromkeys(("mbarrier", "cp.async.mbarrier", "st.bulk", "clusterlaunchcontrol.async"), (SHARED,)),
    **dict.fromkeys(("ldmatrix", "stmatrix", "wgmma.mma_async", "tcgen05.alloc", "tcgen05.commit"), (SHARED,)),
    **dict.fromkeys(("tcgen05.mma", "tcgen05.cp"), (SHARED, TENSOR)),
    **dict.fromkeys(("tcgen05.ld", "tcgen05.st", "tcgen05.shift"), (TENSOR,)),
    **dict.fromkeys(("multimem.ld_reduce", "multimem.st", "multimem.red"), (GLOBAL,)),
    **dict.fromkeys(("tex", "tld4", "suld", "sust", "sured"), (GLOBAL,)),
    **dict.fromkeys(("prefetch", "prefetchu", "applypriority", "discard"), (GLOBAL,)),
}


@dataclass(frozen=True)
class Unseen:
    """An instruction of which counting only learns whether it ran."""

    instruction: Instruction
    name: str  # Its opcode, less the options.
    spaces: tuple[str, ...]  # All that it may touch.


def touches_memory(instruction: Instruction) -> bool:
    """Other than parameters, constants and local memory, which are no part of a profile's figures."""
    if instruction.words[:2] == ("wgmma", "mma_async"):  # Its operands in shared memory are descriptors.
        return True
    elsewhere = instruction.words[0] in ("ld", "st") and instruction.spaces & {"param", "local", "const"}
    return bool(instruction.addresses) and not elsewhere and instruction.words[0] not in _NO_TRAFFIC


def unseen(instruction: Instruction) -> Unseen:
    """Of any instruction, even one that is newer than this code."""
    first, *modifiers = instruction.words
    name = ".".join([first, *(word for word in modifiers if word in _NAME_WORDS)])
    stated = tuple(space for space in (SHARED, GLOBAL) if space in instruction.spaces)
    if name in ("ld", "st", "atom", "red") and CLUSTER in modifiers:
        name = f"{name}.{CLUSTER}"
    return Unseen(instruction, name, _SPACES.get(name) or stated or (SHARED, GLOBAL))
