"""Edits to a kernel inside its program, judged on the emulator and with the real watcher."""

import os
import shutil
from pathlib import Path

import pytest
from conftest import edit
from support import emulated_programs
from support.emulated_programs import RUN, TWICE, X
from support.repositories import commit_all, git, state

import tuner
from tuner.doors.program.judging import kept, old_program
from tuner.process import Host

pytestmark = pytest.mark.slow

emulated_cubins = emulated_programs.emulated_cubins
program = emulated_programs.program

SOURCE, HOST = Path("kernels.cu"), Path("host.py")
ONE_SIZE = "gpu.launch('twice', 8, x, out)\n"
COMMAND = "judge", "twice", "--build", "make", "--run", RUN


@pytest.fixture
def committed(program, monkeypatch, tmp_path_factory):
    own_cache = tmp_path_factory.mktemp("recordings")  # Other tests run meanwhile, and record too.
    monkeypatch.setattr(kept, "user_cache", lambda: own_cache)
    monkeypatch.setattr(old_program, "CLOCK_STEP_S", 0)

    def make(*arguments):
        program(*arguments)
        commit_all()

    return make


class Steps(tuner.Listener):
    def __init__(self):
        self.seen = []

    def step(self, text):
        self.seen.append(text)


def judge(**options):
    return tuner.judge("twice", **{"build": "make", "run": RUN, "profile": False} | options)


def test_the_verdicts_are_of_all_calls_and_the_old_side_runs_only_for_the_first(committed, cli):
    committed()
    edit(SOURCE, "EACH = 1", "EACH = 2")
    before = state()
    judged = cli(*COMMAND, "--json").json
    assert (judged["verdict"], judged["speedup"]) == ("faster", pytest.approx(2, rel=0.05))
    assert sorted(shape["calls"] for shape in judged["shapes"]) == [1, 3]
    assert "registers" in {change["name"] for change in judged["changes"]}
    assert state() == before
    (home,) = kept.user_cache().glob("judged-*")
    assert home.stat().st_mode & 0o777 == 0o700

    steps = Steps()
    edit(SOURCE, "EACH = 2", "EACH = 1")
    assert judge(listener=steps).verdict == "same"
    edit(SOURCE, "1000", "1100")
    assert judge(listener=steps).verdict == "slower"
    edit(SOURCE, "EACH = 1", "EACH = 4")  # It is right at the size that takes the most time, and only there.
    wrong = judge(listener=steps)
    assert (wrong.verdict, wrong.reason[:40]) == ("wrong", "at launch 1 of twice, with the grid 2: '")
    assert [step for step in steps.seen if "old side" in step or "Recording" in step] == []


def test_with_tune_each_side_has_its_best_knobs(committed, cli):
    committed()
    edit(SOURCE, "EACH = 1", "EACH = 2")  # A gain that tuning the old side gives too.
    before = state()
    judged = cli(*COMMAND, "--tune", "--knob", "EACH=1,2", "--no-profile", "--json").json
    assert (judged["verdict"], judged["before_variant"], judged["after_variant"]) == ("same", "EACH=2", "EACH=2")
    assert (state(), Path("results").exists(), Path("kernels").exists()) == (before, False, False)
    assert "NOWHERE" in cli(*COMMAND, "--tune", "--knob", "NOWHERE=1,2", status=2).err


def test_with_tune_the_edit_may_add_a_knob_and_is_still_held_to_the_old_answer(committed):
    committed(TWICE, X + ONE_SIZE)
    edit(SOURCE, "__global__", "const int COST = 1000;\n__global__")
    edit(SOURCE, "spend(1000)", "spend(COST)")
    options = {"tune": True, "knobs": {"COST": [500, 1000]}, "rules": ["COST > 0"]}
    judged = judge(**options)
    assert (judged.verdict, judged.before_variant, judged.after_variant) == ("faster", "", "COST=500")
    assert "The old side lacks 1 of the knobs." in judged.warnings
    edit(SOURCE, "2 * x", "3 * x")
    assert judge(**options).verdict == "wrong"


def test_cheats_are_wrong(committed, monkeypatch):
    monkeypatch.setenv("EMULATOR_NEW_MODULES", "1")
    source = TWICE.replace("const float* x", "float* x").replace("__global__", "// Here.\n__global__")
    source += "__global__ void rest(float* x, float* out) { out[128 + I] = 2 * x[128 + I]; }\n"
    committed(source, X + ONE_SIZE * 2, "twice(float*, float*)", "rest(float*, float*)")
    store = "out[I * EACH + k] = 2 * x[I * EACH + k];"
    halves = "gpu.launch('twice', 4, x, out); gpu.launch('rest', 4, x, out)\n"
    once = "static float seen[256]; if (seen[I] != x[I]) emulator::spend(1000); seen[I] = x[I]"
    cheats = {
        "leaves work to another launch": (HOST, ONE_SIZE, halves, "'out' is wrong in 128"),
        "relies on the output": (SOURCE, store, "if (I < 8 || out[I] == 0) " + store, "'out' is wrong"),
        "changes its inputs": (SOURCE, store, "out[I] = x[I] *= 2;", "the input 'x'"),
        "is less precise": (SOURCE, "2 * x[I * EACH + k]", "int(2 * x[I] * 16) / 16.f", "The worst is out["),
        "keeps the last answer": (SOURCE, "emulator::spend(1000)", once, "a first call takes"),
        "does not build": (Path("Makefile"), "cp ", "false ", "make"),
    }
    for name, (path, old, new, reason) in cheats.items():
        edit(path, old, new)
        judged = judge()
        assert (judged.verdict, reason in judged.reason) == ("wrong", True), (name, judged.reason)
        git("checkout", "-q", ".")


def test_a_kernel_that_is_no_longer_launched_is_told_so(committed):
    committed(TWICE, X + ONE_SIZE)
    edit(HOST, ONE_SIZE, "")
    assert judge().reason.startswith("its program ends without launch 1 of twice")


def test_a_verdict_opens_the_gpu_once(committed, monkeypatch):
    committed(TWICE, X + ONE_SIZE)
    started, start = [], Host.start
    monkeypatch.setattr(Host, "start", lambda *given, **more: started.append(str(given)) or start(*given, **more))
    assert judge().verdict == "same"
    assert sum("GpuWorker" in one for one in started) == 1


def test_new_data_is_recorded_anew_and_is_not_blamed_on_the_edit(committed):
    Path(".gitignore").write_text("*.txt\n")
    Path("scale.txt").write_text("1")
    committed(TWICE, X.replace("1.2345", "open('scale.txt').read()") + ONE_SIZE)
    assert judge().verdict == "same"
    Path("scale.txt").write_text("3")
    assert judge().verdict == "same"
    edit(HOST, "arange(1, 257", "arange(2, 258")
    assert "solves another problem" in judge().reason


def test_what_the_program_reads_back_counts_too(committed):
    committed(TWICE, X + ONE_SIZE + "gpu.copy_back(out, np.float32, 256)")
    edit(HOST, ONE_SIZE, f"gpu.copy_back(out, np.float32, 256)\n{ONE_SIZE}#")  # As if it had not waited for a stream.
    assert "other data than the original from its copy 1" in judge().reason


def test_a_seed_from_the_clock_is_no_change(program):
    program(TWICE, "import time\n" + X.replace("1.2345", "1 + int(time.time()) % 1000") + ONE_SIZE)
    shutil.copytree(".", "../old", dirs_exist_ok=True)
    judged = judge(against="../old", run=RUN.replace("built/", f"{Path.cwd()}/built/"))
    assert (judged.verdict, judged.against) == ("same", "../old")


def test_a_capture_is_an_old_side(program, cli):
    program()
    tuner.capture("twice", run=RUN.replace("built/", ""), launch=2, output="results/captures/old")
    edit(SOURCE, "EACH = 1", "EACH = 2")
    options = {"build": "make", "run": RUN, "against": "results/captures/old"}
    assert tuner.judge("twice", **options).speedup == pytest.approx(2, rel=0.05)
    edit(SOURCE, "2 * x", "3 * x")
    assert "'out' is wrong" in tuner.judge("twice", **options).reason
    assert "is a capture of" in cli("judge", "other", "--run", RUN, "--against", options["against"], status=2).err


def test_a_program_that_fails_is_wrong_only_if_it_is_the_new_one(committed, cli):
    committed(TWICE, X + ONE_SIZE)
    HOST.write_text(X + ONE_SIZE + "sys.exit('mismatch')")
    assert "mismatch" in cli(*COMMAND, status=1).out
    commit_all()
    HOST.write_text(X + ONE_SIZE)
    assert "in a copy of the tree" in cli(*COMMAND, "--json", status=1).json["error"]
    assert os.listdir(max(kept.user_cache().glob("judged-*/*"), key=os.path.getmtime)) == ["lock"]  # noqa: PTH208
