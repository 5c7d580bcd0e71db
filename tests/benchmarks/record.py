"""Remakes the recorded/ folders on this GPU: full searches for the headline kernels, short ones for their relatives.

python tests/benchmarks/record.py [WORKSPACE]

Given the same WORKSPACE again, it carries on where it stopped.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tuner.spec.catalog import builtin_kernels

ROOT = Path(__file__).resolve().parents[2]
HEADLINE = ["aes128-ctr", "aes128-ecb", "aes128-search", "sha3-256", "transpose"]
TABLE_7 = ["aes128-search", "tezcan2021-1", "tezcan2021-2", "tezcan2021-3", "best", "--problem", "keys=1Gi"]


def main(workspace):
    def tuner(*arguments, **options):
        subprocess.run([sys.executable, "-m", "tuner", *arguments], cwd=workspace, check=True, **options)

    def recorded(folder):
        (ROOT / folder / "recorded").mkdir(parents=True, exist_ok=True)
        return ROOT / folder / "recorded"

    Path(workspace).mkdir(parents=True, exist_ok=True)
    for name in [*HEADLINE, *(name for name in builtin_kernels() if name not in HEADLINE)]:
        if not Path(workspace, "reports", f"{name}.html").exists():
            tuner("tune", name, *(["--no-history"] if name in HEADLINE else ["--budget", "60", "--no-profile"]))
        tuner("export", name, "--format", "results", "-o", recorded("results"))
    with (recorded("profiles") / "aes128-search.txt").open("w") as file:
        tuner("profile", *TABLE_7, stdout=file)
    shutil.copy(Path(workspace, "kernels/aes128_ctr.cuh"), recorded("kernels"))
    shutil.copy(Path(workspace, "reports/aes128-ctr.html"), recorded("reports"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else scratch)
