"""Inputs for the AES kernels, and their right answers from OpenSSL."""

import copy
import hmac
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace as Job
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

import tuner

Values = dict[str, Any]

PIECE_BYTES = 4 * 2**20
THREADS = 8
LARGE_EDGE_BYTES = 40 * 2**20  # Enough to give every thread of a large GPU several lines.
RANDOM_PLANTS = 36
NOT_FOUND = 2**64 - 1
MAX_ROUNDS = 14
EVERY_BYTE = np.arange(256, dtype=np.uint8)
ROTATED_ROWS = np.array([1, 2, 3, 0])
ROUND_CONSTANTS = np.array([[first, 0, 0, 0] for first in (1, 2, 4, 8, 16, 32, 64, 128, 0x1B, 0x36)], np.uint8)


def unit(job: Job) -> str:
    return "Gkeys/s" if job.mode == "search" else "Gbps"


def work(job: Job) -> float:
    return float((job.keys if job.mode == "search" else 8 * job.size) / 1e9)


def inputs(job: Job, rng: np.random.Generator) -> Values:
    key = rng.bytes(job.key_bits // (4 if job.mode == "xts" else 8))
    if job.mode == "search":  # No key in range gives a random ciphertext, short of odds of 2^-92.
        return {"first_key": key, "plaintext": rng.bytes(16), "ciphertext": rng.bytes(16), "planted": NOT_FOUND}
    values = {"key": key, "counter": rng.bytes(16), "iv": rng.bytes(16), "first_sector": int(rng.integers(2**48))}
    if job.mode == "keystream":
        return values
    return values | {"in": _random_words(job.size // 8 + 1, rng).view(np.uint8)[: job.size]}


def _random_words(count: int, rng: np.random.Generator) -> Any:
    """The generator's next words. Threads share a large job, since fresh memory is slow to touch."""
    source: Any = rng.bit_generator
    step = PIECE_BYTES // 8
    if count <= step:
        return source.random_raw(count)
    words = np.empty(count, np.uint64)

    def fill(first: int) -> None:
        piece = words[first : first + step]
        piece[:] = copy.deepcopy(source).advance(first).random_raw(len(piece))

    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(fill, range(0, count, step)))
    source.advance(count)
    return words


def reference(job: Job, inputs: Values) -> Values:
    if job.mode == "search":
        return {"found": np.array([inputs["planted"]], np.uint64), "tried": np.array([job.keys], np.uint64)}
    if job.mode == "xts":  # Setting OpenSSL up for each sector takes one core a minute for 1 GiB of small ones.
        return {"out": tuner.on_all_cores(_sectors, _runs_of_sectors(job, inputs))}
    return {"out": _stream(job, inputs)}


def _openssl(job: Job, key: bytes, mode: Any) -> CipherContext:
    cipher = Cipher(algorithms.AES(key), mode)
    context: CipherContext = cipher.decryptor() if job.decrypt else cipher.encryptor()
    return context


def _stream(job: Job, inputs: Values) -> Iterator[memoryview]:
    mode = modes.ECB() if job.mode == "ecb" else modes.CBC(inputs["iv"]) if job.mode == "cbc" else None
    context = _openssl(job, inputs["key"], mode or modes.CTR(inputs["counter"]))
    piece = memoryview(bytearray(min(PIECE_BYTES, job.size) + 16))  # Used again and again, so it stays in the cache.
    for at in range(0, job.size, PIECE_BYTES):
        size = min(PIECE_BYTES, job.size - at)
        given = bytes(size) if job.mode == "keystream" else memoryview(inputs["in"])[at : at + size]
        yield piece[: context.update_into(given, piece)]


def _runs_of_sectors(job: Job, inputs: Values) -> Iterator[tuple[Job, bytes, int, bytes]]:
    settings = Job(decrypt=job.decrypt, sector_size=job.sector_size)
    data = memoryview(inputs["in"])
    step = max(PIECE_BYTES // job.sector_size, 1) * job.sector_size
    for at in range(0, job.size, step):
        yield settings, inputs["key"], inputs["first_sector"] + at // job.sector_size, bytes(data[at : at + step])


def _sectors(job: Job, key: bytes, first_sector: int, data: bytes) -> bytes:
    sectors = (data[at : at + job.sector_size] for at in range(0, len(data), job.sector_size))
    return b"".join(
        _openssl(job, key, modes.XTS(number.to_bytes(16, "little"))).update(sector)
        for number, sector in enumerate(sectors, first_sector)
    )


def edge_cases(job: Job, rng: np.random.Generator) -> Iterator[Values]:
    if job.mode == "search":
        yield from _planted_keys(job, rng)
        return
    large = min(job.size, LARGE_EDGE_BYTES) // 16 * 16
    if job.mode == "xts":
        yield {"size": 520 * 70 + 19, "sector_size": 520, "first_sector": 2**64 - 40}
        for size, sector in ((0, 512), (16, 16), (17 * 70, 17), (31, 4096), (512 * 33 + 16, 512), (20_001, 2**20)):
            yield {"size": size, "sector_size": sector, "first_sector": 2**32 - 3}
        for sector in (512, 4096):  # A warp then has several, and its blocks in flight span the small ones.
            yield {"size": large // sector * sector + 100, "sector_size": sector}
        return
    if job.mode in ("ctr", "keystream"):
        for size in (20_001, large + 13):  # At the larger size, a carry meets a filled counter cache.
            for bits in (64, 8, 16, 32, 128):
                before_carry = int(rng.integers(1, min(size // 16 + 2, 2**bits)))
                yield {"size": size, "counter": _before_a_carry(rng, 16, bits, before_carry).to_bytes(16)}
        yield from ({"size": size} for size in (15, 17, 4095, 4097))
    yield from ({"size": size} for size in (20_000, 0, 16, 4096, large + 48))


def _before_a_carry(rng: np.random.Generator, size: int, bits: int, steps: int) -> int:
    """A random number of `size` bytes whose low `bits` wrap to zero after `steps`."""
    return int((int.from_bytes(rng.bytes(size)) | 2**bits - 1) + 1 - steps)


def _planted_keys(job: Job, rng: np.random.Generator) -> Iterator[Values]:
    size = job.key_bits // 8

    def plant(keys: int, offset: int, first: int | None = None, spoil: int | None = None) -> Values:
        """`spoil` is a bit of the ciphertext to flip, which makes the key a near miss."""
        first = int.from_bytes(rng.bytes(size)) if first is None else first
        plaintext, key = rng.bytes(16), ((first + offset) % 2**job.key_bits).to_bytes(size)
        ciphertext = int.from_bytes(_openssl(job, key, modes.ECB()).update(plaintext))
        return {
            "keys": keys,
            "first_key": first.to_bytes(size),
            "plaintext": plaintext,
            "ciphertext": (ciphertext if spoil is None else ciphertext ^ 1 << spoil).to_bytes(16),
            "planted": offset if 0 <= offset < keys and spoil is None else NOT_FOUND,
        }

    for bits in (32, 64, job.key_bits):
        yield from (plant(5003, offset, _before_a_carry(rng, size, bits, 3000)) for offset in (5002, 2999, 3000))
    yield from (plant(1000, offset, _before_a_carry(rng, size, 8, 100)) for offset in (-1, 1000))
    yield from (plant(1000, 500, spoil=bit) for bit in (0, 32, 64, 96))
    yield from (plant(keys, 0) for keys in (0, 1))
    middle = job.keys // 2 + 1
    yield plant(job.keys, min(middle + 300, job.keys - 1), _before_a_carry(rng, size, 32, middle % 2**32 or 1))
    for offset in (0, job.keys - 1, *rng.integers(job.keys, size=RANDOM_PLANTS).tolist()):
        yield plant(job.keys, offset)


def equal_halves(key: bytes) -> str | None:
    half = len(key) // 2
    if not hmac.compare_digest(key[:half], key[half:]):
        return None
    return (
        f"the XTS key's two halves are equal, which weakens it, and OpenSSL refuses such a key. Was one {half}-byte "
        f"key given twice? XTS takes {len(key)} random bytes."
    )


# An argument for the chunk that follows `data`.


def next_counter(job: Job, counter: bytes, data: memoryview) -> bytes:
    return ((int.from_bytes(counter) + len(data) // 16) % 2**128).to_bytes(16)


def next_iv(job: Job, iv: bytes, data: memoryview) -> bytes:
    return bytes(data[-16:])


def next_sector(job: Job, first_sector: int, data: memoryview) -> int:
    return int(first_sector + len(data) // job.sector_size)


# From here on, the functions of host.hpp. Each returns the bytes of a kernel parameter.
# Key bytes stay in NumPy arrays, under operations that read every element whatever its value. They never become
# Python integers, whose size and place in memory depend on their value, nor meet the table in np.unpackbits.


def expand_key(key: bytes, key_bits: int, decrypt: int) -> bytes:
    keys = _round_keys(key, key_bits)
    if decrypt:
        keys = keys[::-1]
        keys[1:-1] = _mix(keys[1:-1], (14, 11, 13, 9))
    return _schedule(keys)


def expand_sliced_key(key: bytes, key_bits: int) -> bytes:
    keys = _round_keys(key, key_bits)
    folded = _mix(keys[1:-1], (0xA4, 0, 0x52, 0))  # field.cuh's `fold`.
    planes: bytes = (_bits(folded).transpose(0, 2, 3, 1) * np.uint8(255)).tobytes()
    return _schedule(keys) + planes.ljust(128 * (MAX_ROUNDS - 1), b"\0")


def expand_tweak_key(key: bytes, key_bits: int) -> bytes:
    return expand_key(key[key_bits // 8 :], key_bits, decrypt=0)


def read_key(key: bytes, bits: int) -> bytes:
    return key[::-1].ljust(32, b"\0")


def read_counter(counter: bytes) -> bytes:
    return read_key(counter, 128)


def read_block(block: bytes) -> bytes:
    return block


def _round_keys(key: bytes, key_bits: int) -> Any:
    """By round, column and row. The words from one use of the S-box to the next are made together."""
    key_words = key_bits // 32
    step = 4 if key_words == 8 else key_words
    count = 4 * (key_words + 7)
    words = np.empty((count + step, 4), np.uint8)
    words[:key_words] = np.frombuffer(key, np.uint8, 4 * key_words).reshape(-1, 4)
    for at in range(key_words, count, step):
        if at % key_words == 0:
            added = _substitute(words[at - 1].take(ROTATED_ROWS)) ^ ROUND_CONSTANTS[at // key_words - 1]
        else:
            added = _substitute(words[at - 1])
        words[at : at + step] = np.bitwise_xor.accumulate(words[at - key_words : at - key_words + step]) ^ added
    return words[:count].reshape(-1, 4, 4)


def _schedule(keys: Any) -> bytes:
    """block.cuh's `Schedule`."""
    schedule = np.zeros((2, MAX_ROUNDS + 1, 4, 4), np.uint8)
    schedule[:, : len(keys)] = keys
    schedule[1, 1 : len(keys) - 1] = keys[1:-1].take((2, 3, 0, 1), axis=-1)
    return schedule.tobytes()


def _substitute(word: Any) -> Any:
    """Multiplies all 256 entries of the S-box by 0 or 1, so that no address depends on the word."""
    return (word[:, None] == EVERY_BYTE).view(np.uint8) @ _sbox()


def _bits(array: Any) -> Any:
    """With one more axis, from the lowest bit."""
    return array[..., None] >> EVERY_BYTE[:8] & 1


def _mix(keys: Any, factors: tuple[int, ...]) -> Any:
    """Row r of each column becomes the sum of factors[up] times row r + up."""
    terms = _bits(keys).reshape(-1, 32) * _mixed_bits(factors)
    return np.bitwise_xor.reduce(terms, axis=1).view(np.uint8).reshape(keys.shape)


# The rest never sees a key.


@cache
def _mixed_bits(factors: tuple[int, ...]) -> Any:
    """The column that `_mix` makes of each of a column's 32 bits alone."""
    columns = [[_multiply(1 << bit % 8, factors[(bit // 8 - row) % 4]) for row in range(4)] for bit in range(32)]
    return np.array(columns, np.uint8).view(np.uint32).ravel()


def _multiply(a: int, b: int) -> int:
    return a * (b & 1) ^ _multiply(a << 1 ^ (a >> 7) * 0x11B, b >> 1) if b else 0


@cache
def _sbox() -> Any:
    powers = [1]
    while len(powers) < 255:
        powers.append(_multiply(powers[-1], 3))
    inverses = {power: powers[-exponent] for exponent, power in enumerate(powers)}
    spread = [x ^ x << 1 ^ x << 2 ^ x << 3 ^ x << 4 for x in (inverses.get(byte, 0) for byte in range(256))]
    return np.array([(x ^ x >> 8 ^ 0x63) & 0xFF for x in spread], np.uint8)
