import shutil
from pathlib import Path

import pytest
from conftest import TESTS
from support.nvcc_builds import needs_nvcc

from tuner.compile.compiler import CudaCompiler
from tuner.compile.cubin import Cubin
from tuner.compile.nvcc import find_nvcc
from tuner.doors.program.build_farm import BuildFarm
from tuner.doors.program.knob_options import locate_knobs, parse_knobs
from tuner.doors.program.source_tree import source_files
from tuner.doors.program.tuning.device_source import device_sources, of_variant
from tuner.model.space import Variant


@needs_nvcc
@pytest.mark.slow
def test_the_kernel_alone_compiles_to_the_instructions_of_the_programs_own_build():
    root = shutil.copytree(TESTS / "kernels/programs/matmul", Path("app").absolute())
    (root / "include").mkdir()
    kernel = (root / "matmul.cuh").read_text()
    (root / "matmul.cuh").unlink()
    unrolled = kernel.replace("    for (int k = 0;", "#pragma unroll 2\n    for (int k = 0;")
    (root / "include/matmul.cuh").write_text(unrolled.replace("+= sums", "+= SCALE / sums"))
    line = 1 + unrolled.splitlines().index("#pragma unroll 2")
    options = parse_knobs(["TM=2,4", f"UNROLL@matmul.cuh:{line}=2,8"])
    _, source = locate_knobs(options, source_files(root), [], "multiply", root)
    variant = Variant((("TM", 4), ("UNROLL", 8)))
    build = f"{find_nvcc()} -arch=sm_90 -Iinclude -DSCALE=3 --use_fast_math -cubin matmul.cu"
    with BuildFarm(root, build, 1, 120, (), 90) as farm:
        with farm.built(source.edited(variant.values), build) as copy:
            whole = Cubin((copy.root / "matmul.cubin").read_bytes())
        (alone,) = device_sources(farm.nvcc_calls(), source, "multiply", [], "sm_90")
    assert "is_right" not in dict(alone.files)[alone.main]
    binary = CudaCompiler().compile(of_variant(alone, source, variant, "multiply<32, 32, 16, 4, 2>"))
    section = f".text.{binary.functions[0].symbol}"
    assert Cubin(binary.image).section(section) == whole.section(section) != b""
