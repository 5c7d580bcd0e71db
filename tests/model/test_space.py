import pytest

from tuner.errors import BadInput
from tuner.model.expr import Expr
from tuner.model.problem import Dimension, Problem, format_size, parse_size, requested_problems
from tuner.model.report_settings import HeatMap
from tuner.model.space import Knob, Rule, Space

SPACE = Space(
    knobs=(
        Knob("method", ("table", "bits"), "table"),
        Knob("replicas", (1, 8, 32), 8, Expr("method == 'table'")),
        Knob("threads", (64, 128), 64),
    ),
    rules=(Rule(Expr("replicas * threads < 4096"), "too big"),),
    constants={},
)
SIZE = Dimension("size", 2**30, 0, 2**40, 16, in_bytes=True, scales=True)


def test_a_knob_that_does_not_apply_makes_no_twins():
    assert [str(v) for v in SPACE if v.values["method"] == "bits"] == [
        "method=bits,threads=64",
        "method=bits,threads=128",
    ]
    assert SPACE.count == len(set(SPACE)) == 7


def test_a_huge_space_is_counted_without_listing_it():
    knobs = tuple(Knob(f"k{i}", tuple(range(10)), 0) for i in range(12))
    assert Space(knobs, (Rule(Expr("k0 < k11"), ""),), {}).count == 45 * 10**10


def test_neighbours_obey_conditions_and_rules():
    assert set(map(str, SPACE.neighbours(SPACE.parse("replicas=32")))) == {
        "method=bits,threads=64",
        "method=table,replicas=1,threads=64",
        "method=table,replicas=8,threads=64",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("replica=8", "Did you mean replicas"),
        ("replicas=30", "Did you mean 32"),
        ("method=bits,replicas=8", "applies only when method == 'table'"),
        ("replicas=32,threads=128", "too big"),
        ("threads=64,threads=128", "twice"),
        ("threads=64,128", "one value for each knob"),
        ("threads", "write name=value"),
    ],
)
def test_a_bad_variant_is_explained(text, message):
    with pytest.raises(BadInput, match=message):
        SPACE.parse(text)


def test_an_old_variant_is_adopted_where_it_can_be():
    assert str(SPACE.adopt("gone=1,replicas=32")) == "method=table,replicas=32,threads=64"
    assert SPACE.adopt("replicas=2") is None
    assert SPACE.adopt("replicas=32,threads=128") is None


@pytest.mark.parametrize(
    ("text", "size"),
    [("0", 0), ("4096", 4096), ("64KiB", 65536), ("1.5 gib", 3 << 29), ("100MB", 10**8), ("1_000", 1000)],
)
def test_sizes(text, size):
    assert parse_size(text) == parse_size(format_size(size)) == size


@pytest.mark.parametrize("text", ["", "-1", "1.5", "1GG", "1e9", "9" * 5000, "\N{FULLWIDTH DIGIT ONE}", "1G"])
def test_bad_sizes(text):
    with pytest.raises(BadInput):
        parse_size(text)


def test_problems_multiply_out():
    other = Dimension("n", 1, 1, 9, 1, in_bytes=False, scales=False)
    assert requested_problems([SIZE, other], "1KiB,2KiB", ["n=3"]) == [{"size": 1024, "n": 3}, {"size": 2048, "n": 3}]
    with pytest.raises(BadInput, match="Try 16 or 32"):
        requested_problems([SIZE], "17", [])


def test_halving_keeps_to_allowed_values():
    assert (
        Problem.parse("size=48").halved([SIZE]) == Problem.parse("size=16") == Problem.parse("size=16").halved([SIZE])
    )
    assert Problem.parse("size=48").halved([SIZE], keep=["size"]) == Problem.parse("size=48")


def test_a_decimal_comma_is_not_taken_for_two_sizes():
    with pytest.raises(BadInput, match=r"Write 1\.5GiB or 1B,5GiB"):
        requested_problems([SIZE], "1,5GiB", [])
    assert requested_problems([SIZE], "0B,5GiB", []) == [{"size": 0}, {"size": 5 << 30}]


def test_a_heat_map_goes_only_through_a_variant_that_has_its_knobs():
    heat_map = HeatMap("replicas", "threads", ())
    assert heat_map.plane(SPACE, SPACE.parse("method=bits")) == []
    assert len(heat_map.plane(SPACE, SPACE.parse("method=table"))) > 2


def test_long_knobs_have_few_neighbours_near_and_far():
    knobs = tuple(Knob(f"k{index}", tuple(range(4096)), 100) for index in range(60))
    space = Space(knobs, (), {})
    by_knob = space.neighbours_by_knob(space.complete({}))
    values = [variant.values["k7"] for variant in by_knob["k7"]]
    assert ({0, 99, 101, 1124, 4095} <= set(values), 100 in values) == (True, False)
    assert sum(map(len, by_knob.values())) < 1500
    assert len(HeatMap("k0", "k1", ()).plane(space, space.complete({}))) < 700
