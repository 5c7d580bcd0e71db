"""The knobs that are found when the user names none."""

import random

import pytest

from tuner.doors.program.asserted_rules import asserted_rules
from tuner.doors.program.found_knobs import MOST_FOUND, find_knobs
from tuner.doors.program.knob_options import locate_knobs, parse_knobs

PLAIN = "__global__ void k(float* x, int n) {}\n"
TILED = "template <int Threads, int Items> __global__ void k(float* x, int n) {}\n"


def tree(files):
    return {"a.cu": files} if isinstance(files, str) else files


def located(files):
    return locate_knobs(parse_knobs(find_knobs(tree(files), "k")), tree(files), [], "k")


def found(files):
    return {knob.name: knob.default for knob in located(files)[0]}


def edited(text, **values):
    knobs, source = located(text)
    return source.edited({**{knob.name: knob.default for knob in knobs}, **values})["a.cu"].decode()


def test_constants_that_reach_the_template_and_the_launch():
    files = {
        "kernel.cuh": "#define UP(a, b) (((a) + (b)-1) / (b))\nconst int WARP_SIZE = 32;\n"
        "template <int M, int T, int STAGES = 3> __global__ void __launch_bounds__(T) k(int n) {}\n",
        "run.cu": '#include "kernel.cuh"\nvoid other() { const int ROWS = 8; }\n'
        "void run(int n) {\n  // const int ROWS = 16;\n  const int ROWS = 64;\n  constexpr int THREADS = 128*3;\n"
        "  constexpr int TILE = 2 * ROWS;\n  dim3 grid(UP(n, TILE)), block(WARP_SIZE, THREADS / WARP_SIZE);\n"
        "  auto* kernel = k<TILE, THREADS>;\n  kernel<<<grid, block>>>(n);\n}\n",
    }
    assert find_knobs(files, "k") == [
        "THREADS=128,192,256,384,512,768,1024",
        "ROWS=16,32,64,128,256",
        "STAGES=1,2,3,4,5,6",
    ]
    assert found(files) == {"THREADS": 384, "ROWS": 64, "STAGES": 3}


def test_equal_literals_of_a_launch_are_one_knob():
    text = TILED + "void f(int n) { k<1024, 16><<<ceilDiv(n, 1024*4*16), 1024>>>(0, n / 16); }"
    assert found(text) == {"Threads": 1024, "Items": 16}
    assert "k<256, 8><<<ceilDiv(n, 256*4*8), 256>>>(0, n / 16)" in edited(text, Threads=256, Items=8)


def test_bounds_and_shared_arrays_move_with_the_block():
    text = "__global__ void __launch_bounds__(256, 2) k() {\n__shared__ int s[256];\n}\nvoid f() { k<<<256, 256>>>(); }"
    assert found(text) == {"BLOCK": 256, "MIN_BLOCKS": 2, "GRID": 256}
    assert edited(text, BLOCK=128) == text.replace("256", "128").replace("<<<128", "<<<256")


def test_equal_arguments_that_nothing_joins_stay_apart():
    assert found(TILED + "void f() { k<8, 8><<<1, 64>>>(0, 0); }") == {"BLOCK": 64, "Threads": 8, "Items": 8}


@pytest.mark.parametrize(
    ("host", "knobs"),
    [
        ("#define T 128\nvoid f(int n) { dim3 b(T); cudaLaunchKernel((void*)k, n / T, b, 0, 0, 0); }", {"T": 128}),
        ("enum { X = 16, Y = 4 };\nvoid f() { dim3 b; b.x = X; b.y = Y; k<<<1, b>>>(0, 0); }", {"X": 16, "Y": 4}),
        ("#define WARP_SIZE 32\n#define T (4 * WARP_SIZE)\nvoid f() { k<<<1, T>>>(0, 0); }", {"T": 4}),
        ("void f(int n) { int threads = 256; k<<<(n + threads - 1) / threads, threads>>>(0, n); }", {"threads": 256}),
        ("void f(int t) { k<<<1, t>>>(0, 0); }\nint main() { const int T = 64; f(T); }", {"T": 64}),
        ("void f(int t, int n) { k<<<1, t>>>(0, n); }\nvoid g() { other::f(64); }", {}),
        ("void f(int t = 64) { k<<<1, t>>>(0, 0); }\nint main() { f(); }", {"t": 64}),
        ("template <int B> void f() { k<<<1, B>>>(0, 0); }\nint main() { f<64>(); }", {"B": 64}),
        (
            "void pick(int most, int& t) { t = most; }\nvoid f() { int t = 0; pick(64, t); k<<<1, t>>>(0, 0); }",
            {"most": 64},
        ),
        ("#ifdef BIG\n#define T 256\n#else\n#define T 256\n#endif\nvoid f() { k<<<1, T>>>(0, 0); }", {"T": 256}),
        ("const int N = 4096, T = 64;\nvoid f() { k<<<(N + T - 1) / T, T>>>(0, 0); }", {"T": 64}),
        ("const int N = 512;\nvoid f(float* x) { cudaMalloc(&x, N * 4); k<<<1, N>>>(x, 0); }", {}),
        ("const int N = 512;\nvoid f() { k<<<N, 1>>>(0, N); }", {}),
        ("const int T = 64;\nvoid f(int n) { int g = (n + T - 1) / T; k<<<g, T>>>(new float[g], T); }", {"T": 64}),
        ("void f() { int sizes[] = {64, 128}; for (int i = 0; i < 2; ++i) k<<<1, sizes[i]>>>(0, 0); }", {}),
        ("void f(int n) { k<<<min(n, 65535), dim3(n, 1, 1), 4096>>>(0, n); }", {}),
    ],
)
def test_forms_of_host_code(host, knobs):
    assert found(PLAIN + host) == knobs


def test_literals_that_the_host_chooses_between_are_no_knobs():
    files = {
        "a.cu": TILED + "void run(int t) {\nif (t == 64) k<64, 4><<<1, t>>>(0, 0);\nelse k<128, 4><<<1, t>>>(0, 0);\n}",
        "main.cpp": "void run(int);\nint main() {\nint threads = 128;\nrun(threads);\n}",
    }
    assert find_knobs(files, "k") == [
        "threads@main.cpp:3=32,64,128,192,256,384,512",
        "Items@a.cu:3/4+a.cu:4/4=1,2,4,8,16",
    ]


def test_unrolling_in_the_kernel_and_what_it_calls():
    loop = "for (int i = 0; i < 64; ++i) {}"
    text = (
        f"__device__ void step() {{\n#pragma unroll 8 // 9\n{loop}\n}}\nvoid other() {{\n#pragma unroll 2\n{loop}\n}}\n"
        f"__global__ void k() {{\nconstexpr int U = 4;\n#pragma unroll (U)\n{loop}\n#pragma unroll\n{loop} step();\n}}"
    )
    assert find_knobs(tree(text), "k") == ["U=1,2,4,8", "UNROLL_2@a.cu:2=1,4,8,16"]


def test_a_name_that_is_taken_gets_a_scope():
    text = PLAIN + "".join(f"void f{i}() {{ const int T = {64 * i}; k<<<1, T>>>(0, 0); }}\n" for i in (1, 2))
    assert [one.partition("=")[0] for one in find_knobs(tree(text), "k")] == ["a.cu:f1:T", "T_2@a.cu:f2:T"]
    assert found(text) == {"T": 64, "T_2": 128}


def test_only_the_likeliest_are_kept():
    loops = "".join("#pragma unroll 4\nfor (;;) {}\n" for _ in range(20))
    knobs = found(f"__global__ void k() {{\n{loops}}}\nvoid f() {{ k<<<1, 64>>>(); }}")
    assert len(knobs) == MOST_FOUND
    assert next(iter(knobs)) == "BLOCK"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "k k k<<<",
        "#define A B\n#define B A\n" + PLAIN + "void f() { k<<<A, B>>>(); }",
        '#include "a.cu"\n' + PLAIN + "void f(int n) { f(n + 1); k<<<n, n>>>(); }",
        PLAIN + "void f() { k<<<1, " + "(" * 500 + "x" + ")" * 500 + ">>>(); }",
        "#define D(x) ((x) + (x))\n"
        + PLAIN
        + "const int N = "
        + "D(" * 40
        + "1"
        + ")" * 40
        + ";\nint x = (k<<<N, N>>>());",
        "#define D(x) ((x) + (x))\nconst int N = "
        + "D(" * 28
        + "1"
        + ")" * 28
        + ";\n"
        + PLAIN
        + "void f() { k<<<1, N>>>(); }",
        "\xef\xbb\xbf// \xe9\r\n" + PLAIN + "void f() { k<<<1 / 0, 99999999999999999999999>>>(); }\0",
    ],
    ids=range(8),
)
def test_odd_text_gives_no_knob(text):
    assert found(text) == {}


def test_damaged_programs_raise_nothing():
    text = """#define UP ( a , b )
#define T 128
enum E { P = 2 , Q } ;
template < int N , class V = float > struct S { static constexpr int n = N ; } ;
template < int A , int B = 4 > __global__ void __launch_bounds__ ( T , 2 ) k ( int * x ) {
__shared__ int s [ A * B ] ; static_assert ( A % S < B > :: n == 0 ) ;
#pragma unroll 4
for ( ; ; ) s [ 0 ] = s [ * x ] ; }
void f ( int n ) { const int M = 64 ; dim3 b ( T , P ) ; k < M , Q > <<< n / 64 , b >>> ( new int [ n ] ) ; }"""
    words = text.replace("\n", " \n ").split(" ")
    rng = random.Random(0)
    for _ in range(150):
        damaged = list(words)
        for _ in range(3):
            damaged[rng.randrange(len(words))] = rng.choice(("", *words))
        files = tree(" ".join(damaged))
        knobs, source = located(files)
        asserted_rules(files, source, knobs, "k")
