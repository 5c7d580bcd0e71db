"""This machine's CPU: its name, and its energy where RAPL is readable."""

import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

POWERCAP = Path("/sys/class/powercap")

Counters = Mapping[str, tuple[int, int]]  # Microjoules, and where they wrap, for each package.


def cpu_name() -> str:
    with suppress(OSError):
        if match := re.search(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(errors="replace"), re.M):
            return match[1].strip()
    return platform.machine()


def read_energy() -> Counters:
    """Empty unless every package can be read, which on most systems takes root."""
    try:
        return {
            zone.name: (int((zone / "energy_uj").read_text()), int((zone / "max_energy_range_uj").read_text()))
            for zone in POWERCAP.glob("intel-rapl:*")  # AMD's have that name too.
            if (zone / "name").read_text().startswith("package")
        }
    except (OSError, ValueError):
        return {}


def watts(before: Counters, after: Counters, seconds: float) -> float | None:
    if before.keys() != after.keys():
        return None
    used = sum((count - before[zone][0]) % max(wrap, 1) for zone, (count, wrap) in after.items())
    return used / 1e6 / seconds or None
