"""Kernels that are tuned inside programs, on the emulator and with the real watcher."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from conftest import stand_in
from support import emulated_programs
from support.emulated_programs import ONE, PROLOGUE, RUN, TWICE, TWO_SIZES, X, reasons, tune

import tuner
from tuner.doors.program import cubins
from tuner.doors.program.build_farm import BuildFarm
from tuner.doors.program.nvcc_hook import NvccCall
from tuner.doors.program.recording import Recorder
from tuner.doors.program.tuning import confirmation
from tuner.model.status import Status

pytestmark = pytest.mark.slow

emulated_cubins = emulated_programs.emulated_cubins
program = emulated_programs.program

COMMAND = "tune", "twice", "--build", "make", "--run", RUN, "--no-energy", "--no-profile"


def tree():
    own = (path for path in Path().rglob("*") if path.is_file() and path.parts[0] not in ("results", "reports"))
    return {str(path): (path.read_bytes(), path.stat().st_mtime_ns) for path in own}


def test_one_command_ends_in_a_patch_that_is_right_at_every_shape(program, cli):
    program()
    before = tree()
    command = "tune", "twice", "--build", "make", "--run", RUN, "--knob", "EACH=1,2,4,8", "--no-energy"
    result = cli(*command, "--json").json
    assert (result["speedup"], result["patch"]) == (pytest.approx(2, rel=0.05), "kernels/twice.patch")
    assert [shape["calls"] for shape in result["program"]["shapes"]] == [1, 3]
    assert all(seconds > 0 for seconds in result["program"]["program_s"])
    assert {name: one for name, one in tree().items() if name != "kernels/twice.patch"} == before
    failed = reasons()  # These are the fastest at 256, and write past the 64.
    assert sorted(failed) == ["EACH=4", "EACH=8"]
    assert all("launch 1 of twice, with the grid 2" in reason for reason in failed.values())
    assert "EACH=2" in Path("reports/twice.html").read_text()
    assert cli("best", "twice", "--json").json["variant"] == "EACH=2"

    again = cli(*command).out
    assert "This search has been done" in again
    assert "x as fast on Emulated sm_90, with:\n  EACH: 1 -> 2" in again
    assert again.endswith("Next: git apply kernels/twice.patch\n")
    cli("export", "twice", "-o", "again.patch")
    assert "\n+const int EACH = 2;  // Elements a thread.\n" in Path("again.patch").read_text()
    subprocess.run(["git", "apply", "kernels/twice.patch"], check=True)
    assert Path("kernels.cu").read_text() == PROLOGUE + TWICE.replace("EACH = 1", "EACH = 2")
    assert "--run" in cli("bench", "twice", status=2).err
    assert "Give --build" in cli("tune", "twice", status=2).err


def test_no_gain_is_an_answer_and_an_idle_knob_is_reported(program, cli):
    host = X + "gpu.launch('twice', 256 // min(BLOCK, 64), x, out, block=min(BLOCK, 64))"
    program(f"const int UNUSED = 1;\nconst int BLOCK = 32;\n{TWICE}", host)
    knobs = "--knob", "UNUSED=1,2", "--knob", "BLOCK=32,64,128"
    out = cli("tune", "twice", "--build", "make", "--run", RUN, *knobs, "--no-energy", "--no-profile", "--apply").out
    assert "No gain" in out
    assert "UNUSED changes neither the kernel's code nor its launch" in out
    assert "BLOCK=64, 128 gave the same code and launch" in out
    assert not Path("kernels").exists()
    assert "no patch is written" in cli("export", "twice").out


def test_the_search_times_a_shape_that_the_knob_changes(program):
    host = X + "gpu.launch('twice', 8, x, out)\ngpu.launch('twice', 4 // SPLIT, x, out)"
    source = "__global__ void twice(const float* x, float* out) { emulator::spend(1000); out[I % 32] = x[I % 32]; }"
    program(source, host.replace("SPLIT", "int(sys.argv[3])"))
    assert tune({"SPLIT": [1, 4]}, run=RUN + " {SPLIT}").speedup == pytest.approx(12 / 9, rel=0.05)


def test_a_variant_that_writes_only_a_part_fails_where_the_answer_was_there_already(program):
    host = X + "gpu.device.upload(out, (2 * X).view(np.uint8))\ngpu.launch('twice', 8 // SHORT, x, out)"
    program(f"const int SHORT = 1;\n{TWICE}", host)
    result = tune({"SHORT": [1, 2]})
    assert (result.patch, result.speedup) == (None, 1)
    assert "'out' is wrong in 128 numbers" in reasons()["SHORT=2"]


def test_a_tolerance_never_hides_a_small_update(program):
    source = """const int SHORT = 1;
    __global__ void twice(const float* x, float* out) { emulator::spend(1000); out[I] += 1e-6f * x[I]; }"""
    program(source, X + "out = gpu.allocate(X)\ngpu.launch('twice', 8 // SHORT, x, out)")
    assert tune({"SHORT": [1, 2]}).patch is None
    assert "is wrong" in reasons()["SHORT=2"]


def test_seeds_from_the_clock_and_a_knob_in_the_command(program):
    source = """
    __global__ void twice(const float* x, float* out, int each, int seed) {
      emulator::spend(1000);
      for (int k = 0; k < each; ++k) out[I * each + k] += x[I * each + k] + seed % 1000;
    }"""
    host = """import time
seed, each = int(time.time()), int(sys.argv[3])
X = np.random.default_rng(seed).random(256, np.float32)
pool = gpu.allocate(np.concatenate([X, X]))
gpu.launch('twice', 8 // each, pool, pool + 1024, np.int32(each), np.int32(seed))
"""
    program(source, host, "twice(float const*, float*, int, int)")
    result = tune({"EACH": [1, 4]}, run=RUN + " {EACH}")
    assert (result.patch, result.program.run, result.program.changes) == (None, f"{RUN} 4", {"EACH": (1, 4)})
    assert result.speedup == pytest.approx(4, rel=0.05)


SUM = """
const int EACH = 2;
__global__ void partial_sums(const float* x, float* parts, int blocks) {
  emulator::spend(1000);
  float sum = 0;
  for (int k = 0; k < EACH; ++k) sum += x[I * EACH + k];
  if (blocks > 0) parts[I] = sum;
}
__global__ void total(const float* parts, float* out, int count) {
  if (I == 0) { *out = 0; for (int k = 0; k < count; ++k) *out += parts[k]; }
}
"""
SUM_SIGNATURES = "partial_sums(float const*, float*, int)", "total(float const*, float*, int)"
SUM_HOST = """
parts, out = gpu.allocate(np.zeros({}, np.float32)), gpu.allocate(np.zeros(1, np.float32))
for _ in range(2):
    gpu.launch('partial_sums', 8 // EACH, x, parts, np.int32(1))
    gpu.launch('total', 1, parts, out, np.int32(256 // EACH))
gpu.copy_back(out, np.float32, 1)
"""


@pytest.mark.parametrize("parts", ["256 // EACH", "256"])
def test_partial_sums_may_change_in_size_and_in_order(program, parts):
    program(SUM, X + SUM_HOST.format(parts), *SUM_SIGNATURES)
    result = tune({"EACH": [2, 8]}, "partial_sums")
    assert result.program.changes == {"EACH": (2, 8)}
    assert [shape.calls for shape in result.program.shapes] == [2]


def test_partial_sums_that_the_host_reads_must_stay(program):
    program(SUM, X + SUM_HOST.format("256 // EACH") + "gpu.copy_back(parts, np.float32, 1)", *SUM_SIGNATURES)
    assert tune({"EACH": [2, 8]}, "partial_sums").patch is None
    assert "changes the size of an array that counts" in reasons("partial_sums")["EACH=8"]


def test_a_reduction_may_change_its_number_of_launches(program):
    source = """const int EACH = 2;
    __global__ void twice(const int* x, int* out) {
      emulator::spend(1000);
      int sum = 0;
      for (int k = 0; k < EACH; ++k) sum += x[I * EACH + k];
      out[I] = sum;
    }"""
    host = """
data, n = gpu.allocate(np.arange(64, dtype=np.int32)), 64
while n > 1:
    n //= EACH
    sums = gpu.allocate(np.zeros(n, np.int32))
    gpu.launch('twice', 1, data, sums, block=n)
    data = sums
print('right' if gpu.copy_back(data, np.int32, 1) == 63 * 32 else 'wrong')
"""
    program(source, host, "twice(int const*, int*)")
    assert tune({"EACH": [2, 8]}).program.changes == {"EACH": (2, 8)}


def test_another_kernel_that_a_knob_changes_is_checked_too(program):
    source = TWICE + "__global__ void other(float* out) { out[I] = EACH < 4 ? 1 : 2; }"
    host = X + "gpu.launch('twice', 8 // EACH, x, out)\ngpu.launch('other', 1, gpu.allocate(X))"
    program(source, host, "twice(float const*, float*)", "other(float*)")
    assert tune({"EACH": [1, 2, 4]}).program.changes == {"EACH": (1, 2)}
    assert "launch 1 of other" in reasons()["EACH=4"]


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ("", "print('FAILED' if EACH > 1 else 'passed', 1.5 * EACH)", "prints other words than the original."),
        ("", "sys.exit(3 * (EACH > 1))", "failed with exit status 3"),
        ("x = gpu.allocate(X * EACH)", "", "solves another problem"),
        ("", "EACH == 1 and gpu.launch('twice', 8, x, out)", "makes 1 calls, and the original 2"),
        ("EACH == 1 or sys.exit()", "", "ends without launch 1 of twice"),
        ("", "sys.exit(EACH > 1 and 'TUNER_WATCH' not in os.environ)", "failed with exit status 1"),
    ],
)
def test_the_patched_program_must_do_what_the_original_does(program, before, after, reason):
    program(TWICE, f"{X}{before}\ngpu.launch('twice', 8 // EACH, x, out)\n{after}")
    assert tune({"EACH": [1, 2]}).patch is None
    assert reason in reasons()["EACH=2"]
    assert "FAILED" not in reasons()["EACH=2"]


def test_a_warm_up_on_zeros_does_not_hide_a_wrong_variant(program):
    source = TWICE.replace("2 * x[I * EACH + k]", "1 + 2 * x[I * EACH]")
    host = """
x, out = gpu.allocate(np.zeros(256, np.float32)), gpu.allocate(np.zeros(256, np.float32))
gpu.launch('twice', 8 // EACH, x, out)
gpu.device.upload(x, np.arange(256, dtype=np.float32).view(np.uint8))
gpu.copy_back(out, np.float32, 1)
gpu.launch('twice', 8 // EACH, x, out)
"""
    program(source, host)
    assert tune({"EACH": [1, 2]}).patch is None
    assert "at launch 2 of twice" in reasons()["EACH=2"]


VARYING = """#include <stdlib.h>
const int EACH = 1;
__global__ void twice(const float* x, float* out, float* noisy) {
  emulator::spend(1000);
  for (int k = 0; k < EACH; ++k) out[I * EACH + k] = 2 * x[I * EACH + k];
  if (I == 0) *noisy = getenv("TUNER_WATCH") ? 1.01f : 1;
}
"""


@pytest.mark.parametrize("allowed", [{}, {"tolerance": 0.02}, {"compare": "out"}])
def test_an_output_that_varies_stops_the_job_unless_the_user_allows_for_it(program, allowed):
    host = X + "gpu.launch('twice', 8 // EACH, x, out, gpu.allocate(np.zeros(1, np.float32)))"
    program(VARYING, host, "twice(float const*, float*, float*)")
    if allowed:
        assert tune({"EACH": [1, 2]}, **allowed).program.changes == {"EACH": (1, 2)}
    else:
        with pytest.raises(tuner.TunerError, match=r"own output varies by more than rounding.*--tolerance"):
            tune({"EACH": [1, 2]})


def test_found_knobs_must_keep_every_bit(program, cli):
    source = """const int EACH = 2;
const int STEPS = 4;
__global__ void twice(const float* x, float* out) {
  emulator::spend(1000 * STEPS);
  for (int k = 0; k < EACH; ++k) out[I * EACH + k] = x[I * EACH + k] * (1 + STEPS * 2e-7f);
}
#ifdef __NVCC__
void launch(const float* x, float* out) { twice<<<8 / EACH, 32, STEPS>>>(x, out); }
#endif
"""
    program(source, X + "gpu.launch('twice', 8 // EACH, x, out)")
    out = cli("tune", "twice", "--build", "make", "--run", RUN, "--no-energy", "--no-profile", "--apply").out
    assert "STEPS" in out.partition("Trying these as knobs:")[2].splitlines()[0]
    assert "EACH" in out.partition("the command is:")[2]
    assert "STEPS" not in out.partition("the command is:")[2]
    assert Path("kernels.cu").read_text() == PROLOGUE + source.replace("EACH = 2", "EACH = 4")


def test_a_failed_static_assert_costs_no_build_and_a_second_workspace_builds_little(program, tmp_path_factory):
    program(TWICE + "static_assert(EACH != 3);", X + "gpu.launch('twice', 8 // EACH, x, out)")
    log = tmp_path_factory.mktemp("log") / "builds"
    build = f"make && grep -o 'EACH = [0-9]*' kernels.cu >> {log}"
    assert tune({"EACH": [1, 2, 3, 4, 8]}, build=build).tuned[0].outcomes == {Status.OK: 4}
    assert set(log.read_text().split()[2::3]) == {"1", "2", "4", "8"}


def test_the_settings_may_stand_in_a_file(program, monkeypatch):
    Path("app").mkdir()
    monkeypatch.chdir("app")
    program(TWICE, X + "gpu.launch('twice', 8 // EACH, x, out)")
    table = f"[program]\nkernel = 'twice'\nbuild = 'make'\nrun = {json.dumps(RUN)}\nrules = ['EACH < 4']\n"
    Path("template.toml").write_text(f"format = 1\n{table}knobs = {{ EACH = [1, 2, 4] }}\n")
    monkeypatch.chdir("..")
    assert tuner.tune("app", profile=False, energy=False).program.changes == {"EACH": (1, 2)}


@pytest.mark.parametrize(
    ("host", "options", "message"),
    [
        (X + "print('no licence'); sys.exit(4)", {}, r"exit status 4, in a copy of the tree\.\nno licence"),
        (X, {}, "launched no kernel"),
        (X + TWO_SIZES, {"build": "make nothing"}, "No rule to make target"),
        (X + TWO_SIZES, {"compare": "typo"}, "no array 'typo'. It has x, 1, out, 2"),
        (X + "gpu.in_a_graph = True\n" + TWO_SIZES, {}, "runs only inside CUDA graphs"),
    ],
)
def test_an_original_that_cannot_be_tuned_gets_a_clear_error(program, host, options, message):
    program(TWICE, host)
    before = tree()
    with pytest.raises(tuner.TunerError, match=message):
        tune({"EACH": [1, 2]}, **options)
    assert tree() == before


def test_ctrl_c_ends_the_programs_and_keeps_the_trials(program, tmp_path_factory):
    marker = tmp_path_factory.mktemp("marker") / "hung"
    hang = f"if EACH == 8 and not os.path.exists('{marker}'):\n    open('{marker}', 'w').write(str(os.getpid()))\n"
    hang += f"    os.kill({os.getpid()}, {signal.SIGINT}); import time; time.sleep(600)\n"
    program(TWICE, f"{X}{hang}gpu.launch('twice', 8 // EACH, x, out)")
    with pytest.raises(KeyboardInterrupt):
        tune({"EACH": [1, 2, 4, 8]})
    hung = int(marker.read_text())
    assert not psutil.pid_exists(hung) or psutil.Process(hung).status() == psutil.STATUS_ZOMBIE
    assert tune({"EACH": [1, 2, 4, 8]}).program.changes == {"EACH": (1, 8)}


@pytest.mark.parametrize("repeats_the_code", [True, False])
def test_most_variants_need_no_build_of_their_program(program, monkeypatch, tmp_path_factory, repeats_the_code):
    host = X + "for n in 64, 256, 256, 256:\n    gpu.launch('twice', -(-n // (4 * EACH)), x, out, block=4)"
    program(TWICE, host)
    log = tmp_path_factory.mktemp("log") / "builds"
    root = Path.cwd()
    monkeypatch.setattr(BuildFarm, "nvcc_calls", lambda _: [NvccCall(root, "nvcc", root, "kernels.cu", [])])
    monkeypatch.setattr(cubins, "code_size", lambda path, _: repeats_the_code or path)
    monkeypatch.setattr(confirmation, "LEADERS", 1)
    result = tune({"EACH": [1, 2, 4, 8, 16, 32, 64]}, build=f"make && grep -o 'EACH = [0-9]*' kernels.cu >> {log}")
    assert result.program.changes == {"EACH": (1, 16)}
    assert result.tuned[0].best.time_ns == pytest.approx(16e3, rel=0.1)
    built = set(map(int, log.read_text().split()[2::3]))
    assert built == ({1, 2, 16} if repeats_the_code else {1, 2, 4, 8, 16, 32, 64})


def test_an_earlier_patch_that_is_now_known_to_be_wrong_does_not_stay(program, cli):
    program(TWICE, ONE)
    cli(*COMMAND, "--knob", "EACH=1,4")
    program(TWICE, X + TWO_SIZES)
    result = cli(*COMMAND, "--knob", "EACH=1,4")
    assert "No gain" in result.out
    assert "Removed kernels/twice.patch" in result.out
    assert not Path("kernels/twice.patch").exists()


def test_the_next_step_works_for_a_program_in_a_folder(program, cli, monkeypatch):
    Path("app").mkdir()
    monkeypatch.chdir("app")
    program(TWICE, ONE)
    table = f"[program]\nkernel = 'twice'\nbuild = 'make'\nrun = {json.dumps(RUN)}\n"
    Path("template.toml").write_text(f"format = 1\n{table}knobs = {{ EACH = [1, 2] }}\n")
    monkeypatch.chdir("..")
    out = cli("tune", "app", "--no-energy", "--no-profile").out
    subprocess.run(out.rpartition("Next: ")[2], shell=True, check=True)
    assert "EACH = 2" in Path("app/kernels.cu").read_text()


def test_an_original_that_fails_while_it_is_recorded_gets_a_clear_error(program, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "runs"
    count = (
        f"EACH == 1 and open('{log}', 'a').write('x')\nif EACH == 1 and os.path.getsize('{log}') == 3: sys.exit(5)\n"
    )
    program(TWICE, count + ONE)
    with pytest.raises(tuner.TunerError, match="in a copy of the tree"):
        tune({"EACH": [1, 2]})


def test_fresh_builds_and_runs_each_variant_again(program, tmp_path_factory):
    size = tmp_path_factory.mktemp("input") / "size"
    source = """const int EACH = 1;
    __global__ void twice(const float* x, float* out, int n) {
      emulator::spend(1000);
      for (int k = 0; k < n; ++k) out[I * n + k] = 2 * x[I * n + k];
    }"""
    host = f"n = min(EACH, int(open('{size}').read()))\ngpu.launch('twice', 8 // n, x, out, np.int32(n))"
    program(source, X + host, "twice(float const*, float*, int)")
    size.write_text("2")
    assert tune({"EACH": [1, 2, 8]}).program.changes == {"EACH": (1, 2)}
    size.write_text("8")
    assert tune({"EACH": [1, 2, 8]}, fresh=True).program.changes == {"EACH": (1, 8)}


def test_the_winner_may_be_sanitized(program, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TUNER_SANITIZER", stand_in("fake_sanitizer.py", tmp_path_factory.mktemp("bin") / "sanitizer"))
    program(TWICE, ONE)
    assert tune({"EACH": [1, 2]}, sanitize=True).patch


def test_processes_that_start_in_another_order_make_no_variant_wrong(program):
    host = X + "gpu.launch('twice', -(-int(sys.argv[3]) // (32 * EACH)), x, out)"
    program(TWICE, host)
    late = "grep -q 'EACH = %d' kernels.cu && sleep 1"  # As a race between the two would have it.
    run = f"({late % 2}; {RUN} 64) & ({late % 1}; {RUN} 256); wait"
    assert tune({"EACH": [1, 2]}, run=run).patch, reasons()


def test_a_program_file_is_known_to_the_other_commands(program, cli):
    program(TWICE, ONE)
    table = f"[program]\nkernel = 'twice'\nbuild = 'make'\nrun = {json.dumps(RUN)}\nknobs = {{ EACH = [1, 2] }}\n"
    Path("template.toml").write_text(f"format = 1\n{table}")
    cli("tune", "template.toml", "--no-energy", "--no-profile")
    assert "EACH=2" in cli("best", ".").out


def test_export_finds_a_kernel_that_is_named_like_a_built_in_one(program, cli):
    program(TWICE.replace("twice", "reduce"), ONE.replace("twice", "reduce"), "reduce(float const*, float*)")
    out = cli("tune", "reduce", *COMMAND[2:], "--knob", "EACH=1,2").out
    assert "kernels/reduce.patch" in out
    assert "stored as my-reduce" in out
    assert "reduce.patch" in cli("export", "reduce").out


def test_the_time_that_recording_takes_is_not_the_programs(program, monkeypatch):
    def slowly(*given, finish=Recorder.finish):  # As with gigabytes at each shape.
        time.sleep(4)
        return finish(*given)

    monkeypatch.setattr(Recorder, "finish", slowly)
    monkeypatch.setenv("TUNER_TRIAL_TIMEOUT", "3")
    program(TWICE, X + "for grid in 2, 4, 8: gpu.launch('twice', grid // EACH, x, out)")
    assert tune({"EACH": [1, 2]}, timeout=600).patch
