"""Counting of inline PTX, and of what it cannot see, on a GPU."""

import pytest
from conftest import TESTS

import tuner
from tuner.device.nvml import glance
from tuner.model.plan import HOPPER
from tuner.profile.diagnosis import diagnose

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

KERNEL = TESTS / "kernels/unseen"
WORDS = 65536
SECTORS = WORDS * 4 // 32  # Of one array.


def line_with(text):
    lines = (KERNEL / "unseen.cu").read_text().split("\n")
    return next(number for number, line in enumerate(lines, 1) if text in line)


def counted(path):
    (profile,) = tuner.profile(str(KERNEL), f"path={path}", problem=f"n={WORDS}", counters=False).profiles
    return profile


@pytest.fixture
def hopper():
    seen = glance(0)
    if seen and seen[1] < HOPPER:
        pytest.skip("needs sm_90 or later")


def test_a_predicate_with_a_space_turns_lanes_off():
    profile = counted(0)
    (loads,) = (line for line in profile.lines if line.line == line_with("@ p ld.global"))
    assert (loads.global_requests, loads.request_lanes, loads.sectors) == (WORDS // 16, WORDS, SECTORS)
    assert (profile.sectors, profile.unseen) == (2 * SECTORS, ())


def test_a_bulk_copy_is_named_and_leaves_no_totals(hopper):
    profile = counted(1)
    line = line_with("@ p cp.async.bulk")
    assert f"Counting cannot see the accesses of cp.async.bulk (unseen.cu:{line})." in diagnose(profile)
    assert (profile.sectors, profile.bytes_per_second, profile.bank_conflicts) == (None, None, None)
    assert sum(one.sectors for one in profile.lines) == SECTORS
    assert sum(one.wavefronts for one in profile.lines) == WORDS // 32


def test_an_instruction_that_never_runs_hides_nothing():
    profile = counted(2)
    assert (profile.sectors, profile.unseen) == (2 * SECTORS, ())


def test_a_generic_pointer_to_another_block_is_named(hopper):
    profile = counted(3)
    assert [(one.instruction, one.line) for one in profile.unseen] == [("ld.shared::cluster", line_with("mapa"))]
    assert (profile.shared_cycles, profile.sectors) == (None, 2 * SECTORS)
