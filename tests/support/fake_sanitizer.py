"""Stands in for compute-sanitizer. It runs the target, and finds what the sly template's `flaw` names.

With FAKE_SANITIZER set, it fails as the real one does on a GPU that it does not know.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

FINDS = {"memcheck": "reads_past_the_end", "racecheck": "races", "initcheck": "reads_unset_memory"}

arguments = sys.argv[1:]
tool, status = (arguments[arguments.index(option) + 1] for option in ("--tool", "--error-exitcode"))
print("========= COMPUTE-SANITIZER")
if "FAKE_SANITIZER" in os.environ:
    print("========= Error: Device not supported.\n========= ERROR SUMMARY: 1 error")
    sys.exit(int(status))
subprocess.run(arguments[arguments.index("-P") - 1 :], check=True)
if pickle.loads(Path(arguments[-1]).read_bytes()).variant.values.get("flaw") == FINDS[tool]:
    print("========= Something bad\n=========     at sly+0x10 in sly.cu:7\n========= ERROR SUMMARY: 1 error")
    sys.exit(int(status))
print("========= ERROR SUMMARY: 0 errors")
