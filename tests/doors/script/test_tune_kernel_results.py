"""What tune_kernel leaves behind: Kernel Tuner's cache, and results for best, report and export."""

import ctypes
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from conftest import query
from support.exported import Exported, nvcc
from support.kernel_tuner_scripts import ANSWER, ARGUMENTS, SOURCE, SPEEDS, A, B, C, N, failures, tune

import tuner
from tuner.api import choose
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.pool import CompilePool
from tuner.compile.program import program_for
from tuner.device.interface import CUDA
from tuner.doors.script.call import Call
from tuner.doors.script.configurations import Configurations
from tuner.doors.script.library import util
from tuner.doors.script.recipes import Recipes, read_compiler_options
from tuner.doors.script.signature import Signature
from tuner.workspace import Workspace

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def times(results):
    return [one.get("time") for one in results]


@pytest.mark.slow
def test_kernel_tuner_reads_the_cache_and_both_simulate_with_no_gpu(emulated, monkeypatch):
    import kernel_tuner

    params = {"speed": [1, 2], "flaw": [0, 1]}
    with pytest.warns(UserWarning, match="wrong"):
        measured, _ = tune(params, cache="times")
    monkeypatch.setenv("TUNER_BACKEND", "emulator:NO_DRIVER")
    saved = Path("times.json").read_bytes()
    with pytest.warns(UserWarning, match="thread block"):
        theirs, _ = kernel_tuner.tune_kernel("add", SOURCE, N, ARGUMENTS, params, cache="times", simulation_mode=True)
    ours, env = tune(params, cache=Path("times.json"), simulation_mode=True, metrics={"twice": "2 * time"})
    assert times(measured) == times(theirs) == times(ours)
    assert failures(measured) == failures(theirs) == failures(ours)
    assert (env["best_config"]["twice"], env["device_name"]) == (2 * measured[2]["time"], "Emulated sm_90")
    assert Path("times.json").read_bytes() == saved
    util.read_cache("times.json")  # It opens the file for more.
    util.store_cache("3,0", measured[0] | {"speed": 3}, "times.json", {})
    assert len(tune({"speed": [1, 2, 3], "flaw": [0]}, cache="times", simulation_mode=True)[0]) == 3
    with pytest.raises(tuner.BadInput, match="not in cache"):
        tune({"speed": [4], "flaw": [0]}, cache="times", simulation_mode=True)


@pytest.mark.slow
def test_a_cache_is_carried_on_but_its_leaders_are_checked(emulated):
    def stop(result):
        if result["speed"] == 3:
            raise KeyboardInterrupt
        return 1

    tune({"speed": [1]}, cache="times")
    with pytest.raises(KeyboardInterrupt):
        tune({"speed": [1, 3]}, cache="times", metrics={"stop": stop})
    document = json.loads(Path("times.json").read_text())
    document["cache"]["1"]["time"] = 123.0
    Path("times.json").write_text(json.dumps(document, indent=4), encoding="utf-8-sig")
    assert times(tune({"speed": [1, 2]}, cache="times")[0])[0] == 123
    with pytest.warns(UserWarning) as caught:
        results, env = tune({"speed": [1, 2]}, source=f"#define flaw (speed == 2)\n{SOURCE}", cache="times")
    assert "The kernel has changed since times.json" in str(caught[0].message)
    assert (times(results)[0] != 123, json.loads(Path("times.old.json").read_text())["cache"]["1"]["time"]) == (
        True,
        123,
    )
    assert (failures(results), env["best_config"]["speed"]) == (["", "RuntimeFailedConfig"], 1)
    assert "__error__" in util.read_cache("times.json", open_cache=False)["cache"]["2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"kernel_name": "other", "cache": {}}', "kernel_name 'other'"),
        ('{"problem_size": [5], "cache": {}}', "problem_size"),
        ('{"device_name": "A100", "cache": {}}', "device_name 'A100'"),
        ('{"notes": {"a": {}}}', "no cache of Kernel Tuner's"),
        ("[1", "no cache of Kernel Tuner's"),
    ],
)
def test_another_calls_cache_is_refused_untouched(emulated, text, message):
    Path("times.json").write_text(text)
    with pytest.raises(tuner.BadInput, match=message):
        tune(cache="times.json")
    assert Path("times.json").read_text() == text


def test_best_report_and_export_work_by_name(emulated, cli, checker):
    tune(workspace="place")
    assert "speed=2" in cli("best", "add", "--workspace", "place").out
    assert "equals the reference" in tuner.report(workspace="place").read_text()
    header = tuner.export("add", workspace="place").resolve()
    assert "add(float* c, const float* a, float* b, int32_t n, cudaStream_t" in header.read_text()
    caller = 'extern "C" int run(float* c, float* a, float* b, int n) { return tuned::add(c, a, b, n); }'
    header.write_text(header.read_text() + caller)
    run = Exported.emulated(choose.tunable("add", Workspace.at("place")), header).library.run
    addresses = [checker.device.allocate(A.nbytes) for _ in range(3)]
    for address, array in zip(addresses, (C, A, B), strict=True):
        checker.device.upload(address, array.view(np.uint8))
    assert [bool(run(*map(ctypes.c_void_p, addresses), n)) for n in (N + 1, N)] == [True, False]
    assert checker.device.download(addresses[0], C.nbytes) == ANSWER[0].tobytes()
    manifest = json.loads(tuner.export("add", format="cubin", workspace="place").with_suffix(".json").read_text())
    assert (manifest["known_answer"], [one["bytes"] for one in manifest["parameters"]]) == (None, [8, 8, 8, 4])
    assert A[:4].tobytes() not in Path("place/results/results.db").read_bytes()


def test_with_no_answer_all_is_marked_unchecked(emulated, cli):
    tune(answer=None)
    assert (cli("best", "add", "--json").json["unchecked"], "unchecked" in cli("best", "add").out) == (True, True)
    assert "These results are unchecked" in tuner.report("add").read_text()
    assert "it is unchecked" in tuner.export("add", unchecked=True).read_text()
    tune()
    assert "unchecked" not in cli("best", "add").out + tuner.export("add").read_text()


@pytest.mark.slow
def test_each_problem_and_gpu_keeps_its_results(emulated, monkeypatch):
    tune()
    small = [*(array[:100] for array in ARGUMENTS[:3]), np.int32(100)]
    tune({"speed": [1, 3]}, problem_size=100, arguments=small, answer=[ANSWER[0][:100], None, None, None])
    assert (tuner.best("add").variant, tuner.best("add", size=900).variant[-7:]) == ("speed=1", "speed=2")
    assert all(f"size={size}, warm" in tuner.report("add").read_text() for size in (100, 1000))
    assert "speed=2" in tuner.export("add", size=N).read_text()
    with pytest.raises(tuner.BadInput, match="only for a problem that was tuned: size=100; size=1000"):
        tuner.export("add", size=900)
    monkeypatch.setenv("EMULATOR_ARCH", "sm_80")
    tune()
    assert [tuner.best("add", arch=arch).arch for arch in ("sm_80", "sm_90")] == ["sm_80", "sm_90"]


@pytest.mark.parametrize("name", ["transpose", "Reduce", "toy"])
def test_its_name_hides_no_template(emulated, toy, name, capsys):
    tune({"speed": [2]}, name, SOURCE.replace("add", name))
    assert f"tuner best my-{name.lower()}" in capsys.readouterr().out
    assert (tuner.best(f"my-{name}").variant, tuner.best(name).source == "workspace") == ("speed=2", False)


@pytest.mark.slow
def test_values_with_commas_and_markup_stay_text(emulated):
    values = ["0 * (1, 2)", "0 /* <b>= */"]
    results, _ = tune({"flaw": values})
    assert sorted(one["flaw"] for one in results) == values
    assert "<b>=" not in tuner.report("add").read_text()
    assert any(f"#define flaw {value}\n" in tuner.export("add").read_text() for value in values)


@pytest.mark.slow
def test_profile_adds_the_comparison(fake_ncu, capsys):
    tune(profile=True, verify=lambda answer, result: np.array_equal(answer[0], result[0]))
    printed = capsys.readouterr().out
    assert ("Differences are from best" in printed, "Wrote reports/add.html" in printed) == (True, True)
    assert len(query("SELECT * FROM profiles")) > 1


UNROLLED = """
#include <stdint.h>
extern "C" __global__ void total(uint32_t* out, int n) {
  #pragma unroll loop_unroll_factor_i
  for (int i = 0; i < n; ++i) out[threadIdx.x] += out[32 + i] * i;
}
"""


def test_nvrtc_unrolls_as_it_is_told_and_zero_drops_the_pragma():
    options, name = read_compiler_options(["-std=c++11", "-Xptxas", "-O2"]), "loop_unroll_factor_i"
    recipes = Recipes("total", UNROLLED, 1, (None,) * 3, util.default_block_size_names, None, None, options)
    arguments, knobs = [np.zeros(64, np.uint32), np.int32(3)], {name: [0, 1, 64]}
    with CompilePool(CUDA.compiler, 1) as pool:
        signature = Signature(recipes, pool, "sm_90", arguments, [{name: 0}])
    call = Call(knobs, signature, Configurations(recipes, arguments, knobs), None)
    programs = [program_for(call.kernel, call.variant({name: factor}), "sm_90") for factor in (0, 1, 64)]
    usual, rolled, unrolled = (len(Nvrtc().compile(program).image) for program in programs)
    assert rolled < usual < unrolled
    assert "pragma" not in programs[0].files[0][1]


@pytest.mark.slow
def test_nvcc_builds_the_header(emulated):
    arguments = [np.zeros(64, np.uint32), np.int32(3)]
    tune({"block_size_x": [32], "loop_unroll_factor_i": [0, 4]}, "total", UNROLLED, 1, arguments, answer=None)
    for factor in (0, 4):
        tuner.export(
            "total", f"loop_unroll_factor_i={factor}", namespace=f"by{factor}", output=f"by{factor}.cuh", unchecked=True
        )
    Path("main.cu").write_text('#include "by0.cuh"\n#include "by4.cuh"\nauto a = by0::total, b = by4::total;\n')
    nvcc("-c", "main.cu", "-o", "main.o")
    assert Path("main.o").stat().st_size


@pytest.mark.gpu
def test_on_a_gpu():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    arguments = [torch.tensor(C).cuda(), cupy.asarray(A), B, np.int32(N)]
    params, options = {"block_size_x": [64], "flaw": [0, 1, 2, 4, 5]}, {"smem_args": {"size": 100_000}}
    with pytest.warns(UserWarning):
        results, env = tune(params, arguments=arguments, answer=[torch.tensor(ANSWER[0]), None, None, None], **options)
    assert failures(results) == ["", *["RuntimeFailedConfig"] * 3, ""]
    assert env["cuda_version"] >= 12000
    c, a, *_ = tuner.run_kernel("add", SOURCE, N, arguments, {"block_size_x": 64})
    assert (np.array_equal(c.numpy(), ANSWER[0]), np.array_equal(a.get(), A)) == (True, True)
    assert np.array_equal(arguments[0].cpu().numpy(), C)


@pytest.mark.gpu
def test_power_and_counters_on_a_gpu():
    from kernel_tuner.observers.nvml import NVMLObserver

    params = {"block_size_x": SPEEDS["block_size_x"]}
    results, _ = tune(params, observers=[NVMLObserver(["nvml_power"])], profile=True)
    assert all(20 < one["nvml_power"] < 2000 for one in results)
    assert query("SELECT * FROM profiles")


def test_the_next_commands_can_be_pasted_where_the_workspace_has_a_space(emulated, capsys, cli):
    tune(workspace="my runs")
    command = capsys.readouterr().out.rpartition("Next: ")[2].partition(",")[0]
    assert "speed=2" in cli(*shlex.split(command)[1:]).out
