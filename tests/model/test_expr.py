import pickle
import random
import subprocess

import pytest

from tuner.errors import BadInput
from tuner.model.expr import Expr

SCOPE = {"a": 7, "b": 2, "mode": "ctr"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a + b * 3 - 1", 12),
        ("a // b + a % b", 4),
        ("ceil_div(a, b) + min(a, b) + max(a, b)", 13),
        ("1 if mode == 'ctr' else 16", 1),
        ("mode in ('ecb', 'ctr') and not b > a", True),
        ("mode not in ['ctr'] or b < a <= 6", False),
        ("-a +\n   b", -5),
    ],
)
def test_evaluates(text, value):
    assert pickle.loads(pickle.dumps(Expr(text)))(SCOPE) == value


@pytest.mark.parametrize(
    "text",
    ["__import__('os')", "a.real", "9 ** 9 ** 9", "[x for x in (1,)]", "a / b", "1.5", "a +", "", "a in b", "(" * 900],
)
def test_refuses_what_is_not_an_expression_of_ours(text):
    with pytest.raises(BadInput, match="Cannot read the expression"):
        Expr(text)


@pytest.mark.parametrize("text", ["mode * 1000000000", "a // (b - 2)", "mode < 3"])
def test_a_failure_shows_the_values(text):
    with pytest.raises(BadInput, match=r"Cannot evaluate .* with \w+="):
        Expr(text)(SCOPE)


def test_cpp_folds_what_is_known():
    assert Expr("n * (a + 1) if mode == 'ctr' else 0").cpp(SCOPE, {"n": "size"}) == "(size * 8)"


def test_cpp_agrees_with_python(tmp_path):
    rng = random.Random(0)
    forms = ["({} + {})", "({} * {})", "({} // (1 + {}))", "({} % (1 + {}))", "min({}, {})", "max({}, {})"]
    forms += ["ceil_div({}, 1 + {})", "({} if n > 5 else {})", "({} < n <= {})", "({} in (1, {}))", "(not {} or {})"]

    def grow(depth):
        return rng.choice(forms).format(grow(depth - 1), grow(depth - 1)) if depth else rng.choice("nnab3")

    expressions = [Expr(grow(3)) for _ in range(200)]
    lines = [f'printf("%lld\\n", (long long){e.cpp(SCOPE, {"n": "n"})});' for e in expressions]
    helpers = {"min": "a < b ? a : b", "max": "a > b ? a : b", "ceil_div": "(a + b - 1) / b"}
    source = "".join(f"long tuner_{name}(long a, long b) {{ return {body}; }}" for name, body in helpers.items())
    (tmp_path / "e.cpp").write_text(f"#include <stdio.h>\n{source} int main() {{ long n = 6; {''.join(lines)} }}")
    subprocess.run(["g++", "-w", "e.cpp", "-o", "e"], check=True)
    printed = subprocess.run(["./e"], check=True, capture_output=True).stdout.split()
    assert list(map(int, printed)) == [e.number(SCOPE | {"n": 6}) for e in expressions]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("n if mode == 'ctr' else other", "n"),
        ("mode == 'ecb' and other > 1", "False"),
        ("mode == 'ctr' and n > 1 and a", "n > 1"),
        ("mode != 'ctr' or n", "n != 0"),
    ],
)
def test_what_is_known_settles_branches(text, left):
    assert Expr(text).given(SCOPE).text == left
