"""The S-box as gates: the committed circuit, and its generator."""

import subprocess
import sys
from pathlib import Path

import pytest
from emulator.compiler import build, open_library, runtime

from tuner.compile.cpp.sources import SourceCollector
from tuner.locate import shipped

AES = shipped("templates") / "aes"
COUNT_WRONG = """
#include "device.hpp"
#include "field.cuh"
#include "sbox_circuit.cuh"
extern "C" int count_wrong() {
  int wrong = 0;
  for (uint32_t first = 0; first < 256; first += 32) {
    uint32_t planes[8] = {};
    for (int i = 0; i < 256; ++i) planes[i % 8] |= ((first + i / 8) >> i % 8 & 1) << i / 8;
    aes::substitute_planes(planes);
    for (int i = 0; i < 256; ++i) wrong += (planes[i % 8] >> i / 8 ^ aes::kSBox<false>.at[first + i / 8] >> i % 8) & 1;
  }
  return wrong;
}
"""


def wrong_bits(circuit):
    """Over all 256 inputs, against the table that NIST's vectors test."""
    runtime()
    files = (
        SourceCollector(AES).collect("field.cuh")
        | SourceCollector(AES).collect("sbox_circuit.cuh")
        | {"sbox_circuit.cuh": circuit, "count.cpp": COUNT_WRONG}
    )
    return open_library(build(files)).count_wrong()


def test_the_committed_circuit_is_the_sbox():
    circuit = (AES / "sbox_circuit.cuh").read_text()
    assert wrong_bits(circuit) == 0
    assert wrong_bits(circuit.replace("(x[0]", "(~x[0]", 1)) > 0


@pytest.mark.slow
def test_a_short_search_gives_a_right_circuit_and_the_same_one_again():
    def generate(name):
        command = [sys.executable, "-B", AES / "circuit/generate.py", "--starts", "2", "--steps", "200", "--output"]
        subprocess.run([*command, name], check=True, capture_output=True)
        return Path(name).read_text()

    circuit = generate("first.cuh")
    assert circuit == generate("second.cuh")
    assert wrong_bits(circuit) == 0
    assert circuit.count("gpu::logic") < 125  # A tower starts with about 140.
