"""Workers that are forked from a server which has done their imports, since those take longer than most tests.

Only the workers that a test's own process starts through a Host come this way. Those of a `tuner` command in a
subprocess, of a cluster, of a CPU baseline and of the tests on a GPU start as a user's do.
"""

import functools
import gc
import importlib
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from tuner.process import Worker, _serve, child_environment, python_command

_PRELOADED = [
    "emulator.device",
    "numpy.random",
    "tuner.compile.compiler",
    "tuner.device.worker",
    "tuner.doors.template.workload",
]
_LONGEST_MESSAGE = 1 << 17  # It holds an environment.


def start_forked(_host, target, *arguments, background=False):
    """In place of Host.start."""
    return _ForkedWorker(target, *arguments, background=background)


class _ForkedWorker(Worker):
    def _start(self, theirs, environment):
        return _ForkedProcess(theirs, self._output, environment)


class _ForkedProcess:
    """As much of a Popen as a Worker uses."""

    def __init__(self, connection, output, environment):
        self.stdin, stdin = socket.socketpair()
        self.returncode = None
        with stdin:
            self.pid = SERVER.ask(("fork", Path.cwd(), environment), [stdin, output, connection])
        self.stdin.recv(1)  # Until then it has no process group to kill.

    def wait(self, timeout):
        deadline = time.monotonic() + timeout
        while (status := SERVER.ask(("poll", self.pid))) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("worker", timeout)
            time.sleep(0.002)
        self.returncode = status


class _Server:
    """It starts on first use, and ends with this process."""

    def __init__(self):
        self._lock = threading.Lock()

    @functools.cached_property
    def _socket(self):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = python_command(__name__)
            self._process = subprocess.Popen(command, stdin=theirs, env=_FIRST_ENVIRONMENT, start_new_session=True)
        return ours

    def ask(self, request, files=()):
        with self._lock:
            socket.send_fds(self._socket, [pickle.dumps(request)], [file.fileno() for file in files])
            return pickle.loads(self._socket.recv(_LONGEST_MESSAGE))


SERVER = _Server()
_FIRST_ENVIRONMENT = child_environment()  # Before any test has changed it.


def _become_a_worker(folder, environment, stdin, output, connection):
    os.setsid()
    for number, file in enumerate([stdin, output, output]):
        os.dup2(file, number)
    os.close(stdin)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = environment["PYTHONPATH"].split(os.pathsep)
    os.write(0, b"!")
    _serve(Connection(connection))


def _fork(folder, environment, files):
    if pid := os.fork():
        return pid
    try:
        _become_a_worker(folder, environment, *files)
    except SystemExit as exit_:
        os._exit(exit_.code)
    finally:  # It must never return into the server's loop.
        traceback.print_exc()
        os._exit(1)


def _run_server():
    for module in _PRELOADED:
        importlib.import_module(module)
    gc.freeze()  # Or each worker's collector would copy every page.
    parent = socket.socket(fileno=0)
    statuses = {}
    while True:
        message, files, *_ = socket.recv_fds(parent, _LONGEST_MESSAGE, 3)
        if not message:
            return
        match pickle.loads(message):
            case "fork", folder, environment:
                answer = _fork(folder, environment, files)
                statuses[answer] = None
            case "poll", pid:
                if statuses[pid] is None:
                    ended, status = os.waitpid(pid, os.WNOHANG)
                    statuses[pid] = os.waitstatus_to_exitcode(status) if ended else None
                answer = statuses[pid]
        for file in files:
            os.close(file)
        parent.send(pickle.dumps(answer))


if __name__ == "__main__":
    _run_server()
