from pathlib import Path

import numpy as np
import pytest

from tuner.doors.program.knob_options import locate_knobs, parse_knobs, with_values
from tuner.doors.program.source_tree import source_files
from tuner.errors import BadInput
from tuner.model.program_source import ENCODING

LAUNCHERS = """\
#include "../include/shape.h"
template <int B> __global__ void scale_rows(float* x) {}
template <int B> __global__ void scale(float* x) {}
void run_rows(float* x) {
  // const int block = 64;
  const int block = 128;
  scale_rows<block><<<1, block>>>(x);
}
void run(float* x) {
  const int block = 256;
  int grid = 4;
  scale<1024><<<cdiv(n, 1024 * 4), 1024>>>(x);  // 7
}
"""
TREE = {"src/k.cu": LAUNCHERS, "include/shape.h": "#define TILE 8\n", "other/shape.h": "#define TILE 2\n"}


def located(files, *options, commands=(), function="scale"):
    return locate_knobs(parse_knobs(options), files, commands, function)


def changed(text, option):
    """The knob, and the file with the option's first value."""
    (knob,), source = located({"k.cu": text}, option)
    assert source.edited({knob.name: knob.default}) == {}
    first = knob.values[knob.positions[parse_knobs([option])[0].values[0]]]
    return knob, source.edited({knob.name: first})["k.cu"].decode(ENCODING)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("BM=64,128", "BM"),
        ("src/c++/a+b.cu:BK=-1,0.5,float", "BK"),
        ("ns::Tile:BK=8", "BK"),
        ("k.cu:run:BK=8", "BK"),
        ("k.cu:12:BK=8", "BK"),
        ("k.cu:42=4,8", "line_42"),
        ("k.cu:42/1024=4", "line_42"),
        ("BLOCK@k.cu:42:7+my k.cu:9:3=4", "BLOCK"),
        ("k.cu:42+b.cu:TILE=4", "TILE"),
    ],
)
def test_an_option_prints_as_it_was_typed(text, name):
    (option,) = parse_knobs([text])
    assert (str(option), option.name) == (text, name)


def test_python_gives_a_dict():
    options = parse_knobs({"a.cu:BM": np.array([64, 128]), "FAST": [True, False], "N": range(2), "H": ["0x10", "16u"]})
    assert list(map(str, options)) == ["a.cu:BM=64,128", "FAST=true,false", "N=0,1", "H=16"]


def test_namesakes_get_distinct_names():
    options = ["a/run.cu:BK=1", "b/run.cu:BK=1", "f:BK=1", "BK=1", "k.cu:4:2=1", "k.cu:4:9=1", "k.cu:7:BK=1"]
    names = ["run_BK", "BK_2", "f_BK", "BK", "line_4_2", "line_4_9", "BK_7"]
    assert [one.name for one in parse_knobs(options)] == names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["BM"], "no values"),
        (["BM="], "1 to 4,096"),
        (["BM=1,,2"], "cannot take"),
        (["BM=1,BN=2"], "of its own"),
        (["=1"], "Cannot read"),
        (["k.cu=1"], "Cannot read"),
        (["BM+=1"], "Cannot read"),
        (["2x@k.cu:1=1"], "cannot name"),
        (["BM=1;ls"], "cannot take"),
        (["BM=$(ls)"], "cannot take"),
        (["BM=010"], "cannot take"),
        (["BM=1e999"], "cannot take"),
        (["L=Layout::rows"], "Leave out its scope"),
        (["BM=1", "BM=2"], "twice"),
        (["BM=1", "BM@k.cu:3=2"], "twice"),
        ([f"K{n}=1" for n in range(65)], "limit is 64"),
        ({"BM": range(4097)}, "1 to 4,096"),
        ({"BM": 64}, "needs a list"),
        ({"BM": [None]}, "cannot take"),
        ("BM=1", "must be a dict"),
    ],
)
def test_a_mistake_in_an_option(options, message):
    with pytest.raises(BadInput, match=message):
        parse_knobs(options)


@pytest.mark.parametrize(
    ("form", "old", "option", "default", "new"),
    [
        ("#define N  @ // why\n", "16u", "N=8", 16, "8u"),
        ("#define N /* a */ (@) /* b */", "16", "N=8", 16, "8"),
        ("#define N @\n", "(1UL << 7)", "N=8", 128, "8UL"),
        ("#define N \\\r\n  @\r\nint x;\r\n", "128*3", "N=8", 384, "8"),
        ("\xef\xbb\xbf#define N @\r\n", "0x10", "N=8", 16, "8"),
        ("#define N@\n", "", "N=8", "original", " 8"),
        ("// caf\xe9 \xc3\xa9\x85\nconstexpr int M = 1, N = @;", "-7 / 2", "N=8", -3, "8"),
        ("const int N = @;", "OTHER / 2", "N=8", "original", "8"),
        ("const int N = @;", "OTHER", "N=8", "original", "8"),
        ("const int N = @;", "1 << 40", "N=8", "original", "8"),
        ("const int N = @;", "1 / 0", "N=8", "original", "8"),
        ("struct S { static constexpr int N{@}; };", "1'024", "S::N=8", 1024, "8"),
        ("const float N = @;", "0.5f", "N=2", 0.5, "2.0f"),
        ("const bool N = @;", "true", "N=0,1", 1, "0"),
        ("#define N @", "1", "N=false,true", "true", "false"),
        ("enum { M, N = @ };", "4", "N=8", 4, "8"),
        ("enum { M, N@ };", "", "N=8", "original", " = 8"),
        ("constexpr auto N = @;", "Layout::rows", "N=columns", "rows", "Layout::columns"),
        ("using N = @;", "unsigned int", "N=float", "original", "float"),
        ("template <class N = @> __global__ void scale() {}", "float", "N=double", "float", "double"),
        ("template <int N = @> __global__ void scale() {}", "4", "N=8,original", 4, "8"),
        ("#if 0\n#define N 1\n#else\n#define N @\n#endif\n/*\n#define N 3\n*/", "2", "N=8", 2, "8"),
        ("#ifdef __NVCC__\n#define N @\n#endif\n", "2", "N=8", 2, "8"),
        ("void f() {\r\n#pragma unroll @ // 3\r\n}", "16", "k.cu:2=4", 16, "4"),
        ('x2 = f("3", 0.5f, @);', "16u", "k.cu:1=4", 16, "4u"),
        ("x = y-@;", "1", "k.cu:1=-1", 1, " -1"),
        ("x = f(3, @);", "0.5f", "k.cu:1:11=0.25", 0.5, "0.25f"),
        ("f<@><<<n / (@ * 4), @>>>();", "1024", "k.cu:1/1024=512", 1024, "512"),
        ("#if BIG\n#define N @\n#else\n#define N @\n#endif\n", "4", "N=8", 4, "8"),
    ],
)
def test_only_the_value_changes(form, old, option, default, new):
    knob, text = changed(form.replace("@", old), option)
    assert (knob.default, text) == (default, form.replace("@", new))
    assert default in knob.values


def test_branches_that_differ_have_no_one_value():
    knob, text = changed("#if BIG\n#define N 4\n#else\n#define N 2\n#endif\n", "N=4")
    assert knob.values == ("original", 4)
    assert text.count("N 4") == 2


def test_todays_value_joins_the_others_in_order():
    assert changed("#define N 96", "N=64,128")[0].values == (64, 96, 128)


@pytest.mark.parametrize(
    ("option", "function", "default"),
    [
        ("block=1", "scale", 256),
        ("block=1", "ns::scale<4>", 256),
        ("block=1", "_rows", 128),
        ("k.cu:block=1", "scale_rows", 128),
        ("run_rows:block=1", "scale", 128),
        ("./src/k.cu:run:block=1", "nothing", 256),
        ("k.cu:6:block=1", "", 128),
        ("TILE=1", "scale", 8),
        ("other/shape.h:TILE=1", "scale", 2),
        ("shape.h:1=1", "scale", 8),
    ],
)
def test_a_name_means_the_kernels_constant(option, function, default):
    (knob,), source = located(TREE, option, function=function)
    assert (knob.default, len(source.places), len(source.files)) == (default, 1, 1)


def test_a_launchers_other_cases_are_left_alone():
    text = "void f() { if (k) { const int B = 1; g<<<1, B>>>(); } else { const int B = 2; scale<<<1, B>>>(); }}"
    assert changed(text, "B=8")[1] == text.replace("B = 2", "B = 8")


@pytest.mark.parametrize(
    ("option", "function", "choices"),
    [
        ("block", "sca", ["src/k.cu:run_rows:block", "src/k.cu:run:block"]),
        ("main:block", "scale", ["src/k.cu:run_rows:block", "src/k.cu:run:block"]),
        ("TILE", "nothing", ["include/shape.h:TILE", "other/shape.h:TILE"]),
        ("k.cu:12", "scale", [*(f"src/k.cu:12:{column}" for column in (9, 25, 32, 36)), "src/k.cu:12/1024"]),
    ],
)
def test_the_choices_in_an_error_can_be_typed(option, function, choices):
    with pytest.raises(BadInput) as error:
        located(TREE, f"{option}=1", function=function)
    assert [line.split()[0] for line in str(error.value).splitlines()[1:]] == choices
    for choice in choices:
        located(TREE, f"{choice}=1", function=function)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["TILES=1"], "no constant TILES. Did you mean TILE"),
        (["grid=1"], "src/k.cu:11 in run is not a constant"),
        (["k.cu:5=1"], "no number in its code"),
        (["k.cu:99=1"], "lines 1 to 13"),
        (["k.cu:12/7=1"], "fits no literal"),
        (["q.cu:1=1"], "Unknown source file"),
        (["../src/k.cu:block=1"], "outside the tree"),
        (["block=1", "k.cu:10=1"], "block and line_10 both set"),
        (["k.cu:12/1024+k.cu:12:9=1"], "Two places"),
        (["block+TILE=1"], "block is 256, TILE is 8"),
    ],
)
def test_a_mistake_in_a_place(options, message):
    with pytest.raises(BadInput, match=message):
        located(TREE, *options)


def test_tied_places_move_together():
    files = {"a.cu": "#define BM 64\n", "b.cu": "const int TILE = 64u;\n"}
    _, source = located(files, "BM+b.cu:TILE=32")
    assert source.edited({"BM": 32}) == {"a.cu": b"#define BM 32\n", "b.cu": b"const int TILE = 32u;\n"}


def test_a_knob_in_a_command_needs_no_place():
    (knob,), source = located(TREE, "TILE=4,2", commands=["make T={TILE}"])
    assert (knob.default, source.places) == (4, ())
    (knob,), source = located(TREE, "T@TILE=4,2", commands=["./app {T}"])
    assert (knob.default, len(source.places)) == (8, 1)
    assert located(TREE, "TILE=4", commands=["make ${TILE}"])[1].places
    assert with_values("a {N} ${N} {M} {1,2} x{N}", {"N": 4}) == "a 4 ${N} {M} {1,2} x4"


def test_a_macro_that_the_command_overrides():
    with pytest.raises(BadInput, match=r"Write -DN=\{N\}"):
        located({"k.cu": "#ifndef N\n#define N 4\n#endif\n"}, "N=1", commands=["nvcc -DN=8 k.cu"])


def test_links_cannot_be_patched(tmp_path: Path):
    root = tmp_path / "tree"
    root.mkdir()
    (tmp_path / "far.h").write_text("#define FAR 1\n")
    (root / "near.h").write_text("#define NEAR 1\n")
    (root / "far.h").symlink_to("../far.h")
    (root / "twin.h").symlink_to("near.h")
    (root / "up").symlink_to("..")

    def files_of(option):
        return list(locate_knobs(parse_knobs([option]), source_files(root), [], "k", root)[1].files)

    assert files_of("NEAR=2") == files_of(f"{root}/near.h:1=2") == ["near.h"]
    for option, message in [("FAR=2", "outside the tree"), ("up/far.h:1=2", "outside"), ("twin.h:NEAR=2", "near.h")]:
        with pytest.raises(BadInput, match=f"symbolic link.*{message}"):
            files_of(option)


def test_the_number_that_rounds_a_division_up_moves_with_the_divisor():
    line = "void run(int n) {{ scale<<<(n + {}) / {}, {}>>>(255); }}"
    assert changed(line.format("255u", 256, 256), "k.cu:1/256=512")[1] == line.format("512u - 1", 512, 512)
