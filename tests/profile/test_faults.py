"""Each fault is found in a kernel that is built to have it, and in no other."""

from dataclasses import replace

import pytest
from conftest import TESTS
from emulator.device import EmulatedDevice

import tuner
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import program_for
from tuner.device.instrumented_run import LaunchShape
from tuner.doors.template.catalog import load_kernel
from tuner.model.status import Status
from tuner.profile.counted_metrics import launch_metrics
from tuner.profile.cures import possible_cures
from tuner.profile.diagnosis import diagnose
from tuner.profile.faults import Neighbour, kinds_of_fault, with_cures
from tuner.profile.metrics import Counters, by_metric
from tuner.store.lines import SourceLine
from tuner.store.records import Profile, Trial

FAULTS = str(TESTS / "kernels/faults")
KINDS = {
    "bank_stride=1": [],
    "bank_stride=32": ["bank conflicts"],
    "word_stride=8": ["uncoalesced"],
    "turns=8": ["divergence"],
    "extra_blocks=1": ["last wave"],
}
LINE = SourceLine("transpose.cu", 17, shared_access="load", shared_requests=10, wavefronts=320, ideal_wavefronts=10)
CONFLICTED = Counters("", shared_cycles=330, ideal_shared_cycles=20, bank_conflicts=310, lines=(LINE,))
SOUND = Counters("", shared_cycles=20, ideal_shared_cycles=20, bank_conflicts=0)


@pytest.mark.slow
def test_on_the_emulator(emulated):
    profiles = {one.name: one for one in tuner.profile(FAULTS, *KINDS, problem="n=4096", counters=False).profiles}
    assert {name: kinds_of_fault(one) for name, one in profiles.items()} == KINDS
    for name, sentence in {
        "bank_stride=32": "faults.cu:34 takes 32 wavefronts a load.",
        "word_stride=8": "faults.cu:33 is uncoalesced: it touches 32 sectors a load, where 4 would do.",
        "turns=8": "faults.cu:37 diverges: 4 of a warp's 32 lanes are active.",
        "extra_blocks=1": "it has 1 of the 6 blocks that fit. extra_blocks=0 ends that, and is 10% faster.",
    }.items():
        assert diagnose(profiles[name]).endswith(sentence)


@pytest.mark.gpu
@pytest.mark.xdist_group("gpu")
@pytest.mark.parametrize("counters", [False, True])
def test_on_a_gpu(counters):
    kinds = KINDS | {"blocks=8": ["spills"]}
    profiles = {one.name: one for one in tuner.profile(FAULTS, *kinds, counters=counters).profiles}
    assert {name: kinds_of_fault(one) for name, one in profiles.items()} == kinds
    assert all(one.exact for one in profiles.values())
    assert "faults.cu:19 diverges: 4 of a warp's 32 lanes are active. turns=1 ends" in diagnose(profiles["turns=8"])


@pytest.mark.parametrize(("blocks", "kinds"), [(2, []), (8, ["spills"])])
def test_spills_are_the_compilers(blocks, kinds):
    kernel = load_kernel(FAULTS)
    (function,) = Nvrtc().compile(program_for(kernel, kernel.space.complete({"blocks": blocks}), "sm_90")).functions
    counters = Counters.of("", launch_metrics(EmulatedDevice(0).gpu, LaunchShape("", 2, 256, 0, 2), function, None))
    assert kinds_of_fault(counters) == kinds
    assert (f"too few, so it spills {function.spill_bytes} bytes" in diagnose(counters)) == bool(kinds)


@pytest.mark.parametrize(
    ("figures", "kinds"),
    [
        ({"grid_size": 1057, "waves": 1.00}, ["last wave"]),
        ({"grid_size": 1056, "waves": 1.00}, []),
        ({"grid_size": 2000, "waves": 1.89}, []),
        ({"grid_size": 10561, "waves": 10.00}, []),
        ({"grid_size": 500, "waves": 0.47}, []),
        ({"active_lanes": 16}, ["divergence"]),
        ({"active_lanes": 16, "block_size": 16}, []),
        ({"sectors": 500, "ideal_sectors": 400}, []),
        ({"sectors": 800, "ideal_sectors": 400, "duration_ns": 1e3}, ["uncoalesced"]),
        ({"sectors": 800, "ideal_sectors": 400, "duration_ns": 1e6}, []),
        ({"wavefronts": 99, "bank_conflicts": 90, "data_path_percent": 2}, []),
    ],
)
def test_what_costs_little_is_no_fault(figures, kinds):
    assert kinds_of_fault(Counters("", **{"block_size": 256, "theoretical_warps": 64} | figures)) == kinds


def test_the_cure_is_the_fastest_neighbour_that_is_known_not_to_have_the_fault():
    approximate = replace(SOUND, lines=(replace(LINE, exact=False),))
    others = [Neighbour("a=1", 9, CONFLICTED), Neighbour("b=1", 8, Counters("")), Neighbour("c=1", 7, approximate)]
    others += [Neighbour("d=1", 1.01, SOUND)]
    assert diagnose(with_cures(CONFLICTED, others)).endswith("transpose.cu:17 takes 32 wavefronts a load.")
    cured = with_cures(CONFLICTED, [*others, Neighbour("padding=2", 2, SOUND), Neighbour("padding=1", 2.1, SOUND)])
    assert diagnose(cured).endswith("takes 32 wavefronts a load. padding=1 ends that, and is 2.1x as fast.")


def test_an_approximate_figure_is_called_so():
    diagnosis = diagnose(replace(CONFLICTED, lines=(replace(LINE, exact=False),)))
    assert "cost about 94%" in diagnosis
    assert "takes about 32 wavefronts" in diagnosis
    assert SourceLine("k.cu", 1, shared_access="load", exact=False).shared_cost == "wavefronts that cannot be counted"


def test_only_faster_variants_one_knob_away_are_tried_as_cures():
    times = {"a=0,b=0": 100, "a=1,b=0": 50, "a=2,b=0": 40, "a=1,b=1": 10, "a=0,b=1": 200, "a=3,b=0,c=0": 10}
    trials = {variant: Trial(variant, Status.OK, samples_ns=(time,)) for variant, time in times.items()}
    profiles = {"a=0,b=0": Profile("a=0,b=0", by_metric(shared_cycles=330, ideal_shared_cycles=20))}
    assert possible_cures(["a=0,b=0"], profiles, trials) == ["a=2,b=0", "a=1,b=0"]
    profiles["a=1,b=0"] = Profile("a=1,b=0", by_metric(shared_cycles=20, ideal_shared_cycles=20))
    assert possible_cures(["a=0,b=0"], profiles, trials) == []
