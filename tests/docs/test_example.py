"""docs/examples/monte_carlo.cu and its CPU twin print the same line."""

import ctypes
import subprocess
import sys

import pytest
from conftest import TESTS
from emulator.compiler import build, open_library, runtime
from support.exported import find_nvcc, nvcc

import tuner

EXAMPLE = TESTS.parent / "docs/examples/monte_carlo.cu"


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def on_the_cpu(*arguments):
    return output_of(sys.executable, EXAMPLE.with_suffix(".py"), *arguments)


def test_on_the_emulator_in_several_batches(capfd):
    header = tuner.export("aes128-keystream")
    runtime()
    files = {"example.cpp": EXAMPLE.read_text().replace("1 << 24", "20000"), header.name: header.read_text()}
    assert open_library(build(files)).main(3, (ctypes.c_char_p * 3)(b"", b"2016", b"50001")) == 0
    ctypes.CDLL(None).fflush(None)
    line = capfd.readouterr().out
    assert line == on_the_cpu("2016", "50001")
    assert float(line.split()[-1]) == pytest.approx(3.1416, abs=0.03)


@pytest.mark.gpu
@pytest.mark.xdist_group("gpu")
@pytest.mark.skipif(not find_nvcc(), reason="no nvcc")
def test_on_the_gpu():
    nvcc("-arch=native", f"-I{tuner.export('aes128-keystream').parent}", EXAMPLE, "-o", "program")
    assert output_of("./program", "2016", "40000001") == on_the_cpu("2016", "40000001")
