"""Totals and idle time, against plain counting."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support.fake_program import H100, add_process, work

from tuner.doors.program import records, shapes, timeline
from tuner.doors.program.records import COPY, watched_processes
from tuner.doors.program.tally import Tally

SECOND_GPU = "bb 80 108 NVIDIA A100"


def tally(folder="records"):
    return Tally(watched_processes(Path(folder)))


def grids(blocks):
    return np.stack([blocks, np.ones_like(blocks), np.ones_like(blocks)], axis=1)


@pytest.mark.parametrize("disorder", [0, 300, 10**6])
def test_idle_time_is_exact_for_each_gpu_however_the_records_are_ordered(monkeypatch, disorder):
    monkeypatch.setattr(records, "_CHUNK", 50)
    monkeypatch.setattr(timeline, "_MOST_PENDING", 40)
    rng = np.random.default_rng(disorder)
    busy = {gpu: np.zeros(20_000, bool) for gpu in ("aa", "bb")}
    for gpus in ([H100, SECOND_GPU], [SECOND_GPU, H100], [SECOND_GPU]):
        starts = np.r_[0, 19_990, rng.integers(0, 19_000, 400)]
        ends = starts + np.r_[10, 10, 900, rng.integers(0, 30, 399)]
        devices = rng.integers(0, len(gpus), len(starts))
        for start, end, device in zip(starts, ends, devices, strict=True):
            busy[gpus[device][:2]][start:end] = True
        order = np.argsort(starts + rng.integers(0, disorder + 1, len(starts)))
        add_process(["k"], work(starts, ends, device=devices)[order], gpus=gpus)
    found = tally().gpus()
    assert {gpu.uuid for gpu in found} == set(busy)
    for gpu in found:
        assert gpu.span_ns - gpu.idle_ns == busy[gpu.uuid].sum()
        assert gpu.timeline[0].shares == pytest.approx(busy[gpu.uuid].reshape(200, -1).mean(axis=1))


def test_processes_that_number_their_kernels_differently_add_up():
    add_process(["a", "b"], work([0, 10], [5, 40], name=[0, 1]))
    add_process(["b", "unused", "a"], work([20, 50], [30, 51], name=[0, 2]), work(60, 70, COPY, name=8, bytes=8))
    found = tally()
    assert [(k.name, k.launches, k.time_ns) for k in found.kernels()] == [("b", 2, 40), ("a", 2, 6)]
    assert [(copy.direction, copy.bytes) for copy in found.copies()] == [("device to device", 8)]
    assert [lane.name for lane in found.gpus()[0].timeline] == ["Any work", "b", "a", "Copies"]


def test_shapes_are_ordered_by_time_and_have_their_median():
    add_process(
        ["k"],
        work([0, 0, 0], [10, 20, 900], in_graph=[1, 0, 1]),
        work([0, 0], [1000, 3000], dynamic_shared=100_000, static_shared=16),
        work(0, 7, block=(16, 16, 1)),
    )
    (kernel,) = tally().kernels()
    assert [(s.block, s.shared_bytes, s.launches, s.in_graphs, s.time_ns, s.typical_ns) for s in kernel.shapes] == [
        ((256, 1, 1), 100_000, 2, 0, 4000, 2000),
        ((256, 1, 1), 0, 3, 2, 930, 20),
        ((16, 16, 1), 0, 1, 0, 7, 7),
    ]
    assert (kernel.shapes[0].occupancy, kernel.shapes[0].occupancy_limit) == (25, "shared memory")


def test_the_median_of_many_launches_does_not_fall_in_step_with_a_loop():
    times = np.tile([9000, 1000, 1100, 1200, 50], 8192)
    add_process(["k"], work(np.zeros_like(times), times))
    assert tally().kernels()[0].shapes[0].typical_ns == 1100


def test_of_too_many_shapes_the_main_ones_keep_exact_totals(monkeypatch):
    monkeypatch.setattr(records, "_CHUNK", 100)
    monkeypatch.setattr(shapes, "MOST_SHAPES", 10)
    blocks = np.r_[7777, np.arange(1, 1001), 7777]
    add_process(["k", "rare"], work(0, 1, name=1), work(blocks * 0, np.r_[2, blocks[1:]], grid=grids(blocks)))
    kernel, rare = tally().kernels()
    assert (kernel.launches, len(kernel.shapes), len(rare.shapes)) == (1002, 10, 1)
    assert (kernel.shapes[0].grid, kernel.shapes[0].launches, kernel.shapes[0].time_ns) == ((7777, 1, 1), 2, 7779)


def test_unfinished_work_half_a_record_and_a_log_with_no_names_are_borne():
    launches = work([0, 10, 20], [5, 15, 25])
    launches["end"][1] = 0
    add_process([], launches, np.ones(30, np.uint8), gpus=[], last="name 0 cut sho")
    found = tally()
    assert [(kernel.name, kernel.launches) for kernel in found.kernels()] == [("unnamed", 2)]
    assert [(gpu.name, gpu.idle_ns) for gpu in found.gpus()] == [("GPU 0", 15)]


def test_memory_stays_flat_with_a_new_shape_at_every_launch_and_no_order(monkeypatch):
    monkeypatch.setattr(records, "_CHUNK", 2**12)
    monkeypatch.setattr(timeline, "_MOST_PENDING", 2**14)
    monkeypatch.setattr(shapes, "MOST_SHAPES", 300)

    def peak(count):
        numbers = np.random.default_rng(0).permutation(count)
        add_process(["k"], work(numbers * 10, numbers * 10 + 4, grid=grids(numbers + 1)), folder=str(count))
        tracemalloc.start()
        found = tally(str(count))
        assert (found.kernels()[0].launches, found.gpus()[0].idle_ns) == (count, 6 * (count - 1))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(32_000) > peak(96_000) / 1.1
