"""A real Dask scheduler and workers, on this machine's loopback."""

import json
import subprocess
import sys

from conftest import until

from tuner.process import child_environment, kill_group


class Cluster:
    """Its workers each have a GPU, a cache and a folder of their own."""

    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        file = folder / "scheduler.json"
        self._start(
            "scheduler", "dask_scheduler", "--port", 0, "--scheduler-file", file, "--dashboard-address", "127.0.0.1:0"
        )
        self.file, self.address = file, json.loads(until(lambda: file.exists() and file.read_text()))["address"]

    def _start(self, name, module, *arguments):
        (home := self._folder / name).mkdir()
        command = [sys.executable, "-m", f"distributed.cli.{module}", "--host", "127.0.0.1", "--no-dashboard"]
        own = {"EMULATOR_HOST": name, "DASK_TEMPORARY_DIRECTORY": str(home), "TUNER_CACHE_DIR": str(home)}
        with (home / "log").open("w") as log:
            options = {"cwd": home, "env": child_environment() | own, "stderr": log, "start_new_session": True}
            process = subprocess.Popen([*command, *map(str, arguments)], **options)
        self._stack.callback(kill_group, process)
        return process

    def workers(self, *names):
        local = ["--no-nanny", "--nthreads", 1, "--dashboard-address", "127.0.0.1:0"]
        started = [self._start(name, "dask_worker", self.address, *local) for name in names]
        until(lambda: all("Registered to" in (self._folder / name / "log").read_text() for name in names))
        return started
