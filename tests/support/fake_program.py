"""Logs and records as the watcher writes them. As a program, it puts those of a folder where the watcher would.

fake_program.py FOLDER [PYTHON TO RUN AFTERWARDS]
"""

import os
import shlex
import shutil
import sys
from pathlib import Path

H100 = "aa 90 132 NVIDIA H100"
EPOCH = 1_790_000_000 * 10**9  # CUPTI's clock is the calendar's, which a float cannot hold to the nanosecond.


def work(start, end, kind=1, **fields):
    """Records, of kernels by default. Any value may be an array."""
    import numpy as np

    from tuner.doors.program.records import RECORD

    records = np.zeros(np.size(start), RECORD)
    usual = {"grid": (1056, 1, 1), "block": (256, 1, 1), "registers": 32} if kind == 1 else {}
    times = {"start": np.add(start, EPOCH), "end": np.add(end, EPOCH)}
    for name, value in (usual | times | {"kind": kind} | fields).items():
        records[name] = value
    return records


def add_process(symbols, *records, gpus=(H100,), last="ended 0\n", program="app", folder="records"):
    """Returns the command that plays all the processes in `folder`."""
    Path(folder).mkdir(exist_ok=True)
    number = len(list(Path(folder).glob("*.log")))
    lines = [f"program {program}", *(f"device {device} {gpu}" for device, gpu in enumerate(gpus))]
    lines += [f"name {name} {symbol}" for name, symbol in enumerate(symbols)]
    Path(folder, f"{100 + number}-{number}.log").write_text("\n".join([*lines, last]))
    with Path(folder, f"{100 + number}-{number}.records").open("wb") as file:
        for some in records:
            some.tofile(file)
    return playing(folder)


def playing(folder="records", then=""):
    return shlex.join([sys.executable, "-S", __file__, str(folder), *filter(None, [then])])


if __name__ == "__main__":
    assert os.environ["TUNER_WATCH"] == "survey"
    assert Path(os.environ["CUDA_INJECTION64_PATH"]).is_file()
    for path in Path(sys.argv[1]).iterdir():
        shutil.copy(path, os.environ["TUNER_WATCH_FOLDER"])
    exec("".join(sys.argv[2:]))
