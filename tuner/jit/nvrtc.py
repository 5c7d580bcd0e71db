"""NVRTC: source in, cubin out. Never PTX, which a driver older than NVRTC would refuse."""

import re
from typing import Any

from cuda.bindings import nvrtc

from tuner.errors import TunerError
from tuner.jit.program import Binary, CompileError, Program

_FLAGS = ("-std=c++17", "-default-device", "--ptxas-options=-v")
_MOST_LOG_LINES = 12


def _call(function: Any, *arguments: object) -> Any:
    status, *values = function(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise TunerError(f"NVRTC failed in {function.__name__}: {status.name}.")
    return values[0] if len(values) == 1 else values


def _fetch(size_function: Any, function: Any, handle: object) -> bytes:
    buffer = bytearray(_call(size_function, handle))
    _call(function, handle, buffer)
    return bytes(buffer)


class Nvrtc:
    def __init__(self) -> None:
        try:
            self._version = tuple(_call(nvrtc.nvrtcVersion))
        except (RuntimeError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise TunerError(f"NVRTC cannot be loaded ({cause}). Run: pip install 'cuda-toolkit[nvrtc]'") from error

    def identity(self) -> str:
        return " ".join(["NVRTC {}.{}".format(*self._version), *_FLAGS])

    def compile(self, program: Program) -> Binary:
        if int(program.arch.removeprefix("sm_")) not in (supported := _call(nvrtc.nvrtcGetSupportedArchs)):
            raise TunerError(
                f"NVRTC {self._version[0]}.{self._version[1]} compiles for sm_{min(supported)} to sm_{max(supported)}, "
                f"but not for {program.arch}. Install an NVRTC that knows this GPU."
            )
        headers = {name.encode(): text.encode() for name, text in program.files}
        main = program.main.encode()
        source = headers.pop(main)
        handle = _call(nvrtc.nvrtcCreateProgram, source, main, len(headers), list(headers.values()), list(headers))
        try:
            _call(nvrtc.nvrtcAddNameExpression, handle, program.entry.encode())
            options = [option.encode() for option in self._options(program)]
            (status,) = nvrtc.nvrtcCompileProgram(handle, len(options), options)
            log = _fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, handle).decode(errors="replace")
            if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
                raise CompileError(first_errors(log) or status.name)
            symbol = _call(nvrtc.nvrtcGetLoweredName, handle, program.entry.encode()).decode()
            image = _fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, handle)
            return Binary(image, symbol, *resources(log, symbol))
        finally:
            nvrtc.nvrtcDestroyProgram(handle)

    def _options(self, program: Program) -> list[str]:
        options = [f"-arch={program.arch}", *_FLAGS, *(f"-D{name}={value}" for name, value in program.macros)]
        if program.line_info:
            options.append("-lineinfo")
        if self._version >= (12, 9):  # Its own cache starts the driver, and a hit has no resource report.
            options.append("--no-cache")
        return options


def first_errors(log: str) -> str:
    lines = [line for line in log.strip("\0").splitlines() if line.strip() and not line.startswith("ptxas info")]
    first = next((index for index, line in enumerate(lines) if "error" in line), 0)
    return "\n".join(line[:300] for line in lines[first : first + _MOST_LOG_LINES])


def resources(log: str, symbol: str) -> tuple[int, int, int]:
    """Registers, static shared bytes and spilled bytes, from ptxas's report on one entry function."""
    report = log.partition(f"entry function '{symbol}'")[2].partition("Compiling entry function")[0]

    def number(pattern: str) -> int:
        match = re.search(pattern, report)
        return int(match[1]) if match else 0

    return number(r"Used (\d+) registers"), number(r"(\d+) bytes smem"), number(r"(\d+) bytes spill stores")
