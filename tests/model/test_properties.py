"""Seeded properties of the parsers: what is written reads back, and anything else is read or refused."""

import contextlib
import itertools
from decimal import Decimal

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from support.foreign_files import cache, t4
from support.ncu_pages import TIME, raw

from tuner.errors import BadInput
from tuner.model.expr import Expr
from tuner.model.problem import format_size, parse_size
from tuner.model.space import Knob, Rule, Space
from tuner.profile.nsight import printed_numbers as numbers
from tuner.profile.nsight.pages import read_launches
from tuner.store.foreign.reading import read_foreign

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

FORMS = [
    *(f"({{}} {symbol} {{}})" for symbol in ("+", "-", "*", "//", "%", "<", ">=", "==", "!=")),
    *("min({}, {})", "max({}, {})", "ceil_div({}, {})", "({} if b else {})", "({} in (2, {}))", "({} < c <= {})"),
    *("(not {} or {} > 0)", "({} > 1 and {} < 4)"),
]
rules = st.recursive(
    st.sampled_from([*"abc", "0", "1", "3", "-2"]),
    lambda parts: st.builds(str.format, st.sampled_from(FORMS), parts, parts),
    max_leaves=8,
)
scopes = st.fixed_dictionaries(dict.fromkeys("abc", st.integers(-9, 9)))


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.characters(), max_size=12).map("".join)


@st.composite
def damaged(draw, *texts):
    text = draw(st.sampled_from(texts))
    start = draw(st.integers(0, len(text)))
    filling = draw(soup('"', ",", "\n", "{", "}", "[", "null", "1e999", "NaN", "-", "."))
    return text[:start] + filling + text[start + draw(st.integers(0, 30)) :]


@st.composite
def spaces(draw):
    values = st.lists(st.integers(-3, 9), min_size=1, max_size=4, unique=True).map(tuple)
    conditions = [None, *(draw(st.sampled_from([None, Expr(text)])) for text in ("a > 0", "a != b"))]
    knobs = [Knob(name, own := draw(values), own[0], when) for name, when in zip("abc", conditions, strict=True)]
    rule = draw(rules.filter(lambda text: not any(sign in text for sign in ("//", "%", "div"))))
    return Space(tuple(knobs), (Rule(Expr(rule), ""),), {})


@seeded
@given(rules, scopes, st.sets(st.sampled_from("abc")))
def test_a_rule_means_what_it_does_in_python(text, scope, settled):
    try:
        expected = eval(text, {"ceil_div": lambda a, b: -(-a // b)} | scope)
    except ZeroDivisionError:
        assume(False)
    assert Expr(text)(scope) == expected
    with contextlib.suppress(BadInput):  # Settling looks at branches that evaluating would not reach.
        assert Expr(text).given({name: scope[name] for name in settled})(scope) == expected


@seeded
@given(soup("a", "1", "(", ")", " if ", " in ", "'", "min", ",", "**", "<", ".", "lambda", "\\", "0x") | rules)
def test_any_rule_is_a_value_or_bad_input(text):
    with contextlib.suppress(BadInput):
        rule = Expr(text)
        assert isinstance(rule(dict.fromkeys(rule.names, 2)), int | str)


@seeded
@given(spaces(), st.randoms())
def test_a_space_is_its_valid_combinations_and_each_reads_back(space, rng):
    combinations = itertools.product(*(knob.values for knob in space.knobs))
    completed = {space.complete(dict(zip("abc", values, strict=True))) for values in combinations}
    valid = {variant for variant in completed if space.rules[0].require(space.scope(variant))}
    assert (set(space), space.count) == (valid, len(valid))
    assert set(space.sample(5, rng)) <= valid
    for variant in valid:
        parts = [f" {name} = {value} " for name, value in rng.sample(variant.items, len(variant.items))]
        assert space.parse(str(variant)) == space.parse(",".join(parts)) == variant


@seeded
@given(spaces(), soup("a", "b", "=", ",", "1", "-", " ", "a=", "9" * 5000))
def test_any_variant_is_in_the_space_or_bad_input(space, text):
    with contextlib.suppress(BadInput):
        assert space.parse(text) in space


@seeded
@given(st.integers(0, 2**24), st.integers(0, 40), st.sampled_from([("kB", 10**3), (" MiB", 2**20), ("gi", 2**30)]))
def test_a_size_reads_back(number, shift, unit):
    assert parse_size(format_size(number << shift)) == number << shift
    assert parse_size(f"{number}.25{unit[0]}") == (4 * number + 1) * unit[1] // 4


@seeded
@given(soup("1", "0", ".", "_", "KiB", "e", "-", " ", "B", ","))
def test_any_size_is_a_whole_number_or_bad_input(text):
    with contextlib.suppress(BadInput):
        assert (type(size := parse_size(text)), size >= 0) == (int, True)


@seeded
@given(
    st.integers(1, 10**14),
    st.sampled_from([(",", "."), (".", ","), ("\u202f", ","), ("'", "."), ("", "."), ("", ",")]),
    st.sampled_from([("ns", 1), ("usecond", 10**3), ("ms", 10**6), ("s", 10**9)]),
    st.sampled_from(",;\t"),
    st.text(st.characters(categories="LNPS"), min_size=1),
)
def test_ncu_reads_the_same_in_every_locale_and_unit(hundredths, marks, unit, delimiter, name):
    number = Decimal(hundredths) / 100
    cell = f"{number:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
    (launch,) = read_launches("==PROF== noise\n" + raw(cell, unit[0], name=name, delimiter=delimiter))
    assert (launch.name, launch.metrics[TIME]) == (name, float(number * unit[1]))
    assert numbers.decimal_marks([cell]) == [marks[1]]


@seeded
@given(damaged(raw("1,234.5", occupancy="50.25")))
def test_a_damaged_page_has_finite_numbers_or_is_bad_input(text):
    with contextlib.suppress(BadInput):
        assert all(abs(value) < 1e200 for launch in read_launches(text) for value in launch.metrics.values())


@seeded
@given(damaged(cache(), t4()))
def test_damaged_results_have_times_or_are_bad_input(text):
    with contextlib.suppress(BadInput):
        entries = [entry for found in read_foreign(text) for entry in found.entries]
        assert all(0 < entry.milliseconds < 1e30 for entry in entries if entry.status == "ok")
