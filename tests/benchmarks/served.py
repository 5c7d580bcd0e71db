"""What `tuner.load` serves by default, beside what another checkout's does. It needs PyTorch.

python tests/benchmarks/served.py CHECKOUT

Each side is a process with an empty workspace, so it serves its recorded results. The two take turns at the GPU, and
time as turns.py says. OpenSSL checks each side's output first.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from turns import IN_A_GRAPH, as_graph, in_turns

import tuner
from tuner.model.problem import parse_size
from tuner.runtime import launcher

SIZES = ["4KiB", "64KiB", "256KiB", "1MiB", "4MiB", "16MiB", "128MiB", "1GiB"]
CASES = [*(f"aes128-ctr {size}" for size in SIZES), "aes128-gcm 1GiB", "aes128-gcm-batch 1GiB"]
TURNS, ROUNDS = 8, 15
HEAD_START_CYCLES = 4_000_000  # 2 ms, in which Python expands the key and queues the call.
LARGEST_IN_A_GRAPH = 2**24  # Twenty longer calls would measure the power limit.
MESSAGE_BYTES, CHECKED_MESSAGES, AAD = 16384, 500, b"record header"
REPLAY = {"allow_replay": True} if hasattr(launcher, "ALLOW_REPLAY") else {}


def on_gpu(array):
    return torch.from_numpy(np.array(array)).cuda()


def on_host(tensor):
    return tensor.cpu().numpy().tobytes()


def ctr(function, data, out):
    key = os.urandom(16)
    counter = os.urandom(16)
    call = partial(function, key, counter, data, out, **REPLAY)
    call()
    assert on_host(out) == Cipher(algorithms.AES(key), modes.CTR(counter)).encryptor().update(on_host(data))
    return call, function.variant_for(size=len(data))


def gcm(function, data, out):
    key = os.urandom(16)
    nonce = os.urandom(12)
    tag = on_gpu(bytearray(16))
    call = partial(function, key, nonce, on_gpu(bytearray(AAD)), data, out, tag)
    call()
    assert on_host(out) + on_host(tag) == AESGCM(key).encrypt(nonce, on_host(data), AAD)
    return call, function.variant_for(size=len(data))


def batch(function, data, out):
    count = len(data) // MESSAGE_BYTES
    rng = np.random.default_rng()
    keys, nonces = (rng.integers(256, size=(count, width), dtype=np.uint8) for width in (16, 12))
    aad_spans, spans = (np.array([[i * n, n] for i in range(count)], np.uint64) for n in (len(AAD), MESSAGE_BYTES))
    tags = on_gpu(np.zeros((count, 16), np.uint8))
    given = map(on_gpu, (keys, nonces, bytearray(AAD * count), aad_spans))
    call = partial(function, *given, data, on_gpu(spans), out, tags)
    call()
    for i in rng.permutation(count)[:CHECKED_MESSAGES]:
        own = slice(i * MESSAGE_BYTES, (i + 1) * MESSAGE_BYTES)
        right = AESGCM(keys[i].tobytes()).encrypt(nonces[i].tobytes(), on_host(data[own]), AAD)
        assert on_host(out[own]) + on_host(tags[i]) == right
    return call, function.variant_for(size=len(data), count=count)


@cache
def checked(case, load):
    name, size = case.split()
    data = torch.randint(256, (parse_size(size),), dtype=torch.uint8, device="cuda")
    prepare = {"aes128-ctr": ctr, "aes128-gcm": gcm, "aes128-gcm-batch": batch}[name]
    call, variant = prepare(load(name), data, torch.zeros_like(data))
    return call, as_graph(call) if len(data) <= LARGEST_IN_A_GRAPH else None, str(variant)


def serve():
    """Answers each case's name with its variant and its microseconds."""
    load = cache(tuner.load)
    other = torch.zeros(torch.cuda.get_device_properties(0).L2_cache_size // 2, device="cuda")
    timed = partial(in_turns, rounds=ROUNDS, head_start=HEAD_START_CYCLES)
    for case in sys.stdin:
        call, graph, variant = checked(case, load)
        times = timed({"L2 emptied": call}, other.sum)
        if graph:
            times["in a graph"] = timed({"graph": graph}, lambda: None)["graph"] / IN_A_GRAPH
        print(json.dumps([variant, times]), flush=True)


def start(checkout, workspace):
    command = [sys.executable, Path(__file__).resolve(), "--serve"]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=workspace, env=environment, text=True, **pipes)


def main(checkout):
    with (
        tempfile.TemporaryDirectory() as empty,
        start(checkout, empty) as theirs,
        start(Path(__file__).resolve().parents[2], empty) as ours,
    ):
        for case in CASES:
            answers = {theirs: [], ours: []}
            for turn in range(TURNS):
                for side in list(answers)[:: -1 if turn % 2 else 1]:
                    print(case, file=side.stdin, flush=True)
                    answers[side].append(json.loads(side.stdout.readline()))
            print(f"{case}\n  theirs: {answers[theirs][0][0]}\n  ours:   {answers[ours][0][0]}")
            for method in answers[ours][0][1]:
                before, after = (statistics.median(times[method] for _, times in own) for own in answers.values())
                print(f"  {method}: theirs {before:.2f} us, ours {after:.2f} us: {after / before - 1:+.1%}", flush=True)
    print(f"On {torch.cuda.get_device_name()}")


if __name__ == "__main__":
    serve() if sys.argv[1] == "--serve" else main(Path(sys.argv[1]))
