"""Inputs for the chain, and its right answer from OpenSSL."""

from collections.abc import Iterator
from types import SimpleNamespace as Job
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

import tuner

Values = dict[str, Any]

aes = tuner.workload_of("aes")

PIECE_STEPS = 2**16


def unit(job: Job) -> str:
    return "Mblocks/s"


def work(job: Job) -> float:
    return float(job.steps / 1e6)


def inputs(job: Job, rng: np.random.Generator) -> Values:
    return {"key": rng.bytes(job.key_bits // 8), "first": rng.bytes(16), "addend": rng.bytes(16)}


def reference(job: Job, inputs: Values) -> Values:
    """The chain is CBC encryption of the addend, repeated, with the first block as the IV."""
    last = bytes(inputs["first"])
    context = Cipher(algorithms.AES(inputs["key"]), modes.CBC(last)).encryptor()
    for done in range(0, job.steps, PIECE_STEPS):
        last = context.update(bytes(inputs["addend"]) * min(PIECE_STEPS, job.steps - done))[-16:]
    return {"last": last}


def edge_cases(job: Job, rng: np.random.Generator) -> Iterator[Values]:
    return ({"steps": steps} for steps in (5, 0, 1))


# The functions of host.hpp.


def expand_key(key: bytes, key_bits: int, decrypt: int) -> bytes:
    return bytes(aes.expand_key(key, key_bits, decrypt))


def read_block(block: bytes) -> bytes:
    return block
