"""Captures of real programs, by the real watcher."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import TESTS
from filelock import FileLock

import tuner
from tuner.compile.nvcc import find_nvcc
from tuner.device.nvml import glance
from tuner.doors.program.capture_format import read_capture

pytestmark = pytest.mark.gpu

SOURCE = TESTS / "kernels/programs/launches.cu"
UNCOALESCED = 1 + next(at for at, line in enumerate(SOURCE.read_text().splitlines()) if "not coalesced" in line)


def build_line(source, program):
    libraries = Path(find_nvcc()).resolve().parents[1] / "lib"
    return shlex.join([find_nvcc(), f"-arch=sm_{glance(0)[1]}", f"-L{libraries}", str(source), "-o", str(program)])


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.getbasetemp().parent / f"launches-{SOURCE.stat().st_mtime_ns}"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            subprocess.run(build_line(SOURCE, path), shell=True, check=True)
    return path


def kinds(captured):
    return sorted((one.kind, bool(one.symbol)) for one in read_capture(captured.path).memory)


def assert_replays_later(captured):
    """From another folder, as on another machine."""
    moved = shutil.move(captured.path, "moved")
    (row,) = tuner.bench(moved)
    assert row.time_ns, row.reason


def test_the_shape_that_takes_the_most_time_is_taken(program):
    (captured,) = tuner.capture("scale<3>", run=f"{program} scale", output="scale")
    assert (captured.name, captured.launch, captured.grid) == ("scale<3>", 2, (4096, 1, 1))
    assert (captured.exact, captured.has_ptx, captured.program_time_ns > 0) == (True, True, True)
    assert_replays_later(captured)


def test_a_repeated_launch_that_changes_no_byte_has_its_output_found(program):
    (captured,) = tuner.capture("scale<3>", run=f"{program} scale", output="scale", launch=4)
    assert kinds(captured) == [("input", False), ("output", False)]


@pytest.mark.parametrize(
    ("job", "name", "launch", "expected"),
    [
        ("pool", "scale", 1, [("inout", False), ("input", False)]),
        ("accumulate", "accumulate", 1, [("inout", False), ("input", False)]),
        ("weigh", "weigh", 2, [("input", True), ("output", True)]),
        ("through_table", "through_table", 1, [("inout", False), *[("input", False)] * 3]),
        ("up_to_the_end", "up_to_the_end", 1, [("input", False), ("output", False)]),
        ("in_two_steps", "in_two_steps", 1, [("inout", False), ("inout", False), ("input", False)]),
        ("in_clusters", "in_clusters", 1, [("inout", False)]),
    ],
)
def test_it_replays_to_the_bit(program, job, name, launch, expected):
    (captured,) = tuner.capture(name, run=f"{program} {job}", output="taken", launch=launch)
    assert (captured.exact, kinds(captured)) == (True, expected)
    assert_replays_later(captured)


def test_a_sum_by_atomics_replays_within_rounding(program):
    (captured,) = tuner.capture("atomic_sum", run=f"{program} atomic_sum", output="taken", launch=1)
    assert [one.type for one in read_capture(captured.path).memory if one.rtol] == ["float"]
    assert_replays_later(captured)


@pytest.mark.parametrize(
    ("job", "name", "cause"),
    [
        ("compact", "compact", "vary from run to run"),
        ("sample", "sample", "textures"),
        ("pinned", "scale", "the host's memory"),
        ("graph", "scale", "only inside CUDA graphs"),
        ("only_reads", "only_reads", "leaves its memory as it was"),
    ],
)
def test_what_cannot_be_replayed_is_refused_by_name(program, job, name, cause):
    with pytest.raises(tuner.TunerError, match=f"{name} cannot be replayed.*{cause}"):
        tuner.capture(name, run=f"{program} {job}", output="taken", launch=1)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("counters", [True, False])
def test_one_command_builds_captures_and_profiles_by_line(counters):
    shutil.copy(SOURCE, "main.cu")
    options = {"run": "./app scale", "build": build_line("main.cu", "app"), "launch": 2, "counters": counters}
    found = tuner.profile("scale<3>", **options)
    worst = max(found.profiles[0].lines, key=lambda line: line.sectors - line.ideal_sectors)
    assert (worst.file, worst.line, worst.sectors, worst.ideal_sectors) == ("main.cu", UNCOALESCED, 393216, 262144)
    assert ("not coalesced" in tuner.report(found.capture).read_text(), Path("app").exists()) == (True, False)


def test_counting_needs_no_build_where_the_program_has_ptx(program):
    (profile,) = tuner.profile("scale<3>", run=f"{program} scale", launch=2, counters=False).profiles
    assert (profile.sectors, profile.ideal_sectors) == (393216, 262144)


IN_PYTHON = {
    "layer_norm": """
import torch
x = torch.randn(4096, 1024, device="cuda")
for _ in range(3):
    y = torch.nn.functional.layer_norm(x, (1024,))
""",
    "add_one": """
import torch, triton, triton.language as tl
@triton.jit
def add_one(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + 1)
x = torch.randn(2**20, device="cuda")
out = torch.empty_like(x)
for _ in range(3):
    add_one[(1024,)](x, out, 1024)
""",
    "nvjet": """
import torch
a = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
for _ in range(3):
    b = a @ a
""",
    "cupy_sqrt": """
import cupy
x = cupy.arange(2**20, dtype="float32")
for _ in range(3):
    cupy.sqrt(x)
""",
}


@pytest.mark.parametrize("name", IN_PYTHON)
def test_a_librarys_kernel_replays(name):
    pytest.importorskip(IN_PYTHON[name].split()[1].rstrip(","))
    Path("program.py").write_text(IN_PYTHON[name])
    (captured,) = tuner.capture(name, run=f"{sys.executable} program.py", output="taken", launch=3, stop=True)
    assert captured.exact
    assert_replays_later(captured)
