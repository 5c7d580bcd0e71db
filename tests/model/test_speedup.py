"""The stopping rule and the verdict, by simulation."""

from collections import Counter

import numpy as np
import pytest

from tuner.model.speedup import LIMIT_S, Speedup, gains_by_repeating, more_pairs, quickest_first_calls

OVERHEAD_NS = 100_000  # Of the host and the lead-in, for each sample.


def simulated(rng, speedup, time_ns=100_000, jitter=0.015):
    """A GPU whose speed wanders and steps, with stalls, a coarse timer, and a bias from where each side's code lies."""
    old, new = [], []
    spent_s, speed = 0.0, 1.0
    means = np.array([time_ns, time_ns / speedup * rng.normal(1, 0.002)])
    while count := more_pairs(old, new, spent_s, LIMIT_S):
        first = rng.permutation(count) % 2
        order = np.stack([first, 1 - first], axis=1).ravel()
        steps = rng.normal(0, 0.001, order.size) + rng.choice([0, -0.05, 0.05], order.size, p=[0.99, 0.005, 0.005])
        speeds = speed * np.exp(np.cumsum(steps))
        stalls = (rng.random(order.size) < 0.05) * rng.exponential(0.3, order.size)
        after_a_rest = 0.02 * (np.arange(order.size) % 8 == 0)
        samples = means[order] * speeds * (rng.normal(1, jitter, order.size) + stalls + after_a_rest) // 32 * 32
        old += samples[order == 0].tolist()
        new += samples[order == 1].tolist()
        spent_s += (samples + OVERHEAD_NS).sum() / 1e9
        speed = speeds[-1]
    return Speedup.of(old, new), len(old), spent_s


@pytest.mark.parametrize("jitter", [0.003, 0.015, 0.05])
@pytest.mark.parametrize(
    ("speedup", "outcome", "least"), [(1, "same", 0.99), (1.02, "faster", 0.95), (1 / 1.02, "slower", 0.95)]
)
def test_the_same_kernel_is_the_same_and_two_percent_are_found(speedup, outcome, least, jitter):
    rng = np.random.default_rng(0)
    outcomes = Counter(simulated(rng, speedup, jitter=jitter)[0].outcome for _ in range(400))
    assert outcomes[outcome] >= least * 400


@pytest.mark.parametrize("pairs", [8, 32, 1000])
def test_the_interval_holds_the_true_ratio_99_times_in_100(pairs):
    rng = np.random.default_rng(0)
    found = [Speedup.of(*(rng.lognormal(0, 0.1, (2, pairs)) * [[3], [2]]).tolist()) for _ in range(1000)]
    assert 0.98 <= np.mean([one.low <= 1.5 <= one.high for one in found]) < 1


def test_a_plain_case_stops_early_and_an_unclear_one_at_the_limit():
    rng = np.random.default_rng(0)
    assert simulated(rng, 1.5)[1] == 32
    speedup, _, spent_s = simulated(rng, 1.01, time_ns=5e6, jitter=0.1)
    assert (speedup.is_conclusive, spent_s) == (False, pytest.approx(LIMIT_S, rel=0.2))
    assert simulated(rng, 1.5, time_ns=1e9)[1] == 8


@pytest.mark.parametrize(
    ("speedup", "outcome", "is_conclusive"),
    [
        (Speedup(1.005, 1.004, 1.006), "same", True),
        (Speedup(1.05, 0.99, 1.1), "same", False),
        (Speedup(1.012, 1.005, 1.02), "faster", False),
        (Speedup(0.9, 0.89, 0.91), "slower", True),
    ],
)
def test_a_change_must_reach_the_margin_and_be_beyond_the_noise(speedup, outcome, is_conclusive):
    assert (speedup.outcome, speedup.is_conclusive) == (outcome, is_conclusive)


def test_calls_count_by_their_time():
    assert Speedup.in_total([(300, Speedup(3, 2, 6)), (100, Speedup(1, 1, 1))]) == pytest.approx((2, 1.6, 400 / 150))


def test_cold_code_is_no_cheat():
    assert gains_by_repeating([100e3, 10e3], [105e3, 110e3])
    assert not gains_by_repeating([10e3, 5e3], [14e3, 20e3])
    assert not gains_by_repeating([1000e3, 980e3], [1010e3, 1100e3])


def test_a_few_disturbed_first_calls_are_no_cheat():
    repeated, honest, slow = [100e3, 10e3], [105e3, 15e3], [105e3, 110e3]
    assert quickest_first_calls(repeated, iter([honest] * 3).__next__) == honest
    assert quickest_first_calls(repeated, iter([*[slow] * 6, honest]).__next__) == honest
    assert quickest_first_calls(repeated, lambda: slow) == slow
