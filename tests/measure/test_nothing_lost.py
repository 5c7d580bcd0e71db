"""Real processes, killed, starved and crowded, over the emulator. test_trust.py has the variants that go wrong."""

import ctypes
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from conftest import all_gone, edit, query, start_tuner, stored, until

import tuner
from tuner.process import child_environment

pytestmark = [pytest.mark.usefixtures("emulated"), pytest.mark.slow]

DATABASE = Path("results/results.db")
SOUND = ["--set", "flaw=none", "--no-energy"]  # 36 variants.
FEW = [*SOUND, "--set", "speed=3", "--set", "threads=64"]


def finish(*arguments, status=0, **options):
    process = start_tuner(*arguments, **options)
    out, err = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in err) == (status, False), err
    return out + err


def never_compiles(toy, speed):
    """Its variants of that speed include a pipe that nobody writes to."""
    os.mkfifo(never := Path("never").absolute())
    include = f'#if speed == {speed}\n#define NEVER "{never}"\n#include NEVER\n#endif\n'
    edit(toy / "toy.cu", "enum Flaw {", include + "enum Flaw {")


def test_fifty_kills_at_random_moments_lose_no_finished_trial(toy, monkeypatch):
    monkeypatch.setenv("EMULATOR_PAUSE", "0.01")
    edit(toy / "template.toml", "[64, 128, 256]", str(list(range(32, 1025, 32))))  # 384 variants.
    rng, seen, arguments = random.Random(0), [], ["tune", toy, *SOUND, "--budget", "300"]
    for kill in range(50):
        process = start_tuner(*arguments)
        if kill % 3:  # The others fall in the start-up, the first of them while the database is made.
            until(lambda known=len(stored()): len(stored()) > known)  # noqa: B008
        time.sleep(rng.uniform(0, 0.15 if kill % 3 else 1.2))
        seen, workers = stored() or seen, psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.communicate()
        assert (process.returncode, all_gone(workers)) == (-signal.SIGKILL, True)
        assert stored()[: len(seen)] == seen
    finish(*arguments)
    assert stored()[: len(seen)] == seen
    assert query("SELECT count(*), count(DISTINCT variant) FROM trials WHERE stage = 'sweep'") == [(300, 300)]
    assert query("PRAGMA integrity_check") == [("ok",)]
    assert "speed=3" in tuner.best(toy).variant
    assert "unfinished" in finish("runs")


@contextmanager
def hanging_tuner(toy):
    """It is killed if the test fails, since it would keep the GPU's lock from all later tests."""
    with start_tuner("tune", toy, "--set", "flaw=none,hang", "--set", "speed=1,4", "--jobs", "4") as process:
        try:
            yield process
        finally:
            process.kill()


def pipe_that_a_compiler_reads():
    with suppress(OSError):  # It has no reader yet.
        return os.fdopen(os.open("never", os.O_WRONLY | os.O_NONBLOCK), "wb")


def interrupt_a_hung_compile(process):
    """Returns what the tuner printed, once it has ended with all its workers."""
    with until(pipe_that_a_compiler_reads):
        time.sleep(1)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=2)
    assert (process.returncode, all_gone(workers)) == (130, True)
    return out


def test_ctrl_c_ends_the_run_while_a_compiler_and_a_kernel_hang(toy):
    never_compiles(toy, 4)  # Not the first variant, whose signature is read before any trial.
    with hanging_tuner(toy) as process:
        until(stored)
        assert "Best so far" in interrupt_a_hung_compile(process)


def test_ctrl_c_ends_the_run_while_the_first_variant_never_compiles(toy):
    never_compiles(toy, 1)
    with hanging_tuner(toy) as process:
        assert "Best so far" not in interrupt_a_hung_compile(process)


def test_a_variant_that_never_finishes_compiling_costs_one_trial(toy, monkeypatch):
    tuner.tune(toy, settings=["flaw=none", "speed=4", "threads=64", "shared_kib=0"])  # Builds the emulator.
    monkeypatch.setenv("TUNER_COMPILE_TIMEOUT", "4")
    never_compiles(toy, 3)
    tuned = tuner.tune(toy, settings=["flaw=none", "speed=3,4", "threads=64", "shared_kib=0"]).tuned[0]
    assert (tuned.outcomes, "speed=4" in tuned.best.variant) == ({"ok": 1, "timeout": 1}, True)
    assert query("SELECT reason FROM trials WHERE status = 'timeout'")[0][0].startswith("compiling did not finish")


def test_two_tuners_share_a_new_workspace(toy, monkeypatch):
    monkeypatch.setenv("EMULATOR_ARCH", "sm_90,sm_80")
    processes = [start_tuner("tune", toy, *SOUND, "--device", index) for index in (0, 1)]
    assert [process.communicate(timeout=120) and process.returncode for process in processes] == [0, 0]
    sweeps = "SELECT arch, count(*) FROM trials JOIN setups ON setups.id = setup WHERE stage = 'sweep' GROUP BY arch"
    assert query(sweeps) == [("sm_80", 36), ("sm_90", 36)]
    assert query("SELECT DISTINCT status FROM runs") == [("done",)]


def test_a_full_disk_stops_the_run_and_keeps_what_was_stored(toy):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    finish("tune", toy, *FEW)
    before, header = stored(), Path("kernels/toy.cuh").read_bytes()
    assert "free space" in finish("tune", toy, *SOUND, status=1, preexec_fn=little_room)
    kept = stored()
    assert (kept[: len(before)], Path("kernels/toy.cuh").read_bytes()) == (before, header)
    assert len(before) < len(kept) < 36
    finish("tune", toy, *SOUND)
    assert query("SELECT count(*) FROM trials WHERE stage = 'sweep'") == [(36,)]


def test_truncated_binaries_in_the_cache_are_compiled_again(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE_DIR", str(tmp_path / "cache"))
    finish("tune", toy, *FEW)
    sizes = {path: path.stat().st_size for path in (tmp_path / "cache").rglob("*.bin")}
    for path, size in sizes.items():
        os.truncate(path, size // 2)
    finish("tune", toy, *FEW, "--fresh")
    assert query("SELECT DISTINCT status FROM trials") == [("ok",)]
    assert len(sizes) >= 3
    assert {path: path.stat().st_size for path in sizes} == sizes


def scribble():
    ((page, size),) = query("SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'trials'")
    with DATABASE.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * 64)


def upgrade():
    with closing(sqlite3.connect(DATABASE)) as connection:
        connection.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (scribble, "Move it away"),
        (lambda: os.truncate(DATABASE, 9000), "Move it away"),
        (lambda: os.truncate(DATABASE, DATABASE.stat().st_size - 100), "Move it away"),
        (upgrade, "newer release"),
    ],
)
def test_a_damaged_or_newer_database_is_refused_untouched(toy, spoil, message):
    tuner.tune(toy, settings=["flaw=none", "speed=3", "threads=64"], energy=False)
    spoil()
    before = DATABASE.read_bytes()
    assert message in finish("tune", toy, *FEW, status=1)
    assert message in finish("best", toy, status=1)
    assert [(path, path.read_bytes()) for path in DATABASE.parent.iterdir()] == [(DATABASE, before)]


def obey_permissions():
    """Takes from root its power to write anywhere: PR_CAPBSET_DROP of CAP_DAC_OVERRIDE."""
    ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


def test_a_read_only_workspace_answers_and_refuses_to_tune(toy):
    tuner.tune(toy, settings=["flaw=none", "speed=3", "threads=64"], energy=False, workspace="kept")
    paths = [Path("kept"), *Path("kept").rglob("*")]
    before = {path: path.is_file() and path.read_bytes() for path in paths}
    for path in paths:
        path.chmod(0o555)
    try:
        here = {"preexec_fn": obey_permissions}
        assert "speed=3" in finish("best", toy, "--workspace", "kept", **here)
        finish("report", toy, "--workspace", "kept", "-o", "elsewhere.html", **here)
        assert "permissions" in finish("tune", toy, *FEW, "--workspace", "kept", status=1, **here)
        assert {
            path: path.is_file() and path.read_bytes() for path in [Path("kept"), *Path("kept").rglob("*")]
        } == before
    finally:
        for path in paths:
            path.chmod(0o755)


def test_a_killed_run_ends_as_unfinished_and_a_live_one_does_not(toy):
    process = start_tuner("tune", toy, "--set", "flaw=none,hang", "--set", "speed=4", "--set", "threads=64")
    until(stored)
    tuner.import_files(tuner.export("transpose", format="results"))  # A second writer, while the first lives.
    assert " running " in finish("runs").splitlines()[1]
    process.kill()
    process.communicate()
    assert " unfinished " in finish("runs").splitlines()[1]
    finish("tune", toy, *FEW)
    assert query("SELECT status FROM runs WHERE id = 1") == [("unfinished",)]
    assert [path.name for path in DATABASE.parent.glob(".*")] == []


KILLED_WHILE_WRITING = """
import os, signal, sys
from pathlib import Path
from tuner.atomic_file import AtomicFile
from tuner.workspace import write_file
if sys.argv[1] == "nfs":
    os.O_TMPFILE = os.O_DIRECTORY
if sys.argv[2] == "killed":
    AtomicFile.publish = lambda _: os.kill(os.getpid(), signal.SIGKILL)
write_file(Path("out/a.cuh"), sys.argv[2])
"""


@pytest.mark.parametrize(("file_system", "left"), [("local", 0), ("nfs", 1)])
def test_a_killed_export_leaves_no_draft_or_none_for_long(file_system, left):
    def write(text):
        subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, file_system, text], env=child_environment())
        return Path("out/a.cuh").read_text(), len(list(Path("out").iterdir())) - 1

    assert [write("old"), write("killed"), write("new")] == [("old", 0), ("old", left), ("new", 0)]
