"""Makes the fixtures of a release. Run it once, with that release's checkout as the working folder:

    PYTHONPATH=. python PATH/tests/released/make.py

It writes into a folder beside this file, named after the commit. Fixtures are never made again: a test that fails
on them has found a break.
"""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import from_python
import surface

import tuner

CHECKOUT = Path(tuner.__file__).parent.parent


def emulate(scratch):
    ncu = scratch / "ncu"
    ncu.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{CHECKOUT / "tests/support/fake_ncu.py"}" "$@"\n')
    ncu.chmod(0o755)
    sys.path.append(str(CHECKOUT / "tests"))
    os.environ.update(TUNER_BACKEND="emulator:BACKEND", TUNER_NCU=str(ncu), TUNER_CACHE_DIR=str(scratch / "cache"))
    os.environ.update(TUNER_ENERGY_WINDOW="0.001", TUNER_WARM_UP="0.001", PYTHONPATH=os.pathsep.join(sys.path))


@contextlib.contextmanager
def workspace():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        surface.copy_templates()
        yield


def write_surface(target):
    for part in surface.PARTS:
        with workspace():
            lines = [f"{json.dumps(name)}: {json.dumps(sorted(words))}" for name, words in sorted(part().items())]
        (target / f"{part.__name__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_results(target):
    """A database with rows in every table, the results files made from it, and what the release read in them."""
    with workspace():
        tuner.tune("./plain:plain", "./sharing")
        tuner.tune_transfer("./sharing")
        tuner.bench("sha3-256", "default", problem="length=64,count=64")
        tuner.tune("aes128-ctr", size=4096, settings="block_size=64", budget=2, **surface.QUICK)
        shutil.copytree(CHECKOUT / "tests/sly", "sly")  # Its wide loads need more alignment than it declares.
        tuner.tune("./sly", settings="flaw=wide_loads,threads=64,unroll=1", profile=False, energy=False)
        from_python.tune_fill()
        entries = {str(block): {"block": block, "time": time} for block, time in ((64, 2.5), (128, 1.25))}
        about = {"device_name": "NVIDIA A100", "kernel_name": "foreign", "tune_params_keys": ["block"]}
        (target / "foreign.json").write_text(json.dumps(about | {"problem_size": [512], "cache": entries}) + "\n")
        (target / "ncu.csv").write_text('"ID","Kernel Name","gpu__time_duration.sum"\n"","","ns"\n"0","other","1500"\n')
        tuner.import_files(target / "foreign.json", target / "ncu.csv")
        for kernel in ("./plain:plain", "./sharing"):
            shutil.copy(tuner.export(kernel, format="results"), target)
        answers = {
            kernel: surface.run_json("best", kernel) for kernel in ("./plain:plain", "./sharing", "foreign", "fill")
        }
        (target / "best.json").write_text(json.dumps(answers, indent=1) + "\n")
        with contextlib.closing(sqlite3.connect("results/results.db")) as database:
            database.execute("VACUUM INTO ?", [str(target / "results.db")])


def write_built_in_results(target):
    with workspace():
        Path("results").mkdir()
        shutil.copy(target / "results.db", "results")
        shutil.copy(tuner.export("aes128-ctr", format="results"), target)


def write_decorated(target):
    with workspace():
        from_python.decorated()(from_python.X)
        with contextlib.closing(sqlite3.connect("results/results.db")) as database:
            database.execute("VACUUM INTO ?", [str(target / "decorated.db")])


if __name__ == "__main__":
    commit = subprocess.check_output(["git", "rev-parse", "--short=7", "HEAD"], cwd=CHECKOUT, text=True).strip()
    fixtures = surface.HERE.resolve() / commit
    fixtures.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        emulate(Path(scratch))
        write_results(fixtures)
        write_built_in_results(fixtures)
        write_decorated(fixtures)
        write_surface(fixtures)
