"""Inputs for the AES-GCM kernels, and their right answers from OpenSSL."""

import hashlib
import os
from collections.abc import Callable, Iterator
from types import SimpleNamespace as Job
from typing import Any

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import tuner

Values = dict[str, Any]

aes = tuner.workload_of("aes")

MAX_MESSAGE_BYTES = 2**36 - 32
CHUNK_BYTES = 4 * 2**20  # OpenSSL is given longer data in chunks, since one call takes under 2 GiB.
LARGE_EDGE_BYTES = 40 * 2**20  # Enough to give every thread of a large GPU several lines.
LINE_BYTES, FIRST_LINE_BYTES = 4096, 4064  # As in single.cuh.
PIECE_BYTES = [2048 * lanes for lanes in (1, 2, 4, 8, 16, 32)]  # As in piece.cuh.


def unit(job: Job) -> str:
    return "Gbps"


def work(job: Job) -> float:
    """Associated data does not count, unless there is nothing else."""
    return float(8 * (job.size or job.aad_size) / 1e9)


def inputs(job: Job, rng: np.random.Generator) -> Values:
    if not job.batch:
        return _message(job, rng, job.size, job.aad_size)
    if job.count == -(-job.size // job.length):
        ends = np.minimum(np.arange(1, job.count + 1) * job.length, job.size)
        aad_ends = np.arange(1, job.count + 1) * job.aad_size // max(job.count, 1)
    else:  # Cut at random places, so most messages are short and a few are long.
        ends, aad_ends = (np.sort(rng.integers(size + 1, size=job.count)) for size in (job.size, job.aad_size))
        ends[-1:] = job.size
    return _batch(job, rng, _spans(ends), _spans(aad_ends), job.size, job.aad_size)


def _random_bytes(size: int, rng: np.random.Generator) -> Any:
    """The AES template makes a gigabyte of them on several threads."""
    return aes.inputs(Job(mode="ctr", key_bits=128, size=size), rng)["in"]


def _spans(ends: Any) -> Any:
    lengths = np.diff(ends, prepend=0)
    return np.stack([ends - lengths, lengths], axis=1).astype(np.uint64)


def _message(job: Job, rng: np.random.Generator, size: int, aad_size: int) -> Values:
    values: Values = {"key": rng.bytes(job.key_bits // 8), "nonce": rng.bytes(12)}
    values |= {"aad": _random_bytes(aad_size, rng), "in": _random_bytes(size, rng)}
    if job.decrypt:
        data = values["in"].data
        values["tag"] = seal(values["key"], values["nonce"], values["aad"].data, data, data)
    return values


def _batch(job: Job, rng: np.random.Generator, spans: Any, aad_spans: Any, size: int, aad_size: int) -> Values:
    values = {
        "spans": spans,
        "aad_spans": aad_spans,
        "aad": _random_bytes(aad_size, rng),
        "in": _random_bytes(size, rng),
    }
    for name, width in (("keys", job.key_bits // 8), ("nonces", 12)):
        values[name] = _random_bytes(len(spans) * width, rng).reshape(len(spans), width)
    if job.decrypt:
        values["tags"] = seal_batch(values, values["in"])
    return values


def reference(job: Job, inputs: Values) -> Values:
    out = np.zeros(job.size, np.uint8)
    if job.batch:
        return {"out": out} | ({"ok": open_batch(inputs, out)} if job.decrypt else {"tags": seal_batch(inputs, out)})
    message = inputs["key"], inputs["nonce"], memoryview(inputs["aad"]), memoryview(inputs["in"])
    if job.decrypt:
        return {"out": out, "ok": np.array([open_sealed(*message, bytes(inputs["tag"]), out.data)])}
    return {"out": out, "tag": seal(*message, out.data)}


def seal(key: bytes, nonce: bytes, aad: memoryview, data: memoryview, out: memoryview) -> bytes:
    """Returns the tag."""
    if len(data) + len(aad) <= CHUNK_BYTES:  # This call costs far less to set up.
        sealed = AESGCM(key).encrypt(nonce, data, aad)
        out[:] = memoryview(sealed)[:-16]
        return sealed[-16:]
    context = Cipher(algorithms.AES(key), modes.GCM(nonce)).encryptor()
    _in_chunks(context, aad, data, out)
    return context.tag


def open_sealed(key: bytes, nonce: bytes, aad: memoryview, data: memoryview, tag: bytes, out: memoryview) -> bool:
    try:
        if len(data) + len(aad) <= CHUNK_BYTES:
            out[:] = AESGCM(key).decrypt(nonce, b"".join((data, tag)), aad)
        else:
            _in_chunks(Cipher(algorithms.AES(key), modes.GCM(nonce, tag)).decryptor(), aad, data, out)
    except InvalidTag:
        out[:] = bytes(len(out))
        return False
    return True


def _in_chunks(context: Any, aad: memoryview, data: memoryview, out: memoryview) -> None:
    for at in range(0, len(aad), CHUNK_BYTES):
        context.authenticate_additional_data(aad[at : at + CHUNK_BYTES])
    chunk = memoryview(bytearray(CHUNK_BYTES + 16))
    for at in range(0, len(data), CHUNK_BYTES):
        size = context.update_into(data[at : at + CHUNK_BYTES], chunk)
        out[at : at + size] = chunk[:size]
    context.finalize()


def _messages(inputs: Values, out: Any) -> Iterator[tuple[int, bytes, bytes, memoryview, memoryview, memoryview]]:
    """Those that are not refused, each with its number. A bad span spoils all from its start on."""
    keys, nonces, width = inputs["keys"].tobytes(), inputs["nonces"].tobytes(), inputs["keys"].shape[1]
    aad, data, out = memoryview(inputs["aad"]), memoryview(inputs["in"]), memoryview(out)
    columns = *inputs["spans"].T.tolist(), *inputs["aad_spans"].T.tolist()
    spans = zip(*columns[:2], strict=True)
    sound = min([len(data), *(start for start, size in spans if start + size > len(data))])
    for i, (start, size, aad_start, aad_size) in enumerate(zip(*columns, strict=True)):
        end, aad_end = start + size, aad_start + aad_size
        if end <= (sound if size else len(data)) and aad_end <= len(aad):
            key, nonce = keys[i * width : (i + 1) * width], nonces[12 * i : 12 * i + 12]
            yield i, key, nonce, aad[aad_start:aad_end], data[start:end], out[start:end]


def seal_batch(inputs: Values, out: Any) -> Any:
    tags = bytearray(16 * len(inputs["spans"]))
    for i, key, nonce, aad, data, sealed in _messages(inputs, out):
        tags[16 * i : 16 * i + 16] = seal(key, nonce, aad, data, sealed)
    return np.frombuffer(tags, np.uint8).reshape(-1, 16)


def open_batch(inputs: Values, out: Any) -> Any:
    tags, ok = inputs["tags"].tobytes(), bytearray(len(inputs["spans"]))
    for i, key, nonce, aad, data, opened in _messages(inputs, out):
        ok[i] = open_sealed(key, nonce, aad, data, tags[16 * i : 16 * i + 16], opened)
    return np.frombuffer(ok, np.bool_)


def edge_cases(job: Job, rng: np.random.Generator) -> Iterator[Values]:
    return _batch_cases(job, rng) if job.batch else _message_cases(job, rng)


def _flip_a_bit(data: Any, rng: np.random.Generator, at: int | None = None) -> None:
    data[rng.integers(len(data)) if at is None else at] ^= np.uint8(1 << rng.integers(8))


def _message_cases(job: Job, rng: np.random.Generator) -> Iterator[Values]:
    def forged(size: int, aad_size: int, name: str, at: int | None = None) -> Values:
        values = _message(job, rng, size, aad_size)
        values[name] = np.array(bytearray(values[name]))
        _flip_a_bit(values[name], rng, at)
        return values | {"size": size, "aad_size": aad_size}

    large = min(job.size, LARGE_EDGE_BYTES)
    yield {"size": 20_001, "aad_size": 9001}
    if job.decrypt:
        yield forged(20_001, 37, "in") | {"every_variant": True}
        yield from (forged(33, 5, "tag", at) for at in (0, 7, 8, 15))
        yield from (forged(9000, 4100, name, at) for name in ("in", "aad") for at in (0, -1))
        yield from (forged(0, 0, "tag"), forged(large + 7, 13, "in"))
    for size, aad_size in ((0, 0), (0, 1), (1, 0), (15, 16), (16, 17), (17, LINE_BYTES - 1), (0, LINE_BYTES)):
        yield {"size": size, "aad_size": aad_size}
    for size in (FIRST_LINE_BYTES, FIRST_LINE_BYTES + LINE_BYTES):
        yield from ({"size": size + extra, "aad_size": 20} for extra in (-1, 0, 1))
    yield from ({"size": large + 13, "aad_size": 0}, {"size": 100, "aad_size": large + 5})


def _spoil_single_messages(spans: Any, aad_spans: Any) -> None:
    """Bad spans that reach into no other message."""
    lengths = spans[:, 1].tolist()
    spans[lengths.index(70_001), 1] += 1
    spans[np.flatnonzero(spans[:, 1] == 0)[:2]] = [sum(lengths) + 1, 0], [2**64 - 1, 2]
    aad_spans[lengths.index(70_000)] = aad_spans[:, 1].sum(), 1
    aad_spans[lengths.index(300)] = 8, 2**64 - 8


def _spoil_the_rest(spans: Any, aad_spans: Any) -> None:
    """The third message in the buffer never ends."""
    spans[np.argsort(spans[:, 0])[2], 1] = 2**64 - 1


def _batch_cases(job: Job, rng: np.random.Generator) -> Iterator[Values]:
    def case(lengths: Any, aad_lengths: Any, spoil: Callable[[Any, Any], None] | None = None) -> Values:
        """The messages are in another order than their bytes, and a decryption gets one in three forged."""
        size, aad_size = int(np.sum(lengths)), int(np.sum(aad_lengths))
        spans, aad_spans = (rng.permutation(_spans(np.cumsum(one))) for one in (lengths, aad_lengths))
        if spoil:
            spoil(spans, aad_spans)
        values = _batch(job, rng, spans, aad_spans, size, aad_size)
        for turn, i in enumerate(np.argsort(spans[:, 1])[::-3] if job.decrypt else ()):
            places = (("in", spans[i].tolist()), ("aad", aad_spans[i].tolist()))
            parts = [*(values[name][start : start + size] for name, (start, size) in places), values["tags"][i]]
            _flip_a_bit(parts[turn % 3] if len(parts[turn % 3]) else parts[2], rng)
        return values | {"size": size, "aad_size": aad_size, "count": len(spans)}

    lengths = [*range(40), 1408, 4100, PIECE_BYTES[-1] + 21, PIECE_BYTES[-1] + 4000]
    yield case(lengths, [*range(len(lengths) - 1), 1100])
    for extra in (-1, 0, 1):
        yield case([size + extra for size in PIECE_BYTES], [13] * len(PIECE_BYTES))
    yield case([16 * blocks for blocks in range(70)], [16 * (i % 3) for i in range(70)])
    yield case([5, 70_000, 0, 300, 0, 0, 41, 70_001], [0, 9000, 3, 20, 1, 1, 7, 7], _spoil_single_messages)
    yield case([70_000, 5, 300, 70_001, 0, 33], [13] * 6, _spoil_the_rest)
    yield case([5, 20, 9], [1, 2, 3], _spoil_the_rest)
    yield from ({"size": 0, "aad_size": 0, "count": count} for count in (0, 3))
    large = min(job.size, LARGE_EDGE_BYTES)
    yield case([large // 2 + 3, large // 3, *rng.integers(3000, size=large // 9000)], [13] * (2 + large // 9000))


# What a caller's host arrays are refused for.


def span_outside(spans: Any, size: int) -> str | None:
    starts, lengths = spans.T
    outside = np.flatnonzero((starts > size) | (lengths > size - starts))
    if not outside.size:
        return None
    return f"span {outside[0]} leaves its buffer of {size:,} bytes. Each is an offset and then a number of bytes."


def bad_message_span(spans: Any, size: int) -> str | None:
    if outside := span_outside(spans, size):
        return outside
    if (too_long := np.flatnonzero(spans[:, 1] > MAX_MESSAGE_BYTES)).size:
        return f"span {too_long[0]} is over GCM's limit of {MAX_MESSAGE_BYTES:,} bytes. Cut it into several messages."
    filled = np.flatnonzero(spans[:, 1])
    order = filled[np.argsort(spans[filled, 0], kind="stable")]
    starts, lengths = spans[order].T
    overlaps = np.flatnonzero((starts + lengths)[:-1] > starts[1:])
    if not overlaps.size:
        return None
    return f"spans {order[overlaps[0]]} and {order[overlaps[0] + 1]} overlap. Give each message bytes of its own."


def repeated_nonce(nonces: Any, keys: Any) -> str | None:
    """Keys are compared by salted hashes, so the time tells nothing of them but which are equal."""
    words = nonces.view(np.uint32).astype(np.uint64)
    folded = (words[:, 0] << 32 | words[:, 1]) + words[:, 2] * np.uint64(0x9E3779B97F4A7C15)
    ordered = np.sort(folded)
    suspects = np.flatnonzero(np.isin(folded, ordered[1:][ordered[1:] == ordered[:-1]]))
    salt = os.urandom(8)
    seen = dict[bytes, int]()
    for i, row in zip(suspects.tolist(), np.hstack([keys[suspects], nonces[suspects]]), strict=True):
        first = seen.setdefault(hashlib.blake2s(row, salt=salt).digest(), i)
        if first != i:
            return (
                f"messages {first} and {i} have the same key and nonce, which would reveal the XOR of their "
                "plaintexts and let anyone forge tags. Give each message a nonce of its own."
            )
    return None


# From here on, the functions of host.hpp. Each returns the bytes of a kernel parameter.


def expand_gcm_key(key: bytes, key_bits: int) -> bytes:
    encrypted_zero = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(bytes(16))
    return bytes(aes.expand_sliced_key(key, key_bits)) + encrypted_zero


def read_nonce(nonce: bytes) -> bytes:
    return bytes(aes.read_counter(nonce + bytes(4)))
