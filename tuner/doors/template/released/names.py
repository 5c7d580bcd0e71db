"""The kernels that were built into release 4b76cbc."""

from functools import cache
from pathlib import Path


@cache
def first_builtins() -> frozenset[str]:
    return frozenset(Path(__file__).with_name("kernels.txt").read_text().split())
