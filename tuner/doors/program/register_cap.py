"""A cap on a kernel's registers as a knob. Its place is an attribute that the source does not have yet."""

from collections.abc import Mapping
from itertools import takewhile

from tuner.compile.cpp.tokens import tokenize
from tuner.doors.program.definitions import global_functions
from tuner.doors.program.kernel_reach import KernelReach
from tuner.model.program_source import KnobPlace, plain_text

REGISTER_CAP = "__maxnreg__"
NO_CAP = 255
# At each, an SM holds another number of warps: 48, 32, 20 and 16.
FOUND_CAP = f"{REGISTER_CAP}=40,64,96,128"


def cap_place(files: Mapping[str, str], function: str) -> KnobPlace | None:
    """None unless the kernel has one definition, with no cap and no launch bounds, which nvcc refuses beside one."""
    texts = {name: plain_text(text) for name, text in files.items() if function in text}
    reach = KernelReach(texts, function)
    defined = [(file, at) for file, text in texts.items() for name, at in global_functions(text) if name in reach.names]
    live = [(file, at) for file, at in defined if reach.is_kept(file, at) is not False]
    if len(live) != 1:
        return None
    ((file, at),) = live
    before = reversed([token for token in tokenize(texts[file]) if token.end <= at])
    head = {one.text: one for one in takewhile(lambda one: not (one.text in ";{}" or one.directive), before)}
    if "__global__" not in head or not head.keys().isdisjoint(("__launch_bounds__", REGISTER_CAP)):
        return None
    end = head["__global__"].end
    line = texts[file].count("\n", 0, end) + 1
    return KnobPlace(REGISTER_CAP, file, line, end, end, NO_CAP, f" {REGISTER_CAP}(", ")")
