"""The chain's real source on the emulator, against AES applied one block at a time."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from support.covering import covering
from support.emulated_variants import check_edge_cases, check_published, load

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.locate import shipped

pytestmark = pytest.mark.usefixtures("thin_guards")


def test_every_knob_value_gives_the_right_answer(checker):
    rng = np.random.default_rng(0)
    inputs = {name: rng.bytes(16) for name in ("key", "first", "addend")}
    encrypt = Cipher(algorithms.AES(inputs["key"]), modes.ECB()).encryptor().update
    block = inputs["first"]
    for _ in range(100):
        block = encrypt(bytes(a ^ b for a, b in zip(block, inputs["addend"], strict=True)))
    kernel = load_kernel("aes128-chain")
    loaded = list(load(checker, kernel, covering(kernel.space)))
    check_published(checker, kernel, loaded, [({"steps": 100}, inputs, {"last": block})])
    check_edge_cases(checker, kernel, loaded, {"steps": 40})


def test_the_baseline_starts_the_chain_again_at_each_call():
    job = SimpleNamespace(key_bits=128, steps=7)
    workload = tuner.workload_of("chain")
    inputs = workload.inputs(job, np.random.default_rng(1))
    (baseline,) = runpy.run_path(str(shipped("templates") / "chain/baselines.py"))["baselines"](job).values()
    assert [baseline(job, inputs) for _ in range(3)] == [workload.reference(job, inputs)] * 3


@pytest.mark.slow
def test_one_command_times_the_table_the_computed_sbox_and_a_core(emulated, monkeypatch):
    monkeypatch.setenv("EMULATOR_L2", "1")  # Or its one block fits, and each timing is a graph of 50 calls.
    rows = tuner.bench("aes128-chain", problem="steps=4")
    assert [row.name for row in rows] == ["best", "tomoiaga-sbox", "tomoiaga-computed", "OpenSSL, one core"]
    assert [(row.unit, row.throughput > 0) for row in rows] == [("Mblocks/s", True)] * 4
