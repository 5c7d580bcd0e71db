"""How long a report of 100,000 invented trials takes, and how large it is. Needs no GPU.

python tests/benchmarks/report.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.made_up import add_many

from tuner.doors.template.catalog import load_kernel


def main():
    add_many(load_kernel("aes128-ctr"), 100_000)
    for suffix in ("html", "md", "tex", "csv"):
        start, path = time.monotonic(), Path(f"report.{suffix}")
        subprocess.run([sys.executable, "-m", "tuner", "report", "-o", path], check=True, stdout=subprocess.DEVNULL)
        print(f"{suffix}: {time.monotonic() - start:.1f} s, {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
