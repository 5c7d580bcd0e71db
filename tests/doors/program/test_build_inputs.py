"""The digest of a tree follows what a build reads, and not what builds, runs and the tuner write."""

import os
import shutil

import pytest
from support import user_trees
from support.user_trees import filled, shell

from tuner.doors.program.build_farm import BuildFarm

temporary = user_trees.temporary

FILES = {
    "Makefile": """include settings
app: src/app.cu
\tnvcc $(MY_FLAGS) -I$(ROOT)/../common -DN=$(shell cat size.txt) $< -o app > notes.txt
run: app
\t./app out.txt
""",
    "settings": "",
    "size.txt": "1",
    "src/app.cu": '#include <shared.h>\n#include "table.txt"\n#include "../../near.h"\n',
    "src/table.txt": "1",
    "kernels/own.cuh": "",
    "tools/generate": "#!/bin/sh\n",
    "tools/generate.py": "",
    "../near.h": "",
    "../common/shared.h": '#include "deeper/more.h"\n',
    "../common/deeper/more.h": "",
}
OURS = ["results/results.db", "results/results.db-wal", "reports/a.html", "profiles/a.ncu-rep", "kernels/a.patch"]
CACHE = "CMAKE_BUILD_TYPE:STRING={}\nCMAKE_CUDA_FLAGS:STRING=\nCMAKE_CACHEFILE_DIR:INTERNAL=/a\n"


@pytest.fixture
def tree(tmp_path, temporary):
    return filled(tmp_path / "home/project", FILES)


def digest(tree, build="make"):
    with BuildFarm(tree, build, 1, 10, ()) as farm:
        return farm.digest


@pytest.mark.parametrize("name", FILES)
def test_it_changes_with_each_input(tree, name):
    before = digest(tree)
    assert digest(filled(tree, {name: FILES[name] + " "})) != before


def test_it_stays_with_products_logs_and_our_outputs(tree):
    before = digest(tree)
    products = ["build.log", "notes.txt", "out.txt", "app.d", "app.cudafe1.cpp", "build/lib.linux/a.py", "a.json"]
    filled(tree, dict.fromkeys(products + OURS, "text") | dict.fromkeys(["app", "app.o"], "\x7fELF\0"))
    shell("touch src/app.cu", tree)
    assert digest(tree) == before
    assert digest(tree.rename(tree.with_name("moved"))) == before


def test_our_outputs_are_not_copied_but_the_users_beside_them_are(tree):
    filled(tree, dict.fromkeys([*OURS, "results/theirs.txt"], ""))
    with BuildFarm(tree, "true", 1, 10, ()) as farm, farm.built({}, "true") as copy:
        assert not any((copy.root / name).exists() for name in OURS)
        assert all((copy.root / name).exists() for name in ("results/theirs.txt", "kernels/own.cuh"))


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        *((name, True) for name in ("NVCC_PREPEND_FLAGS", "CUDAARCHS", "CXXFLAGS", "TORCH_CUDA_ARCH_LIST", "MY_FLAGS")),
        *((name, False) for name in ("CUDA_VISIBLE_DEVICES", "OLDPWD", "SSH_CLIENT")),
    ],
)
def test_variables_count_if_a_build_reads_them(tree, monkeypatch, name, counts):
    before = digest(tree)
    monkeypatch.setenv(name, "other")
    assert (digest(tree) != before) == counts


def test_it_changes_with_the_compiler_and_the_command(tree, tmp_path, monkeypatch):
    nvcc = filled(tmp_path / "bin", {"nvcc": "12"}) / "nvcc"
    nvcc.chmod(0o755)
    monkeypatch.setenv("PATH", f"{nvcc.parent}{os.pathsep}{os.environ['PATH']}")
    before = digest(tree)
    assert digest(tree, "make fast") != before
    nvcc.write_text("13.0")
    assert digest(tree) != before


def test_a_cmake_folder_counts_only_by_settings_that_the_command_does_not_make(tree):
    configuring = "cmake -B out -DCMAKE_BUILD_TYPE=Release && cmake --build out"
    before = digest(tree, configuring)
    filled(tree / "out", {"CMakeCache.txt": CACHE.format("Release"), "Makefile": "", "id.cu": ""})
    assert digest(tree, configuring) == before
    before = digest(tree, "cmake --build out")
    shutil.rmtree(tree / "out")
    assert digest(filled(tree, {"out/CMakeCache.txt": CACHE.format("Release")}), "cmake --build out") == before
    assert digest(filled(tree, {"out/CMakeCache.txt": CACHE.format("Debug")}), "cmake --build out") != before
