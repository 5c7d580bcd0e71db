"""What a file declares, and which of its conditions hold."""

import pytest

from tuner.compile.cpp.entities import Sort, entities
from tuner.compile.cpp.grammar import holds


@pytest.mark.parametrize(
    ("text", "functions", "variables"),
    [
        ("__global__ void __launch_bounds__(64) k(const __grid_constant__ P p) { int local; }", ["k"], []),
        ("template <> int add<2, int>(int v) { return v; }", ["add"], []),
        ("int (*pick(int n))[3] { return 0; }\nint (*table[])(int) = {f, g};", ["pick"], ["table"]),
        ("FAST static INLINE float f(float x) NOTHROW { return x; }", ["f"], []),
        ("decltype(a + b) sum(A a, B b);\nalignas(16) S<(1 < 2)> s = {};", ["sum"], ["s"]),
        ("struct A { int data; int (*call)(); A() : data{1} {} ~A(); friend int f(A); };", ["A", "~A", "f"], []),
        ("A::A() {}\nint A::count = 0;", ["A"], []),
        ("typedef int (*F)(int);\nusing A::x, A::y;\nenum E { a };\nstatic_assert(f(1));", [], []),
        ("MAKE(int);\nTEST(a, b) { }\nMAKE(long)\nint after() { return 1; }", [], []),
        ("#if A\nint f() {\n#else\nint g() {\n#endif\n  int local;\n}", [], []),
    ],
)
def test_functions_and_variables_are_told_apart(text, functions, variables):
    names = {sort: [one.name for one in entities(text) if one.sort is sort] for sort in Sort}
    assert (names[Sort.FUNCTION], names[Sort.VARIABLE]) == (functions, variables)


@pytest.mark.parametrize(
    ("directive", "expected"),
    [
        ("#ifdef YES", True),
        ("#ifndef YES", False),
        ("#ifdef OTHER", None),
        ("#if NO", False),
        ("#if ! ( defined YES || defined ( OTHER ) )", False),
        ("#elif OTHER > 3 && defined ( NO )", False),
        ("#if defined ( YES ) && OTHER", None),
        ("#if OTHER && defined ( YES )", None),
        ("#if NO || OTHER", None),
        ("#if YES >= 800", None),
        ("#if FEATURE ( )", None),
        ("#if __has_include ( < a . h > )", None),
        ("#else", None),
    ],
)
def test_a_condition_is_decided_only_where_the_known_macros_settle_it(directive, expected):
    assert holds(directive, {"YES": True, "NO": False}) is expected
