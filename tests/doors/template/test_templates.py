"""Reading template folders, good and bad."""

import codecs

import pytest
from conftest import edit

from tuner.doors.template.catalog import load_kernel

RULE = "[[rules]]\nrequire = {}\n[presets.slow]"


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("format = 1", "format = ", 1, "Invalid value"),
        ("format = 1", "format = 2", 1, "format: Input should be 1, not 2."),
        ("launch_only", "lanch_only", 21, "knobs.threads.lanch_only: there is no such key. Did you mean launch_only?"),
        ('entry = "toy"', 'enrty = "toy"', 5, "kernels.toy.enrty: there is no such key. Did you mean entry?"),
        ('entry = "toy"', "", 4, "kernels.toy.entry: this key is needed."),
        ("default = 4096", "default = 40.5", 8, "problem.size.default: Input should be a valid integer, not 40.5."),
        ('"bad_code",', '"bad_code", true,', 11, "knobs.flaw.values: True is no integer or word"),
        ("[1, 2, 3, 4]", "[1, 1]", 17, "knobs.speed.values: 1 is used twice"),
        ("[1, 2, 3, 4]", '["1; evil()"]', 17, "knobs.speed.values: '1; evil()' is no integer or word"),
        ("[1, 2, 3, 4]", "[1, 4]\ndefault = 2", 18, "knobs.speed.default: Unknown default '2'"),
        ("{ speed = 4 }", "{ sped = 4 }", 28, "presets.slow.knobs: Unknown knob 'sped'. Did you mean speed"),
        ("size, threads)", "size, thread)", 51, "launch.grid: Unknown name 'thread'"),
        ('in_place = "in"', 'in_place = "on"', 41, "arguments.in_place: Unknown input 'on'"),
        ("[presets.slow]", RULE.format('"sped < 9"'), 28, "rules.require: Unknown name 'sped'"),
        ("[presets.slow]", RULE.format('"speed > 9"'), 28, "rules.require: 'speed > 9' rules out every variant."),
        ("[presets.slow]", RULE.format('"speed > 3"'), 28, "rules.require: 'speed > 3' rules out the knobs' defaults"),
        ("[presets.slow]", RULE.format('"speed // 0"'), 28, "rules.require: Cannot evaluate"),
        ("[presets.slow]", RULE.format('"open(1)"'), 28, "rules.require: Cannot read the expression"),
        ("[presets.slow]", "[knobs.with]\nvalues = [1, 2]\n[presets.slow]", 27, "knobs.with: the source never reads"),
        ('"toy.cu"', '"gone.cu"', 2, "source: Cannot read"),
        ('name = "size"', 'name = "in"', 43, "arguments: Unknown dimension 'in'"),
    ],
)
def test_a_mistake_in_the_toml_names_file_line_and_cause(cli, toy, old, new, line, message):
    edit(toy / "template.toml", old, new)
    assert f"{toy}/template.toml:{line}: {message}" in cli("check", toy, status=2).err


def test_a_compile_error_is_shown_once_with_its_line(cli, toy):
    edit(toy / "toy.cu", "3 * in[i] + 1) ^", "3 * undeclared) ^")
    out = cli("check", toy, "speed=1", "speed=2", "speed=3", status=1).out
    line = (toy / "toy.cu").read_text().partition("undeclared")[0].count("\n") + 1
    assert out.count(f'toy.cu({line}): error: identifier "undeclared" is undefined') == 1


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "template.toml",
            'kind = "output"\ntype = "uint32_t"\ncount = "size"\nin_place = "in"',
            'kind = "input"\ntype = "int"',
            "no output to check",
        ),
        ("template.toml", '"toy.cu"', '"gone.cu"', "gone.cu: No such file"),
        ("workload.py", "def work", "def labour", "does not define the function work"),
        ("workload.py", "job.size / 1e6", "job.sise", "workload.py:9: work() failed: AttributeError"),
        ("workload.py", "job.size, np.uint32", "job.size, np.int64", "declared uint32_t but the array is int64"),
        ("workload.py", 'inputs["in"] *', 'inputs["in"][1:] *', "reference() gives 4,048 bytes"),
        ("workload.py", "import numpy", "import (", "SyntaxError"),
    ],
)
def test_a_mistake_names_its_place_and_cause(cli, toy, file, old, new, message):
    edit(toy / file, old, new)
    assert message in cli("check", toy, status=2).err


@pytest.mark.parametrize(
    "save", [lambda t: codecs.BOM_UTF8 + t.replace("\n", "\r\n").encode(), lambda t: t.encode("utf-16")]
)
def test_files_saved_on_windows_are_the_same_template(toy, save):
    before = load_kernel(str(toy)).fingerprint
    for name in ("template.toml", "toy.cu", "workload.py"):
        (toy / name).write_bytes(save((toy / name).read_text()))
    assert load_kernel(str(toy)).fingerprint == before


@pytest.mark.parametrize("name", ["AES128-CTR", "aes-128-ctr", "aes128_ctr"])
def test_built_in_names_are_forgiving(name):
    assert load_kernel(name).name == "aes128-ctr"


def test_an_oversized_file_is_refused(cli, toy):
    (toy / "toy.cu").write_bytes(b" " * (9 << 20))
    assert "over 8 MiB" in cli("list", toy, status=2).err
