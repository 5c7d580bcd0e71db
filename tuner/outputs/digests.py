"""The digests of outputs whose format has no room for a checksum. They are kept in the user's cache."""

import hashlib
from contextlib import suppress
from pathlib import Path

from tuner.locate import user_cache


def remember(content: bytes) -> None:
    with suppress(OSError):  # The file then counts as one that may have been edited.
        marker = _marker(content)
        marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        marker.touch()


def is_remembered(content: bytes) -> bool:
    with suppress(OSError):
        return _marker(content).exists()
    return False


def _marker(content: bytes) -> Path:
    return user_cache() / "outputs" / hashlib.sha256(content).hexdigest()
