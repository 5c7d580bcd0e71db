"""Rebuilding a copy of a tree, which must leave the tree itself as it was."""

import os
import shutil
import signal
import sys
import sysconfig
import threading
import time
from pathlib import Path

import psutil
import pytest
from support import user_trees
from support.nvcc_builds import needs_nvcc
from support.user_trees import SETUP, filled, shell, state

from tuner.doors.program.private_copy import rebuilt
from tuner.doors.program.redirection import Redirection
from tuner.errors import BadInput, TunerError

temporary = user_trees.temporary
toolkit = user_trees.toolkit

KERNEL = '#include "factor.h"\n__global__ void scale(float* p) { *p *= FACTOR; }\nint main() {}\n'
CMAKE = """cmake_minimum_required(VERSION 3.24)
project(app CUDA)
add_executable(app src/app.cu)
target_include_directories(app PRIVATE include)
add_custom_command(TARGET app POST_BUILD COMMAND ${CMAKE_COMMAND} -E touch ${CMAKE_SOURCE_DIR}/stamp)
"""


@pytest.fixture
def tree(tmp_path, temporary):
    return filled(tmp_path / "home/project", {"src/app.cu": KERNEL, "include/factor.h": "#define FACTOR 2\n"})


def assert_gains_lines(tree, build, program):
    shell(build, tree)
    before = state(tree)
    assert b".nv_debug_line_sass" not in (tree / program).read_bytes()
    with rebuilt(tree, build, 120, ()) as copy:
        assert b".nv_debug_line_sass" in (copy.root / program).read_bytes()
        assert any(f'"{copy.root}/src/app.c' in path.read_text() for path in copy.kept.rglob("*.ptx"))
    assert state(tree) == before


@needs_nvcc
@pytest.mark.slow
def test_a_bare_nvcc_line_with_absolute_paths(tree, toolkit):
    assert_gains_lines(tree, f"nvcc -arch=sm_90 -I{tree}/include {tree}/src/app.cu -o {tree}/app", "app")


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize("source", ["app.cu", "app.cpp"])
def test_make_rebuilds_an_object_that_is_up_to_date(tree, toolkit, source):
    (tree / "src/app.cu").rename(tree / "src" / source)
    rule = f"$(TOP)/app.o: $(TOP)/src/{source}\n\tnvcc -x cu -arch=sm_90 -I$(TOP)/include -c $< -o $@\n"
    filled(tree, {"Makefile": f"TOP := {tree}\n{rule}"})
    shell("make && touch -d tomorrow app.o", tree)
    assert_gains_lines(tree, "make", "app.o")


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_a_configured_cmake_folder(tree, toolkit, generator):
    if generator == "Ninja" and not shutil.which("ninja"):
        pytest.skip("needs Ninja")
    filled(tree, {"CMakeLists.txt": CMAKE})
    alias = tree.with_name("alias")
    alias.symlink_to(tree)
    shell(f"cmake -G '{generator}' -S {alias} -B {alias}/build -DCMAKE_CUDA_ARCHITECTURES=90", tree)
    assert_gains_lines(tree, "cmake --build build", "build/app")


@needs_nvcc
@pytest.mark.slow
def test_a_pytorch_extension(tree, toolkit, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0+PTX")
    filled(tree, {"setup.py": SETUP})
    library = f"app{sysconfig.get_config_var('EXT_SUFFIX')}"
    assert_gains_lines(tree, f"{sys.executable} setup.py build_ext --inplace", library)


def test_every_way_back_into_the_tree_leads_to_the_copy(tree, monkeypatch):
    home = tree.parent
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("OUTPUTS", f"{tree}/src")
    (home / "alias").symlink_to("project")
    (home / "sources").symlink_to(tree / "src")
    links = {"absolute": tree / "src", "round": "../project/src", "up": "..", "dangling": tree / "src/by_dangling"}
    for name, target in links.items():
        (tree / name).symlink_to(target)
    ways = [f"{tree}/src", f"{home}/alias/src", f"{home}/sources", "~/project/src", "$HOME/project/src", "$OUTPUTS"]
    ways += ["absolute", "round", "up/project/src", "../project/src", "../alias/src", '"$PWD"/src']
    script = "".join(f"touch {way}/by_{number}\n" for number, way in enumerate(ways))
    filled(tree, {"build.sh": f"set -e\n{script}touch dangling\ncd {home}\ntouch project/src/by_above\n"})
    before = state(tree)
    with rebuilt(tree, "sh build.sh", 10, ()) as copy:
        assert len(list(copy.root.glob("src/by_*"))) == len(ways) + 2
    assert state(tree) == before


def test_a_tree_with_a_space_in_its_path(tmp_path, temporary):
    tree = tmp_path / "my project"
    escaped = str(tree).replace(" ", "\\ ")
    filled(tree, {"Makefile": f"all:\n\ttouch {escaped}/a '{tree}/b'\n"})
    before = state(tree)
    with rebuilt(tree, "make", 10, ()) as copy:
        assert sorted(path.name for path in copy.root.iterdir()) == ["Makefile", "a", "b"]
    assert state(tree) == before


def test_only_whole_paths_into_the_tree_are_turned(tree):
    filled(tree, {".venv/pyvenv.cfg": ""})
    others = f"{tree}2/a {tree}.old /mnt{tree} {tree.parent}/other {tree}/.venv/bin/python"
    with rebuilt(tree, "true", 10, ()) as copy:
        assert copy.command(others) == others
        turned = copy.command(f"{tree}/app -I{tree} --in={tree}/a:{tree}")
        assert turned == f"{copy.root}/app -I{copy.root} --in={copy.root}/a:{copy.root}"


def test_a_tree_at_a_short_path_is_not_found_within_other_paths():
    redirect = Redirection(Path("/src"), Path("/copy"), ())
    assert redirect('$(TOP)/src "$TOP"/src ../src /src/src') == '$(TOP)/src "$TOP"/src ../src /copy/src/src'
    assert redirect('-I"/src" f"/src/a" ${A:-/src}') == '-I"/copy/src" f"/copy/src/a" ${A:-/copy/src}'


def test_what_is_left_out_and_what_is_only_linked_to(tree):
    filled(tree, {".git/HEAD": "", "env/pyvenv.cfg": "", "results/all.db": "", "../common/shared.h": "shared"})
    (tree / "data.bin").write_bytes(b"\0" + bytes(tree))
    os.mkfifo(tree / "pipe")
    with rebuilt(tree, "cp ../common/shared.h .", 10, [Path("results")]) as copy:
        assert sorted(path.name for path in copy.root.iterdir()) == ["data.bin", "env", "include", "shared.h", "src"]
        assert (copy.root / "env").readlink() == tree / "env"
        assert (copy.root / "data.bin").read_bytes() == b"\0" + bytes(tree)


def test_the_build_keeps_the_users_flags_and_gets_no_cache(tree, monkeypatch):
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-O3")
    with rebuilt(tree, "echo $NVCC_APPEND_FLAGS $CCACHE_DISABLE > flags", 10, ()) as copy:
        assert (copy.root / "flags").read_text() == "-O3 -lineinfo 1\n"


def test_a_tree_that_would_not_fit_is_refused_before_it_is_copied(tree, temporary):
    with (tree / "include/weights.bin").open("wb") as sparse:
        sparse.truncate(shutil.disk_usage(temporary).total)
    with pytest.raises(TunerError, match=r"would not fit.*include has at least.*TMPDIR"), rebuilt(tree, "true", 10, ()):
        pass


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (" ", "as one text"),
        ("python -m pip install -e .", "build_ext --inplace"),
        ("python setup.py develop", "build_ext --inplace"),
        ("cmake --build ../outside", "outside is outside"),
        ("make -C linked", "outside is outside"),
    ],
)
def test_a_build_that_would_change_the_users_files_is_refused(tree, build, message):
    filled(tree, {"../outside/CMakeCache.txt": ""})
    (tree / "linked").symlink_to("../outside")
    with pytest.raises(BadInput, match=message), rebuilt(tree, build, 10, ()):
        pass


def test_a_tree_that_holds_the_temporary_folder_is_refused(temporary):
    with pytest.raises(BadInput, match="which is inside it"), rebuilt(temporary.parent, "true", 10, ()):
        pass


def test_a_failure_shows_its_first_errors_under_the_users_names(tree):
    build = "echo cc -Werror error.c; seq 50; echo $PWD/src/app.cu: error: one; seq 50; exit 3"
    with pytest.raises(TunerError) as caught, rebuilt(tree, build, 10, ()):
        pass
    first, second, *rest = str(caught.value).split("\n")
    assert "failed with exit status 3" in first
    assert (second, len(rest)) == ("src/app.cu: error: one", 11)


@pytest.mark.parametrize("ending", [TunerError, KeyboardInterrupt])
def test_a_hanging_build_ends_with_all_its_processes(tree, tmp_path, ending):
    record = tmp_path / "pid"
    build = f"bash -c 'set -m; mktemp; sleep 60 & echo $! > {record}; wait'"  # In a group of its own, as under Ninja.
    if ending is KeyboardInterrupt:
        threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(ending) as caught, rebuilt(tree, build, 1 if ending is TunerError else 30, ()):
        pass
    assert ending is KeyboardInterrupt or "did not end within 1 s" in str(caught.value)
    time.sleep(0.1)
    pid = int(record.read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
