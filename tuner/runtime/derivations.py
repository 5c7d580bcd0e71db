"""Remembering what is derived from a secret, such as a key schedule, without keeping either."""

import hashlib
import marshal
import os
from collections.abc import Callable
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

Derive = Callable[..., bytes]

UNGUESSABLE_BYTES = 16  # A shorter secret could be found by trying values against what is kept.
_NONCE = bytes(12)  # Each entry has a key of its own.


class EncryptedCache:
    """As lru_cache, but each result is encrypted under a hash of its arguments, which are not kept.

    So only a caller who has the secret can read an entry. That takes microseconds, and deriving anew takes hundreds.
    """

    def __init__(self, derive: Derive, most: int) -> None:
        self._derive = derive
        self._most = most
        self._salt = os.urandom(16)
        self._entries = dict[bytes, bytes]()

    def __call__(self, *arguments: Any) -> bytes:
        serialized = marshal.dumps(arguments, 2)  # Later versions also write which objects are shared.
        digest = hashlib.blake2b(serialized, salt=self._salt).digest()
        name = digest[:32]
        cipher = ChaCha20Poly1305(digest[32:])
        if (entry := self._entries.get(name)) is not None:
            return cipher.decrypt(_NONCE, entry, None)
        derived = self._derive(*arguments)
        if len(self._entries) >= self._most:
            self._entries.clear()
        self._entries[name] = cipher.encrypt(_NONCE, derived, None)
        return derived
