"""What a capture reads from a cubin."""

import re
import struct
from pathlib import Path

import pytest
from support.nvcc_builds import needs_nvcc, nvcc

from tuner.doors.program.cubins import ModuleVariable, cannot_replay, has_kernel, registers_of, variables_of
from tuner.errors import BadInput

pytestmark = needs_nvcc


@pytest.fixture(scope="module", params=["sm_80", "sm_100a"])
def built(request, tmp_path_factory):
    return nvcc(tmp_path_factory.mktemp("cubin"), "module.cubin", f"-arch={request.param}", "-cubin", "-Xptxas=-v")


def test_only_a_kernels_whole_symbol_is_found(built):
    assert [has_kernel(built[0], name) for name in ("tiles", "tile", "weights", "malloc")] == [
        True,
        False,
        False,
        False,
    ]


def test_what_is_no_cubin_has_no_kernel(built):
    whole = built[0].read_bytes()
    for content in (b"", b".entry tiles() {}", whole[:40], whole[:3000], Path("/bin/sh").read_bytes()):
        Path("other").write_bytes(content)
        assert not has_kernel(Path("other"), "tiles")
    assert not has_kernel(Path("missing"), "tiles")


def test_registers_are_those_that_ptxas_reported(built):
    cubin, log = built
    reported = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", log, re.DOTALL)
    assert len(reported) == 6
    assert [registers_of(cubin, name) for name, _ in reported] == [int(count) for _, count in reported]
    with pytest.raises(BadInput, match="has no kernel absent"):
        registers_of(cubin, "absent")


def test_variables_are_the_programs_own_less_those_that_hold_addresses(built):
    assert set(variables_of(built[0])) == {
        ModuleVariable("weights", 8, True, struct.pack("2f", 1, 2)),
        ModuleVariable("shifts", 8, True, bytes(8)),
        ModuleVariable("counter", 4, False, bytes(4)),
        ModuleVariable("primes", 12, False, struct.pack("3i", 2, 3, 5)),
    }


@pytest.mark.slow
def test_what_cannot_be_replayed_is_named_for_that_kernel_alone(built):
    phrases = [cannot_replay(built[0], name) for name in ("tiles", "fetches", "paints", "times", "allocates")]
    assert phrases == ["", "reads textures", "uses surfaces", "reads the clock", "uses the device's heap"]


@pytest.mark.slow
def test_a_kernel_that_launches_others_is_named_in_linked_code():
    source = """__device__ int own;
    __global__ void child() { own++; }
    __device__ __noinline__ void start() { child<<<1, 1>>>(); }
    extern "C" __global__ void parent() { start(); }
    int main() { parent<<<1, 1>>>(); }"""
    cubin, _ = nvcc(".", "linked.cubin", "-arch=sm_90", "-rdc=true", "-dlink", "-cubin", source=source)
    assert cannot_replay(cubin, "parent") == "launches kernels itself"
    assert [one.symbol for one in variables_of(cubin)] == ["own"]
