"""A short hash of plain data. Databases hold its values, so it must not change."""

import hashlib
import json


def digest(value: object) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
