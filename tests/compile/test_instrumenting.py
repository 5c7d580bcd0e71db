"""The instrumented copy, as NVRTC assembles it."""

import re
import subprocess
from dataclasses import replace

import pytest
from conftest import TESTS

from tuner.compile import nvrtc
from tuner.compile.disassembly import find_nvdisasm
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import Program, instrumented_program, program_for
from tuner.doors.template.catalog import load_kernel
from tuner.errors import TunerError

EVERY_KIND = r"""__device__ __noinline__ int anywhere(const int* at) { return *at; }
__global__ void run(int* words, uint4* wide, unsigned char* bytes, int n) {
  __shared__ __align__(16) int tile[1024];
  const unsigned at = __cvta_generic_to_shared(tile + 4 * threadIdx.x);
  reinterpret_cast<uint4*>(tile)[threadIdx.x] = wide[threadIdx.x];
  __syncthreads();
  int sum = atomicAdd(tile + bytes[threadIdx.x], n);
  sum += anywhere(n ? words : tile);
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(n) : "r"(at));
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(at), "l"(wide + threadIdx.x));
#endif
  atomicMax(words + threadIdx.x, sum + n);
}
"""
LOOPS = """__global__ void run(int* counts, const int* ends, int* out) {
  const int end = ends[threadIdx.x];
  for (int i = 0; i < end; ++i) BODY;
  out[threadIdx.x] = end;
}
"""


def copy_of_source(source, arch="sm_90", **macros):
    program = Program("k.cu", (("k.cu", source),), tuple(macros.items()), ("run",), arch, True, instrumented=True)
    return Nvrtc().compile(program)


def accesses(binary):
    return {(site.line, site.space, site.access, site.exact) for site in binary.sites if site.space}


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"])
def test_every_kind_of_access_is_assembled_for_every_gpu(arch):
    binary = copy_of_source(EVERY_KIND, arch)
    assert binary.image.startswith(b"\x7fELF")
    expected = [(8, "shared", "load"), (8, "global", "load"), (5, "global", "load"), (5, "shared", "store")]
    expected += [(7, "global", "load"), (7, "shared", "atomic"), (9, "shared", "load"), (13, "global", "atomic")]
    if arch != "sm_75":
        expected += [(11, "shared", "copy"), (11, "global", "copy")]
    unproven = [(7, "shared", "atomic"), (9, "shared", "load"), (11, "shared", "copy")]
    assert accesses(binary) == {(*one, one not in unproven) for one in expected}


@pytest.mark.parametrize(("padding", "loads"), [(0, {"16": 8, "4": 32}), (1, {"4": 64})])
def test_loads_are_counted_as_ptxas_merges_them(monkeypatch, padding, loads):
    texts, with_counting = [], nvrtc.with_counting
    monkeypatch.setattr(nvrtc, "with_counting", lambda ptx, rows: texts.append(ptx) or with_counting(ptx, rows))
    kernel = load_kernel(str(TESTS / "kernels/matmul"))
    binary = Nvrtc().compile(instrumented_program(kernel, kernel.space.complete({"padding": padding}), "sm_90"))
    rows = {str(site.row) for site in binary.sites if (site.line, site.space, site.exact) == (12, "shared", True)}
    calls = re.findall(r"\[tuner_0\], (\d+);[^\n]*\[tuner_2\], (\d+);[^\n]*count_shared", texts[0])
    widths = [width for row, width in calls if row in rows]
    assert {width: widths.count(width) for width in widths} == loads


def test_what_has_no_address_for_each_lane_is_approximate():
    kernel = load_kernel(str(TESTS / "kernels/wmma"))
    binary = Nvrtc().compile(instrumented_program(kernel, kernel.space.complete({}), "sm_90"))
    source = kernel.sources[kernel.source].split("\n")
    fragments = [site for site in binary.sites if site.space and "_matrix_sync" in source[site.line - 1]]
    assert fragments
    assert not any(site.exact for site in fragments)


def test_an_atomic_that_becomes_a_loop_is_approximate_and_an_increment_is_not():
    source = "__global__ void run(float* p) {\n__shared__ float s[9];\np[0] = atomicAdd(s + threadIdx.x, p[1]);\n}"
    assert (3, "shared", "atomic", False) in accesses(copy_of_source(source))
    counting = source.replace("float", "unsigned").replace("p[0] = ", "").replace("p[1]", "1")
    assert (3, "shared", "atomic", True) in accesses(copy_of_source(counting))


@pytest.mark.parametrize(("body", "yields"), [("counts[i] += i", False), ("atomicAdd(counts + ends[i], i)", True)])
def test_warps_stay_whole_unless_a_loop_yields(tmp_path, body, yields):
    binary = copy_of_source(LOOPS, BODY=body)
    (tmp_path / "copy.cubin").write_bytes(binary.image)
    listing = subprocess.run([find_nvdisasm(), "-c", "copy.cubin"], capture_output=True, text=True, check=True).stdout
    assert ("YIELD" in listing) == yields
    assert {site.line: site.may_split for site in binary.sites if site.space and site.line != 3} == {
        2: False,
        4: yields,
    }


def test_the_copy_is_another_program_with_the_needs_of_the_original():
    kernel = load_kernel(str(TESTS / "kernels/faults"))
    variant = kernel.space.complete({"blocks": 8})
    programs = program_for(kernel, variant, "sm_90"), instrumented_program(kernel, variant, "sm_90")
    plain, copy = map(Nvrtc().compile, programs)
    assert plain.functions == copy.functions
    assert plain.spill_bytes > 0
    assert plain.code != copy.code
    assert replace(programs[1], instrumented=False).key != programs[1].key


def test_without_nvdisasm_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setenv("TUNER_NVDISASM", "no-such-program")
    with pytest.raises(TunerError, match="pip install nvidia-cuda-nvdisasm"):
        copy_of_source(EVERY_KIND)
