"""Reading template folders, good and bad."""

import codecs
import shutil

import pytest
from conftest import edit

from tuner.locate import shipped
from tuner.spec.catalog import load_kernel


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("template.toml", "format = 1", "format = ", "line 1"),
        ("template.toml", "format = 1", "format = 2", "format: Input should be 1"),
        ("template.toml", "launch_only", "lanch_only", "knobs.threads.lanch_only: there is no such key"),
        ("template.toml", "[1, 2, 3, 4]", "[1, 1]", "knobs.speed: 1 is used twice"),
        ("template.toml", "[1, 2, 3, 4]", '["1; evil()"]', "knobs.speed.values.0"),
        ("template.toml", "{ speed = 4 }", "{ sped = 4 }", "presets.slow: Unknown knob 'sped'. Did you mean speed"),
        ("template.toml", "size, threads)", "size, thread)", "launch: Unknown name 'thread'"),
        ("template.toml", "[presets.slow]", '[[rules]]\nrequire = "speed > 9"\n[presets.slow]', "speed > 9"),
        ("template.toml", '"toy.cu"', '"gone.cu"', "gone.cu: No such file"),
        ("template.toml", 'kind = "output"', 'kind = "input"', "no output to check"),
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


@pytest.mark.parametrize(
    ("file", "old", "new", "same"),
    [
        ("template.toml", "[64, 128, 256, 512, 768, 1024]", "[64, 96, 128, 256, 512, 768, 1024]", True),
        ("template.toml", "Threads a block", "Threads", True),
        ("template.toml", "(8192 if", "(8200 if", False),
        ("field.cuh", "0x05050505", "0x06060606", False),
        ("workload.py", "1e9", "1e6", False),
    ],
)
def test_the_fingerprint_follows_what_could_change_a_time(tmp_path, file, old, new, same):
    copy = shutil.copytree(shipped("templates") / "aes", tmp_path / "copy")
    edit(copy / file, old, new)
    assert (load_kernel(f"{copy}:aes128-ctr").fingerprint == load_kernel("aes128-ctr").fingerprint) is same


@pytest.mark.parametrize("name", ["AES128-CTR", "aes-128-ctr", "aes128_ctr"])
def test_built_in_names_are_forgiving(name):
    assert load_kernel(name).name == "aes128-ctr"


def test_an_oversized_file_is_refused(cli, toy):
    (toy / "toy.cu").write_bytes(b" " * (9 << 20))
    assert "over 8 MiB" in cli("list", toy, status=2).err
