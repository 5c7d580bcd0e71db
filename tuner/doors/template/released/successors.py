"""The built-in kernels' fingerprints in earlier releases, for as long as their machine code is the same."""

import json
from functools import cache
from pathlib import Path

TABLE = Path(__file__).with_name("fingerprints.json")


@cache
def successors() -> dict[str, str]:
    """Today's fingerprint, by an earlier one. tests/released/vouch.py writes the table."""
    return {old: row["today"] for row in json.loads(TABLE.read_text()).values() for old in row["earlier"]}
