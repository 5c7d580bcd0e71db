"""`tuner.load`: how soon it is ready, and a call's host time. `tuner run`: a large file, beside `openssl enc`.

python tests/benchmarks/runtime.py [--workspace DIR] [--folder /dev/shm] [--size 10GB]
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tuner
from tuner.model.problem import parse_size

LOADING = "import time; start = time.monotonic(); import tuner; tuner.load('aes128-ctr', workspace={!r}); "
LOADING += "print(time.monotonic() - start)"
CALLS = 500  # Fewer than the driver's queue holds, so the host never waits for the GPU.


def time_loading(workspace):
    runs = [float(subprocess.check_output([sys.executable, "-c", LOADING.format(workspace)])) for _ in range(6)]
    print(f"import and load in a new process, warm cache: {statistics.median(runs[1:]):.2f} s", flush=True)


def time_calls(workspace):
    aes, key = tuner.load("aes128-ctr", workspace=workspace), os.urandom(16)
    for name in filter(importlib.util.find_spec, ("torch", "cupy")):
        library = importlib.import_module(name)
        data = library.empty(2**16, dtype=library.uint8, **{"device": "cuda"} if name == "torch" else {})
        out, wait = library.empty_like(data), library.cuda.synchronize if name == "torch" else data.device.synchronize
        for title, new_keys, to in (("", False, out), (", new output", False, None), (", new key", True, out)):
            times = []
            for _ in range(CALLS):
                arguments = os.urandom(16) if new_keys else key, os.urandom(16), data, to
                start = time.perf_counter()
                aes(*arguments)
                times.append(time.perf_counter() - start)
            wait()
            print(f"a call on {name} arrays, new counter{title}: {1e6 * statistics.median(times):.1f} us", flush=True)


def watch(title, command, size):
    start = time.monotonic()
    process = subprocess.Popen(command)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    seconds = time.monotonic() - start
    print(f"{title}: {seconds:.1f} s, {size / 1e9 / seconds:.2f} GB/s, {usage.ru_maxrss / 2**20:.2f} GiB", flush=True)


def time_file(workspace, folder, size):
    """The key is thrown away afterwards, so OpenSSL may have it on its command line."""
    key, counter, rng = os.urandom(32), os.urandom(8) + b"\xff" * 4 + os.urandom(4), np.random.default_rng()
    source, ours, theirs, key_file = (folder / name for name in ("in", "ours", "theirs", "key"))
    key_file.write_bytes(key)
    with source.open("wb") as file:
        for at in range(0, size, 2**24):
            file.write(rng.bit_generator.random_raw(2**21).view(np.uint8)[: size - at])
    watch(
        "openssl enc",
        [
            "openssl",
            "enc",
            "-aes-256-ctr",
            "-K",
            key.hex(),
            "-iv",
            counter.hex(),
            "-bufsize",
            "1048576",
            "-in",
            source,
            "-out",
            theirs,
        ],
        size,
    )
    run = [sys.executable, "-m", "tuner", "run", "aes256-ctr", source, ours, "--workspace", workspace]
    for flags in ([], ["--verify"]):
        watch(
            " ".join(["tuner run", *flags]),
            [*run, "--arg", f"key=@{key_file}", "--arg", f"counter={counter.hex()}", *flags],
            size,
        )
        if subprocess.run(["cmp", ours, theirs]).returncode:
            sys.exit("The outputs differ.")
        ours.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", default=".")
    parser.add_argument("--folder", help="for the files; it needs room for three")
    parser.add_argument("--size", default="10GB")
    options = parser.parse_args()
    time_loading(options.workspace)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        time_file(options.workspace, Path(folder), parse_size(options.size))
    time_calls(options.workspace)  # Last, since a child's peak memory starts from this process's.


if __name__ == "__main__":
    main()
