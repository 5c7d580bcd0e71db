"""The Binary of a program's own machine code, which needs no compile, and its instrumented copy."""

import hashlib
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from tuner.compile.arch import capability_of
from tuner.compile.cubin import Cubin
from tuner.compile.disassembly import access_of, calls_by_ptx_line, opcodes_by_line, opcodes_of, spilled_bytes, width_of
from tuner.compile.instrument.inline_ptx import MAIN, holding
from tuner.compile.instrument.ptx_statements import without_other_kernels
from tuner.compile.instrument.rewrite import bare, instrumented
from tuner.compile.instrument.sass_accesses import Opcodes
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import Binary, Function, Program, as_launched
from tuner.compile.ptx import is_made_from, target_of
from tuner.errors import BadInput, TunerError, os_errors_as
from tuner.model.machine_code import MachineCode

_FIRST_LINE = "// tuner: line 0"


def check_gpu(capability: int, is_specific: bool, arch: str) -> None:
    """A cubin runs on the later GPUs of its generation too, unless it is specific to its own, as sm_90a is."""
    own = capability_of(arch)
    if own != capability and (is_specific or own < capability or own // 10 != capability // 10):
        raise BadInput(
            f"The capture's code is for sm_{capability}{'a' * is_specific}, and cannot run on this GPU, which is "
            f"{arch}. Choose another GPU with --device, or capture the program on this one."
        )


def read_image(code: MachineCode) -> bytes:
    with os_errors_as(BadInput, f"Cannot read {code.cubin}"):
        return code.cubin.read_bytes()


def read_ptx(code: MachineCode) -> str:
    if code.ptx is None:
        raise TunerError("the program has no PTX for it. If its source is yours, --build gives PTX and source lines.")
    with os_errors_as(BadInput, f"Cannot read {code.ptx}"):
        return code.ptx.read_text(errors="replace")


def precompiled(program: Program, code: MachineCode, nvrtc: Nvrtc) -> Binary:
    image = read_image(code)
    cubin = Cubin(image, str(code.cubin))
    check_gpu(cubin.target.capability, cubin.target.is_specific, program.arch)
    functions = tuple(_function(cubin, image, symbol) for symbol in program.entries)
    binary = as_launched(Binary(image, functions, program.variables, code.digest), code)
    if not program.instrumented:
        return binary
    if len(functions) > 1:
        raise TunerError("counting takes one kernel of a program at a time. `tuner profile NAME --run CMD` does that.")
    return _counting_copy(program, (code.ptx is None and cubin.embedded_ptx()) or read_ptx(code), binary, nvrtc)


def _function(cubin: Cubin, image: bytes, symbol: str) -> Function:
    spills = 0
    if cubin.stack_frame(symbol):
        with suppress(TunerError):  # A kernel that nvdisasm cannot read can still be timed.
            spills = spilled_bytes(image, symbol)
    return Function(symbol, cubin.registers(symbol), cubin.static_shared(symbol), spills)


def _counting_copy(program: Program, whole: str, original: Binary, nvrtc: Nvrtc) -> Binary:
    """The cubin's PTX line table tells what ptxas made of each access. If it has none, the PTX is assembled again.

    That may be by another release of ptxas, so the counts are then exact only if it makes the same accesses.
    """
    (function,) = original.functions
    symbol = function.symbol
    program = replace(program, arch_suffix=target_of(whole)[1])
    ptx = without_other_kernels(whole, symbol)
    places = {}
    if is_made_from(Cubin(original.image), whole):
        opcodes: Opcodes = opcodes_by_line(original.image, symbol)
        is_alike = True
        if not re.search(r"\.loc\s", ptx):
            places = calls_by_ptx_line(original.image, symbol)
    else:
        opcodes, again = _assembled_again(program, ptx, symbol, nvrtc)
        is_alike = _accesses(again, symbol) == _accesses(original.image, symbol)
    text, sites = instrumented(ptx, opcodes, {symbol: function.registers}, program.line_names, places)
    if not is_alike:
        sites = tuple(replace(site, exact=False) if site.space else site for site in sites)
    image = nvrtc.with_counting(program, text, sites).cubin
    return replace(original, image=image, code=hashlib.sha256(text.encode()).hexdigest(), sites=sites)


def _assembled_again(program: Program, ptx: str, symbol: str, nvrtc: Nvrtc) -> tuple[Opcodes, bytes]:
    """The opcodes of each of its lines, and the cubin."""
    output = nvrtc.assemble(program, {MAIN: holding(f"{_FIRST_LINE}\n{bare(ptx)}")}, line_info=True)
    first = output.ptx.decode(errors="replace").partition(_FIRST_LINE)[0].count("\n") + 1
    return {line - first: own for line, own in opcodes_by_line(output.cubin, symbol).items()}, output.cubin


def _accesses(image: bytes, symbol: str) -> Counter[tuple[str, int]]:
    return Counter((one.partition(".")[0], width_of(one)) for one in opcodes_of(image, symbol) if access_of(one))
