"""What a capture must know of the cubin that the driver loaded."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tuner.compile.cubin import Cubin
from tuner.compile.disassembly import OPCODE, code_of
from tuner.errors import BadInput, os_errors_as

_CONSTANTS = ".nv.constant3"  # The other banks hold parameters, addresses and the optimizer's own numbers.
_GLOBALS = (".nv.global", ".nv.global.init")
_COMPILERS_OWN = re.compile(
    r"\$str|__unnamed_\d|__const_\$|__T\d+$|__cudart_"  # Strings, local arrays' initial values, and math tables.
    r"|__nv_static_.*cuda_device_runtime|cudartError|__CNPRT_"  # The device runtime's.
    r"|_ZN\d+_INTERNAL_\w*(4cuda3std|6thrust)"  # The empty function objects of the toolkit's headers.
)

_BY_CALL = {
    "launches kernels itself": re.compile(r"(__cudaCDP\d*|cuda)(LaunchDevice|GetParameterBuffer|GraphLaunch)"),
    "uses the device's heap": re.compile(r"(malloc|free|__nv_aligned_device_malloc\w*)$"),
}
_BY_INSTRUCTION = {
    "reads textures": re.compile(r"(TEXS?|TLDS?|TLD4S?|TXD|TXQ|TMML)\b"),
    "uses surfaces": re.compile(r"(SULD|SUST|SUATOM|SURED|SUQUERY)\b"),
    "reads the clock": re.compile(r".*\bSR_(CLOCK|GLOBALTIMER)"),
}
_INSTRUCTION = re.compile(rf"/\*[0-9a-f]+\*/\s+{OPCODE}(?P<operands>.*)")


@dataclass(frozen=True)
class ModuleVariable:
    """A __device__ or __constant__ variable."""

    symbol: str
    size: int
    is_constant: bool
    initial: bytes  # As the loader sets it.


def has_kernel(cubin: Path, symbol: str) -> bool:
    """False for a file that is no cubin."""
    try:
        return Cubin.at(cubin).has_kernel(symbol)
    except BadInput:
        return False


def registers_of(cubin: Path, symbol: str) -> int:
    return Cubin.at(cubin).registers(symbol)


def variables_of(cubin: Path) -> list[ModuleVariable]:
    """Not the compiler's own, nor those that hold addresses which the loader fills in, and so differ at each load."""
    tables = Cubin.at(cubin)
    relocations = {section: tables.relocations(section) for section in (_CONSTANTS, *_GLOBALS)}
    return [
        ModuleVariable(one.symbol, one.size, one.section == _CONSTANTS, tables.initial_value(one))
        for one in tables.variables()
        if one.section in relocations and one.size and not _COMPILERS_OWN.match(one.symbol)
        if not any(one.offset <= offset < one.offset + one.size for offset in relocations[one.section])
    ]


def code_digest(cubin: Path, symbols: Iterable[str]) -> str:
    """Of what those kernels run, and the constants that they start from. No name or path counts."""
    tables = Cubin.at(cubin)
    found = hashlib.sha256(tables.section(_CONSTANTS) + tables.section(_GLOBALS[1]))
    for symbol in symbols:
        found.update(repr((tables.registers(symbol), tables.static_shared(symbol))).encode())
        for function in tables.reached_from(symbol):
            found.update(tables.section(f".text.{function}") + tables.section(f".nv.constant2.{function}"))
    return found.hexdigest()


def code_size(cubin: Path, symbol: str) -> tuple[int, int, int]:
    """A kernel's bytes of instructions, its registers and its static shared memory."""
    tables = Cubin.at(cubin)
    return len(tables.section(f".text.{symbol}")), tables.registers(symbol), tables.static_shared(symbol)


def is_for_one_architecture(cubin: Path) -> bool:
    """As one for sm_90a is."""
    return Cubin.at(cubin).target.is_specific


def source_paths(cubin: Path) -> list[str]:
    """Those that its line information has."""
    return list(Cubin.at(cubin).source_stamps())


def cannot_replay(cubin: Path, symbol: str) -> str:
    """What the kernel does that a capture does not hold, as in "reads textures". Empty if nothing shows."""
    reached = Cubin.at(cubin).reached_from(symbol)
    for phrase, pattern in _BY_CALL.items():
        if any(map(pattern.match, reached)):
            return phrase
    with os_errors_as(BadInput, f"Cannot read {cubin}"):
        code = code_of(cubin.read_bytes(), *filter(None, reached.values()))
    instructions = {match["opcode"] + match["operands"] for match in _INSTRUCTION.finditer(code)}
    return next((phrase for phrase, pattern in _BY_INSTRUCTION.items() if any(map(pattern.match, instructions))), "")
