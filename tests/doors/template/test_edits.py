"""Tuning again after an edit, on the emulator: what is measured again, and what is not."""

import numpy as np
import pytest
from conftest import edit, query

import tuner
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import program_for
from tuner.doors.template.catalog import load_kernel

pytestmark = pytest.mark.usefixtures("emulated")

RANDOM = "rng.integers(0, 2**32, job.size, np.uint32)"
FROM_FILE = "np.resize(np.load(__file__.replace('workload.py', 'data.npy')), job.size)"
NEW_KNOB = ("template.toml", "[presets.slow]", "[knobs.pause]\nvalues = [7, 0]\ndefault = 0\n[presets.slow]")


def tune(toy, *settings, **options):
    settings = ["flaw=none", "speed=3,4", "shared_kib=0", *(settings or ["threads=64"])]
    return tuner.tune(toy, settings=settings, energy=False, profile=False, **options).tuned[0]


def sweep_times():
    return dict(query("SELECT variant, time_ns FROM trials WHERE stage = 'sweep' ORDER BY id"))


@pytest.mark.slow
def test_comments_layout_help_and_a_sibling_kernel_keep_the_search(toy):
    first = tune(toy)
    edit(toy / "toy.cu", "enum Flaw {", "// More.\n__global__ void sibling(int* x) { *x = 1; }\nenum Flaw\n{")
    edit(toy / "workload.py", "def inputs(job, rng):", 'def inputs(job,\n rng):  # More.\n    """More."""')
    edit(toy / "template.toml", "[knobs.speed]", '[knobs.speed]\nhelp = "More"')
    edit(toy / "template.toml", "[problem.size]", '[kernels.sibling]\nentry = "sibling"\n[problem.size]')
    assert not tuner.best(f"{toy}:toy").stale
    second = tune(f"{toy}:toy")
    assert (first.measured, second.measured, second.best.variant) == (2, 0, first.best.variant)
    assert query("SELECT count(*) FROM setups") == [(1,)]


@pytest.mark.slow
def test_a_new_knob_keeps_the_times_of_its_default_and_finalists_are_checked_anew(toy, tmp_path, monkeypatch):
    tune(toy)
    before = dict(query("SELECT variant, time_ns FROM standings"))
    edit(toy / NEW_KNOB[0], *NEW_KNOB[1:])
    edit(toy / "toy.cu", "size * 100 *", "size * (100 + pause) *")
    (tmp_path / "slowdown").write_text("2")  # So that a time taken now differs from one that is kept.
    monkeypatch.setenv("EMULATOR_SLOWDOWN", str(tmp_path / "slowdown"))
    assert tuner.best(toy).stale
    tuned = tune(toy)
    assert tuned.measured == 2
    assert all(sweep_times()[f"{variant},pause=0"] == time_ns for variant, time_ns in before.items())
    assert tuned.best.variant.endswith("speed=3,threads=64,shared_kib=0,pause=0")
    assert tuned.best.time_ns == 2 * min(before.values())


def test_fresh_takes_no_stored_time(toy):
    tune(toy)
    edit(toy / NEW_KNOB[0], *NEW_KNOB[1:])
    edit(toy / "toy.cu", "size * 100 *", "size * (100 + pause) *")
    assert tune(toy, fresh=True).measured == 4


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("toy.cu", "size * 100", "size * 200"),
        ("template.toml", '"ceil_div(size, threads)"', '"ceil_div(size, threads) + 1"'),
        ("template.toml", '"ceil_div(size, threads)"', '"ceil_div(size, threads) + (resident_blocks == 3)"'),
        ("template.toml", '"ceil_div(size, threads)"', '"ceil_div(size, threads) + (size == 1013)"'),
        ("template.toml", 'block = ["threads"]', 'block = ["2 * threads"]'),
        ("template.toml", "shared_kib * 1024", "shared_kib * 1024 + 16"),
        ("workload.py", "0, 2**32", "0, 2**8"),
    ],
)
def test_other_machine_code_launches_or_inputs_are_measured_again(toy, file, old, new):
    tune(toy)
    edit(toy / file, old, new)
    assert tuner.best(toy).stale
    assert tune(toy).measured == 2


def test_another_reference_keeps_no_verdict(toy):
    tune(toy)
    edit(toy / "workload.py", "np.uint32(1)", "np.uint32(2)")
    with pytest.raises(tuner.TunerError, match="2 of 2 ended as wrong"):
        tune(toy)
    assert query("SELECT count(*) FROM trials WHERE setup = 2 AND status = 'ok'") == [(0,)]


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["", " ^ np.random.default_rng().integers(0, 9, job.size, np.uint32)"])
def test_another_file_of_data_starts_afresh_and_the_same_one_does_not(toy, noise):
    def tuned_on(*data):
        np.save(toy / "data.npy", np.array(data, np.uint32))
        return tune(toy).measured

    edit(toy / "workload.py", RANDOM, FROM_FILE + noise)
    assert [tuned_on(1, 2, 2, 1), tuned_on(1, 2, 2, 1), tuned_on(2, 1, 1, 2), tuned_on(1, 2, 2, 1)] == [2, 0, 2, 0]


@pytest.mark.slow
def test_times_on_data_that_has_been_replaced_are_stale(toy):
    edit(toy / "workload.py", RANDOM, FROM_FILE)
    np.save(toy / "data.npy", np.ones(3, np.uint32))
    tune(toy)
    np.save(toy / "data.npy", np.zeros(3, np.uint32))
    tuner.bench(toy, "default")
    assert tuner.best(toy).stale
    assert not tune(toy).best.stale


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [RANDOM, RANDOM.replace("rng", "np.random.default_rng()")])
def test_another_seed_or_none_makes_no_other_setup(toy, inputs):
    edit(toy / "workload.py", RANDOM, inputs)
    assert [tune(toy, seed=seed).measured for seed in (5, 0, 0)] == [2, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("gpus", ["sm_90", "sm_90,sm_90"])
def test_variants_that_compile_alike_are_timed_once(toy, monkeypatch, gpus):
    monkeypatch.setenv("EMULATOR_ARCH", gpus)
    edit(toy / NEW_KNOB[0], *NEW_KNOB[1:])
    edit(toy / "toy.cu", "size * 100 *", "size * (100 + 0 * pause) *")
    tuned = tune(toy, "threads=64,128", device="all")
    assert (tuned.measured, tuned.outcomes) == (4, {"ok": 8})


def test_a_variant_that_compiles_like_a_wrong_one_is_wrong_too(toy):
    edit(toy / NEW_KNOB[0], *NEW_KNOB[1:])
    edit(toy / "toy.cu", "size * 100 *", "size * (100 + 0 * pause) *")
    settings = ["flaw=none,one_bit,only_at_33", "speed=4", "threads=64", "shared_kib=0"]
    tuned = tuner.tune(toy, settings=settings, energy=False, profile=False).tuned[0]
    assert tuned.outcomes == {"ok": 2, "wrong": 4}


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("(3 * in[i]", "// More.\n (3 * in[i]", True),
        ("struct P {", "struct P { static constexpr int added = 7;", True),
        ("enum Flaw", "__device__ int n; __global__ void sibling(int* x) { while (*x) n += *x++; }\nenum Flaw", True),
        ("(3 * in[i]", "(5 * in[i]", False),
        ("one[2] = {1, 1}", "one[2] = {1, 2}", False),
        ("one[i % 2]", "two[i % 2]", False),
        ("= {one, two}", "= {two, one}", False),
        ("two[2] = {2, 2}", "two[2] = {2, 3}", False),  # It is reached only through a pointer.
        ("x + 1; }", "x + 2; }", False),
        ("void toy(", "void __launch_bounds__(256) toy(", False),
    ],
)
def test_nvrtc_tells_the_code_that_runs_from_the_rest_of_the_cubin(toy, old, new, same):
    def code():
        kernel = load_kernel(str(toy))
        return Nvrtc().compile(program_for(kernel, kernel.default, "sm_90")).code

    more = """namespace { __device__ unsigned one[2] = {1, 1}, two[2] = {2, 2}; }
    __device__ unsigned* both[2] = {one, two};
    __device__ __noinline__ unsigned next(unsigned x) { return x + 1; }
    struct P { static constexpr int fast = speed; };
    """
    edit(toy / "toy.cu", "enum Flaw", more + "enum Flaw")
    edit(toy / "toy.cu", "(3 * in[i] + 1", "(3 * in[i] + one[i % 2] + next(*both[i % 2]) + P::fast")
    before = code()
    edit(toy / "toy.cu", old, new)
    assert (code() == before) is same
