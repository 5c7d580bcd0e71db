import contextlib
import gc
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from emulator.compiler import HostCompiler
from emulator.device import EmulatedDevice
from emulator.streams import EmulatedStreams
from support.forked import start_forked

from tuner.cli.main import main
from tuner.device.checks import Checker
from tuner.device.nvml import driver_present
from tuner.device.session import checks_program
from tuner.doors.script.run_workers import close_kept_workers
from tuner.model.arrays import PyTorch
from tuner.process import Host, child_environment

TESTS = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", metavar="REGEX", help="fail if a test is skipped for a reason that matches")


def pytest_sessionfinish(session):
    pattern = session.config.getoption("--forbid-skips")
    if not pattern or "PYTEST_XDIST_WORKER" in os.environ:
        return
    terminal = session.config.pluginmanager.getplugin("terminalreporter")
    terminal.write_line("")
    for report in terminal.stats.get("skipped", []):
        _, _, reason = report.longrepr
        if re.search(pattern, reason, re.IGNORECASE):
            terminal.write_line(f"{report.nodeid} may not be skipped here. {reason}", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_collection_finish():
    gc.freeze()  # Or each full collection walks all of PyTorch, pandas and SciPy again.


def pytest_collection_modifyitems(items):
    if not driver_present():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="no NVIDIA driver"))


@pytest.fixture(scope="session", autouse=True)
def _shared_cache(tmp_path_factory):
    """One binary cache for the whole test run, and none of the user's."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["TUNER_CACHE_DIR"] = str(shared / "cache")
    os.environ["EMULATOR_BUILDS"] = str(shared / "emulator")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(shared / "inductor")
    os.environ["TUNER_LOCK_DIR"] = str(base)


@pytest.fixture(autouse=True)
def _isolated(request, monkeypatch, tmp_path):
    """Each test has an empty workspace, and no driver and no ncu unless it asks for them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("TUNER_BACKEND", "emulator:NO_DRIVER")
        monkeypatch.setenv("TUNER_NCU", str(tmp_path / "no-ncu"))
        monkeypatch.setenv("TUNER_ENERGY_WINDOW", "0.001")
        monkeypatch.setenv("TUNER_WARM_UP", "0.001")
        monkeypatch.setattr(Host, "start", start_forked)
    yield
    close_kept_workers()


@pytest.fixture
def emulated(monkeypatch, _isolated):
    monkeypatch.setenv("TUNER_BACKEND", "emulator:BACKEND")


@pytest.fixture
def on_device(emulated, monkeypatch):
    """Tensors on the CPU pass for ones on the emulated GPU.

    Its `long_ways` counts the calls that were not short. Work is done as soon as it is queued.
    """
    pytest.importorskip("torch")
    from tuner.doors.decorator.function import Autotuned
    from tuner.runtime.function import TunedKernel

    state = SimpleNamespace(long_ways=0, stream=7, streams=[])

    def enqueue(self, launch, stream):
        state.streams.append(stream)
        self.wait(stream)
        self.launch(launch)

    def counted(call):
        return lambda *given: (setattr(state, "long_ways", state.long_ways + 1), call(*given))[1]

    monkeypatch.setattr(PyTorch, "device", lambda self, array: 0)
    monkeypatch.setattr(PyTorch, "stream_finder", lambda self: lambda device: state.stream)
    monkeypatch.setattr(EmulatedStreams, "enqueue", enqueue)
    for kind in (TunedKernel, Autotuned):
        monkeypatch.setattr(kind, "call", counted(kind.call))
    return state


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def torch_device(request):
    if request.param == "cpu":
        request.getfixturevalue("emulated")
    pytest.importorskip("torch").compiler.reset()
    return request.param


@pytest.fixture
def thin_guards(monkeypatch):
    """Comparing full guards would take longer than a small case."""
    monkeypatch.setattr("tuner.device.checks.GUARD_BYTES", 512)


def copy_of(template):
    """One of the tests' templates in the workspace, free to edit."""
    return Path(shutil.copytree(TESTS / "kernels" / template, Path.cwd() / template))


@pytest.fixture
def toy(_isolated):
    return copy_of("toy")


@pytest.fixture
def sly(_isolated):
    """The template whose flaws are hard to see."""
    return copy_of("sly")


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process."""

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        result = Result(exit_.value.code, *capsys.readouterr())
        assert result.status == status, result.out + result.err
        return result

    return run


def start_tuner(*arguments, **options):
    command = [sys.executable, "-m", "tuner", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    return subprocess.Popen(command, env=child_environment(), **pipes | options)


def stand_in(script, path):
    """A program at `path` that runs one of the tests' scripts."""
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{TESTS / "support" / script}" "$@"\n')
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def fake_ncu(monkeypatch, tmp_path, emulated):
    monkeypatch.setenv("TUNER_NCU", stand_in("fake_ncu.py", tmp_path / "ncu"))


def until(condition, seconds=90):
    """Waits for it to hold, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def stored(where="1"):
    """The trials in the workspace so far, while a tuner may be making it."""
    try:
        return query(f"SELECT * FROM trials WHERE {where} ORDER BY id") if Path("results/results.db").exists() else []
    except sqlite3.OperationalError:
        return []


def all_gone(processes):
    def is_gone(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return until(lambda: all(map(is_gone, processes)), 10)


def query(sql, database="results/results.db"):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        return connection.execute(sql).fetchall()


@pytest.fixture(scope="session")
def checker(_shared_cache):
    """An emulated device in this process."""
    return Checker(EmulatedDevice(), HostCompiler().compile(checks_program("sm_90")))
