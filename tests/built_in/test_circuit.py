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
#include "circuit.cuh"
extern "C" int count_wrong() {
  int wrong = 0;
  for (uint32_t first = 0; first < 256; first += 32) {
    uint32_t planes[8] = {};
    for (int i = 0; i < 256; ++i) planes[i % 8] |= ((first + i / 8) >> i % 8 & 1) << i / 8;
    aes::FUNCTION(planes);
    const uint8_t* right = aes::kSBox<INVERSE>.at + first;
    for (int i = 0; i < 256; ++i) wrong += (planes[i % 8] >> i / 8 ^ right[i / 8] >> i % 8) & 1;
  }
  return wrong;
}
"""


def wrong_bits(circuit, inverse):
    """Over all 256 inputs, against the table that NIST's vectors test."""
    runtime()
    count = COUNT_WRONG.replace("FUNCTION", "unsubstitute_planes" if inverse else "substitute_planes")
    files = (
        SourceCollector(AES).collect("field.cuh")
        | SourceCollector(AES).collect("sbox_circuit.cuh")
        | {"circuit.cuh": circuit, "count.cpp": count.replace("INVERSE", str(int(inverse)))}
    )
    return open_library(build(files)).count_wrong()


@pytest.mark.parametrize(("file", "inverse"), [("sbox_circuit.cuh", False), ("inverse_sbox_circuit.cuh", True)])
def test_the_committed_circuit_is_the_sbox(file, inverse):
    circuit = (AES / file).read_text()
    assert wrong_bits(circuit, inverse) == 0
    assert wrong_bits(circuit.replace("(x[", "(~x[", 1), inverse) > 0


@pytest.mark.slow
@pytest.mark.parametrize("inverse", [False, True])
def test_a_short_search_gives_a_right_circuit_and_the_same_one_again(inverse):
    def generate(name):
        command = [sys.executable, "-B", AES / "circuit/generate.py", "--starts", "2", "--steps", "200", "--output"]
        subprocess.run([*command, name, *["--inverse"] * inverse], check=True, capture_output=True)
        return Path(name).read_text()

    circuit = generate("first.cuh")
    assert circuit == generate("second.cuh")
    assert wrong_bits(circuit, inverse) == 0
    assert circuit.count("gpu::logic") < 125  # A tower starts with about 140.
