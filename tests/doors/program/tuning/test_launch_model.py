import pytest

from tuner.doors.program.tuning.launch_model import LaunchModel
from tuner.model.own_call import Change, OwnCall, OwnLaunch, OwnParameter
from tuner.model.space import Variant

TODAY = {"BM": 64, "BN": 64, "TM": 4, "kind": "plain"}


def variant(**changes):
    return Variant(tuple((TODAY | changes).items()))


def call(n=1024, change=(), shared=lambda bm: 0, **changes):
    bm, bn, tm, _ = (TODAY | changes).values()
    symbol = f"_Z5tile4ILi{bm}ELi{tm}ELi3EEvv"
    parameters = (OwnParameter("parameter_0", change),)
    grid = -(-n // bn), -(-n // bm), 1
    return OwnCall((OwnLaunch(symbol, grid, (bm * bn // tm, 1, 1), shared(bm), False, (), parameters),))


def taught(*lessons, **how):
    model = LaunchModel(variant(), call(**how), ["BM", "BN", "TM"])
    for changes in lessons:
        model.learn(variant(**changes), call(**how, **changes))
    return model


EACH_KNOB = {"BM": 32}, {"BM": 128}, {"BN": 128}, {"TM": 8}


def test_one_change_of_each_knob_foretells_them_together():
    entry, foretold = taught(*EACH_KNOB).foretold(variant(BM=256, BN=16, TM=16))
    assert entry == "tile4<256, 16, 3>"
    assert foretold.without_names() == call(BM=256, BN=16, TM=16).without_names()


def test_the_formulas_serve_another_shape():
    _, foretold = taught(*EACH_KNOB).foretold(variant(BM=256, BN=32), like=call(n=128))
    assert foretold.launches[0].grid == (4, 1, 1)


def test_knobs_that_have_only_moved_together_are_not_told_apart():
    model = taught({"BM": 128, "TM": 8})
    assert model.foretold(variant(BM=256, TM=16))[0] == "tile4<256, 16, 3>"
    assert model.foretold(variant(BM=256)) is None
    model.learn(variant(TM=2), call(TM=2))
    assert model.foretold(variant(BM=256))[0] == "tile4<256, 4, 3>"


@pytest.mark.parametrize("shared", [lambda bm: 8 + bm, lambda bm: min(bm, 64), lambda bm: bm * bm])
def test_a_number_with_no_such_formula_leaves_nothing_foretold(shared):
    assert taught(*EACH_KNOB, shared=shared).foretold(variant(TM=8)) is None


def test_a_word_or_a_changed_parameter_needs_the_real_program():
    model = taught(*EACH_KNOB)
    assert model.foretold(variant(kind="padded")) is None
    model.learn(variant(TM=2), call(TM=2, change=(Change(0, 4, 1),)))
    assert model.foretold(variant(TM=8)) is None
