"""Locks go with their process, and hold between users."""

import os
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tuner.device.lock import GpuLock
from tuner.store import liveness

USERS = (61001, 61002) if os.geteuid() == 0 else (os.geteuid(),) * 2  # Only root can act as others.


@pytest.fixture
def folder(monkeypatch):
    """Like /tmp: all may make files in it, and remove only their own."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o1777)
        monkeypatch.setenv("TUNER_LOCK_DIR", name)
        yield Path(name)


@contextmanager
def process(user, work):
    """Yields whether `work` gave something true in a process of that user, which is killed afterwards."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.setuid(user)
            held = work()
            os.write(writing, b"1" if held else b"0")
            signal.pause()
        finally:
            os._exit(1)
    os.close(writing)
    try:
        yield {b"0": False, b"1": True}[os.read(reading, 1)]
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(reading)


def answer(user, question):
    with process(user, question) as given:
        return given


def test_a_gpu_is_another_users_until_that_process_is_killed(folder):
    def take():
        os.umask(0o077)
        return GpuLock().take("GPU-0", wait=False)

    with process(USERS[0], take) as taken:
        assert taken
        assert not answer(USERS[1], take)
    with process(USERS[1], take) as taken:
        assert taken
        assert not answer(USERS[0], take)


def test_another_user_sees_a_run_live_until_it_is_killed(folder):
    def start():
        os.umask(0o022)
        return liveness.hold(folder, "run")

    def is_alive():
        return liveness.is_alive(folder, "run")

    with process(USERS[0], start):
        assert all(answer(user, is_alive) for user in USERS)
    assert not any(answer(user, is_alive) for user in USERS)
