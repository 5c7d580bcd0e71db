"""The one parser of compiler flags."""

from pathlib import Path

import pytest

from tuner.errors import BadInput
from tuner.model.flags import CompilerOptions, check_flag, parse_options


def test_options_are_sorted_by_what_takes_them():
    words = ["-I", "a b", "--include-path=c", "-D", "X=9", "-DY", "-O3", "-Xptxas", "-O2", " -G", "-arch", "sm_90a"]
    options = parse_options(words)
    folders = [Path("a b"), Path("c")]
    assert options == CompilerOptions(("-Xptxas=-O2", "-G"), {"X": "9", "Y": "1"}, folders, ["-arch=sm_90a"], ["-O3"])
    assert options.arch_suffix == "a"
    assert parse_options(["-gencode", "arch=compute_80,code=sm_80"]).targets == ["-gencode=arch=compute_80,code=sm_80"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--gpu-architecture=sm_{n}", "gives the architecture. Target."),
        ("-Iinclude", "unseen. Folder."),
        ("-O3", "always optimizes"),
        ("-DX=1 -DY=2", "not one plain flag"),
        ("-DX={m}", "Unknown name 'm'"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(text, message):
    check_flag("-DX={n}", ["n"], "Target.", "Folder.")
    with pytest.raises(BadInput, match=message):
        check_flag(text, ["n"], "Target.", "Folder.")
