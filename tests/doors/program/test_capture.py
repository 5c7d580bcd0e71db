"""Captures of programs on the emulator, by the real watcher."""

import json
import shutil
import signal
import stat
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from conftest import all_gone, start_tuner, until
from support import fake_program, watched_program

import tuner
from tuner.api.survey_shares import with_shares
from tuner.doors.program import code_files, cubins
from tuner.doors.program.capture_format import read_capture, seal
from tuner.doors.program.cubins import ModuleVariable
from tuner.doors.program.running import Command
from tuner.process import child_environment
from tuner.profile.metrics import Counters
from tuner.store.survey import LaunchShape, Survey, SurveyedKernel

SOURCE = """
__constant__ float weights[4];
__device__ float results[32];
#define I (blockIdx.x * 32 + threadIdx.x)
__global__ void twice(const float* x, float* out, int step) { out[I * step] = 2 * x[I]; }
__global__ void add(const float* x, float* sums) { sums[I] += x[I]; }
__global__ void gather(const float* const* rows, const float** chosen) {
  chosen[I] = rows[rows[0][I] > rows[1][I]] + I;
}
__global__ void span(const float* begin, const float* end, float* out) { out[I] = end - begin == 64 ? begin[I] : 0; }
__global__ void weigh() { results[I] = 1 + I * weights[I % 4]; }
__global__ void look_up(const unsigned long* at, const float* x, float* out) { out[I] = x[at[I]]; }
// In the program, this launch errs by `error`.
__global__ void erring(const float* x, float* out, float error) {
  out[I] = x[I] * (1 + error * !!getenv("TUNER_WATCH"));
}
__global__ void only_reads(const float* x) {}
// One thread takes pieces of work until the counter is past the last. From below 0, it takes more of them.
__global__ void queued(signed char* next, const float* x, float* out) {
  for (int at; I == 0 && (at = (*next)++) < 64;) emulator::spend(1000), out[at & 63] = x[at & 63];
}
"""
NAMES = ["twice", "add", "gather", "span", "weigh", "look_up", "erring", "only_reads", "queued"]
SYMBOLS = {name: f"kernel_0_{at}" for at, name in enumerate(NAMES)}
X = np.arange(1, 65, dtype=np.float32) * np.float32(1.2345)
START = """
X = np.arange(1, 65, dtype=np.float32) * np.float32(1.2345)
one = np.int32(1)
x, out = gpu.allocate(X), gpu.allocate(np.zeros(64, np.float32))
"""
THRICE = "for grid in 1, 2, 2: gpu.launch('twice', grid, x, out, one)"


@pytest.fixture(autouse=True)
def _emulated_cubins(emulated, monkeypatch):
    """The emulator's images are not cubins."""
    variables = [
        ModuleVariable("variable_0_0", 16, True, bytes(16)),
        ModuleVariable("variable_0_1", 128, False, bytes(128)),
    ]
    monkeypatch.setenv("PYTHONPATH", child_environment()["PYTHONPATH"])
    monkeypatch.setattr(cubins, "has_kernel", lambda path, symbol: symbol.encode() in path.read_bytes())
    monkeypatch.setattr(cubins, "registers_of", lambda *_: 32)
    monkeypatch.setattr(cubins, "variables_of", lambda _: variables)
    monkeypatch.setattr(cubins, "cannot_replay", lambda *_: "")
    monkeypatch.setattr(code_files, "ptx_of", lambda *_: None)
    monkeypatch.setattr(code_files, "sources_of", lambda *_: {})


def program(python):
    return watched_program.command(f"#include <stdlib.h>\n{SOURCE}", START + python)


def capture(name, python, **options):
    return tuner.capture(SYMBOLS.get(name, name), run=program(python), **{"output": "taken", "launch": 1} | options)


def memory():
    """Each array's kind, and its floats before and after."""

    def floats(name):
        return np.fromfile(f"taken/{name}", np.float32) if Path("taken", name).exists() else None

    return [(one.kind, floats(one.before), floats(one.after)) for one in read_capture(Path("taken")).memory]


def kinds():
    return [kind for kind, *_ in memory()]


def assert_replays(folder="taken"):
    (row,) = tuner.bench(folder)
    assert row.time_ns, row.reason


def files_in(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def assert_nothing_is_left():
    assert files_in() == ["kernels.cu"]


def test_a_capture_is_a_private_kernel_for_bench_profile_and_report(cli):
    (taken,) = cli("capture", "0_0", "--run", program(THRICE), "-o", "taken", "--grid", "2", "--json").json
    assert (taken["launch"], taken["grid"], taken["memory_bytes"], taken["exact"]) == (2, [2, 1, 1], 512, True)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (Path("taken"), *Path("taken").iterdir())} == {0o700, 0o600}
    assert Path("taken/.gitignore").read_text() == "*\n"
    shutil.move("taken", "moved")
    assert "launches/s" in cli("bench", "moved").out
    assert "Registers a thread" in cli("profile", "moved").out
    cli("report")
    assert "kernel_0_0, launch 2" in Path("reports/moved-capture.html").read_text()
    stored = Path("results/results.db").read_bytes() + Path("reports/moved-capture.html").read_bytes()
    assert not any(data in stored for data in (X.tobytes()[:8], X.tobytes()[:8].hex().encode()))
    for command in ("tune", "best", "export", "check", "list"):
        assert "is a capture" in cli(command, "moved", status=2).err


def test_a_counter_of_work_is_not_spoiled_though_the_outputs_would_stay_right():
    (taken,) = capture("queued", "gpu.launch('queued', 1, gpu.allocate(np.zeros(4, np.int8)), x, out)")
    assert taken.time_ns == pytest.approx(65e3, rel=0.05)


def test_the_output_of_a_repeated_launch_is_found_though_no_byte_changes():
    capture("twice", THRICE, launch=3)
    (_, given, _), (kind, before, after) = memory()
    assert (given.tolist(), kind, before, after.tolist()) == (X.tolist(), "output", None, (2 * X).tolist())
    idle = read_capture(Path("taken")).model_copy(update={"symbol": SYMBOLS["only_reads"]})
    seal(Path("taken"), idle.model_copy(update={"parameters": idle.parameters[:1]}))
    assert "is wrong in 256 bytes" in tuner.bench("taken")[0].reason


@pytest.mark.slow
def test_arrays_in_one_allocation_are_told_apart_and_only_written_bytes_are_spoiled():
    capture(
        "twice",
        "pool = gpu.allocate(np.tile(X, 4))\n" + "gpu.launch('twice', 1, pool, pool + 512, np.int32(2))\n" * 2,
        launch=2,
    )
    ((kind, before, after),) = memory()
    assert (kind, np.flatnonzero(before != after).tolist()) == ("inout", list(range(128, 192, 2)))
    assert_replays()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "python", "expected"),
    [
        ("add", "gpu.launch('add', 2, x, gpu.allocate(X), packed=True)", ["input", "inout"]),
        ("span", "gpu.launch('span', 2, *gpu.allocate(X, -X, 0 * X))", ["input", "output"]),
        ("span", "a = gpu.allocate(X); gpu.launch('span', 2, a, a + 256, out)", ["input", "output"]),
        (
            "twice",
            "a, b = gpu.allocate(X[:32], X[32:], mapped=True); gpu.launch('twice', 2, a, out, one)",
            ["input", "output"],
        ),
        (
            "weigh",
            "gpu.device.upload(gpu.variable('weights'), X[:4].view('u1')); gpu.launch('weigh', 1)",
            ["input", "output"],
        ),
        (
            "look_up",
            "gpu.launch('look_up', 2, gpu.allocate(np.arange(64)[::-1].copy()), x, out)",
            ["input", "input", "output"],
        ),
        (
            "gather",
            "table = gpu.allocate(np.uint64([x, gpu.allocate(X[::-1].copy())]))\n"
            "gpu.launch('gather', 2, table, gpu.allocate(np.zeros(64)))",
            ["input", "inout", "input", "input"],
        ),
        (
            "twice",
            "X2 = np.append(X, np.uint64([gpu.allocate(X)]).view('f4'))\n"
            "gpu.launch('twice', 2, gpu.allocate(X2), out, one)",
            ["input", "output"],
        ),
    ],
    ids=[
        "packed",
        "an end at a start",
        "an end",
        "mapped parts",
        "variables",
        "indices",
        "pointers in memory",
        "a stale pointer",
    ],
)
def test_it_replays_at_other_addresses(name, python, expected):
    assert capture(name, python)[0].exact
    assert kinds() == expected
    assert_replays()


@pytest.mark.slow
def test_outputs_may_differ_by_rounding_and_no_more():
    with pytest.raises(tuner.TunerError, match=r"kernel_0_6 cannot be replayed.*more than rounding"):
        capture("erring", "gpu.launch('erring', 2, x, out, np.float32(0.2))")
    assert_nothing_is_left()
    assert not capture("erring", "gpu.launch('erring', 2, x, out, np.float32(1e-6))")[0].exact
    assert [one.type for one in read_capture(Path("taken")).memory] == ["uint8_t", "float"]
    assert_replays()


def test_by_default_it_takes_the_first_launch_of_the_heaviest_shape():
    shape = {"block": (32, 1, 1), "grid": [(1, 1, 1), (2, 1, 1), (2, 1, 1)]}
    survey = fake_program.add_process([SYMBOLS["twice"]], fake_program.work([0, 100, 200], [50, 140, 240], **shape))
    both = f'if [ "$TUNER_WATCH" = survey ]; then {survey}; else {program(THRICE)}; fi'
    (taken,) = tuner.capture("kernel", run=both)
    assert (taken.path, taken.launch, round(taken.program_time_ns)) == (Path("results/captures/kernel"), 2, 40)


@pytest.mark.slow
def test_several_picks_get_a_folder_each_and_replace_an_earlier_capture():
    capture("twice", THRICE)
    found = capture("twice", f"{THRICE}\nopen('ended', 'w')", launch=[3, 1], grid="2")
    assert [one.path for one in found] == [Path(f"taken/launch-{number}") for number in (1, 2, 3)]
    assert (Path("ended").exists(), Path("taken/capture.json").exists()) == (True, False)
    assert_replays("taken/launch-3")


def test_a_surveyed_kernel_is_profiled_at_its_shape_and_leaves_no_capture(monkeypatch):
    def of_profile(name, profile):
        return Counters(name, share_of_ceiling=1 / profile.metrics["launch__grid_size"])

    monkeypatch.setattr(Counters, "of_profile", of_profile)
    shape = LaunchShape((2, 1, 1), (32, 1, 1), 0, 2, 0, 1000, 500, 32, 0, None, None, None)
    kernel = SurveyedKernel("twice", SYMBOLS["twice"], 2, 1000, 1, (shape,))
    survey = Survey("", "", 0, (), 1000, (kernel,), (), None, ())
    found = with_shares(survey, Command(program(THRICE)), 1, print)
    assert (found.warnings, found.kernels[0].savable_ns) == ((), 500)
    assert_nothing_is_left()


def test_a_program_can_be_stopped_and_profiled_in_one_step():
    found = tuner.profile("0_0", run=program(f"{THRICE}\nopen('ended', 'w')"), launch=2, stop=True)
    assert (found.capture, found.profiles[0].grid_size, Path("ended").exists()) == (
        Path("results/captures/0_0"),
        2,
        False,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "python", "message"),
    [
        ("kernel", f"{THRICE}\ngpu.launch('add', 1, x, out)", r"(?s)part of 2 kernels.*kernel_0_0.*kernel_0_1"),
        ("other", THRICE, r"(?s)no kernel with 'other'.*kernel_0_0"),
        ("twice", "", "launched no kernel"),
        ("twice", "input()", "launched no kernel. It read its standard input"),
        ("twice", f"{THRICE}\nos._exit(3)", "failed with exit status 3"),
        ("twice", f"gpu.in_a_graph = True\n{THRICE}", "cannot be replayed, since it runs only inside CUDA graphs"),
        ("twice", f"gpu.pinned.add(out)\n{THRICE}", "cannot be replayed, since it is given a pointer to the host's"),
        ("twice", f"gpu.on_synchronize = lambda: 700\n{THRICE}", "fails in the program, with CUDA error 700"),
        ("twice", f"gpu.on_synchronize = lambda: os._exit(0)\n{THRICE}", "ended while its launch was being recorded"),
        ("only_reads", "gpu.launch('only_reads', 1, x)", "leaves its memory as it was"),
    ],
    ids=["several", "none", "no launch", "input", "fails", "graph", "pinned", "faults", "ends", "no output"],
)
def test_a_bad_case_is_named_and_leaves_nothing(name, python, message):
    with pytest.raises(tuner.TunerError, match=message):
        capture(name, python, output="new/taken")
    assert_nothing_is_left()


@pytest.mark.slow
def test_a_kernel_that_waits_for_the_program_is_refused(monkeypatch):
    monkeypatch.setenv("TUNER_TRIAL_TIMEOUT", "0.3")
    with pytest.raises(tuner.TunerError, match="may wait for the host"):
        capture("twice", f"gpu.on_synchronize = lambda: __import__('time').sleep(60)\n{THRICE}")
    assert_nothing_is_left()


def test_a_missing_launch_lists_those_that_there_were():
    with pytest.raises(tuner.BadInput, match=r"It made 3, with the grids 1,1,1; 2,1,1\."):
        capture("twice", THRICE, launch=4)


def test_a_program_that_has_cupti_cannot_be_watched(monkeypatch):
    monkeypatch.setenv("CUPTI_IS_TAKEN", "1")
    with pytest.raises(tuner.TunerError, match="uses CUPTI itself"):
        capture("twice", THRICE)


def test_a_capture_that_would_not_fit_is_refused_before_it_is_written(monkeypatch):
    written = []

    def nearly_full(folder):
        written.extend(files_in(folder))
        return SimpleNamespace(free=2**26 + 1000)

    monkeypatch.setattr(shutil, "disk_usage", nearly_full)
    with pytest.raises(tuner.TunerError, match="GiB free"):
        capture("twice", THRICE)
    assert written == ["code.cubin"]
    assert_nothing_is_left()


@pytest.mark.parametrize("theirs", ["taken", "taken/notes.txt", "taken/code.cubin", "taken/inner/capture.json"])
def test_the_users_files_are_never_replaced(theirs):
    Path(theirs).parent.mkdir(parents=True, exist_ok=True)
    Path(theirs).write_text("mine")
    with pytest.raises(tuner.BadInput, match="is there already"):
        tuner.capture("twice", run="touch ran", output="taken")
    assert (Path(theirs).read_text(), Path("ran").exists()) == ("mine", False)


@pytest.mark.parametrize(
    "options", [{"launch": 0}, {"grid": "4,0"}, {"launch": range(1, 99)}, {"output": "."}, {"run": " "}]
)
def test_bad_options_are_refused_before_anything_runs(options):
    with pytest.raises(tuner.BadInput):
        tuner.capture("twice", **{"run": "touch ran", "output": "taken"} | options)
    assert not files_in()


def test_a_damaged_capture_names_the_file(cli):
    capture("twice", THRICE)
    for path in (path for path in Path("taken").iterdir() if path.name != ".gitignore"):
        whole = path.read_bytes()
        changed = (
            whole.replace(b'"shared_bytes": 0', b'"shared_bytes": 8') if path.suffix == ".json" else b"?" + whole[1:]
        )
        for data in (None, b"", whole[:-1], changed):
            path.unlink() if data is None else path.write_bytes(data)
            assert f"is damaged: {path.name}" in cli("bench", "taken", status=2).err
        path.write_bytes(whole)
    manifest = Path("taken/capture.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    assert "is in format 2" in cli("bench", "taken", status=2).err


@pytest.mark.slow
def test_ctrl_c_ends_the_program_and_leaves_nothing():
    run = program("open('started', 'w'); __import__('time').sleep(60)")
    process = start_tuner("capture", "0_0", "--run", run, "-o", "taken", "--launch", 1)
    until(Path("started").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert (process.wait(20), all_gone(children), files_in()) == (130, True, ["kernels.cu", "started"])
