"""What the stand-in for nvcc leaves out, and what it leaves alone."""

import sys

import pytest
from support.user_trees import filled, shell

from tuner.doors.program import quick_nvcc
from tuner.doors.program.quick_nvcc import for_one_gpu, parsed

# It logs its arguments. Its object is the source and the header, and its program is its objects.
FAKE_NVCC = r"""#!/bin/sh
echo "$@" >> log
for word; do
  case $last in -o) output=$word;; -MF) rule=$word;; *) case $word in *.cu|*.o) inputs="$inputs $word";; esac;; esac
  last=$word
done
[ -z "$rule" ] || printf 'object : %s \\\n my\\ header.h\n' "$inputs" > $rule
cat $inputs ${rule:+"my header.h"} > $output
! grep -q broken $output
"""


def gencodes(*names):
    return [f"-gencode=arch=compute_{name.split('_')[1]},code={name}" for name in names]


@pytest.mark.parametrize(
    ("given", "capability", "kept"),
    [
        ("sm_80 sm_90 compute_90 sm_90a sm_120 compute_120", 90, "sm_90 compute_90 sm_90a"),
        ("sm_75 sm_80 sm_86 sm_87 sm_90", 89, "sm_80 sm_86 sm_87"),
        ("sm_90 sm_100f sm_120", 103, "sm_100f"),
        ("sm_75 sm_80 compute_80", 90, None),
        ("sm_75 compute_75 sm_89", 86, None),
        ("sm_80 sm_90 lto_90", 90, None),
        ("sm_80 sm_90", 0, None),
    ],
)
def test_the_architectures_that_a_gpu_may_load_stay(given, capability, kept):
    assert for_one_gpu(parsed(gencodes(*given.split())), capability) == parsed(gencodes(*(kept or given).split()))


@pytest.mark.parametrize("more", ["-arch=sm_75", "-arch native", "-dlto", "-v", "--options-file missing", "-optf=more"])
def test_all_architectures_stay_where_other_options_bear_on_them(tmp_path, monkeypatch, more):
    monkeypatch.chdir(filled(tmp_path, {"more": "-arch=sm_75"}))
    options = parsed(gencodes("sm_80", "sm_90") + more.split())
    assert for_one_gpu(options, 90) == options


@pytest.fixture
def nvcc(tmp_path):
    """Runs the stand-in, and gives the calls that reached the compiler."""
    filled(tmp_path, {"nvcc": FAKE_NVCC, "a.cu": "a", "b.cu": "b", "my header.h": "1", "cache/empty": ""})
    (tmp_path / "nvcc").chmod(0o755)
    variables = {"TUNER_NVCC_SCRIPT": "", "TUNER_NVCC_CACHE": "cache", "TUNER_NVCC_CAPABILITY": "90"}

    def run(words, **more):
        command = f": > log; {sys.executable} -I -S {quick_nvcc.__file__} ./nvcc nvcc {words}; cat log"
        return shell(command, tmp_path, variables | more).splitlines()

    return run


def test_a_source_is_compiled_again_only_if_something_that_it_reads_differs(nvcc, tmp_path):
    line = "-O3 a.cu b.cu -lm -o app"
    assert [len(nvcc(line)), len(nvcc(line))] == [3, 1]
    for files, calls, program in [({"b.cu": "c"}, 2, "a1c1"), ({"my header.h": "2"}, 3, "a2c2")]:
        filled(tmp_path, files)
        assert len(nvcc(line)) == calls
        assert (tmp_path / "app").read_text() == program
    assert len(nvcc(f"{line} -DX")) == 3
    assert len(nvcc(f"{line} -DX", CPATH="other")) == 3


def test_the_object_of_a_failed_compile_is_not_kept(nvcc, tmp_path):
    for source in ("a", "broken", "a"):
        filled(tmp_path, {"a.cu": source})
        assert len(nvcc("-c a.cu -o a.o")) == 1
    (tmp_path / "a.o").unlink()
    assert nvcc("-c a.cu -o a.o") == []
    assert (tmp_path / "a.o").read_text() == "a1"


@pytest.mark.parametrize("more", ["--keep", "-x cu", "-lib", "-c", "-MD", "-Xcompiler -MMD", "-optf flags", "--new"])
def test_a_command_that_is_not_understood_is_passed_on(nvcc, more):
    line = f"a.cu b.cu -o app {more}"
    assert nvcc(line) == [line]
    assert nvcc("a.cu b.cu -o app", NVCC_APPEND_FLAGS=more) == ["a.cu b.cu -o app"]
