"""Choosing variants for several problems, and the rules among them, from numbers alone."""

import random
from itertools import combinations, product

import pytest

from tuner.model.problem import Problem
from tuner.select.selection import WITHIN, fewest, select


def at(**values):
    return Problem(tuple(values.items()))


def rules(selection):
    return [(branch.when.text, branch.variants[0]) for branch in selection.branches]


def covers(chosen, rows):
    return all(any(row.get(variant, 9) <= WITHIN for variant in chosen) for row in rows)


def test_a_variant_that_wins_nowhere_serves_all_that_it_is_near():
    rows = [{"a": 1, "b": 2, "c": 1.03}, {"a": 2, "b": 1, "c": 1.02}]
    assert fewest(rows) == ("c",)
    rows[0]["c"] = 1.031
    assert len(fewest(rows)) == 2


def test_a_cap_gives_the_least_worst_loss_and_prefers_what_was_timed_everywhere():
    rows = [{"a": 1, "b": 1.5, "c": 1.4}, {"a": 1, "b": 1.5, "c": 1.4}, {"a": 1.6, "b": 1, "c": 1.4, "d": 1.01}]
    assert (fewest(rows, 1), sorted(fewest(rows, 2)), sorted(fewest(rows, 9))) == (("c",), ["a", "b"], ["a", "b"])


@pytest.mark.parametrize("seed", range(40))
def test_no_smaller_set_would_do(seed):
    rng, names = random.Random(seed), "abcdefg"
    rows = [{v: rng.choice([1.01, 1.2, 2]) for v in rng.sample(names, 5)} | {rng.choice(names): 1} for _ in range(8)]
    chosen = fewest(rows)
    assert covers(chosen, rows)
    assert not any(covers(smaller, rows) for smaller in combinations(names, len(chosen) - 1))


def test_many_problems_and_variants_are_still_covered():
    rng = random.Random(0)
    rows = [{v: rng.uniform(1, 1.5) for v in range(60)} | {rng.randrange(60): 1} for _ in range(256)]
    chosen = fewest(rows)
    assert covers(chosen, rows)
    assert not any(covers(others, rows) for others in combinations(chosen, len(chosen) - 1))


def test_neighbours_share_a_rule_and_a_boundary_lies_halfway_by_ratio():
    winners = {16: "a", 2**10: "a", 2**12: "b", 2**20: "b", 2**21: "b", 2**23: "a"}
    selection = select({at(n=n): {variant: 1} for n, variant in winners.items()}, ["n"])
    assert rules(selection) == [("n <= 2048", "a"), ("2048 < n <= 4194304", "b"), ("n > 4194304", "a")]


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [(16 << 20, 128 << 20, 45 << 20), (1 << 20, 2 << 20, 1448 << 10), (4096, 8192, 5792), (10**9, 10**9 + 9, 10**9)],
)
def test_a_large_boundary_is_round_and_still_parts_its_problems(low, high, cut):
    selection = select({at(n=low): {"a": 1}, at(n=high): {"b": 1}}, ["n"])
    assert rules(selection) == [(f"n <= {cut}", "a"), (f"n > {cut}", "b")]


@pytest.mark.parametrize("seed", range(10))
def test_along_one_dimension_every_size_gets_the_nearest_problems_variant(seed):
    rng = random.Random(seed)
    winners = {at(n=n): rng.choice("abc") for n in [0, *rng.sample(range(1, 500), 7)]}
    selection = select({problem: {variant: 1} for problem, variant in winners.items()}, ["n"])
    for problem in (at(n=n) for n in range(600)):
        least = min(map(problem.distance, winners))
        nearest = {variant for tuned, variant in winners.items() if problem.distance(tuned) < least + 1e-9}
        assert selection.branch(problem).variants[0] in nearest


@pytest.mark.parametrize("seed", range(10))
def test_in_several_dimensions_one_rule_holds_anywhere_and_a_tuned_problem_keeps_its_own(seed):
    rng, sizes = random.Random(seed), [4**n for n in range(1, 6)]
    winners = {at(m=m, n=n): rng.choice("abc") for m, n in rng.sample(list(product(sizes, sizes)), 12)}
    selection = select({problem: {variant: 1} for problem, variant in winners.items()}, ["m", "n"])
    for m, n in product([0, *(2**power for power in range(12))], repeat=2):
        assert sum(bool(branch.when({"m": m, "n": n})) for branch in selection.branches) == 1
    for (problem, variant), factor in product(winners.items(), (0.75, 1, 1.5)):
        near = at(**{name: int(value * factor) for name, value in problem.items})
        assert selection.branch(near).variants[0] == variant


def test_the_others_follow_by_nearness_and_a_problem_with_no_time_takes_its_neighbours():
    slowdowns = {at(n=1): {"a": 1}, at(n=4): {"b": 1}, at(n=64): {"c": 1}}
    assert [branch.variants for branch in select(slowdowns, ["n"]).branches] == [(*"abc",), (*"bac",), (*"cba",)]
    assert rules(select(slowdowns, ["n"], 1)) in ([("1", variant)] for variant in "abc")
