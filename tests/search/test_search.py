"""Searches over made-up times. Running every strategy is our contract with Kernel Tuner."""

import zlib

import pytest

from tuner.model.expr import Expr
from tuner.model.space import Knob, Rule, Space
from tuner.model.status import Status
from tuner.search.budget import Budget
from tuner.search.candidates import Candidates
from tuner.search.convergence import has_converged
from tuner.search.features import Features
from tuner.search.kernel_tuner import STRATEGIES
from tuner.search.ledger import Search, fastest_first
from tuner.search.plan import run_search
from tuner.store.records import Trial

KNOBS = (
    Knob("method", ("big", "small"), "big", family=True),
    *(Knob(name, tuple(range(6)), 0, Expr("method == 'big'")) for name in "abc"),
    Knob("d", (0, 1, 2), 0),
)
SPACE = Space(KNOBS, (Rule(Expr("a + b != 3"), ""),), {})
WIDE = Space(
    (Knob("method", ("fast", "slow"), "fast", family=True), *(Knob(n, tuple(range(6)), 0) for n in "abcd")), (), {}
)


def bowl(values):
    if values.get("c") == 1:
        return Status.WRONG if values["a"] else Status.UNFIT
    return 100 + sum((values.get(name, 0) - 4) ** 2 for name in "abc") + values["d"]


def run(space, budget, strategy=None, seed=0, time=bowl, starts=(), until_converged=False, foreign=()):
    asked = []

    def measure(variants):
        for variant in variants:
            asked.append(variant)
            outcome = time(variant.values)
            failed = isinstance(outcome, Status)
            yield (
                variant,
                Trial(str(variant), outcome if failed else Status.OK, samples_ns=() if failed else (outcome,)),
            )

    candidates = Candidates(space)
    search = Search(measure, budget, candidates.size)
    run_search(
        search, candidates, [*foreign, *starts, space.complete({})], strategy, seed, (), until_converged, foreign
    )
    assert len(asked) == len(set(asked))
    assert all(variant in space for variant in asked)
    return search


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_keeps_to_its_budget(strategy):
    search = run(SPACE, Budget(variants=30), strategy)
    assert 10 <= search.charged <= 30
    assert run(SPACE, Budget(variants=1), strategy).charged == 1
    assert len(run(SPACE.narrow({"method": ["small"]}), Budget(seconds=5), strategy).trials) == 3


@pytest.mark.parametrize("strategy", [None, *STRATEGIES])
@pytest.mark.parametrize("budget", [Budget(variants=1), Budget(variants=50), Budget(seconds=5)])
def test_every_strategy_takes_a_space_of_one_variant(strategy, budget):
    assert len(run(SPACE.narrow({"method": ["small"], "d": [2]}), budget, strategy).trials) == 1


def test_the_default_search_finds_the_bottom_and_spends_its_budget():
    search = run(SPACE, Budget(variants=80))
    assert str(fastest_first(search.trials)[0]) == "method=big,a=4,b=4,c=4,d=0"
    assert search.charged == 80


def test_a_small_family_is_searched_whole():
    def needle(values):
        return 1 if values == {"method": "small", "d": 2} else 500 if values["method"] == "small" else bowl(values)

    assert str(fastest_first(run(SPACE, Budget(variants=80), time=needle).trials)[0]) == "method=small,d=2"


@pytest.mark.parametrize("seed", range(3))
def test_a_losing_method_is_climbed_once_the_leader_has_settled(seed):
    def time(values):
        own = [values[name] for name in "abcd"]
        return 1000 + 100 * sum(own) if values["method"] == "fast" else 9000 + 10 * sum(one != 3 for one in own)

    trials = run(WIDE, Budget(variants=160), seed=seed, time=time).trials
    assert min(trial.time_ns for variant, trial in trials.items() if variant.values["method"] == "slow") == 9000


@pytest.mark.parametrize("seed", range(3))
def test_a_losing_method_is_also_climbed_from_its_runner_up(seed):
    slow = {(0, 0, 0, 0): 9010, (5, 5, 5, 5): 9020, (5, 5, 5, 2): 9000}  # The first is a local optimum.

    def time(values):
        own = tuple(values[name] for name in "abcd")
        return 1000 + 100 * sum(own) if values["method"] == "fast" else slow.get(own, 9500)

    starts = [WIDE.complete({"method": "slow", **dict.fromkeys("abcd", value)}) for value in (0, 5)]
    search = run(WIDE, Budget(variants=200), seed=seed, time=time, starts=starts)
    assert any(trial.time_ns == 9000 for trial in search.trials.values())


@pytest.mark.slow
def test_a_search_that_has_converged_ends_at_half_its_budget_unless_that_was_named():
    ended, whole = (run(WIDE, Budget(420), time=lambda _: 1, until_converged=may).charged for may in (True, False))
    assert 210 <= ended < 240
    assert whole == 420


@pytest.mark.parametrize(
    ("count", "gains", "converged"),
    [
        (300, {}, True),
        (199, {}, False),
        (300, {140: ("fast", 900)}, True),
        (300, {160: ("fast", 900)}, False),
        (300, {160: ("fast", 998)}, True),
        (300, {260: ("slow", 1800)}, True),
        (300, {280: ("slow", 1800)}, False),
    ],
)
def test_converged_is_no_late_gain_of_the_leader_or_of_a_losing_method(count, gains, converged):
    variants = {method: iter(WIDE.narrow({"method": [method]})) for method in ("fast", "slow")}
    times = [gains.get(place, ("slow", 2000) if place % 2 else ("fast", 1000)) for place in range(count)]
    trials = {next(variants[method]): Trial("", Status.OK, samples_ns=(time,)) for method, time in times}
    search = Search(lambda some: ((one, trials[one]) for one in some), Budget(count + 50), WIDE.count)
    search.evaluate(trials)
    assert has_converged(search, WIDE) is converged


def test_a_climb_goes_on_past_a_slow_compile_and_then_follows_it():
    slow, batches = WIDE.complete({"method": "slow"}), []

    def measure(variants):
        batches.append(variants)
        for one in sorted(variants, key=lambda one: (one == slow) == (len(batches) == 2)):
            yield one, Trial("", Status.OK, samples_ns=(1 if one == slow else 100 - one.values["a"],))

    search = Search(measure, Budget(400), WIDE.count, width=4)
    run_search(search, Candidates(WIDE), [WIDE.complete({}), WIDE.complete({"b": 1})], None, 0, until_converged=True)
    assert slow in batches[1]
    assert slow in batches[2]
    assert len(batches[2]) > 4
    assert set(WIDE.neighbours(slow)) <= set(list(search.trials)[:100])


def test_the_seed_decides_the_path():
    paths = [list(run(SPACE, Budget(variants=40), "genetic_algorithm", seed).trials) for seed in (1, 1, 2)]
    assert paths[0] == paths[1] != paths[2]


@pytest.mark.slow
def test_a_space_within_the_budget_is_tried_whole():
    assert len(run(SPACE, Budget(variants=5000)).trials) == SPACE.count


@pytest.mark.slow
def test_a_space_too_large_to_list_is_still_searched():
    huge = Space(tuple(Knob(f"k{i}", tuple(range(10)), 0) for i in range(9)), (), {})
    search = run(huge, Budget(variants=400), time=lambda values: 100 - sum(values.values()))
    assert search.trials[fastest_first(search.trials)[0]].time_ns == 19


SIZES = Space(
    (
        Knob("block", tuple(range(32, 513, 32)), 96),
        Knob("turns", tuple(range(1, 9)), 1),
        Knob("way", ("a", "b", "c"), "a"),
    ),
    (),
    {},
)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_budget_starts_with_a_spread_of_round_sizes(seed):
    search = run(SIZES, Budget(variants=40), seed=seed, time=lambda _: 1)
    first = [variant.values for variant in list(search.trials)[1:7]]
    assert {values["block"] for values in first} <= {32, 64, 128, 256, 512}
    assert {values["way"] for values in first} == {"a", "b", "c"}
    assert len({values["turns"] for values in first}) >= 4


@pytest.mark.parametrize("seed", range(3))
def test_a_small_budget_looks_both_far_from_a_good_start_and_next_to_it(seed):
    start = SIZES.complete({"block": 96, "turns": 3, "way": "b"})
    search = run(SIZES, Budget(variants=32), seed=seed, time=lambda v: 1 + (v != start.values), starts=[start])
    is_near = [variant in SIZES.neighbours(start) for variant in list(search.trials)[2:]]
    assert sum(is_near[:6]) <= 1
    assert all(any(is_near[first : first + 3]) for first in range(6, 30, 3))


@pytest.mark.parametrize("seed", range(3))
def test_failures_do_not_turn_a_small_budget_away_from_the_fast_variants_near_them(seed):
    def time(values):
        if zlib.crc32(repr(values).encode()) % 3 == 0:
            return Status.CRASH
        return 1000 + abs(values["block"] - 256) // 4 + 20 * abs(values["turns"] - 6) + 50 * (values["way"] != "c")

    best = min(one for variant in SIZES if (one := time(variant.values)) is not Status.CRASH)
    trials = run(SIZES, Budget(variants=30), seed=seed, time=time).trials
    assert min(trial.time_ns for trial in trials.values()) < 1.02 * best


def slope(values):
    return 1000 + abs(values["block"] - 256) + 90 * abs(values["turns"] - 6) + 70 * (values["way"] != "c")


ELSEWHERE = [SIZES.complete({"block": 480, "turns": turns, "way": "b"}) for turns in (2, 3, 4)]


@pytest.mark.parametrize("seed", range(3))
def test_another_gpus_leaders_cost_a_small_budget_one_trial_and_do_not_steer_it(seed):
    def paths(own_time):
        def time(values):
            return own_time if values == ELSEWHERE[0].values else slope(values)

        return list(run(SIZES, Budget(variants=40), seed=seed, time=time, foreign=ELSEWHERE).trials)

    leading, losing = paths(1), paths(9000)
    assert leading[:2] == [ELSEWHERE[0], SIZES.complete({})]
    assert leading[:32] == losing[:32]
    near = set(SIZES.neighbours(ELSEWHERE[0]))
    assert (
        len(near.intersection(leading[32:])) >= 2 > len(near.intersection(losing[32:]))
    )  # It is refined at the close.


def test_a_larger_budget_tries_all_of_another_gpus_leaders():
    assert list(run(SIZES, Budget(variants=110), time=slope, foreign=ELSEWHERE).trials)[:3] == ELSEWHERE


def test_the_model_of_a_small_budget_goes_by_the_order_of_times_alone():
    paths = [run(SIZES, Budget(variants=25), time=time).trials for time in (slope, lambda values: slope(values) ** 3)]
    assert list(paths[0]) == list(paths[1])


def test_a_product_of_two_knobs_is_a_feature_for_few_trials():
    space = Space((Knob("x", (8, 16, 32), 8), Knob("y", (1, 2, 4), 1), Knob("on", (0, 1), 0)), (), {})
    features = Features(space.knobs, for_few_trials=True)
    blocks = [space.complete({"x": x, "y": y}) for x, y in ((8, 1), (8, 4), (32, 1), (32, 4))]
    assert features.of(features.positions(blocks))[:, -1] == pytest.approx([0, 0.5, 0.5, 1])
    assert len(features.groups) == len(Features(space.knobs).groups) + 1


@pytest.mark.parametrize("budget", [80, 110])
def test_a_size_that_is_not_round_is_still_found(budget):
    def time(values):
        return 1000 + abs(values["block"] - 384) + 200 * (values["turns"] - 1) + 400 * (values["way"] != "b")

    assert fastest_first(run(SIZES, Budget(variants=budget), time=time).trials)[0].values["block"] == 384


@pytest.mark.parametrize(("starts", "given"), [(1, {"max_fevals"}), (2, {"max_fevals", "x0"})])
def test_a_strategy_is_told_its_budget_and_a_start_only_if_that_has_won_something(monkeypatch, starts, given):
    options = []
    monkeypatch.setattr(
        "kernel_tuner.strategies.genetic_algorithm.tune", lambda *all: options.append(all[2].strategy_options)
    )
    search = Search(lambda some: ((v, Trial("", Status.OK, samples_ns=(1,))) for v in some), Budget(60), SIZES.count)
    run_search(search, Candidates(SIZES), list(SIZES)[:starts], "genetic_algorithm", 0)
    assert (set(options[0]), options[0]["max_fevals"]) == (given, 60 - starts)


@pytest.mark.parametrize(("largest", "methods"), [(1000, [{"big", "small"}]), (100, [{"small"}, {"big"}])])
def test_a_strategy_gets_the_whole_space_unless_that_is_too_large(monkeypatch, largest, methods):
    given = []
    monkeypatch.setattr("tuner.search.strategy._LARGEST", largest)
    monkeypatch.setattr("tuner.search.strategy.run_strategy", lambda *arguments: given.append(arguments[3]))
    run(SPACE, Budget(variants=30), "genetic_algorithm")
    assert [{variant.values["method"] for variant in variants} for variants in given] == methods
    assert max(map(len, given)) <= largest
