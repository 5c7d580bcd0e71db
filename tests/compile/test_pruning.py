"""Leaving out the code that a kernel does not use, and never any that it does."""

from dataclasses import replace

import pytest
from support.covering import covering

from tuner.compile.cpp.pruning import names_used, pruned
from tuner.compile.pool import CompilePool
from tuner.compile.program import program_for
from tuner.doors.template.catalog import load_kernel

KERNEL = "\n__global__ void kernel(int* out) { USE; }\n"


def prune(text, use="", **others):
    files = {"main.cu": text + KERNEL.replace("USE", use), **others}
    return pruned(files, ["kernel"]), files


@pytest.mark.parametrize(
    "unused",
    [
        "__device__ int f(int x) { return g(x); }\n__device__ int g(int x) { return f(x); }",
        'extern "C" __global__ void __launch_bounds__(256) sibling(int* out) { *out = 1; }',
        "template <class T, int N = (1 > 2), class U = A<B<T>>>\n__device__ auto f(T x) -> int { return N; }",
        "struct A : B { int x; __device__ A() : x{1}, y(2) {} };",
        "enum class Colour : int { red, green };",
        "template <int N> __constant__ int table[N] = {1, 2};",
        "using Word = unsigned;",
        # Valid C++ that tree-sitter's grammar cannot read. Stored fingerprints leave it out.
        "struct A : B { using B::x, B::y; };",
        "__device__ void LIBRARYS_MACRO f() {}",
        "__device__ int f() {\n#ifdef A\n  return '}';\n#else\n  return 2;  // }\n#endif\n}",
    ],
)
def test_what_nothing_uses_is_left_out_with_its_comments(unused):
    found, _ = prune(f"// Licence.\nint first;\n\n// About it.\n{unused}  // Beside it.\n")
    assert found["main.cu"].split() == ("// Licence.\nint first;" + KERNEL.replace("USE", "")).split()


def test_a_class_loses_only_members_that_take_no_room_and_that_nothing_names():
    kept = "struct A {\n  int unread;\n  static constexpr int used = 1;\n  __device__ A() {}\n"
    dropped = "  static constexpr int other = 2;\n  __device__ int method() const { return other; }\n"
    found, _ = prune(f"{kept}{dropped}}};", "*out = A::used")
    assert found["main.cu"].startswith(kept + "};")


@pytest.mark.parametrize(
    ("text", "use"),
    [
        ("__device__ int g() { return 1; }\n__device__ int f() { return g(); }", "f()"),
        ("__device__ int f() { return 1; }\n#define CALL f()", "CALL"),
        ("__device__ int f_1() { return 1; }\n#define CALL(n) f_##n()", "CALL(1)"),
        ("__device__ int counter;", 'asm("mov.u64 %0, counter;")'),
        ("enum Colour { red, green };", "*out = green"),
        ("struct A { int x; };\n__device__ A operator+(A a, A) { return a; }", "A{} + A{}"),
        (
            "struct A { __device__ int* begin() { return 0; } __device__ int* end() { return 0; } };",
            "for (int x : A());",
        ),
        ("struct A { __device__ ~A() {} __device__ operator int() { return 1; } };", "*out = A()"),
        ("struct A { __device__ virtual int f() { return 1; } };", "*out = sizeof(A)"),
        ("struct A { int x; } one;", "one.x"),
        ("__device__ int a, b;", "a"),
        ("__device__ int a = 1, b = 2;", "b"),
        ("template <> struct Traits<int> { static constexpr int size = 4; };", ""),
        ("#include <cub/cub.cuh>\nstruct A { using type = int; __device__ int Load() { return 1; } };", "Sort<A>()"),
        ("#define TABLE __device__ int t[4];\nTABLE\n__device__ int f() { return 1; }", ""),
        ("#define OPEN(n) __device__ int n() {\nOPEN(f) return 1; }", "f()"),
        ("MAKE(int)\n__device__ int f() { return 1; }", ""),
        ("#if A\n__device__ int f(int x)\n#else\n__device__ int f(long x)\n#endif\n{ return x; }", ""),
        ("__device__ int f() {\n#define ONE 1\n  return ONE;\n}", "ONE"),
        ("#if A\n__device__ int f() {\n#else\n__device__ int g() {\n#endif\n  return 1;\n}", "g()"),
        ("namespace helpers {\n}\nusing namespace helpers;", ""),
    ],
)
def test_what_may_be_used_stays(text, use):
    found, files = prune(text, use)
    assert found == files


def test_a_file_that_is_included_inside_a_declaration_stays_whole():
    found, files = prune('struct A {\n#include "members"\n};', "sizeof(A)", members="__device__ int x;")
    assert found == files


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["aes128-ctr", "aes128-ecb-decrypt", "aes256-xts", "aes128-search", "shake128-mixed", "transpose", "histogram"],
)
def test_a_built_in_kernel_compiles_to_the_same_code_without_what_is_left_out(name):
    kernel = load_kernel(name)
    smaller = replace(kernel, sources=pruned(kernel.sources, names_used(kernel)))
    assert smaller.sources != kernel.sources
    with CompilePool("tuner.compile.nvrtc:Nvrtc") as pool:
        for variant in covering(kernel.space)[:4]:
            whole, part = (pool.submit(program_for(one, variant, "sm_90")) for one in (kernel, smaller))
            assert whole.result().code == part.result().code
