"""Inputs for ParallelHash, and its right answers as NIST SP 800-185 defines them.

The leaves are hashlib's SHAKE. It has no cSHAKE, so the root's sponge is written out here, from FIPS 202.
"""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace as Job
from typing import Any

import numpy as np

Values = dict[str, Any]

PIECE_BYTES = 2**22  # Of leaves, for one thread. It takes a core about 10 ms.
CSHAKE_SUFFIX = 0x04
ROUNDS = 24


def unit(job: Job) -> str:
    return "GB/s"


def work(job: Job) -> float:
    return float(job.size / 1e9)


def inputs(job: Job, rng: np.random.Generator) -> Values:
    message = rng.bit_generator.random_raw(job.size // 8 + 1).view(np.uint8)[: job.size]
    return {"message": message, "customization": rng.bytes(job.customization_length)}


def reference(job: Job, inputs: Values) -> Values:
    return {"digest": root(job, leaf_digests(job, memoryview(inputs["message"])), bytes(inputs["customization"]))}


def edge_cases(job: Job, rng: np.random.Generator) -> Iterator[Values]:
    rate = _rate(job)

    def case(size: int, block: int, customization: int = 0, digest: int = job.bits // 4) -> Values:
        return {"size": size, "block_length": block, "customization_length": customization, "digest_length": digest}

    yield case(5000, 3 * rate + 8, customization=13)
    yield case(5000, 2 * rate + 3, digest=2 * rate + 3) | {"every_variant": True}
    yield from (case(0, 8), case(1, 2**32 + 8), case(7, 1, digest=1), case(256 * 8 + 1, 8, digest=rate))
    yield from (case(2 * block - 1, block) for block in (rate, rate + 1, rate + 4, 2 * rate))
    # The string fills its block, and overflows it.
    yield from (case(24, 8, customization=rate - extra) for extra in (19, 18))
    # The counts end just before the end of a block, and at it. Their lengths and B's are what move that end.
    for left in (1, 0):
        block, leaves = _ending_short_of_a_block(job, left)
        yield case(block * (leaves - 1) + 1, block)


def _ending_short_of_a_block(job: Job, left: int) -> tuple[int, int]:
    """A block length and a count of leaves after which the root's last block has `left` bytes for its padding."""
    block = 8 if left else 256
    numbers = len(_left_encode(block) + _right_encode(1) + _right_encode(2 * job.bits))
    return block, next(n for n in range(1, 256) if (numbers + n * job.bits // 4 + left) % _rate(job) == 0)


def leaf_digests(job: Job, message: memoryview) -> bytes:
    """On several threads, since hashlib lets go of the interpreter."""
    shake = getattr(hashlib, f"shake_{job.bits}")
    step = max(PIECE_BYTES // job.block_length, 1) * job.block_length

    def of_piece(first: int) -> bytes:
        starts = range(first, min(first + step, len(message)), job.block_length)
        return b"".join([shake(message[at : at + job.block_length]).digest(job.bits // 4) for at in starts])

    with ThreadPoolExecutor() as threads:
        return b"".join(threads.map(of_piece, range(0, len(message), step)))


def root(job: Job, digests: bytes, customization: bytes) -> bytes:
    rate = _rate(job)
    header = _left_encode(rate) + _encode_string(b"ParallelHash") + _encode_string(customization)
    counts = _right_encode(len(digests) // (job.bits // 4)) + _right_encode(8 * job.digest_length)
    message = _whole_blocks(header, rate) + _left_encode(job.block_length) + digests + counts
    return sponge(message, rate, CSHAKE_SUFFIX, job.digest_length)


def _rate(job: Job) -> int:
    return int(200 - job.bits // 4)


def _whole_blocks(data: bytes, rate: int) -> bytes:
    return data + bytes(-len(data) % rate)


def _big_endian(number: int) -> bytes:
    return number.to_bytes(max((number.bit_length() + 7) // 8, 1))


def _left_encode(number: int) -> bytes:
    return bytes([len(_big_endian(number))]) + _big_endian(number)


def _right_encode(number: int) -> bytes:
    return _big_endian(number) + bytes([len(_big_endian(number))])


def _encode_string(string: bytes) -> bytes:
    return _left_encode(8 * len(string)) + string


def sponge(message: bytes, rate: int, suffix: int, length: int) -> bytes:
    padded = bytearray(_whole_blocks(message + bytes([suffix]), rate))
    padded[-1] |= 0x80
    lanes = np.zeros(25, "<u8")
    for block in np.frombuffer(padded, "<u8").reshape(-1, rate // 8):
        lanes[: block.size] ^= block
        lanes = _permute(lanes)
    output = lanes.tobytes()[:rate]
    while len(output) < length:
        lanes = _permute(lanes)
        output += lanes.tobytes()[:rate]
    return output[:length]


def _permute(lanes: Any) -> Any:
    """Keccak-f[1600]. Lane (x, y) has the index x + 5y."""
    x, y = np.arange(25) % 5, np.arange(25) // 5
    left, right = (x + 4) % 5, (x + 1) % 5
    here, after, after_next = ((x + step + 3 * y) % 5 + 5 * ((x + step) % 5) for step in range(3))  # By pi.
    rho, one, last = _rho_offsets(), np.uint64(1), np.uint64(63)
    back = (64 - rho) % 64
    for constant in _round_constants():
        parities = np.bitwise_xor.reduce(lanes.reshape(5, 5))
        lanes = lanes ^ parities[left] ^ (parities << one | parities >> last)[right]
        lanes = lanes << rho | lanes >> back
        lanes = lanes[here] ^ ~lanes[after] & lanes[after_next]
        lanes[0] ^= constant
    return lanes


@cache
def _rho_offsets() -> Any:
    offsets = np.zeros(25, np.uint64)
    x, y = 1, 0
    for step in range(24):
        offsets[x + 5 * y] = (step + 1) * (step + 2) // 2 % 64
        x, y = y, (2 * x + 3 * y) % 5
    return offsets


@cache
def _round_constants() -> list[np.uint64]:
    """Seven outputs of a shift register a round, at bits 0, 1, 3, 7, ... 63."""
    constants = [0] * ROUNDS
    register = 1
    for step in range(7 * ROUNDS):
        constants[step // 7] |= (register & 1) << (2 ** (step % 7) - 1)
        register = register << 1 ^ (register >> 7) * 0x171
    return list(map(np.uint64, constants))
