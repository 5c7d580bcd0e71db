"""The emulator, with a compiler that says that nvcc made each binary."""

from dataclasses import replace

import emulator
from emulator.compiler import HostCompiler

NVCC = "nvcc 99.1"
BACKEND = replace(emulator.BACKEND, compiler="support.as_if_nvcc:Compiler")


class Compiler(HostCompiler):
    def stamp(self, toolkit):
        return NVCC

    def compile(self, program):
        return replace(super().compile(program), compiler=NVCC)
