import pytest

from tuner.profile.diagnosis import diagnose, verdict
from tuner.profile.metrics import Counters
from tuner.profile.side_by_side import compare

CONFLICTED = {"shared_loads": 100, "wavefronts": 275, "bank_conflicts": 175}
LIMITS = {"limit_warps": 16, "limit_blocks": 32, "limit_registers": 8, "limit_shared": 2}


@pytest.mark.parametrize(
    ("counters", "sentence"),
    [
        (
            CONFLICTED | {"data_path_percent": 98, "pipes": {"alu": 40}},
            "2.8 wavefronts a shared load: bank conflicts cost 64% of shared-memory cycles.",
        ),
        (CONFLICTED, "2.8 wavefronts a shared load: bank conflicts cost 64% of shared-memory cycles."),
        (
            CONFLICTED | {"data_path_percent": 60, "pipes": {"alu": 95}},
            "Bound by the logic and integer pipe, at 95% of its peak, which hides bank conflicts on 64% of "
            "shared-memory cycles.",
        ),
        (  # The conflicts are all in stores.
            {"shared_loads": 9, "wavefronts": 9, "shared_cycles": 90, "ideal_shared_cycles": 18, "bank_conflicts": 72},
            "Bank conflicts cost 80% of shared-memory cycles.",
        ),
        (  # Wide loads take several wavefronts with no conflict.
            {"shared_loads": 10, "wavefronts": 40, "bank_conflicts": 0, "data_path_percent": 97, "memory_percent": 97},
            "Bound by the shared-memory and L1 data path, at 97% of its peak, with no bank conflicts.",
        ),
        ({"dram_percent": 91, "memory_percent": 91, "sm_percent": 20}, "Bound by device memory, at 91% of its peak."),
        ({"dram_percent": 30, "sm_percent": 88}, "Bound by the SM, at 88% of its peak."),
        (
            {"sm_percent": 5, "waves": 0.05},
            "Nothing measured is over 5% busy: the grid fills only 5% of the GPU's room for blocks.",
        ),
        (
            LIMITS | {"sm_percent": 40, "theoretical_occupancy": 12.5, "stalls": {"not_selected": 50, "barrier": 30}},
            "Nothing measured is over 40% busy: occupancy is held to 12% by shared memory, and warps spend 30% of "
            "their time waiting for a barrier.",
        ),
        (
            {"sm_percent": 40, "theoretical_occupancy": 100, "achieved_occupancy": 24},
            "Nothing measured is over 40% busy: occupancy reaches 24% of a possible 100%.",
        ),
        ({"duration_ns": 5}, "Too few counters were collected to say what limits it."),
    ],
)
def test_rules(counters, sentence):
    assert diagnose(Counters("", **counters)) == sentence


def test_distance_from_the_bound():
    assert verdict(Counters("", dram_percent=80)).endswith("for that unit, it could be at most 25.0% faster.")
    assert verdict(Counters("", dram_percent=10)).endswith(
        "memory, now 10% busy, it could be at most 10.0 times as fast."
    )
    assert verdict(Counters("")) == diagnose(Counters(""))


def test_stalls_are_shares_of_all_samples():
    stalls = {"wait": 30, "wait_not_issued": 25, "no_instructions": 60, "selected": 10}
    counters = Counters.of("", {f"smsp__pcsamp_warps_issue_stalled_{why}": count for why, count in stalls.items()})
    assert list(counters.stalls.items()) == [("no_instruction", 60), ("wait", 30)]


def test_differences_from_a_baseline():
    launches = [Counters("", duration_ns=d, sm_percent=p) for d, p in ((1000, 50), (2000, 60), (5000, None))]
    assert [(line.label, line.texts, line.differences) for line in compare(launches, baseline=1)] == [
        ("Duration under the profiler", ("1.00 us", "2.00 us", "5.00 us"), ("-50.0%", "", "2.5x")),
        ("SM", ("50.0%", "60.0%", "n/a"), ("-10.0 pt", "", "")),
    ]
