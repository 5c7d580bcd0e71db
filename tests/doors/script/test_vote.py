"""With no answer: which outputs agree, and who loses where they do not."""

import json
from itertools import product
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.kernel_tuner_scripts import failures, tune

import tuner
from tuner.doors.script.library import util
from tuner.doors.script.vote import GRID, Ballot, count_votes, first_like
from tuner.model.elements import ELEMENT_TYPES, type_of_dtype
from tuner.model.space import Variant

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X = np.random.default_rng(0).standard_normal(1024).astype(np.float32)


@pytest.fixture
def sketch(checker):
    def of(output, before=None):
        before = np.zeros_like(output) if before is None else before
        if output.tobytes() == before.tobytes():
            return None
        buffers = [checker.allocate(output.nbytes) for _ in range(2)]
        for buffer, array in zip(buffers, (output, before), strict=True):
            checker.device.upload(buffer.data, array.view(np.uint8))
        found = checker.sketch(ELEMENT_TYPES[type_of_dtype(output.dtype.name)].number, *buffers)
        for buffer in buffers:
            checker.device.release(buffer.base)
        return found

    return of


def with_one(array, value):
    changed = array.copy()
    changed[len(array) // 3] = value
    return changed


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("scale", [1e-3, 100])
def test_rounding_is_no_disagreement_and_one_wrong_number_is(sketch, dtype, scale):
    right = (scale * X).astype(dtype)
    rounded = (right.view(f"u{right.itemsize}") + 1).view(dtype)
    others = [rounded, with_one(right, 3 * scale), with_one(right, np.nan), right[::-1].copy()]
    assert [sketch(right).is_like(sketch(one), 0) for one in others] == [True, False, False, False]


def test_one_wrong_number_shows_among_a_million(sketch):
    rng = np.random.default_rng(0)
    right = rng.standard_normal(10**6, np.float32)
    rounded = right + 1e-5 * rng.standard_normal(right.size, np.float32)
    assert [sketch(right).is_like(sketch(one), 0) for one in (rounded, with_one(rounded, 0))] == [True, False]


def test_a_small_update_in_place_is_judged_by_its_own_size(sketch):
    right, half, rounded = (sketch(one, X) for one in (X + 1e-4, X + 5e-5, X + 6e-5 + 4e-5))
    assert (right.is_like(rounded, 0), right.is_like(half, 0)) == (True, False)


def test_whole_numbers_must_be_equal_unless_atol_says_otherwise(sketch):
    right = np.arange(-500, 500, dtype=np.int32) * 10**6
    near = sketch(with_one(right, right[333] + 1))
    assert [sketch(right).is_like(near, atol) for atol in (0, 0.5, 1)] == [False, False, True]


@pytest.fixture
def vote(sketch):
    def on(output_of, blocks=(32, 64), tiles=(1, 2, 4), grid_of=lambda block, tile: X.size // (block * tile)):
        """The (block, tile) of the losers, and what is left in doubt."""
        ballots, distinct = [], []
        for block, tile in product(blocks, tiles):
            if output := sketch(output_of(block, tile)):
                output = first_like(output, distinct, 0)
                distinct.append(output)
            variant, grid = Variant((("block", block), ("tile", tile))), grid_of(block, tile)
            ballots.append(Ballot(variant, {**variant.values, GRID: grid}, grid, output))
        verdict = count_votes(ballots, 0)
        doubts = verdict.depends_on | ({"tied"} if verdict.tied else set())
        return {tuple(one.values.values()) for one in verdict.losers}, doubts

    return on


def padded(front):
    return np.concatenate([front, np.zeros(X.size - front.size, X.dtype)])


def test_the_first_may_be_the_one_that_is_wrong(vote):
    assert vote(lambda block, tile: X + ((block, tile) == (32, 1))) == ({(32, 1)}, set())


def test_a_whole_value_loses_to_two_that_agree(vote):
    assert vote(lambda block, tile: X + (tile == 4)) == ({(32, 4), (64, 4)}, set())


def test_a_few_that_agree_beat_many_that_are_each_wrong_in_their_own_way(vote):
    losers, doubts = vote(lambda block, tile: X + tile * (tile > 2), blocks=[32], tiles=range(1, 9))
    assert (losers, doubts) == ({(32, tile) for tile in range(3, 9)}, set())
    assert vote(lambda block, tile: X + block * (tile - 1)) == (set(product([32, 64], [2, 4])), set())


def test_those_lose_that_write_only_a_part(vote):
    assert vote(lambda block, tile: padded(X[: X.size // tile])) == (set(product([32, 64], [2, 4])), set())
    assert vote(lambda block, tile: 0 * X + (X if tile == 1 else 0), [32], [1, 2]) == ({(32, 2)}, set())


def test_with_no_majority_none_loses_and_it_is_said(vote):
    assert vote(lambda block, tile: X * tile, tiles=[1, 2]) == (set(), {"tile"})
    assert vote(lambda block, tile: X * (tile + 1 >> 1), [32], [1, 2, 3, 4]) == (set(), {"tied"})


def test_where_a_knob_changes_the_problem_each_value_has_its_own_vote(vote):
    found = vote(lambda block, tile: X * tile + ((block, tile) == (64, 2)), blocks=(32, 64, 128))
    assert found == ({(64, 2)}, {"tile"})


def test_partial_sums_are_compared_by_their_total(vote):
    def partial_sums(block, tile):
        return padded(X.reshape(-1, block * tile).sum(axis=1))

    assert vote(partial_sums) == (set(), set())
    assert vote(lambda *knobs: partial_sums(*knobs) * np.float32(0.9 if knobs == (64, 1) else 1)) == ({(64, 1)}, set())

    def strided_over_four_blocks(block, tile):
        return padded(X.reshape(-1, 4, block * tile).sum(axis=(0, 2)))

    assert vote(strided_over_four_blocks, grid_of=lambda *_: 4) == (set(), set())


def test_the_right_numbers_in_the_wrong_order_are_no_partial_sums(vote):
    assert vote(lambda block, tile: X[::-1].copy() if tile == 4 else X) == ({(32, 4), (64, 4)}, set())


def test_other_results_for_each_block_are_compared_at_equal_grids(vote):
    assert vote(lambda block, tile: padded(X.reshape(-1, block * tile).max(axis=1))) == (set(), {GRID})


# The wrong one comes first, is the fastest, and adds to its output as the others do.
PARAMS = {"flaw": [1, 0], "speed": [2, 1, 3]}
ONE_WRONG = {"restrictions": ["(flaw == 1) == (speed == 2)"], "answer": None}


def test_one_that_disagrees_wins_nowhere(emulated):
    with pytest.warns(UserWarning, match="1 of 3 configurations disagree.* flaw=1,speed=2: 'c' differs"):
        results, env = tune(PARAMS, cache="times", **ONE_WRONG)
    assert sorted(failures(results)) == ["", "", "RuntimeFailedConfig"]
    assert env["best_config"] == util.get_best_config(results, "time")
    assert (env["best_config"]["speed"], tuner.best("add").variant) == (1, "flaw=0,speed=1")
    assert "flaw=0,speed=1" in tuner.export("add", unchecked=True).read_text()
    again, env = tune(PARAMS, cache="times", **ONE_WRONG)
    assert (failures(again), env["best_config"]["speed"]) == (failures(results), 1)
    assert tuner.best("add").variant == "flaw=0,speed=1"


def test_a_cached_time_that_had_no_vote_gets_one(emulated):
    tune({"flaw": [1], "speed": [2]}, cache="times", answer=None)
    tune({"flaw": [0], "speed": [1, 3]}, cache="times", answer=None)
    with pytest.warns(match="1 of 3 configurations disagree"), pytest.warns(match="speed=2 won at size=1000, but"):
        _, env = tune(PARAMS, cache="times", **ONE_WRONG)
    assert env["best_config"]["flaw"] == 0
    assert "time" not in json.loads(Path("times.json").read_text())["cache"]["1,2"]


def test_two_that_disagree_both_stay_with_a_warning(emulated):
    with pytest.warns(UserWarning, match="'c' changes with every value of flaw.* the winner may be wrong"):
        results, _ = tune({"flaw": [0, 1]}, answer=None)
    assert failures(results) == ["", ""]


def test_floats_in_structs_and_halves_in_integers_may_differ_by_rounding(emulated):
    source = """#include <cuda_fp16.h>
    struct Point { float x, y; };
    __global__ void place(Point* point, __half* weight) {
      *point = {1 + 1e-6f * blockDim.x, 2};
      *weight = __half(1 + 1e-3f * blockDim.x);
    }"""
    arguments = [np.zeros(1, [("x", "f4"), ("y", "f4")]), np.zeros(1, np.uint16)]
    results, _ = tune({"block_size_x": [1, 2]}, "place", source, 1, arguments, answer=None)
    assert failures(results) == ["", ""]
