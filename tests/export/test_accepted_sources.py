"""What NVRTC accepts must give a header that nvcc compiles, and `tuner check` must say when it does not."""

from pathlib import Path

import pytest
from conftest import edit
from support.exported import nvcc

import tuner
from tuner.export.for_nvcc import adapted
from tuner.export.toolchain import excerpt

# Each is code for the top of the file, and an expression that uses it.
SOURCES = {
    "function": ("unsigned twice(unsigned v) { return 2 * v; }", "twice(in[i])"),
    "intrinsic": ("static inline unsigned lane() { __syncwarp(); return threadIdx.x % 32; }", "lane()"),
    "prototype": ("unsigned later(unsigned);\nunsigned later(unsigned v) { return v; }", "later(in[i])"),
    "constexpr": (
        "constexpr unsigned cube(unsigned v) { return v * v * v; }\nconstexpr int k = cube(2);",
        "cube(i) + k",
    ),
    "template": (
        "template <int N, class T = int> [[nodiscard]] T add(T v) { return v + N; }\n"
        "template <> int add<2, int>(int v) { return v; }",
        "add<1>(in[i]) + add<2>(int(i))",
    ),
    "class": (
        "namespace a { template <class T> struct alignas(8) Pair final {\n"
        "  T x, y; T (*unused)(T) = nullptr;\n Pair() = default; explicit Pair(T v) : x{v}, y(v) {}\n ~Pair() {}\n"
        " public:\n  T sum() const;\n  T operator[](int n) const { return n ? x : y; }\n"
        "  friend Pair operator+(Pair p, Pair) { return p; }\n};\n"
        "template <class T> T Pair<T>::sum() const { return x + y; } }",
        "(a::Pair<unsigned>(in[i]) + a::Pair<unsigned>(1)).sum() + a::Pair<unsigned>(2)[i]",
    ),
    "typedef_struct": ("typedef struct Box { unsigned v; unsigned get() { return v; } } Box;", "Box{in[i]}.get()"),
    "c_linkage": (
        'extern "C" { unsigned one() { return 1; } }\nextern "C" unsigned two() { return 2; }',
        "one() + two()",
    ),
    "macro_marks": (
        "#define BOTH __host__ __device__\n#define FAST BOTH inline\nFAST unsigned f() { return 1; }\n"
        "#define INLINE inline\nINLINE unsigned g() { return 2; }",
        "f() + g()",
    ),
    "tables": (
        "const unsigned odd[] = {1, 3};\nconstexpr unsigned even[2] = {2, 4};\nunsigned calls;\n"
        "const uint2 both = {5, 6};",
        "odd[i % 2] + even[i % 2] + atomicAdd(&calls, 1) + (&both.x)[i % 2]",
    ),
    "overloads": (
        "__device__ uint2 max(uint2 a, uint2 b) { return {max(a.x, b.x), max(a.y, b.y)}; }\n"
        "float atomicMax(float* at, float v) { return atomicMax((int*)at, __float_as_int(v)); }",
        "max(uint2{1, in[i]}, uint2{2, 3}).y + atomicMax((float*)out, 1.0f)",
    ),
    "old_gpus": (
        "#if __CUDA_ARCH__ < 600\n__device__ double atomicAdd(double* at, double v) { return *at += v; }\n#endif",
        "atomicAdd((double*)out, 1.0)",
    ),
    "host_only": (
        "#include <cuda/std/array>\nint half_of(int n) { return n / 2; }\n"
        "#ifndef __CUDACC_RTC__\ninline int on_host() { return half_of(cudaDeviceSynchronize()); }\n#endif",
        "half_of(i)",
    ),
    "macro_specifiers": (
        "#define INLINE inline\n#define NOTHROW noexcept\nstatic INLINE float h(float v) NOTHROW { return v; }",
        "h(in[i])",
    ),
    "function_table": (
        "unsigned up(unsigned v) { return v + 1; }\nunsigned (*steps[])(unsigned) = {up, up};",
        "steps[i % 2](in[i])",
    ),
    "host_only_by_a_longer_condition": (
        "#if defined(__NVCC__) && !defined(QUIET)\ninline int wait() { return cudaDeviceSynchronize(); }\n#endif",
        "1",
    ),
    "commented_include": ('/*\n#include "portable.cuh"\n#include <cuda_fp16.h>\n*/', "1"),
    "own_integers": ("typedef unsigned long long uint64_t;\ntypedef unsigned long uint32_t;", "uint64_t(uint32_t(i))"),
}


def use(toy, code, expression):
    edit(toy / "toy.cu", "enum Flaw", f"{code}\nenum Flaw")
    edit(toy / "toy.cu", "(3 * in[i] + 1)", f"unsigned({expression})")


@pytest.mark.slow
@pytest.mark.parametrize("name", SOURCES)
def test_the_header_compiles(toy, name):
    use(toy, *SOURCES[name])
    (row,) = tuner.check(toy, "default", header=False)
    assert row.ok, row.reason
    Path("one.cu").write_text(f'#include "{tuner.export(toy, unchecked=True)}"\nauto* keep = &tuned::toy;')
    nvcc("-arch=sm_90", "-c", "one.cu")


@pytest.mark.slow
def test_an_overload_in_the_entry_file_does_not_hide_one_in_a_header(toy):
    (toy / "common.cuh").write_text("__device__ unsigned pick(unsigned* at) { return *at; }")
    use(toy, "__device__ unsigned pick(unsigned v) { return pick(&v); }", "pick(in[i])")
    (toy / "toy.cu").write_text('#include "common.cuh"\n' + (toy / "toy.cu").read_text())
    (row,) = tuner.check(toy, "default")
    assert (row.reason, row.header) == ("", True)


@pytest.mark.slow
def test_check_shows_the_line_that_nvcc_rejects(toy, cli):
    use(toy, "#if speed == 4 && !defined(__CUDACC_RTC__)\nint broken = nowhere;\n#endif", "1")
    result = cli("check", toy, "default", "slow", "--json", status=1)
    assert [(row["ok"], row["header"]) for row in result.json] == [(True, True), (False, False)]
    assert "broken = nowhere" in result.err
    cli("check", toy, "slow", "--no-header")


def test_an_nvcc_that_does_not_work_fails_no_check(toy, monkeypatch):
    for program, note in (("false", "does not work for sm_90"), ("no-such-nvcc", "was not found")):
        monkeypatch.setenv("CUDACXX", program)
        (row,) = tuner.check(toy, "default")
        assert (row.ok, row.header, note in row.note) == (True, None, True)


def test_an_excerpt_starts_at_the_first_error():
    lines = ["[ 50%] Building error_test.cu", "a.cuh(7): error: no such name", "  int x = y;", *["make: ***"] * 30]
    assert excerpt("\n".join(lines)).splitlines()[:2] == lines[1:3]
    assert excerpt("\n".join(map(str, range(100)))).endswith("98\n99")


def test_marked_code_and_plain_constants_are_left_alone():
    text = (
        "constexpr int n = 1 < 2;\nconst float pi = 3.14f;\nenum class E : int { a };\nusing F = int (*)(int);\n"
        "template <int k> struct S : Base<(k < 8 ? k : 8)> { static constexpr int m = k; int data[2]; };\n"
        "struct Later;\nstatic_assert(n);\nextern __shared__ float tile[];\n"
        "__global__ void __launch_bounds__(64) kernel() { int local[2]; }\n"
    )
    assert adapted({"a.cu": text}, (), "") == {"a.cu": text}
