"""AES-GCM beside CTR and beside OpenSSL on all cores, at 1 GiB, in one run. It needs PyTorch.

python tests/benchmarks/gcm.py [WORKSPACE]

Each row is the best known variant, through `tuner.load`, and the whole call with its tag. A burst is one call after a
pause; a sustained figure is the second of two seconds of calls back to back. Every row's output is checked by OpenSSL.
"""

import multiprocessing
import os
import statistics
import sys
import time
from functools import partial

import numpy as np
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import tuner

SIZE, AAD, BURSTS = 2**30, b"record header", 15
PAUSE_CYCLES = 20_000_000  # 10 ms, in which the GPU cools and Python queues the call.
CHECKED_MESSAGES = 2000
KEY, NONCE = os.urandom(32), os.urandom(12)


def openssl_gbps(bits):
    """Of one core, on a buffer that stays in its cache."""
    data, out, start, calls = bytes(2**18), bytearray(2**18 + 16), time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < 1:
        context = Cipher(algorithms.AES(KEY[: bits // 8]), modes.GCM(NONCE)).encryptor()
        context.update_into(data, out)
        context.finalize()
        calls += 1
    return 8e-9 * calls * len(data) / seconds


def milliseconds(call, times):
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(times):
        call()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop) / times


def report(title, call, variant):
    bursts = []
    for _ in range(BURSTS):
        torch.cuda._sleep(PAUSE_CYCLES)
        bursts.append(milliseconds(call, 1))
    burst = statistics.median(bursts)
    _, sustained = (milliseconds(call, int(1000 / burst)) for _ in range(2))
    print(f"{title}: {8e-6 * SIZE / burst:,.0f} Gbps, {8e-6 * SIZE / sustained:,.0f} sustained; {variant}", flush=True)


def on_gpu(array):
    return torch.from_numpy(np.array(array)).cuda()


def on_host(tensor):
    return tensor.cpu().numpy().tobytes()


def one_message(load, data, plain):
    aad, tag, ok = on_gpu(bytearray(AAD)), on_gpu(bytearray(16)), on_gpu([False])
    sealed, opened = torch.empty_like(data), torch.empty_like(data)
    for bits in (128, 192, 256):
        name, key = f"aes{bits}-gcm", KEY[: bits // 8]
        right = np.frombuffer(AESGCM(key).encrypt(NONCE, plain.data, AAD), np.uint8)
        right_sealed, right_tag = on_gpu(right[:-16]), on_gpu(right[-16:])

        ctr = load(f"aes{bits}-ctr", size=SIZE)
        report(f"aes{bits}-ctr", partial(ctr, key, NONCE + (2).to_bytes(4), data, opened), ctr.variant)
        assert torch.equal(opened, right_sealed)
        functions = {name: load(name)}
        if bits == 128:
            functions[f"{name} --constant-time"] = load(name, constant_time=True)
            functions[f"{name} without clmad"] = load(name, require=["portable"])
            functions[f"{name} --constant-time without clmad"] = load(name, require=["portable", "constant-time"])
        for title, seal in functions.items():
            report(title, partial(seal, key, NONCE, aad, data, sealed.zero_(), tag.zero_()), seal.variant)
            assert torch.equal(sealed, right_sealed)
            assert torch.equal(tag, right_tag)
        unseal = load(f"{name}-decrypt")
        report(f"{name}-decrypt", partial(unseal, key, NONCE, aad, sealed, tag, opened, ok.zero_()), unseal.variant)
        assert ok.item()
        assert torch.equal(opened, data)


def batch(load, data, plain, bits, title, ends, **options):
    rng, count, starts = np.random.default_rng(0), len(ends), np.append(0, ends[:-1])
    keys, nonces = (rng.integers(256, size=(count, width), dtype=np.uint8) for width in (bits // 8, 12))
    aad_spans = np.stack([np.arange(count) * len(AAD), np.full(count, len(AAD))], axis=1).astype(np.uint64)
    shared = [on_gpu(array) for array in (keys, nonces, bytearray(AAD * count), aad_spans)]
    spans = on_gpu(np.stack([starts, ends - starts], axis=1).astype(np.uint64))
    sealed, opened = torch.zeros_like(data), torch.zeros_like(data)
    tags, ok = on_gpu(np.zeros((count, 16), np.uint8)), on_gpu(np.zeros(count, bool))
    for name, arrays in (("", (data, spans, sealed, tags)), ("-decrypt", (sealed, spans, tags, opened, ok))):
        function = load(f"aes{bits}-gcm-batch{name}", **options)
        variant = function.variant_for(size=SIZE, count=count)
        report(f"aes{bits}-gcm-batch{name}, {title}", partial(function, *shared, *arrays), variant)
    assert ok.all()
    assert torch.equal(opened, data)
    for i in rng.permutation(count)[:CHECKED_MESSAGES]:
        right = AESGCM(keys[i].tobytes()).encrypt(nonces[i].tobytes(), plain[starts[i] : ends[i]].data, AAD)
        assert on_host(sealed[starts[i] : ends[i]]) + on_host(tags[i]) == right


def every(length):
    return np.append(np.arange(length, SIZE, length), SIZE)


def main(workspace="."):
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.Pool(cores) as pool:
        for bits in (128, 256):
            gbps = sum(pool.map(openssl_gbps, [bits] * cores, 1))
            print(f"OpenSSL, AES-{bits}-GCM on {cores} cores: {gbps:,.0f} Gbps")
    load, data = partial(tuner.load, workspace=workspace), torch.randint(256, (SIZE,), dtype=torch.uint8, device="cuda")
    plain = data.cpu().numpy()
    one_message(load, data, plain)
    mixed = np.append(np.sort(np.random.default_rng(1).integers(SIZE, size=SIZE // 8192)), SIZE)
    for length in (2**24, 16384, 1408, 1409):
        batch(load, data, plain, 128, f"{length:,} bytes each", every(length))
    batch(load, data, plain, 128, "8 KiB on average, cut at random", mixed)
    batch(load, data, plain, 256, "16,384 bytes each", every(16384))
    batch(load, data, plain, 128, "16,384 bytes each, --constant-time", every(16384), constant_time=True)
    print(f"On {torch.cuda.get_device_name()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
