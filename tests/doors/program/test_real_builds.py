"""Variants of programs that real tools build. Each has the code that the user's plain build gives it."""

import re
import shutil
import sys
from contextlib import contextmanager

import pytest
from support import user_trees
from support.nvcc_builds import needs_nvcc
from support.user_trees import SETUP, filled, shell, state

from tuner.doors.program.build_farm import BuildFailed, BuildFarm
from tuner.locate import toolkit_program

temporary = user_trees.temporary
toolkit = user_trees.toolkit
pytestmark = [needs_nvcc, pytest.mark.slow, pytest.mark.usefixtures("toolkit")]

FILES = {
    "include/factor.h": "#define FACTOR 2\n",
    "src/app.cu": """#include "factor.h"
#define TEXT(...) #__VA_ARGS__
#define EXPANDED(...) TEXT(__VA_ARGS__)
static_assert(FACTOR < 100, "too large");
__global__ void scale(float* p) { *p = *p * FACTOR + sizeof EXPANDED(__CUDA_ARCH_LIST__); }
extern "C" const char* describe() { return EXPANDED(FACTOR __CUDA_ARCH_LIST__); }
""",
    "src/main.cu": """#warning compiled
#include <cstdio>
extern "C" char* describe();
int main() { puts(describe()); }
""",
}
GENCODES = "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90"
MAKEFILE = (
    f"app: src/app.o src/main.o\n\tnvcc {GENCODES} $^ -o $@\n%.o: %.cu\n\tnvcc {GENCODES} -Iinclude -c $< -o $@\n"
)
CMAKE = """cmake_minimum_required(VERSION 3.24)
project(app CUDA)
set(CMAKE_CUDA_ARCHITECTURES 80 90)
add_executable(app src/app.cu src/main.cu)
target_include_directories(app PRIVATE include)
set_target_properties(app PROPERTIES CUDA_SEPARABLE_COMPILATION ON RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR})
"""
LOAD = """from torch.utils.cpp_extension import load
import ctypes
path = load("app", ["src/host.cpp"], extra_include_paths=["include"], is_python_module=False)
print(ctypes.CDLL(path).factor())
"""


@pytest.fixture
def tree(tmp_path, temporary):
    return filled(tmp_path / "project", FILES | {"Makefile": MAKEFILE, "CMakeLists.txt": CMAKE})


@contextmanager
def farm_of(tree, build):
    before = state(tree)
    with BuildFarm(tree, build, 1, 300, (), capability=90) as farm:
        yield farm
    assert state(tree) == before


def factor(value):
    return {"include/factor.h": f"#define FACTOR {value}\n".encode()}


def code_in(folder, program="app"):
    """Its architectures, and its instructions for sm_90."""
    cuobjdump = toolkit_program("cuobjdump", "CUOBJDUMP")
    architectures = set(re.findall(r"sm_\d+", shell(f"{cuobjdump} -lelf {program}", folder)))
    return architectures, re.findall(r"Function.*|/\*.*", shell(f"{cuobjdump} -sass -arch sm_90 {program}", folder))


@pytest.mark.parametrize(
    ("before", "build"),
    [
        ("true", f"nvcc {GENCODES} -Iinclude src/main.cu src/app.cu -o app"),
        ("make", "make"),
        ("cmake -B build && cmake --build build", "cmake --build build"),
        ("true", "cmake -G Ninja -B build && cmake --build build"),
    ],
    ids=["nvcc", "make", "cmake", "ninja"],
)
def test_a_variant_is_what_the_plain_build_makes_with_less_work(tree, tmp_path, before, build):
    if "Ninja" in build and not shutil.which("ninja"):
        pytest.skip("needs Ninja")
    shell(before, tree)
    log = tmp_path / "log"
    build = f"({build}) > {log} 2>&1 || (cat {log}; false)"
    with farm_of(tree, build) as farm:
        with farm.built(factor(3), build) as copy:
            assert shell("./app", copy.root) == "3 800,900\n"
        with pytest.raises(BuildFailed, match=r"\nsrc/app.cu\(4\)") as caught, farm.built(factor(100), build):
            pass
        assert caught.value.is_static_assert
        with farm.built(factor(5), build) as copy:
            assert shell("./app", copy.root) == "5 800,900\n"
            assert "#warning compiled" not in log.read_text()
            architectures, instructions = code_in(copy.root)
        assert architectures == {"sm_90"}
        with farm.built(factor(5), build, exact=True) as copy:
            assert code_in(copy.root) == ({"sm_80", "sm_90"}, instructions)
            assert ("cmake" in build) == any(copy.kept.rglob("*.ptx"))


@pytest.mark.parametrize(
    "build", ["nvcc -DFACTOR={} src/*.cu -Iinclude -o app", "cmake -B b -DCMAKE_CUDA_FLAGS=-DFACTOR={} && make -C b"]
)
def test_a_knob_in_the_command(tree, build):
    filled(tree, {"include/factor.h": ""})
    with farm_of(tree, build.format(2)) as farm:
        for value in (3, 4):
            with farm.built({}, build.format(value)) as copy:
                assert shell("./app", copy.root).startswith(f"{value} ")


def test_a_pytorch_extension_built_in_place(tree, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0;9.0")
    build = f"{sys.executable} setup.py build_ext --inplace"
    shell(build, filled(tree, {"setup.py": SETUP}))
    with farm_of(tree, build) as farm:
        for value in (3, 4):
            with farm.built(factor(value), build) as copy:
                assert f"{value} 800,900".encode() in next(copy.root.glob("app*.so")).read_bytes()
                assert code_in(copy.root, "app*.so")[0] == {"sm_90"}


def test_a_pytorch_extension_that_the_run_compiles(tree):
    pytest.importorskip("torch")
    filled(tree, {"run.py": LOAD, "src/host.cpp": '#include "factor.h"\nextern "C" int factor() { return FACTOR; }\n'})
    with farm_of(tree, "true") as farm:
        for value in (3, 4, 2):
            with farm.built(factor(value), "true") as copy:
                assert shell(f"timeout 120 {sys.executable} run.py", copy.root, copy.environment) == f"{value}\n"
                shell("touch $TORCH_EXTENSIONS_DIR/app/lock", copy.root, copy.environment)  # As a killed run leaves it.
