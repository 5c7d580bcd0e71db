"""The arguments of a small AES-GCM batch."""

import numpy as np

PLAIN = np.random.default_rng(0).bytes(160)


def batch():
    """Two messages of 64 bytes, with a gap between them."""
    return {
        "keys": np.arange(32, dtype=np.uint8).reshape(2, 16),
        "nonces": np.arange(24, dtype=np.uint8).reshape(2, 12),
        "aad": np.frombuffer(b"header", np.uint8).copy(),
        "aad_spans": np.array([[0, 6], [0, 6]], np.uint64),
        "in_": np.frombuffer(PLAIN, np.uint8).copy(),
        "spans": np.array([[0, 64], [96, 64]], np.uint64),
    }
