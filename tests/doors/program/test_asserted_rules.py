"""Rules from a program's static_asserts, arrays and launches."""

import itertools
import re

import pytest

from tuner.doors.program.asserted_rules import asserted_rules
from tuner.model.program_source import KnobPlace, ProgramSource
from tuner.model.space import Knob, Space

VALUES = (1, 2, 3, 4, 8, 16, 32, 64)
PAIRS = list(itertools.product(VALUES, VALUES))
CONSTANTS = "constexpr int A = «A:8»;\nconstexpr unsigned B = «B:4»;\n"
USE = "s[threadIdx.x] = o[0]; __syncthreads(); o[1] = s[n];"


def rules_of(marked, **options):
    """In the texts, «A:8» is a place of the knob A, which has 8 there."""
    files, places = {}, []
    for name, text in ({"main.cu": marked} if isinstance(marked, str) else marked).items():
        while match := re.search(r"«(\w+):([^»]*)»", text):
            places.append(KnobPlace(match[1], name, 0, match.start(), match.start() + len(match[2]), eval(match[2])))
            text = text[: match.start()] + match[2] + text[match.end() :]
        files[name] = text
    knobs = list({place.knob: Knob(place.knob, VALUES, place.original) for place in places}.values())
    source = ProgramSource({place.file: files[place.file] for place in places}, tuple(places))
    return asserted_rules(files, source, knobs, **options)


def allowed(marked, **options):
    rules = rules_of(marked, **options)
    verdicts = {(a, b): [rule.require({"A": a, "B": b}) for rule in rules] for a, b in PAIRS}  # None may raise.
    return {pair for pair, own in verdicts.items() if all(own)}


def where(holds):
    return {pair for pair in PAIRS if holds(*pair)}


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("A % B == 0", lambda a, b: a % b == 0),
        ("A / B * B == A and not (A == 1)", lambda a, b: a % b == 0 and a != 1),
        ("A > 4 && B > 2 || A == 1", lambda a, b: (a > 4 and b > 2) or a == 1),
        ("(A << 2) >= (B >> 1) * 16", lambda a, b: a * 4 >= b // 2 * 16),
        ("(1 << A / 4) >= B", lambda a, b: 2 ** (a // 4) >= b),
        ("(A & (A - 1)) == 0", lambda a, b: a != 3),
        ("!(A & 3)", lambda a, b: a % 4 == 0),
        ("(A | 2) != 3", lambda a, b: a | 2 != 3),
        ("(A > B ? A : B) <= 16", lambda a, b: max(a, b) <= 16),
        ("A * sizeof(float4) + sizeof(unsigned short) < 0x100u", lambda a, b: a < 16),
        ("static_cast<int>(A) + (long)B + int(1) < 020", lambda a, b: a + b < 15),
        ("std::min(A, 16) == A", lambda a, b: a <= 16),
        ("(A < B) == (B < 4)", lambda a, b: (a < b) == (b < 4)),
        ("64 % (A / B) == 0", lambda a, b: a >= b and 64 % (a // b) == 0),
        ("A < B || 64 % (A / B) == 0", lambda a, b: a < b or 64 % (a // b) == 0),
        ("A < B ? true : 4 / (A / B)", lambda a, b: a // b <= 4),
        ("A >= 4 && unknown(B)", lambda a, b: a >= 4),
    ],
)
def test_a_condition_keeps_its_meaning(condition, holds):
    assert allowed(f'{CONSTANTS}static_assert({condition}, "why");') == where(holds)


@pytest.mark.parametrize(
    "text",
    [
        "#define CEIL_DIV(M, N) (((M) + (N)-1) / (N))\nstatic_assert(CEIL_DIV(A, B) == 2);",
        "#define UP(a, b) \\\r\n  ((a) + (b) - (1)) // Why.\r\nstatic_assert(UP(A, B) / B == 2);",
        "template <class T> constexpr T up(T a, T b) { return (a + b - 1) / b; }\nstatic_assert(up<int>(A, B) == 2);",
        "constexpr int up(int a, int b) { const int c = a + b; return (c - 1) / b; }\nstatic_assert(up(A, B) == 2);",
        "enum { ONE = 1, TWO };\nstatic_assert((A + B - ONE) / B == TWO);",
        "namespace n { const int C = 1; }\nconst int C = 5;\nstatic_assert((A + B - n::C) / B == 2);",
        "const int C = 5;\nvoid f() { const int C = 1; { const int C = 7; } static_assert((A + B - C) / B == 2); }",
        "#define C 5\n#undef C\n#define C 1\nstatic_assert((A + B - C) / B == 2);\n#undef C\n#define C 9",
        "template <int X, int Y> struct S { static constexpr int v = (X + Y - 1) / Y; };\n"
        "using T = S<A, B>;\nstatic_assert(T::v == 2);",
        "template <int X, int Y> struct S { static_assert((X + Y - 1) / Y == 2); };\nvoid f() { S<A, B> s; }",
        "template <int X, int Y> __device__ void g() { static_assert((X + Y - 1) / Y == 2); }\n"
        "template <int P, int Q = B> __global__ void k() { g<P, Q>(); }\nvoid f() { auto* p = k<A>; }",
        "template <class T> void g(T) { static_assert((A + B - 1) / B == 2); }\nvoid f() { g(1); }",
    ],
)
def test_names_are_followed(text):
    assert allowed(CONSTANTS + text) == where(lambda a, b: -(-a // b) == 2)


@pytest.mark.parametrize(
    "text",
    [
        "static_assert(A - B < 100);",
        "static_assert(A * 1000000000 > B);",
        "static_assert(A * 0.5 > 1);",
        "constexpr float F = A; static_assert(F / 16 * 16 == 8);",
        "constexpr char C = A * 8; static_assert(C <= 64);",
        "static_assert(A == 16);",
        "static_assert(A >= 4 && B == 1);",
        "// static_assert(A == 8);",
        "#ifdef STRICT\nstatic_assert(A == 8);\n#endif",
        "#ifndef C\n#define C 8\n#endif\nstatic_assert(A == C);",
        "#if X\nconst int C = 8;\n#else\nconst int C = 16;\n#endif\nstatic_assert(A <= C);",
        "#define C A + 8\nstatic_assert(C * 2 >= 24);",
        "#define TWICE(x) (x * 2)\n#define C A + 8\nstatic_assert(TWICE(C) >= 24);",
        "template <int X> void g() { static_assert(A == 8); }",
        "template <int X> void g() { if constexpr (X == 8) { static_assert(X == 8); } }\nvoid f() { g<A>(); }",
        "template <int X> void g() { static_assert(X == 8); }\ntemplate <> void g<4>() {}\nvoid f() { g<A>(); }",
        "template <int X> void g(int) { static_assert(X == 8); }\ntemplate <int X> void g() {}\nvoid f() { g<A>(); }",
        "template <int X> struct S { static_assert(X == 8); };\nusing T = S<A>;\nvoid f() { S<A>* p; }",
        "template <int X> struct S { void g() { static_assert(X == 8); } };\nvoid f() { S<A> s; }",
        "template <int X> int g() { static_assert(X == 8); }\nconst int C = sizeof(g<A>());",
        "void f() { constexpr int A = 8; static_assert(A == 8); }",
        "struct P { static const int A = 8; };\nstruct S : P { static_assert(A == 8); };",
        "constexpr int f(int n) { return n < 2 ? 1 : f(n - 1) + f(n - 2); }\nstatic_assert(f(A) > 4);",
        "void f() { const int C = 8 / (A / B); }",
        "static_assert(A == 8 @ }{ ;",
    ],
)
def test_what_is_in_doubt_gives_no_rule(text):
    assert rules_of(CONSTANTS + text) == []


def test_a_rule_names_its_line_and_counts():
    rules = rules_of(f"{CONSTANTS}\nstatic_assert(A % B == 0 && A < 64 && B > 0);")
    assert [rule.require.text for rule in rules] == ["A % B == 0", "A < 64"]
    assert rules[0].because == "the static_assert at main.cu:4 fails"
    space = Space((Knob("A", VALUES, 8), Knob("B", VALUES, 4)), tuple(rules), {})
    assert space.count == len(where(lambda a, b: a % b == 0 and a < 64))


@pytest.mark.parametrize(
    "text",
    [
        "#ifndef A\n#define A «A:8» // Rows.\n#endif\nenum { B = «B:4» };\nstatic_assert(A % B == 0);",
        "template <int X, int Y = «B:4»> void g() { static_assert(X % Y == 0); }\nvoid f() { g<«A:2*4»>(); }",
    ],
)
def test_a_knob_may_be_a_macro_a_default_or_a_literal(text):
    assert allowed(text) == where(lambda a, b: a % b == 0)


def test_a_constant_that_divides_by_zero_does_not_compile():
    assert allowed(f"{CONSTANTS}constexpr int C = 8 / (A / B);") == where(lambda a, b: a >= b)


def test_files_that_the_build_may_leave_out_give_no_rule():
    files = {
        "inc/sizes.h": f"#ifndef SIZES\n#define SIZES\n{CONSTANTS}static_assert(A > 1);\n#endif\n",
        "src/main.cu": '#include "sizes.h"\nstatic_assert(B > 1);\n__global__ void k() {}\n',
        "src/test.cu": '#include "../inc/sizes.h"\nstatic_assert(A == 8);',
    }
    assert allowed(files) == where(lambda a, b: a > 1)
    assert allowed(files, function="k") == where(lambda a, b: a > 1 and b > 1)


def kernel(body):
    return (
        f"{CONSTANTS}typedef double real;\n"
        "__device__ void fill(real* to) { to[threadIdx.x] = 1; }\n__device__ void ignore(real* to) {}\n"
        f"template <int X> __global__ void k(real* o, int n) {{ __shared__ __align__(16) real s[X][B * 8]; {body} }}\n"
        "void f() { k<A><<<1, 32>>>(0, 0); }"
    )


@pytest.mark.parametrize(
    "body",
    [
        "s[0][threadIdx.x] = o[0]; o[1] = s[n][0];",
        "fill(s[n]); if (threadIdx.x == 0) o[1] += 2 * s[n][0];",
        "real* p = &s[0][0] + n; p[0] = 1; o[0] = reinterpret_cast<real*>(s)[threadIdx.x];",
    ],
)
def test_static_shared_memory_has_a_limit(body):
    assert allowed(kernel(body)) == where(lambda a, b: a * b * 64 <= 49152)
    assert allowed(kernel(body), shared_bytes=200_000) == where(lambda a, b: a * b * 64 <= 200_000)


@pytest.mark.parametrize(
    "body",
    [
        "",
        "s[0][0] = 1; s[1][n] += 2;",
        "ignore(s[0]); o[0] = s[0][n];",
        "real* p = s[0]; real* q = s[1];",
        "if (X < 16) { s[0][threadIdx.x] = o[0]; o[1] = s[n][0]; }",
        "if (n && X < 16) { s[0][threadIdx.x] = o[0]; o[1] = s[n][0]; }",
        "if constexpr (X > 16) return; s[0][threadIdx.x] = o[0]; o[1] = s[n][0];",
        "s[0][threadIdx.x] = o[0];\n#if X\no[1] = s[n][0];\n#endif\n",
    ],
)
def test_an_array_that_the_compiler_may_drop_is_not_counted(body):
    assert rules_of(kernel(body)) == []


def test_an_array_cannot_be_empty():
    text = f"{CONSTANTS}__global__ void k(float* o, int n) {{ float s[A / B]; {USE} }}"
    assert allowed(text) == where(lambda a, b: a >= b)


@pytest.mark.parametrize(
    ("launch", "is_limited"),
    [
        ("k<<<1, A * B>>>();", True),
        ("k<<<1, dim3(A, B)>>>();", True),
        ("dim3 block(A, B); k<<<1, block>>>();", True),
        ("dim3 block = dim3(A * B, 1); cudaLaunchKernel((void*)k, 1, block, nullptr);", True),
        ("dim3 block(A, B); block.y = 1; k<<<1, block>>>();", False),
        ("int threads = A * B; clamp(threads); k<<<1, threads>>>();", False),
        ("if (A * B <= 1024) k<<<1, A * B>>>(); else k<<<1, 1024>>>();", False),
        ("if (rare) k<<<1, A * B>>>(); else [] { k<<<1, 32>>>(); }();", False),
        ("k<<<1, A>>>(); if (rare) other<<<1, A * B>>>();", False),
    ],
)
def test_a_block_has_at_most_1024_threads(launch, is_limited):
    text = f"{CONSTANTS}__global__ void k() {{}}\n__global__ void other() {{}}\nvoid f() {{ {launch} }}"
    assert allowed(text) == allowed(text, function="k") == where(lambda a, b: a * b <= 1024 or not is_limited)
