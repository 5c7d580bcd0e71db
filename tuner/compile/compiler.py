"""The Compiler for real GPUs: NVRTC, which is quick, and nvcc for what NVRTC refuses."""

import re
from dataclasses import replace

from tuner.compile.nvcc import NO_NVCC, NVCC_REMEDY, build_with_nvcc, find_nvcc, nvcc_identity, nvcc_stamp
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.precompiled import precompiled
from tuner.compile.program import Binary, CompileError, Program

# What is wrong with a variant under any compiler. Much of a space may fail so, and nvcc would take long to agree.
_FINAL = re.compile(
    r"ptxas|static assertion failed|size of an array must be greater|division by zero|right operand of .* is zero"
)
_PLACE = re.compile(r"\S+\(\d+\)")


class CudaCompiler:
    """Each program goes to NVRTC first, so a variant's compiler does not depend on which were compiled before it."""

    def __init__(self) -> None:
        self._nvrtc = Nvrtc()

    def identity(self) -> str:
        return self._nvrtc.identity()

    def stamp(self, toolkit: bool) -> str:
        return f"{self._nvrtc.stamp(toolkit)} {nvcc_stamp()}"

    def compile(self, program: Program) -> Binary:
        if program.machine_code:
            return precompiled(program, program.machine_code, self._nvrtc)
        if program.nvcc:
            output = build_with_nvcc(program.nvcc, program, self._nvrtc.target(program))
            return self._nvrtc.binary_of(program, output, nvcc_identity(program.nvcc))
        try:
            output = self._nvrtc.build(program)
        except CompileError as refusal:
            if _FINAL.search(str(refusal).partition("\n")[0]):
                raise
            return self._with_nvcc(program, str(refusal))
        return self._nvrtc.binary_of(program, output, self.identity())

    def _with_nvcc(self, program: Program, refusal: str) -> Binary:
        nvcc = find_nvcc()
        if nvcc is None:
            raise CompileError(f"{refusal}\nThat is from NVRTC, and {NO_NVCC}. If nvcc takes the source: {NVCC_REMEDY}")
        try:
            output = build_with_nvcc(nvcc, program, self._nvrtc.target(program))
        except CompileError as error:
            raise CompileError(_both(refusal, str(error))) from None
        identity = nvcc_identity(nvcc)
        return replace(self._nvrtc.binary_of(program, output, identity), compiler=identity)


def _both(of_nvrtc: str, of_nvcc: str) -> str:
    """Either may be about something that only it lacks, such as a library's header."""
    if _PLACE.findall(of_nvrtc)[:1] == _PLACE.findall(of_nvcc)[:1]:
        return of_nvrtc
    return f"{of_nvrtc}\nThat is from NVRTC. nvcc fails too:\n{of_nvcc}"
