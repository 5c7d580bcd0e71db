"""Building variants in private copies. The C preprocessor stands in for the compiler, and a program is its text."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
from support import user_trees
from support.user_trees import filled, shell, state

from tuner.doors.program import build_farm
from tuner.doors.program.build_farm import BuildFailed, BuildFarm
from tuner.errors import BadInput, TunerError

temporary = user_trees.temporary

MAKEFILE = """app: kernel.o host.o other.o
\tcat $^ > $@
%.o: %.cu
\t@echo $< >> $(LOG)
\tcpp -P $(FLAGS) -Iinclude $< > $@
%.o: %.cpp
\t@echo $< >> $(LOG)
\tcpp -P $(FLAGS) -Iinclude $< > $@
"""
FILES = {
    "Makefile": MAKEFILE,
    "include/tile.h": "#define TILE 1\n",
    "include/all.h": '#include "tile.h"\n',
    "kernel.cu": "#include <all.h>\nkernel TILE\n",
    "host.cpp": '#  include "include/tile.h"\nhost TILE\n',
    "other.cpp": "other X\n",
}
LARGE = bytes(5 << 20)


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Gives the sources that were compiled since it was last asked."""
    path = tmp_path / "log"
    monkeypatch.setenv("LOG", str(path))

    def compiled():
        names = path.read_text().split() if path.exists() else []
        path.unlink(missing_ok=True)
        return sorted(names)

    return compiled


@pytest.fixture
def tree(tmp_path, temporary, log):
    return filled(tmp_path / "home/project", FILES)


@contextmanager
def farm_of(tree, build="make", jobs=1, timeout_s=30):
    before = state(tree)
    with BuildFarm(tree, build, jobs, timeout_s, ()) as farm:
        yield farm
    assert state(tree) == before


def tile(value):
    return {"include/tile.h": f"#define TILE {value}\n".encode()}


def app(farm, edits, build="make", exact=False):
    with farm.built(edits, build, exact) as copy:
        return " ".join((copy.root / "app").read_text().split())


def expected(value, other="X"):
    return f"kernel {value} host {value} other {other}"


@pytest.mark.parametrize("before", ["true", "make", "make && touch -d tomorrow app *.o", "touch -d tomorrow *.c*"])
def test_just_the_sources_that_include_an_edit_are_built_again(tree, log, before):
    shell(before, tree)
    with farm_of(tree) as farm:
        assert app(farm, tile(2)) == expected(2)
        log()
        assert app(farm, tile(3)) == expected(3)
        assert log() == ["host.cpp", "kernel.cu"]
        assert app(farm, tile(3) | {"other.cpp": b"other Y"}) == expected(3, "Y")
        assert log() == ["other.cpp"]
        assert app(farm, {}) == expected(1)


def test_what_is_built_already_is_not_built_again(tree, log):
    build = "echo build >> $LOG; make"
    with farm_of(tree, build) as farm:
        with farm.built({}, build), farm.built(tile(2), build):
            log()
        assert [app(farm, edits, build) for edits in (tile(2), tile(1), {})] == [expected(2), expected(1), expected(1)]
        assert log() == []


WHOLE_SECONDS = """for name in kernel.cu host.cpp other.cpp; do
  [ -f $name.o ] && [ $(stat -c %Y $name) -le $(stat -c %Y $name.o) ] || cpp -P -Iinclude $name > $name.o
done
cat kernel.cu.o host.cpp.o other.cpp.o > app; touch -d tomorrow host.cpp.o
"""
ALL_AT_ONCE = "cat kernel.cu host.cpp other.cpp | cpp -P -Iinclude > app"
OBSCURE = {
    "whole seconds": {"Makefile": "all:\n\tsh build.sh\n", "build.sh": WHOLE_SECONDS},
    "no prerequisites": {"Makefile": f"app:\n\t{ALL_AT_ONCE}\n"},
    "a macro names the header": {"kernel.cu": '#define NAME "tile.h"\n#include NAME\nkernel TILE\n'},
    "a header of any name": {"kernel.cu": '#include "settings"\nkernel TILE\n', "settings": "#include <tile.h>\n"},
    "through a header outside": {"kernel.cu": '#include "../a.h"\nkernel TILE\n', "../a.h": "#include <tile.h>\n"},
    "included by a flag": {"kernel.cu": "kernel TILE\n", "Makefile": f"FLAGS = -include tile.h\n{MAKEFILE}"},
    "through a generated header": {
        "kernel.cu": '#include "made.h"\nkernel TILE\n',
        "Makefile": f"{MAKEFILE}kernel.o: | made.h\nmade.h:\n\techo '\\043include <tile.h>' > $@\n",
    },
}


@pytest.mark.parametrize("is_built", [False, True])
@pytest.mark.parametrize("files", OBSCURE.values(), ids=OBSCURE)
def test_no_variant_gets_the_last_ones_code(tree, files, is_built):
    filled(tree, files)
    shell("make" if is_built else "true", tree)
    with farm_of(tree) as farm:
        assert [app(farm, tile(value)) for value in (2, 3, 1, 4)] == list(map(expected, (2, 3, 1, 4)))


def test_a_header_under_a_links_name(tree):
    (tree / "include/all.h").unlink()
    (tree / "include/all.h").symlink_to("tile.h")
    with farm_of(tree) as farm:
        assert app(farm, tile(2)) == expected(2)
        assert app(farm, {"include/all.h": b"#define TILE 3\n"}) == expected(3)


def test_a_source_that_is_generated_from_the_edited_file(tree):
    filled(tree, {"Makefile": f"{MAKEFILE}kernel.cu: kernel.in\n\tcp $< $@\n", "kernel.in": "kernel 1\n"})
    shell("rm kernel.cu && make", tree)
    with farm_of(tree) as farm:
        for value in (2, 3, 1):
            assert app(farm, {"kernel.in": f"kernel {value}\n".encode()}) == f"kernel {value} host 1 other X"


@pytest.mark.parametrize("rule", ["", "other.o: | x.h\nx.h: Makefile\n\techo '\\043define X $(X)' > $@\n"])
def test_a_knob_in_the_command_forces_the_build(tree, rule):
    build = "make X={}" if rule else "make FLAGS=-DX={}"
    filled(tree, {"Makefile": MAKEFILE + rule, "other.cpp": '#include "x.h"\nother X\n' if rule else "other X\n"})
    shell(build.format(9), tree)
    with farm_of(tree, build.format(1)) as farm:
        for value in (1, 2, 3, 1):
            assert app(farm, {}, build.format(value)) == expected(1, value)


@pytest.mark.parametrize("outer_make", ["", "k -Otarget -- ARGS=x"])
def test_a_knob_in_the_command_reaches_a_target_with_no_prerequisites(tree, monkeypatch, outer_make):
    monkeypatch.setenv("MAKEFLAGS", outer_make)
    shell("make X=1", filled(tree, {"Makefile": "app:\n\techo $(X) > $@\n"}))
    with farm_of(tree, "make X=1") as farm:
        assert [app(farm, {}, f"make X={value}") for value in (2, 3, 1)] == ["2", "3", "1"]


def test_a_half_written_object_does_not_count(tree):
    broken = {"other.cpp": b"half\n#error static assertion failed\n"}
    with farm_of(tree) as farm:
        app(farm, {})
        for edits in (broken, broken, broken | tile(2)):
            with pytest.raises(BuildFailed, match=r"\nother.cpp:2") as caught:
                app(farm, edits)
            assert (caught.value.is_static_assert, caught.value.timed_out) == (True, False)
        with pytest.raises(BuildFailed) as caught:
            app(farm, {"other.cpp": b"#error no\n"})
        assert not caught.value.is_static_assert
        assert app(farm, tile(2)) == expected(2)


def test_a_build_that_ran_out_of_time_leaves_nothing(tree, tmp_path):
    build = f"if [ ! -e {tmp_path}/once ]; then touch {tmp_path}/once; echo half > kernel.o; sleep 60; fi; make"
    with farm_of(tree, build, timeout_s=2) as farm:
        with pytest.raises(BuildFailed, match="within 2 s") as caught:
            app(farm, {}, build)
        assert caught.value.timed_out
        assert app(farm, {}, build) == expected(1)


def test_a_build_that_fails_only_with_the_hook_is_made_without(tree, log):
    build = 'echo try >> $LOG; [ -z "$TUNER_NVCC_SCRIPT" ] && make'
    with farm_of(tree, build) as farm:
        assert [app(farm, tile(value), build) for value in (2, 3)] == [expected(2), expected(3)]
    assert log().count("try") == 3


def test_many_threads_get_their_own_variants_and_few_build_at_once(tree, tmp_path):
    marks = tmp_path / "marks"
    build = f"echo 1 >> {marks}; make; sleep 0.05; echo -1 >> {marks}"
    with farm_of(tree, build, jobs=2) as farm, ThreadPoolExecutor(5) as threads:
        programs = list(threads.map(lambda value: app(farm, tile(value), build), range(20)))
    assert programs == list(map(expected, range(20)))
    steps = list(map(int, marks.read_text().split()))
    assert max(sum(steps[:end]) for end in range(len(steps))) <= 2


def test_a_full_disk_or_little_memory_means_fewer_builds(tree, monkeypatch):
    def root_of(value):
        with farm.built(tile(value), "make") as copy:
            return copy.root

    monkeypatch.setattr(build_farm, "free_memory", lambda: 3 << 30)
    with farm_of(tree, jobs=16) as farm, ThreadPoolExecutor(4) as threads:
        assert farm.jobs == 3
        usage = shutil.disk_usage(tree)._replace(free=1 << 20)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
        assert len(set(threads.map(root_of, range(6)))) == 1


def test_stopping_ends_builds_and_those_that_wait(tree, tmp_path):
    record = tmp_path / "pid"
    build = f"sleep 60 & echo $! > {record}.new; mv {record}.new {record}; wait"
    with farm_of(tree, build) as farm, ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(app, farm, tile(value), build) for value in (2, 3)]
        while not record.exists():
            time.sleep(0.01)
        sleeper = psutil.Process(int(record.read_text()))
        assert sleeper.nice() > os.nice(0)
        threading.Thread(target=farm.stop).start()
        calls.append(threads.submit(app, farm, {}, build))
        assert [type(call.exception(10)) for call in calls] == [TunerError] * 3
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE


def test_the_users_later_edits_change_nothing(tree):
    header = f"#define TILE 1 // {tree}\n"
    filled(tree, {"include/tile.h": header})
    with BuildFarm(tree, "make", 1, 30, ()) as farm:
        filled(tree, {"include/tile.h": "#define TILE 7\n", "new.h": ""})
        (tree / "other.cpp").unlink()
        assert app(farm, {}) == expected(1)
        assert farm.snapshot.read("include/tile.h") == header.encode()
        assert farm.snapshot.holds({"include/tile.h": header.encode()})
        assert not farm.snapshot.holds(tile(7))
        assert not farm.snapshot.holds({"new.h": b""})
        with farm.built({"other.cpp": f"// {tree}/a".encode()}, "make") as copy:
            assert (copy.root / "other.cpp").read_text() == f"// {copy.root}/a"


@pytest.mark.parametrize("name", ["../common/a.h", "linked/a.h", "missing.h"])
def test_a_file_outside_the_tree_is_not_edited(tree, name):
    filled(tree, {"../common/a.h": "theirs"})
    (tree / "linked").symlink_to("../common")
    with farm_of(tree) as farm, pytest.raises(BadInput, match="not among the files"):
        app(farm, {name: b"ours"})


def test_what_a_program_wrote_is_taken_back(tree, log):
    filled(tree, {"state.txt": "0", "inputs/a.txt": "a"})
    look = "cat state.txt inputs/a.txt; ls $TMPDIR; ls .."
    run = "mkdir out && echo > out/x && echo 1 >> state.txt && rm -r inputs && touch $TMPDIR/x ../beside"
    with farm_of(tree) as farm:
        for edits in ({}, {}, tile(2)):
            with farm.built(edits, "make") as copy:
                assert shell(look, copy.root, copy.environment) == "0aproject\n"
                shell(run, copy.root, copy.environment)
        assert log().count("other.cpp") == 1
        with farm.built(tile(2), "make") as copy:
            shell("echo spoilt | tee app kernel.o include/tile.h", copy.root)
        assert app(farm, tile(2)) == expected(2)


def test_a_run_that_compiles_gets_its_own_variant(tree):
    shell("make", tree)
    with farm_of(tree, "true") as farm:
        for value in (2, 3, 3, 1):
            with farm.built(tile(value), "true") as copy:
                assert shell("make -s && cat app", copy.root).split() == expected(value).split()


def test_large_inputs_are_shared_and_outputs_are_not(tree):
    for name in ("input.bin", "output.bin"):
        (tree / name).write_bytes(LARGE)
    with farm_of(tree) as farm:
        with farm.built({}, "make") as copy:
            shell("echo >> output.bin", copy.root)
        with farm.built(tile(2), "make") as one, farm.built(tile(3), "make") as other:
            assert (one.root / "input.bin").samefile(other.root / "input.bin")
            assert not (one.root / "output.bin").samefile(other.root / "output.bin")
            with farm.built({}, "make", exact=True) as exact:
                assert (exact.root / "input.bin").stat().st_nlink == 1
            shell("echo >> input.bin", one.root)
        with farm.built(tile(2), "make") as one, farm.built(tile(4), "make") as other:
            assert (one.root / "input.bin").read_bytes() == (other.root / "input.bin").read_bytes() == LARGE
