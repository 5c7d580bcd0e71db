"""How many cores this process may really use."""

import math
import os
from pathlib import Path


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    own = {Path(line.rpartition(":")[2].lstrip("/")) for line in _words(membership)}
    for group in {Path(), *own, *(parent for path in own for parent in path.parents)}:
        version_2 = _words(cgroups / group / "cpu.max")
        version_1 = [
            word for name in ("quota", "period") for word in _words(cgroups / "cpu" / group / f"cpu.cfs_{name}_us")
        ]
        for limit in (version_2, version_1):
            if len(limit) == 2 and limit[0].isdecimal():
                cores = min(cores, math.ceil(int(limit[0]) / int(limit[1])))
    return max(cores, 1)


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
