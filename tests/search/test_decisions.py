"""When to stop, who won, and whether the GPU drifted."""

import pytest

from tuner.device.stopping import MOST_SAMPLES, SAMPLES, more_launches
from tuner.errors import BadInput
from tuner.measure.runner import DriftWatch
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.search.budget import Budget, choose_budget
from tuner.search.finals import LEADERS, finalists
from tuner.select.objective import TIME
from tuner.store.records import Trial

A, B, C = (Variant((("k", value),)) for value in "abc")


def launches(times, best):
    samples = []
    while count := more_launches(samples, best):
        samples += [times[(len(samples) + i) % len(times)] for i in range(count)]
    return len(samples)


def trial(*samples, shared=0):
    return Trial("", Status.OK, samples_ns=samples, shared_bytes=shared)


def test_launches_follow_promise():
    assert launches([4000], 1000) == 1
    assert launches([1500], 1000) == 2
    assert launches([1100], 1000) == launches([1100], None) == SAMPLES
    assert launches([1000, 1100, 1200], 1000) == MOST_SAMPLES
    assert launches([1e9], None) == 3


def test_one_slow_launch_does_not_condemn_a_near_miss():
    assert launches([1500, 1000, 1000, 1000, 1000, 1000, 1000], 1000) == SAMPLES


def test_the_median_ranks_and_a_clear_gap_is_no_tie():
    places = TIME.award_places({A: trial(900, 1100, 1100, 1100), B: trial(1000, 1000, 1000, 9000)}, None)
    assert [(v, t.place, t.tied) for v, t in places.items()] == [(B, 1, False), (A, 2, False)]


def test_an_incumbent_keeps_a_tie_but_not_a_loss():
    trials = {A: trial(10000), B: trial(10010), C: trial(10500)}
    assert [(v, t.tied) for v, t in TIME.award_places(trials, B).items()] == [(B, True), (A, True), (C, False)]
    assert next(iter(TIME.award_places(trials, C))) == A


def test_noise_widens_a_tie():
    assert TIME.award_places({A: trial(900, 1000, 1100), B: trial(950, 1050, 1150)}, None)[B].tied


def test_the_best_variant_for_smaller_gpus_reaches_the_finals():
    big = {Variant((("k", i),)): trial(100 + i, shared=131072) for i in range(20)}
    chosen = finalists(big | {A: trial(500, shared=65536), B: trial(900, shared=0), C: trial(950, shared=0)})
    assert set(chosen) == {*list(big)[:LEADERS], A, B}


def test_drift_doubts_only_what_came_since_the_last_good_reading():
    watch = DriftWatch(A, 1e6, 0.0, [A])
    assert watch.observe(1.02e6, 3.0) == []
    watch.since_check.append(B)
    assert not watch.is_due(4.0)
    assert watch.observe(1.2e6, 6.0) == [B]
    assert not watch.has_drifted(1.2e6)


def test_budgets():
    assert choose_budget("quick", "300") == Budget(variants=300)
    assert choose_budget("quick", "1.5m") == Budget(seconds=90)
    assert Budget(100, 10).spent(20, 5) == 0.5
    for text in ("0", "0s", "-5", "soon", "1.5"):
        with pytest.raises(BadInput, match="budget"):
            choose_budget("normal", text)
