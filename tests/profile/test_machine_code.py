"""Timing and profiling a kernel that is only machine code, on the emulator."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from emulator.compiler import HostCompiler
from emulator.device import EmulatedDevice

import tuner
from tuner.api import choose
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import program_for
from tuner.device.loaded import LoadedVariant
from tuner.errors import BadInput
from tuner.measure.listener import Listener
from tuner.model.machine_code import MachineCode
from tuner.profile import collecting
from tuner.workspace import Workspace


class Notes(Listener):
    def __init__(self):
        self.text = ""

    def note(self, text):
        self.text += text


@pytest.fixture
def compiled(emulated, toy, monkeypatch):
    """The toy's default variant with no source, in place of any kernel that is asked for."""
    kernel = choose.kernel_with_source(toy, Workspace.at("."))
    cubin = Path("code.cubin").absolute()
    cubin.write_bytes(HostCompiler().compile(program_for(kernel, kernel.default, "sm_90")).image)
    launches = tuple(replace(one, entry="kernel_0_0") for one in kernel.launches)
    code = MachineCode(cubin, "digest", 90, carveout=25)
    kernel = replace(kernel, source="", sources={}, launches=launches, machine_code=code)
    monkeypatch.setattr(choose, "kernel_with_source", lambda *_: kernel)
    return kernel


@pytest.mark.slow
def test_it_is_timed_but_only_on_its_own_architecture(compiled, monkeypatch):
    assert tuner.bench("toy", "default", baselines=False)[0].time_ns > 0
    monkeypatch.setenv("EMULATOR_ARCH", "sm_80")
    with pytest.raises(BadInput, match="is for sm_90, and cannot run on this GPU, which is sm_80"):
        tuner.bench("toy", "default", baselines=False)


def test_its_function_gets_the_carveout(compiled):
    device = EmulatedDevice()
    binary = HostCompiler().compile(program_for(compiled, compiled.default, "sm_90"))
    LoadedVariant(device, compiled, compiled.default, binary)
    assert device.carveouts == [25]


def test_with_no_ptx_a_profile_has_what_needs_no_counts(compiled):
    notes = Notes()
    (profile,) = tuner.profile("toy", "default", listener=notes).profiles
    assert (profile.registers, profile.sectors, profile.bytes_per_second) == (32, None, None)
    assert "--build gives PTX" in notes.text
    assert "counted in an instrumented copy instead" not in notes.text


@pytest.mark.slow
def test_ncu_takes_it_by_its_symbol(compiled, fake_ncu):
    profiled = tuner.profile("toy", "default")
    assert profiled.profiles[0].duration_ns == 1000
    assert profiled.report.is_file()


@pytest.mark.slow
def test_the_checking_kernels_get_other_names_than_a_kernel_that_has_one_of_theirs(compiled):
    def symbols(entry):
        kernel = replace(compiled, launches=(replace(compiled.launches[0], entry=entry),))
        testbed = SimpleNamespace(kernel=kernel, gpu=EmulatedDevice().gpu, pool=SimpleNamespace(submit=Nvrtc().compile))
        return {function.symbol for function in collecting._checks(testbed).functions}

    usual = symbols("scale")
    assert "copy_bytes" in usual
    assert usual.isdisjoint(symbols("copy_bytes"))
