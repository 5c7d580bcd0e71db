"""Instrumented PTX as a source for NVRTC.

NVRTC assembles no PTX but what stands in an `asm` inside a function, so the text there first ends that function, and
at last begins another. A linker would be one more library, and a driver refuses PTX from a newer NVRTC.
"""

import hashlib
import json
from functools import cache
from pathlib import Path

from tuner.compile.program import COUNT_COPIES

MAIN = "count.cu"


@cache
def instrumenter_stamp() -> str:
    """Of this package, so that a cache holds no copy that another release instrumented."""
    files = sorted(path for path in Path(__file__).parent.iterdir() if path.is_file())
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def counting_files(rows: int) -> dict[str, str]:
    """count.cu, for a table of so many rows, and its header."""
    files = {name: Path(__file__).with_name(name).read_text() for name in (MAIN, "rules.cuh")}
    return files | {MAIN: f"#define TUNER_ROWS {max(rows, 1)}\n#define TUNER_COPIES {COUNT_COPIES}\n{files[MAIN]}"}


def with_counting(ptx: str, rows: int) -> dict[str, str]:
    files = counting_files(rows)
    return files | {MAIN: files[MAIN] + holding(ptx)}


def holding(ptx: str) -> str:
    text = f"ret;\n}}\n{ptx}\n.func tuner_after() {{\n".replace("%", "%%")
    return f'extern "C" __global__ void tuner_before() {{ asm volatile({json.dumps(text)} ::"n"(0)); }}\n'
