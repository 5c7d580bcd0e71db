"""NVRTC: source in, cubin out. A driver older than NVRTC refuses its PTX, so that is only for a GPU newer than it."""

import ctypes
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from cuda.bindings import nvrtc

from tuner.compile.arch import CU12_REMEDY, capability_of
from tuner.compile.cpp.device_part import device_part
from tuner.compile.cpp.host_code import is_program
from tuner.compile.cpp.sources import hidden_from_libraries
from tuner.compile.cpp.tokens import WORD
from tuner.compile.cu12 import cu12_files
from tuner.compile.disassembly import opcodes_by_line
from tuner.compile.headers import headers_stamp, outside_headers, without_host_headers
from tuner.compile.instrument.inline_ptx import MAIN, instrumenter_stamp, with_counting
from tuner.compile.instrument.rewrite import instrumented
from tuner.compile.output import Output, described, first_errors
from tuner.compile.program import SOURCE_ROOT, Binary, CompileError, Program, Site
from tuner.compile.ptx import used_part, waits_for_earlier_launch, waits_for_the_grid
from tuner.errors import TunerError
from tuner.model.flags import is_for_the_host, macros_of, sets_the_standard, target_name
from tuner.model.plan import HOPPER

_FLAGS = ("-std=c++17", "-default-device", "--ptxas-options=-v")
_ALLOW_REGISTER = "-Dregister="  # C++17 dropped the keyword, which never changed the code. nvcc still takes it.
_ONLY_FOR_NVCC = re.compile(r"--?(expt-relaxed-constexpr|(expt-)?extended-lambda)")  # NVRTC needs neither.


def _call(function: Any, *arguments: object) -> Any:
    status, *values = function(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise TunerError(f"NVRTC failed in {function.__name__}: {status.name}.")
    return values[0] if len(values) == 1 else values


def _fetch(size_function: Any, function: Any, handle: object) -> bytes:
    buffer = bytearray(_call(size_function, handle))
    _call(function, handle, buffer)
    return bytes(buffer)


def _build(main: str, files: Mapping[str, str], names: Sequence[str], options: Sequence[str]) -> Output:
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
        return Output(ptx, _fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, handle), log, symbols)
    finally:
        nvrtc.nvrtcDestroyProgram(handle)


class Nvrtc:
    """It needs no toolkit and no host compiler."""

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
        return self.binary_of(program, self.build(program), self.identity())

    def _capability(self, program: Program) -> int:
        """The program's, or the newest that it knows."""
        wanted, supported = capability_of(program.arch), self.capabilities()
        if (capability := max((known for known in supported if known <= wanted), default=None)) is None:
            raise TunerError(
                f"NVRTC {self._version[0]}.{self._version[1]} compiles for sm_{min(supported)} and later, but not for "
                f"{program.arch}. {CU12_REMEDY if wanted >= 50 else 'No release that this tool can use does.'}"
            )
        return capability

    def target(self, program: Program) -> str:
        capability = self._capability(program)
        return target_name(capability, program.arch_suffix if capability == capability_of(program.arch) else "")

    def build(self, program: Program) -> Output:
        """Of a program with host code, it compiles the device part."""
        files, macros = dict(program.files), dict(program.macros)
        first = ""
        if is_program(files, [*macros, *macros_of(program.flags)]):
            roots = WORD.findall(" ".join([*program.entries, *program.variables, *macros.values(), *program.flags]))
            first, files = without_host_headers(device_part(files, roots, macros))
        if program.line_info:
            files |= {name: f"#line 1 {json.dumps(SOURCE_ROOT + name)}\n{files[name]}" for name in program.own_files}
        # As options, knobs would also reach the header that is built into NVRTC.
        knobs = "".join(f"#define {name} {macros[name]}\n\n" for name in hidden_from_libraries(macros))
        files[program.main] = f"{first}{knobs}#line 1\n{files[program.main]}"
        stand_ins, folders = outside_headers(files, macros)
        names = [*program.entries, *(f"&{name}" for name in program.variables)]
        options = [*self._options(program), *(f"-I{folder}" for folder in folders)]
        return _build(program.main, {**files, **stand_ins}, names, options)

    def binary_of(self, program: Program, output: Output, identity: str) -> Binary:
        """From what the compiler of that identity made of it."""
        capability = self._capability(program)
        ptx, symbols = output.ptx.decode(errors="replace"), output.symbols
        _check_launches(program, ptx, symbols, capability)
        code = " ".join([identity, *program.flags]) + used_part(ptx, symbols)
        functions = tuple(described(output.log, symbol) for symbol in symbols[: len(program.entries)])
        sites: tuple[Site, ...] = ()
        if program.instrumented:
            registers = {function.symbol: function.registers for function in functions}
            code, sites = instrumented(ptx.rstrip("\0"), opcodes_by_line(output.cubin), registers, program.line_names)
            output = self.with_counting(program, code, sites)
        same_generation = capability // 10 == capability_of(program.arch) // 10  # A cubin runs on its later GPUs too.
        image = output.cubin if same_generation else output.ptx
        digest = hashlib.sha256(code.encode()).hexdigest()
        return Binary(image, functions, tuple(symbols[len(functions) :]), digest, sites)

    def with_counting(self, program: Program, ptx: str, sites: Sequence[Site]) -> Output:
        """Assembles instrumented PTX."""
        return self.assemble(program, with_counting(ptx, sites[-1].row + 1 if sites else 0))

    def assemble(self, program: Program, files: Mapping[str, str], line_info: bool = False) -> Output:
        """Files that hold PTX, for the program's target."""
        return _build(MAIN, files, [], self._options(replace(program, macros=(), flags=(), line_info=line_info)))

    def _options(self, program: Program) -> list[str]:
        macros = dict(program.macros)
        options = [
            *_FLAGS[1 if any(map(sets_the_standard, program.flags)) else 0 :],
            _ALLOW_REGISTER,
            f"-arch={self.target(program)}",
            *(flag for flag in program.flags if not (is_for_the_host(flag) or _ONLY_FOR_NVCC.fullmatch(flag))),
            *(f"-D{name}={macros[name]}" for name in sorted(macros.keys() - set(hidden_from_libraries(macros)))),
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
