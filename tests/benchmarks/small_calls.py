"""What a 4 KiB call of the `aes128-ctr` header costs from C++, beside an empty launch. It needs nvcc.

python tests/benchmarks/small_calls.py [WORKSPACE]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import tuner

sys.path.insert(0, str(Path(__file__).parent.parent))
from support.exported import nvcc

if __name__ == "__main__":
    workspace = (sys.argv[1:] or ["."])[0]
    with tempfile.TemporaryDirectory() as folder:
        tuner.export("aes128-ctr", workspace=workspace, output=folder)
        nvcc("-arch=native", "-O3", f"-I{folder}", Path(__file__).with_suffix(".cu"), "-o", f"{folder}/calls")
        print(f"The header of {tuner.best('aes128-ctr', workspace=workspace).gpu}", flush=True)
        subprocess.run([f"{folder}/calls"], check=True)
