"""A knob reaches the code where the code has it."""

import pytest

from tuner.compile.cpp.knobs import KnobMistake, Setting, place_knobs

KNOB = "TUNER_KNOB_N"
USES_N = "__global__ void k(int* out) { *out = N; }"


def placed(source, entry="k", scopes=(), macro="N", is_word=False, **others):
    files = {"main.cu": source, **{f"src/{name}.cuh": text for name, text in others.items()}}
    result = place_knobs(files, [entry], [Setting("N", macro, tuple(scopes), is_word)])
    assert [text.count("\n") for text in result.sources.values()] == [text.count("\n") for text in files.values()]
    return result


@pytest.mark.parametrize(
    "declaration",
    [
        "const int N = @;",
        "static constexpr unsigned N = @;",
        "constexpr int A = 1, N = @, B = 2;",
        "constexpr int N{@};",
        "const int N(@);",
        "enum { A, N = @, B };",
        "struct S { static constexpr int A = 1, N = @; };\nS s();",
        "using N = @;",
        "// é: const int N = 1;\n/* constexpr int N = 2; */ const int N = @;",
        "#if 0\nconst int N = 1;\n#else\nconst int N = @;\n#endif",
        "#if __CUDA_ARCH__ >= 800\nconst int N = @;\n#else\nconst int N = @;\n#endif",
        "#define N @\n#undef N\n#define N @",
    ],
)
def test_the_value_of_a_constant_is_replaced(declaration):
    source = f"{declaration}\n__global__ void k(int* out) {{ *out = N + sizeof(S); }}"
    value = "float" if "using" in source else "4 * 8"
    result = placed(source.replace("@", value))
    assert (result.sources["main.cu"], result.spellings) == (source.replace("@", KNOB), {"N": "N"})


def test_an_enumerator_with_no_value_gets_one_and_a_word_keeps_its_scope():
    assert f"A, N = {KNOB} }}" in placed(f"enum {{ A, N }};\n{USES_N}").sources["main.cu"]
    source = f"enum class Way {{ a, b }};\nconstexpr Way N = Way::a;\n{USES_N}"
    assert f"N = Way::{KNOB};" in placed(source, is_word=True).sources["main.cu"]
    assert f"N = {KNOB};" in placed(source).sources["main.cu"]


def test_a_value_on_several_lines_leaves_the_lines_as_they_were():
    assert f"N = {KNOB}\n;" in placed(f"const int N = 4 *\n  8;\n{USES_N}").sources["main.cu"]


@pytest.mark.parametrize(
    "source",
    [
        USES_N,
        "__global__ void k(int n) { dim3 grid(n * N); Tile<N> tile(N); int a[N]; FOR_EACH(n * N) {} }",
        "__global__ void __launch_bounds__(N) k(const float* N x, const N* y, unsigned N z) {}",
        f"#ifndef N\nconstexpr int N = 4;\n#endif\n{USES_N}",
        f"#ifdef STANDALONE\nconst int N = 4;\n#endif\n{USES_N}",
    ],
)
def test_a_name_that_is_not_declared_stays_a_macro(source):
    result = placed(source)
    assert (result.sources["main.cu"], result.spellings) == (source, {})


@pytest.mark.parametrize(
    "source",
    [
        "__global__ void k(int* out) { const int N = blockDim.x; }",
        "__global__ void k(int n) { const int half = n / 2; const int N = half + 1; }",
        "template <int M> __device__ void f() { constexpr int N = M * 2; }\n__global__ void k() { f<2>(); }",
        "__global__ void k(int N) {}",
        "__global__ void k(const float* N) {}",
        "__global__ void k() { for (int N = 0; N < 2; ++N) {} }",
        "struct S { int N; };\n__global__ void k(S s) {}",
    ],
)
def test_what_is_no_choice_is_neither_set_nor_broken_by_a_macro(source):
    result = placed(source)
    assert (result.sources["main.cu"], result.spellings) == (source, {"N": "N"})
    assert not result.is_read("N", ["k"])


def test_a_template_argument_may_have_its_parameters_name():
    source = "template <class T, int N = 4> __global__ void k() {}"
    result = placed(source, "k<Tile<N>, N>")
    assert result.entry("k<Tile<N>, N>") == f"k<Tile<{KNOB}>, {KNOB}>"
    assert result.sources["main.cu"] == source
    assert f"int N = {KNOB}>" in placed(source, "k<int>").sources["main.cu"]


@pytest.mark.parametrize("macro", ["KNOB_N", ""])
def test_a_constant_follows_a_knob_whose_macro_has_another_name(macro):
    """It used to keep its value while the launch changed."""
    assert f"N = {KNOB};" in placed(f"const int N = 4;\n{USES_N}", macro=macro).sources["main.cu"]


def test_a_constant_of_the_knobs_name_is_left_alone_where_the_source_reads_the_prefixed_macro():
    source = f"const int N = 4, M = KNOB_N;\n{USES_N}"
    assert placed(source, macro="KNOB_N").sources["main.cu"] == source


REPEATED = """#include "src/tiles.cuh"
__device__ int first() { const int N = 1; return N; }
namespace inner { __device__ int second() { const int N = 2; return N; } }
__device__ int unused() { const int N = 3; return N; }
__global__ void k(int* out) { *out = first() + inner::second() + third(); }
void launch() { const int N = 5; k<<<1, N>>>(nullptr); }
"""
TILES = "__device__ int third() { const int N = 4; return N; }"


def values_left(result):
    return [number for number in range(1, 6) if f"N = {number};" in "".join(result.sources.values())]


def test_a_name_that_the_kernel_has_several_times_lists_its_places():
    with pytest.raises(KnobMistake) as raised:
        placed(REPEATED, tiles=TILES)
    assert "main.cu:2 in first, main.cu:3 in inner::second, src/tiles.cuh:1 in third." in str(raised.value)


@pytest.mark.parametrize(
    ("scopes", "left"),
    [
        (["first"], [2, 3, 4, 5]),
        (["inner"], [1, 3, 4, 5]),
        (["main.cu:inner::second"], [1, 3, 4, 5]),
        (["main.cu:2"], [2, 3, 4, 5]),
        (["tiles.cuh"], [1, 2, 3, 5]),
        (["project/src/tiles.cuh:third", "launch"], [1, 2, 3]),
    ],
)
def test_a_scope_chooses_among_them(scopes, left):
    assert values_left(placed(REPEATED, scopes=scopes, tiles=TILES)) == left


@pytest.mark.parametrize(
    ("scope", "message"), [("frist", "no constant N in 'frist'. It has one at main.cu:2"), ("launch", "would keep")]
)
def test_a_scope_that_misses_the_kernel_is_refused(scope, message):
    with pytest.raises(KnobMistake, match=message):
        placed(REPEATED, scopes=[scope], tiles=TILES)


def test_constants_that_the_kernel_cannot_reach_need_no_scope():
    source = REPEATED.replace("first() + inner::second() + third()", "inner::second()")
    assert values_left(placed(source, tiles=TILES)) == [1, 3, 4, 5]
