"""Sources as people write them for nvcc: with host code, and with standard headers."""

import math
import re
import subprocess
from dataclasses import replace

import pytest

from tuner.compile.cache import compile_here
from tuner.compile.compiler import CudaCompiler
from tuner.compile.cpp.device_part import device_part
from tuner.compile.cpp.host_code import is_program
from tuner.compile.headers import STANDARD_HEADER
from tuner.compile.nvcc import build_with_nvcc, find_nvcc, would_compile_alike
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import CompileError, Program
from tuner.compile.signature import read_signature

needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="no nvcc")

PROGRAM = """#include <cublas_v2.h>
#include <iostream>
#include <sys/time.h>
#include <vector>
#include "util.h"
using Numbers = std::vector<float>;
using std::cout;
std::vector<int> sum;
struct Timer { timeval start; void print() { cout << start.tv_sec; } };
namespace other {
template <int N> __device__ float twice(float x) { return Numbers(N)[0]; }
__global__ void sibling(float* x) {
#define HALF 0.5f
#pragma unroll
  for (int i = 0; i < 2; ++i) x[i] = 0;
}
}  // namespace other
namespace own {
template <int N> __device__ float twice(float x) { return N * x; }
}
template <int TILE>
__global__ void scale(float* x, uint n) {
  const uint i = blockIdx.x * TILE + threadIdx.x;
  float sum = own::twice<2>(x[i]) * HALF;
  if (i < round_up(n, 1)) x[i] = sum + table[i % 4];
}
template __global__ void scale<32>(float*, uint);
void launch(float* x, uint n) {
  const uint blocks = n / 4;
  constexpr int TILE = KNOB;
  constexpr int WARPS = TILE / 32;
  static_assert(WARPS <= 4, "too many warps");
  scale<TILE><<<blocks, TILE>>>(x, n);
}
int main() { launch(nullptr, 0); }
"""
UTIL = """#ifndef _UTIL_H_
#define _UTIL_H_
#define BOTH __host__ __device__
static __constant__ float table[4];
BOTH inline uint round_up(uint a, uint b) { return (a + b - 1) / b * b; }
inline void check() { if (cudaGetLastError()) std::cerr << "failed"; }
#endif
"""
# NVRTC has no <array>.
FOR_NVCC = """#include <array>
#include "util.h"
static __device__ float last;
template <int TILE>
static __global__ void scale(float* x, const int* at) {
  __shared__ float tile[TILE];
  std::array<float, 2> pair = {x[threadIdx.x], 1};
#pragma unroll KNOB
  for (int i = 0; i < 256; ++i) tile[at[i]] = pair[0] * table[i % 4];
  __syncthreads();
  last = x[threadIdx.x] = tile[threadIdx.x];
}
__global__ void sibling(int* x) { *x = 0; }
int main() { sibling<<<1, 1>>>(nullptr); }
"""


def program(source, knob=64, **changes):
    files = (("main.cu", source), ("util.h", UTIL.replace('std::cerr << "failed"', "abort()")))
    return replace(Program("main.cu", files, (("KNOB", str(knob)),), ("scale<KNOB>",), "sm_90"), **changes)


def kernel(body, *includes, **macros):
    source = "".join(f"#include <{name}>\n" for name in includes) + f"__global__ void k(float* x) {{ {body} }}\n"
    return Program("k.cu", (("k.cu", source),), tuple(macros.items()), ("k",), "sm_90")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("void f() { k<<<1, 1>>>(); }", True),
        ("void f(void** p) { cudaMalloc(p, 1); }", True),
        ("#ifndef _A_H_\n#define _A_H_\n#include <vector>\n#endif", True),
        ("// k<<<1, 1>>>(), #include <vector>\nint main() {}", False),
        ("#ifndef __CUDACC_RTC__\n#include <vector>\n#endif", False),
        ("#ifndef KNOB\nvoid f() { k<<<1, 1>>>(); }\n#endif", False),
        ("#ifdef WITH_MAIN\n#include <iostream>\n#endif", False),
        ("#if KNOB > 1\n#include <iostream>\n#endif", False),
        ("#include <type_traits>\n#include <cub/cub.cuh>\n#include <missing.h>", False),
        ("__global__ void parent() { child<<<1, 1>>>(); }", False),
    ],
)
def test_only_certain_host_code_makes_a_program(source, expected):
    assert is_program({"main.cu": source}, ["KNOB"]) == expected


def test_the_device_part_has_what_the_kernel_uses_on_the_same_lines():
    part = device_part({"main.cu": PROGRAM, "util.h": UTIL}, ["scale"], ["KNOB"])
    words = set(re.findall(r"\w+", " ".join(part.values())))
    assert words >= {"round_up", "table", "HALF", "WARPS", "static_assert"}
    assert not words & {"Numbers", "cout", "Timer", "sibling", "unroll", "blocks", "launch", "main", "check"}
    lines = zip(PROGRAM.splitlines(), part["main.cu"].splitlines(), strict=True)
    assert [old for old, new in lines if "threadIdx" in old or "threadIdx" in new] == [
        new for new in part["main.cu"].splitlines() if "threadIdx" in new
    ]


def test_nvrtc_compiles_a_program_with_no_host_header_installed(monkeypatch):
    monkeypatch.setenv("CUDACXX", "no-such-nvcc")
    binary = CudaCompiler().compile(program(PROGRAM, variables=("table",)))
    assert (binary.compiler, binary.functions[0].symbol, len(binary.variables)) == ("", "_Z5scaleILi64EEvPfj", 1)


def test_a_static_assert_in_the_launcher_refuses_a_variant_without_nvcc(monkeypatch):
    monkeypatch.setattr("tuner.compile.compiler.build_with_nvcc", None)
    with pytest.raises(CompileError, match=r"main.cu\(32\).*too many warps"):
        CudaCompiler().compile(program(PROGRAM, knob=256))


def test_an_error_of_ptxas_is_plain_text():
    """NVRTC's log has a NUL before it, where SQLite's functions and many tools stop reading."""
    with pytest.raises(CompileError, match=r"^ptxas error"):
        CudaCompiler().compile(kernel("__shared__ float s[40000]; s[int(*x)] = 1; *x = s[threadIdx.x];"))


def test_without_nvcc_the_message_names_the_extra_and_the_trial_is_tried_again_later(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(CompileError, match=r"(?s)array.*tuner\[nvcc\]") as raised:
        patch.setenv("CUDACXX", "no-such-nvcc")
        CudaCompiler().compile(program(FOR_NVCC))
    assert would_compile_alike("", str(raised.value)) == (not find_nvcc())
    assert would_compile_alike("", "too many warps")
    assert not would_compile_alike("nvcc 1.0", "")


@needs_nvcc
def test_nvcc_takes_the_rest_and_the_cache_keeps_its_name():
    wanted = program(FOR_NVCC, variables=("table", "last"))
    binary = compile_here(CudaCompiler(), wanted)
    assert re.match(r"nvcc \d+\.\d+", binary.compiler)
    assert would_compile_alike(binary.compiler, "")
    assert (binary.functions[0].static_shared, binary.registers > 0) == (256, True)
    assert all(name.encode() in binary.image for name in (binary.functions[0].symbol, *binary.variables))
    assert b".text._Z7sibling" not in binary.image
    assert compile_here(CudaCompiler(), wanted) == binary


@needs_nvcc
@pytest.mark.slow
def test_nvcc_gives_signatures_lines_and_counting_and_expands_a_knob_in_a_pragma():
    compiler = CudaCompiler()
    types = read_signature(compiler.compile, [program(FOR_NVCC)])
    assert [(str(one.element), one.to_const) for one in types] == [("float", False), ("int", True)]
    sites = compiler.compile(program(FOR_NVCC, line_info=True, instrumented=True)).sites
    stores = [site for site in sites if (site.space, site.access) == ("shared", "store")]
    assert {(site.file, site.line) for site in stores} == {("main.cu", 9)}
    assert len(stores) == 64


@needs_nvcc
def test_an_error_under_nvcc_names_the_users_line():
    with pytest.raises(CompileError, match=r'(?s)NVRTC.*nvcc fails too:\nmain.cu\(11\).*"tlie"'):
        CudaCompiler().compile(program(FOR_NVCC.replace("= tile[", "= tlie[")))


@needs_nvcc
@pytest.mark.parametrize("flag", ["-ccbin=./evil", "--run", "-Xptxas=-o=/tmp/x", "--options-file=x", "-G;id"])
def test_nvcc_gets_no_flag_that_runs_or_writes_anything(flag):
    with pytest.raises(CompileError, match="only flags for device code"):
        build_with_nvcc(find_nvcc(), program(FOR_NVCC, flags=(flag,)), "sm_90")


def test_flags_for_the_host_do_not_keep_nvrtc_from_a_program():
    flags = ("--expt-relaxed-constexpr", "-Xcompiler=-fPIE", "-lcublas", "--use_fast_math")
    assert Nvrtc().compile(program(PROGRAM, flags=flags)).registers


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("cmath", "std::erf(*x) * M_SQRT1_2 + std::log1pf(*x) + std::isnan(*x)"),
        ("cstdint", "SIZE_MAX + UINT8_MAX + INT16_MIN + UINT64_C(1)"),
        ("type_traits", "std::conditional_t<std::is_same_v<uint32_t, unsigned>, int, void>(1)"),
        ("limits", "std::numeric_limits<float>::lowest()"),
        ("cuda.h", "sizeof(CUtensorMap)"),
    ],
)
def test_nvrtc_has_what_device_code_takes_from_a_standard_header(header, value):
    knobs = dict.fromkeys(("T", "type", "size", "mode", "value", "exp"), "64")
    assert Nvrtc().compile(kernel(f"*x = {value} + T + type + size + mode + value + exp;", header, **knobs)).registers


@needs_nvcc
def test_a_knob_does_not_reach_the_systems_headers_under_nvcc():
    wanted = kernel("*x = std::max(size, type);", "algorithm", "vector", size="1", type="2")
    assert CudaCompiler().compile(wanted).compiler


def test_the_standard_constants_have_the_systems_values_and_types(tmp_path):
    defines = re.findall(r"^#define (\w+) (?!.*(?:INFINITY|_as_))(.*)$", STANDARD_HEADER.read_text(), re.MULTILINE)
    lines = [f"#include <{name}>" for name in ("cfloat", "climits", "cmath", "cstdint", "type_traits")]
    for name, value in defines:
        lines.append(f"static_assert({name} == ({value}) && std::is_same_v<decltype({name}), decltype({value})>);")
    (tmp_path / "same.cpp").write_text("\n".join(lines))
    done = subprocess.run(["g++", "-std=c++17", "-fsyntax-only", "same.cpp"], capture_output=True, text=True)
    assert (done.stderr, len(defines) > 50, float(dict(defines)["M_SQRT1_2"])) == ("", True, math.sqrt(0.5))
