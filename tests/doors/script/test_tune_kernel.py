"""tuner.tune_kernel and tuner.run_kernel: Kernel Tuner's parameters, and what is checked."""

import inspect
import json
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import psutil
import pytest
from conftest import all_gone, query
from support.kernel_tuner_scripts import ANSWER, ARGUMENTS, SOURCE, SPEEDS, A, B, C, N, failures, tune

import tuner
from tuner.doors.script.library import file_utils, util

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# It writes down what it was compiled and launched with.
TELLING = """
__global__ void tell(int* out) {
  if (blockIdx.x + blockIdx.y + threadIdx.x + threadIdx.y > 0) return;
  const int facts[] = {int(gridDim.x), int(gridDim.y), int(blockDim.x), int(blockDim.y), EXTRA};
  for (int i = 0; i < 5; ++i) out[i] = facts[i];
}
"""


def told(problem_size, params, extra="0", **options):
    source = TELLING.replace("EXTRA", extra)
    return tuner.run_kernel("tell", source, problem_size, [np.zeros(5, np.int32)], params, **options)[0].tolist()


@pytest.mark.parametrize("name", ["tune_kernel", "run_kernel"])
def test_the_parameters_are_kernel_tuners(name):
    import kernel_tuner

    ours, theirs = (inspect.signature(getattr(one, name)).parameters.values() for one in (tuner, kernel_tuner))
    positional = [(one.name, one.default) for one in ours if one.kind is not one.KEYWORD_ONLY]
    assert positional == [(one.name, one.default) for one in theirs]


def test_it_tries_every_variant_and_kernel_tuners_helpers_take_the_results(emulated, capsys):
    before = C.copy()
    results, env = tune(metrics={"GFLOP/s": lambda p: 2e-6 * N / p["time"], "half": "time / 2"}, iterations=5)
    assert [(one["block_size_x"], one["speed"]) for one in results] == [(b, s) for b in (64, 128) for s in (1, 2, 3)]
    assert all(len(one["times"]) == 5 and one["half"] == np.mean(one["times"]) / 2 for one in results)
    assert (env["best_config"]["speed"], env["device_name"], env["iterations"]) == (2, "Emulated sm_90", 5)
    assert (util.get_best_config(results, "time"), env["total_benchmark_time"] > 0) == (env["best_config"], True)
    file_utils.store_output_file("t4.json", results, SPEEDS)
    tuner.store_results("best.json", "add", SOURCE, SPEEDS, N, results, env)
    assert len(json.loads(Path("t4.json").read_text())["results"]) == len(json.loads(json.dumps([results, env]))[0])
    assert np.array_equal(C, before)
    printed = capsys.readouterr().out
    assert ("speed=3, time=" in printed, "results.db as add." in printed, "tuner best add" in printed) == (True,) * 3
    best = tuner.best("add")
    assert (best.unit, best.throughput) == ("GFLOP/s", pytest.approx(env["best_config"]["GFLOP/s"]))
    assert best.variant == f"block_size_x={env['best_config']['block_size_x']},speed=2"


@pytest.mark.slow
def test_a_failure_costs_one_variant_and_never_wins(emulated, monkeypatch, capsys):
    monkeypatch.setenv("TUNER_TRIAL_TIMEOUT", "2")
    with pytest.warns(UserWarning) as caught:
        results, env = tune({"threads": [64, 2048], "flaw": [1, 2, 3, 4, 0]}, block_size_names=["threads"], quiet=True)
    assert failures(results) == [*["RuntimeFailedConfig"] * 4, "", *["InvalidConfig"] * 5]
    assert (env["best_config"]["flaw"], capsys.readouterr().out) == (0, "")
    said = " ".join(str(warning.message) for warning in caught)
    assert all(word in said for word in ("wrong", "crash", "timeout", "stray write", "c[7]"))
    assert {Path(warning.filename).name for warning in caught} == {"kernel_tuner_scripts.py"}


def test_many_crashes_in_a_row_do_not_stop_it(emulated):
    with pytest.warns(UserWarning, match="6 of 7 configurations ended as crash"):
        _, env = tune({"flaw": [2, 5], "block_size_x": range(1, 7)}, restrictions=["flaw == 2 or block_size_x == 6"])
    assert env["best_config"]["flaw"] == 5


def test_where_nothing_works_it_raises_and_a_mended_answer_starts_afresh(emulated):
    with pytest.raises(tuner.TunerError, match="6 of 6 ended as wrong"):
        tune(answer=[A, None, None, None])
    tune()
    assert (tuner.best("add").risk, tuner.best("add").variant.endswith("speed=2")) == ("", True)


def test_an_array_with_no_answer_may_be_written_and_is_restored_before_each_check(emulated):
    source = SOURCE.replace("  if (flaw == 2)", "  if (i < n) b[i] *= 2;\n  if (flaw == 2)")
    assert failures(tune(source=source, answer=[C + (A + 2 * B), None, None, None])[0]) == [""] * 6


COPY = "__global__ void copy(T* out, const T* in) { out[threadIdx.x] = in[threadIdx.x] + off; }"


@pytest.mark.parametrize(
    ("c_type", "data", "answer_type", "atol", "passes"),
    [
        ("long", np.arange(4) + 2**60, np.int64, {}, False),
        ("int", np.arange(4, dtype=np.int32) + 10**6, np.int64, {}, False),
        ("int", np.arange(4, dtype=np.int32) + 10**6, np.int32, {"atol": 1e-6}, False),
        ("int", np.arange(4, dtype=np.int32), np.int32, {"atol": 1}, True),
        ("float", np.arange(4, dtype=np.float32), np.float64, {}, False),
        ("float", np.arange(4, dtype=np.float32), np.float64, {"atol": 1.5}, True),
        ("float", np.full(4, 1e6, np.float32), np.float32, {}, True),
    ],
)
def test_integers_are_exact_unless_atol_is_passed(emulated, c_type, data, answer_type, atol, passes):
    params, source = {"block_size_x": [4], "off": [0, 1]}, COPY.replace("T", c_type)
    with nullcontext() if passes else pytest.warns(UserWarning, match="wrong"):
        results, _ = tune(params, "copy", source, 4, [0 * data, data], answer=[data.astype(answer_type), None], **atol)
    assert failures(results) == ["", "" if passes else "RuntimeFailedConfig"]


@pytest.mark.slow
def test_verify_need_not_be_picklable_and_gets_the_answer_as_it_was_given(emulated):
    lock, seen = threading.Lock(), []

    def verify(answer, result, atol=None):
        with lock:
            seen.append((answer[1:], result[1:], atol))
        return np.isclose(answer[0], result[0].sum(), rtol=1e-5)

    with pytest.warns(UserWarning, match="verify returns False"):
        results, _ = tune({"flaw": [0, 1]}, answer=[ANSWER[0].sum(), None, None, None], verify=verify, atol=0.5)
    assert (failures(results), seen[0]) == (["", "RuntimeFailedConfig"], ([None] * 3, [None] * 3, 0.5))
    assert not tuner.best("add").unchecked
    with pytest.raises(tuner.TunerError, match="verify raises TypeError"):
        tune({"flaw": [0]}, answer=None, verify=lambda answer, result: np.array_equal(result[1], A) and answer[0])


@pytest.mark.parametrize(
    ("problem_size", "params", "options", "expected"),
    [
        (1000, {}, {}, [1000, 1, 256, 1]),
        ((100, np.int32(9)), {"block_size_x": 32, "block_size_y": 2}, {}, [4, 5, 32, 2]),
        ("blocks", {"block_size_x": 32, "blocks": 7}, {"grid_div_x": []}, [7, 1, 32, 1]),
        (100, {"block_size_x": 64, "lanes": 8}, {"grid_div_x": ["block_size_x/lanes"]}, [13, 1, 64, 1]),
        (lambda p: (p["w"], 6), {"w": 8}, {"block_size_names": ["w"], "grid_div_y": lambda p: 4}, [1, 2, 8, 1]),
    ],
)
def test_the_launch_is_kernel_tuners(emulated, problem_size, params, options, expected):
    assert told(problem_size, params, **options)[:4] == expected


@pytest.mark.parametrize(
    ("extra", "params", "options", "expected"),
    [
        ("grid_size_x + 10 * block_size_y + 100 * kernel_tuner", {"block_size_x": 2}, {}, 113),
        ("sum", {"a": 2, "sum": "(a + 3)"}, {}, 5),
        ("A * B", {"k": 3}, {"defines": {"A": "(k + 1)", "B": lambda p: p["k"] ** 2}}, 36),
        ("GIVEN", {}, {"compiler_options": ["-D", "GIVEN=9", "-std=c++11"]}, 9),
    ],
)
def test_the_macros_are_kernel_tuners(emulated, extra, params, options, expected):
    assert told(6, params, extra, **options)[4] == expected


@pytest.mark.slow
def test_the_source_may_be_a_file_a_list_or_a_function(emulated):
    Path("parts").mkdir()
    Path("parts/flaws.cuh").write_text("#define flaw (speed == 3)\n")
    Path("parts/add.cu").write_text(f'#include "flaws.cuh"\n{SOURCE}'.replace("\n", "\r\n"), encoding="utf-16")
    Path("parts/add (1).cu").write_text('#include "add.cu"')
    sources = [
        "parts/add.cu",
        "parts/add (1).cu",
        Path("parts/add.cu"),
        [f'#include "flaws.cuh"\n{SOURCE}', "parts/flaws.cuh"],
        lambda p: f"#define flaw {int(p['speed'] == 3)}\n{SOURCE}",
    ]
    for source in sources:
        with pytest.warns(UserWarning, match="speed=3"):
            assert failures(tune({"speed": [2, 3]}, source=source)[0]) == ["", "RuntimeFailedConfig"]


def test_templates_constants_and_large_shared_memory(emulated):
    source = """
    #include "portable.cuh"
    __constant__ float weights[3];
    namespace outer {
    template <class T, int k>
    __global__ void pick(T out[], T scale) {
      T* shared = (T*)gpu::dynamic_shared();
      shared[25000] = weights[k] * scale;
      out[0] = shared[25000];
    }
    }
    """
    options = {"cmem_args": {"weights": np.float32([4, 4, 5])}, "smem_args": {"size": lambda p: 100_004 + p["which"]}}
    with pytest.warns(UserWarning, match="which=2"):
        results, _ = tune(
            {"block_size_x": [1], "type": ["float"], "which": [0, 1, 2]}, "outer::pick<type, which>", source, 1,
            [np.zeros(1, np.float32), np.float32(2)], answer=[np.float32([8]), None], **options,
        )  # fmt: skip
    assert failures(results) == ["", "", "RuntimeFailedConfig"]
    assert tuner.best("outer_pick").shared_bytes in (100_004, 100_005)


@pytest.mark.parametrize(
    "restrictions",
    [
        ["speed * 64 <= block_size_x"],
        "speed <= block_size_x / 64",
        lambda p, unit=64: p["speed"] * unit <= p["block_size_x"],
        ["speed < 3", lambda p: p["speed"] < len(str(p["block_size_x"])), lambda speed: speed < N],
        eval("lambda p: p['speed'] * 64 <= p['block_size_x']"),  # As in a notebook, it has no source file.
    ],
)
def test_restrictions(emulated, restrictions):
    results, _ = tune(restrictions=restrictions)
    assert [(one["block_size_x"], one["speed"]) for one in results] == [(64, 1), (128, 1), (128, 2)]


def test_a_knob_that_the_source_does_not_read_needs_no_compile(emulated, monkeypatch, tmp_path):
    monkeypatch.setenv("TUNER_CACHE_DIR", str(tmp_path / "cache"))
    tune({"block_size_x": [32, 64, 128, 256]})
    assert len(list((tmp_path / "cache/binaries").iterdir())) == 3  # With the checks and the signature.


@pytest.mark.parametrize("strategy", ["random_sample", "genetic_algorithm", "greedy_ils"])
def test_a_strategy_keeps_to_its_options_and_its_seed(emulated, strategy):
    def tried():
        options = {"strategy": strategy, "strategy_options": {"max_fevals": 9}, "seed": 3}
        return [one["block_size_x"] for one in tune({"block_size_x": range(8, 48), "speed": [1, 2]}, **options)[0]]

    assert len(first := tried()) == 9
    assert first == tried()


@pytest.mark.slow
def test_objectives(emulated):
    slowest = tune(metrics={"slow": lambda p: int(p["time"] * 1e6)}, objective="slow", objective_higher_is_better=True)
    assert slowest[1]["best_config"]["speed"] == 3
    front = tune({"speed": [1, 2, 3]}, objectives={"time": False, "speed": False})[1]["best_config"]
    assert {one["speed"] for one in front} == {1, 2}


def test_observers_of_registers_and_sensors(emulated):
    from tuner.observers.nvml import NVMLObserver
    from tuner.observers.register import RegisterObserver

    from tuner.observers import BenchmarkObserver

    class Own(BenchmarkObserver):
        def get_results(self):
            return {"own": self.dev.current_module.func.num_regs + self.dev.func.num_regs}

    tune({"speed": [1], "unread": [0]}, cache="times")
    observers = [RegisterObserver(), Own(), NVMLObserver(["temperature", "core_freq", "mem_freq"], save_all=True)]
    results, _ = tune({"speed": [1], "unread": [0, 1, 2]}, observers=observers, cache="times")
    wanted = {"num_regs": 32, "own": 64, "temperature": 40, "temperatures": [40], "core_freq": 1000, "mem_freq": 2000}
    assert [{name: one[name] for name in wanted} for one in results] == [wanted] * 3

    class Timer(Own):
        def after_finish(self):
            raise AssertionError

    for observer, message in ((Timer(), "The observer Timer"), (NVMLObserver(["gr_voltage"]), "Observing gr_voltage")):
        with pytest.raises(tuner.BadInput, match=f"{message} is not supported"):
            tune(observers=[observer])


@pytest.mark.slow
def test_an_observer_of_power_and_energy(emulated, monkeypatch):
    from kernel_tuner.observers.nvml import NVMLObserver

    observer = NVMLObserver(["nvml_power", "nvml_energy", "power_readings", "temperature"], continuous_duration=100)
    with pytest.raises(tuner.TunerError, match="no energy counter"):
        tune(observers=[observer])
    monkeypatch.setenv("EMULATOR_WATTS", "300")
    results, _ = tune(
        {"speed": [1, 2]}, observers=[observer], objective="nvml_energy", objective_higher_is_better=False
    )
    assert all(one["nvml_power"] > 0 and one["nvml_energy"] > 0 for one in results)
    assert all(one["temperature"] == one["pwr_temperature"] == 40 for one in results)
    assert all(np.median(one["power_readings"], axis=0)[1] == pytest.approx(300, rel=0.5) for one in results)
    assert len(query("SELECT * FROM energies")) == 2


@pytest.mark.parametrize(
    "options", [{}, {"grid_div_x": [], "problem_size": 16}, {"strategy": "random_sample", "cache": "times"}]
)
def test_a_configuration_that_cannot_be_launched_fails_alone(emulated, options):
    if "strategy" in options:
        options = options | {"strategy_options": {"fraction": 1.0}}
    with pytest.warns(UserWarning, match="2 of the configurations cannot be launched"):
        results, env = tune({"block_size_x": [0, 64, -32]}, **options)
    assert dict(zip((one["block_size_x"] for one in results), failures(results), strict=True)) == {
        0: "InvalidConfig",
        64: "",
        -32: "InvalidConfig",
    }
    assert env["best_config"]["block_size_x"] == 64


def test_a_type_that_a_knob_chooses_must_suit_the_array(emulated):
    data = np.arange(4, dtype=np.float32)
    params = {"block_size_x": [4], "off": [0], "T": ["float", "double"]}
    with pytest.warns(UserWarning, match=r"out is double\*, and arguments\[0\] is an array of float32"):
        results, _ = tune(params, "copy", COPY, 4, [0 * data, data], answer=None)
    assert failures(results) == ["", "InvalidConfig"]
    assert "copy(float* out, const float* in" in tuner.export("copy", unchecked=True).read_text()


def test_calls_of_run_kernel_in_a_row_share_workers_that_then_end(emulated, monkeypatch):
    def workers_after_a_call():
        assert np.array_equal(tuner.run_kernel("add", SOURCE, N, ARGUMENTS, {"flaw": 0}, quiet=True)[0], ANSWER[0])
        return {one for one in set(psutil.Process().children()) - earlier if "tuner.process" in one.cmdline()}

    earlier = set(psutil.Process().children())  # Other tests may have left zombies.
    monkeypatch.setattr("tuner.doors.script.run_workers._KEPT_S", 60)
    first = workers_after_a_call()
    assert len(first) == 1 and workers_after_a_call() == first
    monkeypatch.setattr("tuner.doors.script.run_workers._KEPT_S", 0.1)
    workers_after_a_call()
    assert all_gone(first)


def test_run_kernel_returns_every_argument_in_its_own_layout(emulated):
    pair = np.dtype([("a", "f4"), ("b", "i4")])
    source = """
    struct Pair { float a; int b; };
    __global__ void k(float* matrix, Pair* pairs, const float* kept, float2* z, Pair given, int n) {
      matrix[1] = kept[0] + n, pairs[1] = given, z[0].y = 3;
    }
    """
    given = np.array((1.5, 7), pair)[()]
    arguments = [np.zeros((2, 3), np.float32, "F"), np.zeros(2, pair), A, np.zeros(1, np.complex64), given, np.int64(2)]
    with pytest.warns(UserWarning, match="n is int, so its int64 argument is converted"):
        matrix, pairs, kept, z, *scalars = tuner.run_kernel("k", source, 1, arguments, {"block_size_x": 1})
    assert (matrix[1, 0], pairs[1], z[0], scalars) == (A[0] + 2, given, 3j, arguments[-2:])
    assert (np.array_equal(kept, A), kept is A, arguments[0].any()) == (True, False, False)


@pytest.mark.slow
@pytest.mark.parametrize(("flaw", "message"), [(2, "add failed"), (3, "add hung"), ("?", "error")])
def test_run_kernel_survives_its_kernel(emulated, monkeypatch, flaw, message):
    monkeypatch.setenv("TUNER_TRIAL_TIMEOUT", "2")
    with pytest.raises(tuner.TunerError, match=message):
        tuner.run_kernel("add", SOURCE, N, ARGUMENTS, {"flaw": flaw})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lang": "OpenCL"}, "lang='OpenCL' is not supported"),
        ({"source": "__kernel void add(__global float* c) {}"}, "Only CUDA kernels"),
        ({"source": "missing.cu"}, "Cannot read .*missing.cu"),
        ({"texmem_args": {"image": A}}, "textures"),
        ({"observers": [object()]}, "The observer object"),
        ({"parallel": True}, "parallel"),
        ({"platform": 1}, "platform"),
        ({"compiler": "g++"}, "compiler"),
        ({"smem_args": {"carveout": 1}}, "carveout"),
        ({"tune_params": {"nvml_gr_clock": [1]}}, "never changes a GPU's settings"),
        ({"tune_params": {"time": [1]}}, "reserves"),
        ({"tune_params": {"speed": 3}}, "must be a list"),
        ({"tune_params": {f"k{i}": range(10) for i in range(9)}}, "1,000,000,000 configurations"),
        ({"restrictions": ["sped > 1"]}, "in restrictions"),
        ({"restrictions": ["speed > 3"]}, "No configuration meets"),
        ({"arguments": [C, A, B, N]}, r"arguments\[3\] is of type int"),
        ({"arguments": [C, A, B]}, "has 4 parameters, and arguments has 3"),
        ({"arguments": [C, A.astype(float), B, np.int32(N)]}, r"a is float\*, and arguments\[1\] .* float64"),
        ({"tune_params": {"block_size_x": [0]}}, "No configuration can be launched"),
        ({"answer": [A]}, "for each of the 4 arguments"),
        ({"answer": [A[1:], None, None, None]}, "999 elements"),
        ({"grid_div_x": ["blocks"]}, "NameError .* grid_div"),
        ({"strategy": "genetic"}, "Did you mean genetic_algorithm"),
        ({"strategy_options": {"popsize": 3}}, "needs a strategy"),
        ({"objective": "energy"}, "Unknown objective 'energy'"),
        ({"iterations": 0}, "iterations goes from 1"),
        ({"simulation_mode": True}, "needs a cache"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(options, message):
    with pytest.raises(tuner.BadInput, match=message):
        tune(**options)
    assert not list(Path().iterdir())


def test_with_no_gpu_both_say_so():
    with pytest.raises(tuner.TunerError, match="tune_kernel needs a GPU"):
        tune()
    with pytest.raises(tuner.TunerError, match="run_kernel needs a GPU"):
        tuner.run_kernel("add", SOURCE, N, ARGUMENTS, {})


def test_the_compiler_tells_the_types_even_if_some_configurations_do_not_compile(emulated):
    source = """using Real = float;
    using Input = const Real*;
    static_assert(block_size_x < 128);
    __global__ void scale(Real* y, Input x, Real factor) { y[threadIdx.x % 8] = factor * x[threadIdx.x % 8]; }"""
    arguments, answer = [np.zeros(8, np.float32), A[:8], np.int32(3)], [3 * A[:8], None, None]
    with (
        pytest.warns(UserWarning, match="factor is float, so its int32 argument is converted"),
        pytest.warns(UserWarning, match="1 of 2 configurations ended as compile"),
    ):
        tune({"block_size_x": [64, 128]}, "scale", source, 8, arguments, answer=answer)
    assert "float* y, const float* x, float factor" in tuner.export("scale").read_text()


def test_the_bits_of_a_half_are_passed_as_they_are(emulated):
    source = "#include <cuda_fp16.h>\n__global__ void widen(float* out, __half value) { *out = float(value); }"
    out, bits = np.zeros(1, np.float32), np.float16(1.5).view(np.uint16)
    assert tuner.run_kernel("widen", source, 1, [out, bits], {})[0] == 1.5
    with pytest.raises(tuner.BadInput, match="value has 2 bytes, and its argument 4"):
        tuner.run_kernel("widen", source, 1, [out, np.float32(1.5)], {})


def test_kernel_tuners_modules_can_be_imported_under_our_name():
    from tuner.observers.register import RegisterObserver

    from tuner.file_utils import store_output_file
    from tuner.integration import store_results
    from tuner.observers import BenchmarkObserver
    from tuner.util import get_best_config

    assert (get_best_config, store_output_file) == (util.get_best_config, file_utils.store_output_file)
    assert (store_results, tuner.util) == (tuner.store_results, util)
    assert tuner.strategies.random_sample.tune.__module__ == "kernel_tuner.strategies.random_sample"
    assert issubclass(RegisterObserver, BenchmarkObserver)
