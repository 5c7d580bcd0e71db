"""A kernel's parameters: their types from the compiler, and their names from the source."""

import pytest
from emulator.compiler import HostCompiler

from tuner.compile.cpp.parameters import parameter_names
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import CompileError, Program
from tuner.compile.signature import read_signature

SOURCE = """#include <stddef.h>
#include <cuda_bf16.h>
using real = double;
using Input = const __nv_bfloat16*;
struct Three { int a[3]; };
static_assert(WIDTH > 0, "too narrow");
extern "C" __global__ void k(Input __restrict__ a, float4* b, const real c, size_t d, short e, Three f, float** g) {}
template <class Element, int Width> __global__ void generic(const Element* a, Element b) {}
__global__ void bare() {}
"""


def program(entry, width=1, arch="sm_90"):
    return Program("k.cu", (("k.cu", SOURCE),), (("WIDTH", str(width)),), (entry,), arch)


def described(compiler, *programs):
    found = read_signature(compiler().compile, programs)
    return [(one.size, one.element and one.element.name, one.is_pointer, one.to_const) for one in found]


@pytest.mark.parametrize(("compiler", "arch"), [(Nvrtc, "sm_90"), (Nvrtc, "sm_990"), (HostCompiler, "sm_90")])
def test_the_compiler_sees_through_aliases(compiler, arch):
    assert described(compiler, program("k", arch=arch)) == [
        (8, "bfloat16", True, True),
        (8, None, True, False),
        (8, "double", False, False),
        (8, "uint64_t", False, False),
        (2, "int16_t", False, False),
        (12, None, False, False),
        (8, None, True, False),
    ]


def test_a_vector_of_floats_is_told_from_other_structs():
    source = "struct Pair { float x, y; };\n__global__ void k(const float4* a, double2 b, Pair* c) {}"
    found = read_signature(Nvrtc().compile, [Program("k.cu", (("k.cu", source),), (), ("k",), "sm_90")])
    assert [(one.element, one.vector and one.vector.name) for one in found] == [
        (None, "float4"),
        (None, "double2"),
        (None, None),
    ]


def test_a_template_has_the_types_of_its_arguments():
    assert described(Nvrtc, program("generic<int, WIDTH>")) == [(8, "int", True, True), (4, "int", False, False)]


def test_a_variant_that_does_not_compile_is_passed_over():
    assert described(Nvrtc, program("k", width=0), program("bare")) == []
    with pytest.raises(CompileError, match="too narrow"):
        described(Nvrtc, program("k", width=0), program("missing"))


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("__global__ void __launch_bounds__(N, 2) k(const float* __restrict__ a, unsigned long long b) {}", "a b"),
        ("template <int N> KERNEL k(Pair<int, N> a /* in, out */, const __grid_constant__ Map b) {}", "a b"),
        ("__global__ void k(float a[][WIDTH], int b = SIZE) {}", "a b"),
        ("__global__ void k(REAL* RESTRICT a, CONST REAL* b) {}", "a b"),
        ("__global__ void k(float (*a)[4], int (*b)(int c, int d)) {}", "a b"),
        ("__global__ void k(float*, int);\nint k(int c);\n__global__ void k(float* a, int b) { k(b); }", "a b"),
        ("__global__ void k(float* a,\n#if WIDE\nlong\n#else\nint\n#endif\nb) {}", "a b"),
        ("namespace one { __global__ void k(int a, int b); }\n__global__ void k(int c, int d) {}", None),
        ("__global__ void k(PARAMETERS) {}", None),
        ("__global__ void k(float* a, Unused) {}", None),
        ("DEFINE_KERNEL(k)", None),
    ],
)
def test_names_come_from_the_source_unless_it_leaves_doubt(source, names):
    assert parameter_names([source], "space::k<4>", 2) == (names and tuple(names.split()))


def test_the_probe_adds_no_warning():
    files = (("k.cu", "template <int A> static __global__ void k(int) {}"),)
    strict = Program("k.cu", files, (), ("k<1>",), "sm_90", flags=("--diag-error=177",))
    assert described(Nvrtc, strict) == [(4, "int", False, False)]
