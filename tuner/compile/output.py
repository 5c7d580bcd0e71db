"""What NVRTC and nvcc give back, and the reading of their logs."""

import re
from typing import NamedTuple

from tuner.compile.program import Function

MOST_LOG_LINES = 12  # About three errors, with their source lines. Later ones mostly follow from those.


class Output(NamedTuple):
    """All that one compile gives."""

    ptx: bytes
    cubin: bytes
    log: str
    symbols: list[str]  # Of the names that were asked for.


def first_errors(log: str) -> str:
    lines = [line for line in log.replace("\0", "").splitlines() if line.strip() and not line.startswith("ptxas info")]
    first = next((index for index, line in enumerate(lines) if "error" in line or "fatal" in line), 0)
    return excerpt(lines[first:])


def excerpt(lines: list[str]) -> str:
    """As much of their start as suits a message."""
    return "\n".join(line[:300] for line in lines[:MOST_LOG_LINES])


def described(log: str, symbol: str) -> Function:
    """From ptxas's report on it."""
    report = log.partition(f"entry function '{symbol}'")[2].partition("Compiling entry function")[0]

    def number(pattern: str) -> int:
        match = re.search(pattern, report)
        return int(match[1]) if match else 0

    return Function(
        symbol, number(r"Used (\d+) registers"), number(r"(\d+) bytes smem"), number(r"(\d+) bytes spill stores")
    )
