"""NVRTC: source in, cubin out. A driver older than NVRTC refuses its PTX, so that is only for a GPU newer than it."""

import ctypes
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from cuda.bindings import nvrtc

from tuner.compile.arch import CU12_REMEDY, capability_of
from tuner.compile.cu12 import cu12_files
from tuner.compile.disassembly import opcodes_by_line
from tuner.compile.headers import headers_stamp, outside_headers
from tuner.compile.instrument.inline_ptx import MAIN, instrumenter_stamp, with_counting
from tuner.compile.instrument.rewrite import instrumented
from tuner.compile.program import SOURCE_ROOT, Binary, CompileError, Function, Program, Site
from tuner.compile.ptx import used_part, waits_for_earlier_launch, waits_for_the_grid
from tuner.errors import TunerError
from tuner.model.flags import target_name
from tuner.model.plan import HOPPER

_FLAGS = ("-std=c++17", "-default-device", "--ptxas-options=-v")
_ALLOW_REGISTER = "-Dregister="  # C++17 dropped the keyword, which never changed the code. nvcc still takes it.
_MOST_LOG_LINES = 12  # About three errors, with their source lines. Later ones mostly follow from those.


def _call(function: Any, *arguments: object) -> Any:
    status, *values = function(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise TunerError(f"NVRTC failed in {function.__name__}: {status.name}.")
    return values[0] if len(values) == 1 else values


def _fetch(size_function: Any, function: Any, handle: object) -> bytes:
    buffer = bytearray(_call(size_function, handle))
    _call(function, handle, buffer)
    return bytes(buffer)


class _Built(NamedTuple):
    """All that one compile gives."""

    ptx: bytes
    cubin: bytes
    log: str
    symbols: list[str]  # Of the names that were asked for.


def _build(main: str, files: Mapping[str, str], names: Sequence[str], options: Sequence[str]) -> _Built:
    headers = {name.encode(): text.encode() for name, text in files.items()}
    source = headers.pop(main.encode())
    handle = _call(nvrtc.nvrtcCreateProgram, source, main.encode(), len(headers), list(headers.values()), list(headers))
    try:
        for name in names:
            _call(nvrtc.nvrtcAddNameExpression, handle, name.encode())
        (status,) = nvrtc.nvrtcCompileProgram(handle, len(options), [option.encode() for option in options])
        log = _fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, handle).decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(first_errors(log) or status.name)
        symbols = [_call(nvrtc.nvrtcGetLoweredName, handle, name.encode()).decode() for name in names]
        ptx = _fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, handle)
        return _Built(ptx, _fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, handle), log, symbols)
    finally:
        nvrtc.nvrtcDestroyProgram(handle)


class Nvrtc:
    """The Compiler for real GPUs."""

    def __init__(self) -> None:
        try:
            for library in cu12_files("cuda_nvrtc/lib/libnvrtc.so.12"):
                ctypes.CDLL(library)
            self._version = tuple(_call(nvrtc.nvrtcVersion))
        except (RuntimeError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise TunerError(f"NVRTC cannot be loaded ({cause}). Run: pip install 'cuda-toolkit[nvrtc]'") from error

    def identity(self) -> str:
        return " ".join(["NVRTC {}.{}".format(*self._version), *_FLAGS])

    def capabilities(self) -> list[int]:
        return list(_call(nvrtc.nvrtcGetSupportedArchs))

    def stamp(self, toolkit: bool) -> str:
        return f"{self._build_number} {headers_stamp(toolkit)} {instrumenter_stamp()}"

    @cached_property
    def _build_number(self) -> str:
        """Its patch level and build number, which only the comments that open its PTX give."""
        handle = _call(nvrtc.nvrtcCreateProgram, b"", b"empty.cu", 0, [], [])
        try:
            options = [b"--no-cache"] if self._version >= (12, 9) else []
            _call(nvrtc.nvrtcCompileProgram, handle, len(options), options)
            return _fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, handle).decode().partition(".version")[0]
        finally:
            nvrtc.nvrtcDestroyProgram(handle)

    def compile(self, program: Program) -> Binary:
        wanted, supported = capability_of(program.arch), self.capabilities()
        if (capability := max((known for known in supported if known <= wanted), default=None)) is None:
            raise TunerError(
                f"NVRTC {self._version[0]}.{self._version[1]} compiles for sm_{min(supported)} and later, but not for "
                f"{program.arch}. {CU12_REMEDY if wanted >= 50 else 'No release that this tool can use does.'}"
            )
        target = target_name(capability, program.arch_suffix if capability == wanted else "")
        stand_ins, folders = outside_headers(dict(program.files), dict(program.macros))
        files = {**dict(program.files), **stand_ins}
        if program.line_info:
            files |= {name: f"#line 1 {json.dumps(SOURCE_ROOT + name)}\n{files[name]}" for name in program.own_files}
        names = [*program.entries, *(f"&{name}" for name in program.variables)]
        options = [*self._options(program), f"-arch={target}", *(f"-I{folder}" for folder in folders)]
        built = _build(program.main, files, names, options)
        ptx, symbols = built.ptx.decode(errors="replace"), built.symbols
        _check_launches(program, ptx, symbols, capability)
        code = " ".join([self.identity(), *program.flags]) + used_part(ptx, symbols)
        functions = tuple(described(built.log, symbol) for symbol in symbols[: len(program.entries)])
        sites: tuple[Site, ...] = ()
        if program.instrumented:
            registers = {function.symbol: function.registers for function in functions}
            counting, sites = instrumented(ptx.rstrip("\0"), opcodes_by_line(built.cubin), registers, program.own_files)
            options = [*self._options(replace(program, macros=(), flags=(), line_info=False)), f"-arch={target}"]
            built, code = (
                _build(MAIN, with_counting(counting, sites[-1].row + 1 if sites else 0), [], options),
                counting,
            )
        same_generation = capability // 10 == wanted // 10  # A cubin also runs on later GPUs of its generation.
        image, digest = built.cubin if same_generation else built.ptx, hashlib.sha256(code.encode()).hexdigest()
        return Binary(image, functions, tuple(symbols[len(functions) :]), digest, sites)

    def _options(self, program: Program) -> list[str]:
        own_standard = any(flag.lstrip("-").startswith("std=") for flag in program.flags)
        options = [
            *_FLAGS[1 if own_standard else 0 :],
            _ALLOW_REGISTER,
            *program.flags,
            *(f"-D{name}={value}" for name, value in program.macros),
        ]
        if program.line_info:
            options.append("-lineinfo")
        if self._version >= (12, 9):  # Its own cache starts the driver, and a hit has no resource report.
            options.append("--no-cache")
            options.append("--frandom-seed=1")  # Or the names of internal symbols differ from process to process.
        return options


def _check_launches(program: Program, ptx: str, symbols: Sequence[str], capability: int) -> None:
    for index, entry in enumerate(program.entries):
        if index not in program.cooperative and waits_for_the_grid(ptx, symbols[index]):
            raise CompileError(
                f"{entry} synchronizes the whole grid, which needs a cooperative launch. Give its launch "
                "`cooperative = true`, and a grid of at most sm_count * resident_blocks."
            )
        if index in program.early and capability >= HOPPER and not waits_for_earlier_launch(ptx, symbols[index]):
            raise CompileError(
                f"{entry} has `starts_early`, but never waits for the launch before it. "
                "Call gpu::wait_for_earlier_launch() of overlap.cuh before it touches memory."
            )


def first_errors(log: str) -> str:
    lines = [line for line in log.strip("\0").splitlines() if line.strip() and not line.startswith("ptxas info")]
    first = next((index for index, line in enumerate(lines) if "error" in line), 0)
    return "\n".join(line[:300] for line in lines[first : first + _MOST_LOG_LINES])


def described(log: str, symbol: str) -> Function:
    """From ptxas's report on it."""
    report = log.partition(f"entry function '{symbol}'")[2].partition("Compiling entry function")[0]

    def number(pattern: str) -> int:
        match = re.search(pattern, report)
        return int(match[1]) if match else 0

    return Function(
        symbol, number(r"Used (\d+) registers"), number(r"(\d+) bytes smem"), number(r"(\d+) bytes spill stores")
    )
