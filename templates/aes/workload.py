"""Inputs for the AES kernels, and their right answers from OpenSSL."""

import struct
from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace as Job
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

PIECE_BYTES = 16 * 2**20
MAX_ROUNDS = 14


def unit(job: Job) -> str:
    return "Gbps"


def work(job: Job) -> float:
    return float(job.size * 8 / 1e9)


def inputs(job: Job, rng: np.random.Generator) -> dict[str, Any]:
    data = rng.bit_generator.random_raw(job.size // 8 + 1).view(np.uint8)[: job.size]
    return {"key": rng.bytes(job.key_bits // 8), "counter": rng.bytes(16), "in": data}


def reference(job: Job, inputs: dict[str, Any]) -> dict[str, Iterator[bytes]]:
    mode = modes.CTR(inputs["counter"]) if job.mode == "ctr" else modes.ECB()
    encryptor = Cipher(algorithms.AES(inputs["key"]), mode).encryptor()
    data = memoryview(inputs["in"])
    return {"out": (encryptor.update(data[at : at + PIECE_BYTES]) for at in range(0, job.size, PIECE_BYTES))}


def edge_cases(job: Job, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    if job.mode == "ctr":
        # The larger size gives each thread several lines, so that a carry meets a filled counter cache.
        for size in (70_001, min(job.size, 40 * 2**20) + 13):
            for bits in (64, 8, 16, 32, 128):
                before_carry = int(rng.integers(1, min(size // 16 + 2, 2**bits)))
                counter = (int.from_bytes(rng.bytes(16)) | 2**bits - 1) + 1 - before_carry
                yield {"size": size, "counter": counter.to_bytes(16)}
        yield from ({"size": size} for size in (15, 17, 4095, 4097))
    yield from ({"size": size} for size in (70_000, 0, 16, 4096, min(job.size, 40 * 2**20) // 16 * 16 + 48))


def expand_key(key: bytes, key_bits: int) -> bytes:
    """aes::Schedule, as host.hpp builds it."""
    key_words = key_bits // 32
    words = [key[at : at + 4] for at in range(0, len(key), 4)]
    round_constant = 1
    for i in range(key_words, 4 * (key_words + 7)):
        previous = words[-1]
        if i % key_words == 0:
            previous = _xor((previous[1:] + previous[:1]).translate(_sbox()), round_constant.to_bytes(4, "little"))
            round_constant = _times_two(round_constant)
        elif key_words == 8 and i % 8 == 4:
            previous = previous.translate(_sbox())
        words.append(_xor(words[-key_words], previous))
    words += [bytes(4)] * (4 * (MAX_ROUNDS + 1) - len(words))
    return b"".join([*words, *(word[2:] + word[:2] for word in words)])


def read_counter(counter: bytes) -> bytes:
    """aes::Counter, as host.hpp builds it."""
    return struct.pack("<QQ", *struct.unpack(">QQ", counter))


def _xor(a: bytes, b: bytes) -> bytes:
    return bytes(x ^ y for x, y in zip(a, b, strict=True))


def _times_two(x: int) -> int:
    return x << 1 ^ (x >> 7) * 0x11B


@cache
def _sbox() -> bytes:
    powers = [1]
    while len(powers) < 255:
        powers.append(_times_two(powers[-1]) ^ powers[-1])
    inverses = {power: powers[-exponent] for exponent, power in enumerate(powers)}
    spread = [x ^ x << 1 ^ x << 2 ^ x << 3 ^ x << 4 for x in (inverses.get(byte, 0) for byte in range(256))]
    return bytes((x ^ x >> 8 ^ 0x63) & 0xFF for x in spread)
