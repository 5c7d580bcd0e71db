"""A GPU made of g++ and fibers. TUNER_BACKEND=emulator:BACKEND puts it in place of CUDA."""

import os

from tuner.compile.arch import capability_of
from tuner.device.interface import CUDA, Backend

BACKEND = Backend(
    compiler="emulator.compiler:HostCompiler",
    device="emulator.device:EmulatedDevice",
    present="emulator:always",
    glance="emulator:glance",
    streams="emulator.streams:EmulatedStreams",
    count="emulator:count",
    has_real_clock=False,
)

# The real compilers and no driver, whatever this machine has.
NO_DRIVER = Backend(CUDA.compiler, "builtins:NotImplemented", "builtins:bool", "builtins:NotImplemented")


def always():
    return True


def _architectures():
    return os.environ.get("EMULATOR_ARCH", "sm_90").split(",")


def count():
    return len(_architectures())


def glance(index):
    name = _architectures()[index]
    return os.environ.get("EMULATOR_NAME", f"Emulated {name}"), capability_of(name)
