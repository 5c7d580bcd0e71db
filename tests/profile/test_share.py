"""The least time that work allows, and what a profile says of it."""

from dataclasses import replace

import pytest

from tuner.compile.arch import ARCHITECTURES
from tuner.device.interface import Gpu
from tuner.doors.template.catalog import load_kernel
from tuner.model.timing import TimingMethod
from tuner.profile.diagnosis import share_sentence, verdict
from tuner.profile.metrics import LEAST_TIME, Counters, by_metric
from tuner.profile.share import Conditions, Work, least_times, share_of
from tuner.profile.work import Arrays, counted_work, profiled_work, share_metrics
from tuner.select.known import KnownResults
from tuner.store.lines import Origin, SourceLine
from tuner.store.results import Target
from tuner.workspace import Workspace

MB = 10**6
CYCLES = 132 * 1.98e9
H200 = Gpu("NVIDIA H200", ARCHITECTURES["sm_90"], 132, 2**37, 60 * 2**20, "")
RATES = {"dram_read": 4600e9, "dram_write": 4400e9, "dram_copy": 4200e9, "l2": 7000e9, "shared": 128 * CYCLES}
RATES |= {"integer": 64 * CYCLES, "fp32": 250 * CYCLES, "fp64": 128 * CYCLES, "tensor_fp16": 3700 * CYCLES}
RATES |= {"launch": 1 / 4e-6, "graph_launch": 1 / 1e-6, "clock": 1.98e9}
COLD = Conditions(60 * MB)
WARM = Conditions(60 * MB, warm_cache=True)


def streaming(read, written=0):
    return Work(read * MB, written * MB, (read + written) * MB)


@pytest.mark.parametrize(
    ("work", "conditions", "time_ns", "limit", "share"),
    [
        (streaming(460), COLD, 200e3, "dram", 0.5),
        (streaming(0, 440), COLD, 200e3, "dram", 0.5),
        (streaming(670, 210), COLD, 400e3, "dram", 0.5),
        (streaming(460), COLD, 97e3, "dram", 1),
        (streaming(46), COLD, 20e3, "dram", 0.5),
        (streaming(35), WARM, 10e3, "l2", 0.5),
        (streaming(460), WARM, 200e3, "dram", 0.5),
        (streaming(46, 46), COLD, 16e3, "l2", 0.82),  # The writes are still in the L2 when it ends.
        (streaming(1), COLD, 5e3, "launch", 0.8),
        (streaming(1), replace(COLD, in_graph=True), 2e3, "launch", 0.5),
        (streaming(0), COLD, 3e3, "launch", 1),
        (Work(wavefronts=CYCLES / 1000), COLD, 2e6, "shared", 0.5),
        (Work(operations={"fp32": CYCLES / 4, "integer": 1}), COLD, 4e6, "fp32", 0.25),
    ],
)
def test_the_limit_that_binds(work, conditions, time_ns, limit, share):
    least = least_times(work, RATES, conditions, time_ns)
    assert (max(least, key=least.get), share_of(least, time_ns)) == (limit, pytest.approx(share, abs=0.005))


def test_there_is_no_share_in_place_of_a_wrong_one():
    assert not least_times(streaming(4600), RATES, COLD, 100e3)
    assert not least_times(Work(operations={"unknown": 1}), RATES, COLD, 1e6)
    assert not least_times(Work(operations={"tensor_fp8": 1}), RATES, COLD, 1e6)
    assert not least_times(streaming(1), {}, COLD, 1e6)
    assert counted_work(Arrays(1, 1, 0), [SourceLine("k.cu", 1, unseen="wgmma.mma_async")], {}) is None
    assert profiled_work(Arrays(1, 1, 0), [Counters("", duration_ns=1)], H200, RATES) is None


def test_bytes_count_once_and_only_if_they_are_touched():
    load = SourceLine("k.cu", 1, global_access="load", sectors=8000, ideal_sectors=1000)
    store = SourceLine("k.cu", 2, global_access="store", sectors=10, ideal_sectors=10)
    assert counted_work(Arrays(640, 320, 0), [load, store], {}) == Work(640, 320, 960)
    assert counted_work(Arrays(0, 0, 2**30), [load, store], {}) == Work(32000, 320, 32320)


def test_counters_tell_how_much_of_an_allocation_a_matrix_product_needs():
    lines = (
        SourceLine("k.cu", 1, global_access="load", ideal_sectors=10**9),
        SourceLine("k.cu", 2, global_access="store", ideal_sectors=MB // 32),
    )
    figures = {"duration_ns": 1e6, "elapsed_cycles": 1.7e6, "dram_bytes_per_second": 2e9, "pipes": {"tensor": 50}}
    launch = Counters("", ideal_sectors=10**9 + MB // 32, lines=lines, **figures)
    work = profiled_work(Arrays(0, 0, 2**30), [launch], H200, RATES)
    assert work == Work(2 * MB, MB, 3 * MB, 0, {"tensor_fp16": 0.5 * 1.7e6 * 132 * 4096})
    without = {name: rate for name, rate in RATES.items() if name != "tensor_fp16"}
    assert profiled_work(Arrays(0, 0, 2**30), [launch], H200, without) is None


@pytest.mark.parametrize(("name", "limit"), [("reduce", "dram"), ("aes128-ctr", "shared"), ("sha3-256", "integer")])
def test_recorded_winners_are_near_their_ceilings(name, limit):
    kernel = load_kernel(name)
    with KnownResults(kernel, Workspace.at(".")) as known:
        target = Target(H200.arch, H200.name)
        _, results = next(iter(known.by_relevance(target, kernel.problem({}))))
        trials = results.latest_trials
        profile = min(results.profiles().values(), key=lambda one: trials[one.variant].time_ns)
        old = Counters.of_profile("", profile)
        work = profiled_work(Arrays.of(kernel, results.problem), old.by_launch(), H200, RATES)
        added = share_metrics(work, RATES, H200, results.setup, trials[profile.variant].time_ns)
    assert results.setup.timing is TimingMethod.EVENTS
    assert (old.share_of_ceiling, share_sentence(old)) == (None, "")
    new = Counters.of("", profile.metrics | added)
    assert (new.limit, new.others) == (limit, {})
    assert 0.9 < new.share_of_ceiling <= 1
    assert verdict(new).count("at most") <= 1


@pytest.mark.parametrize(
    ("limit", "least_ns", "origin", "sentence"),
    [
        ("dram", 710, "counters", "It reaches 71% of device memory's ceiling: at most 1.4x is left."),
        ("shared", 940, "counters", "It reaches 94% of shared memory's ceiling: at most 1.06x is left."),
        ("l2", 1010, "counters", "It reaches 100% of the L2 cache's ceiling: nothing is left."),
        ("launch", 800, "counters", "Launch cost limits it, since an empty launch takes 80% of its time: at most 1.2x"),
        ("dram", 100, "counters", "at most 10.0x is left. No unit is half busy, so latency limits it."),
        ("launch", 100, "counting", "is left. Latency limits it, or a unit that only counters show."),
    ],
)
def test_sentences(limit, least_ns, origin, sentence):
    metrics = by_metric(timed_ns=1000, dram_percent=10) | {LEAST_TIME + limit: least_ns}
    said = verdict(Counters.of("", metrics, origin=Origin(origin)))
    assert sentence in said
    assert "could be at most" not in said
