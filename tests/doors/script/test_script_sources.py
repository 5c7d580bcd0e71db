"""What NVRTC makes of a script's source and its compiler options."""

from pathlib import Path

import numpy as np
import pytest

from tuner.compile.headers import toolkit_folders
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import Program
from tuner.doors.script.library import util
from tuner.doors.script.recipes import Recipes, read_compiler_options

SOURCE = """
#include <stdint.h>
#include <factor.h>
__global__ void scale(register float* x) {
  register uint32_t i = threadIdx.x;
  x[i] *= FACTOR;
}
"""


def collected(source, options):
    names = util.default_block_size_names
    recipes = Recipes("scale", source, np.int32(1), (None,) * 3, names, None, None, read_compiler_options(options))
    return recipes.sources[recipes.of({}).sources]


def registers(files):
    return Nvrtc().compile(Program(next(iter(files)), tuple(files.items()), (), ("scale",), "sm_90")).registers


@pytest.fixture(autouse=True)
def _header():
    Path("my headers").mkdir()
    Path("my headers/factor.h").write_text("#define FACTOR 2\n")


@pytest.mark.parametrize(
    "spelling",
    ["-I{}", "-I {}", "-I|{}", "-I={}", '-I"{}"', "-Inowhere,{}", "--include-path={}", "--include-path {}",
     "--include-path|{}", "-isystem{}", "-isystem {}", "-isystem|{}", "-isystem={}", "--system-include={}"],
)  # fmt: skip
def test_an_include_folder_in_each_spelling(spelling):
    for folder in ("my headers", "./my headers/", Path("my headers").resolve()):
        assert collected(SOURCE, spelling.format(folder).split("|"))["factor.h"] == "#define FACTOR 2\n"


def test_a_systems_folder_gives_only_the_headers_that_the_compiler_lacks():
    for name in ("stdio.h", "stdint.h"):
        Path("my headers", name).write_text("#error for the host only\n")
    options = ["-Imy headers", "-I/usr/include", *(f"-I{folder}" for folder in toolkit_folders())]
    files = collected(f"#include <cuda_fp16.h>\n{SOURCE}", options)
    assert list(files) == ["tuner_kernel.cu", "factor.h"]
    assert registers(files) > 0


def test_a_header_of_ones_own_may_have_a_standard_name():
    Path("my headers/stdint.h").write_text("using uint32_t = unsigned;\n")
    assert "stdint.h" in collected(SOURCE, ["-Imy headers"])


@pytest.mark.parametrize("option", [["-include", "factor.h"], ["--pre-include=factor.h"]])
def test_a_file_that_an_option_includes_is_part_of_the_source(option):
    files = collected(SOURCE.replace("#include <factor.h>", ""), ["-Imy headers", *option])
    assert files["factor.h"] == "#define FACTOR 2\n"
    assert registers(files) > 0


@pytest.mark.slow
def test_a_source_may_include_all_of_cub():
    source = """#include <cub/cub.cuh>
    __global__ void scale(float* x) {
      using BlockSum = cub::BlockReduce<float, 64>;
      __shared__ BlockSum::TempStorage storage;
      x[0] = BlockSum(storage).Sum(x[threadIdx.x]);
    }"""
    assert registers(collected(source, [])) > 0
