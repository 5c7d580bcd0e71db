"""Which edits keep a kernel's fingerprint, and which do not."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import edit

import tuner
from tuner.doors.template import schema
from tuner.doors.template.catalog import builtin_kernels, load_kernel, read_template
from tuner.doors.template.python_code import essence
from tuner.locate import shipped

SIBLING = "template <class P>\n__global__ void other(int* out) { *out = helper(); }\n\n}  // namespace aes"
XTS_KNOB = "[knobs.shift]\nvalues = [0, 1]\nwhen = \"mode == 'xts'\"\n\n[knobs.grid]"


@pytest.fixture
def aes(tmp_path):
    return Path(shutil.copytree(shipped("templates") / "aes", tmp_path / "copy"))


def stale(folder, names=("aes128-ctr", "aes128-xts", "aes256-search")):
    """Of the recorded results, which were stored by the first release."""
    return {name for name in names if tuner.best(f"{folder}:{name}", unchecked=True).stale}


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("workload.py", "MAX_ROUNDS = 14", "# For mode xts, table_warps and key_cache.\nMAX_ROUNDS = (\n  0xE\n)"),
        ("workload.py", "their right answers from OpenSSL", "OpenSSL's answers"),
        ("workload.py", "def read_block", "def not_called(sbox):\n    pass\n\n\ndef read_block"),
        ("field.cuh", "// Rotates each byte left.", "/* Each byte\n goes left. */\n\n"),
        ("field.cuh", "return x ^ rotate_bits(x, 1)", "return x^\n\trotate_bits( x,1 )"),
        ("field.cuh", "}  // namespace aes", "__device__ int helper() { return 1; }\n" + SIBLING),
        ("host.hpp", "rows.at[i] &", "rows.at[i + 0] &"),
        ("knobs.toml", "values = [12, 16]", "values = [8, 12, 16]"),
        ("knobs.toml", "[64, 128, 256, 512, 768, 1024]", "[64, 96, 128, 256, 512, 768, 1024]"),
        ("knobs.toml", "Threads a block", "Threads"),
        ("knobs.toml", "when = \"method == 'bytewise'\"", "when = '(method==\"bytewise\")'"),
        ("arguments.toml", "big-endian; all", "and all"),
        ("template.toml", "32 * (table_warps + 4)", "32*( table_warps+4 )"),
        (
            "kernels.toml",
            "[kernels.aes128-xts]",
            '[kernels.other]\nsource = "entries/ecb.cu"\nentry = "other"\n[kernels.aes128-xts]',
        ),
    ],
)
def test_an_edit_that_cannot_change_a_time_keeps_results_fresh(aes, file, old, new):
    edit(aes / file, old, new)
    assert stale(aes) == set()


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("field.cuh", "0x63636363", "0x63636364"),
        ("field.cuh", "#pragma once", "#pragma once\n#define __forceinline__ __noinline__"),
        ("knobs.cuh", "KNOB_key_bits / 32 + 6", "KNOB_key_bits / 32 + +6"),
        ("workload.py", "1e9", "1e6"),
        ("workload.py", "rng.bytes(job.key_bits //", "bytes(job.key_bits //"),
        ("knobs.toml", "default = 12", "default = 16"),  # Every variant that is no hybrid is compiled with it.
        ("template.toml", "(8192 if", "(8200 if"),
        ("template.toml", "1024 if grid", "2048 if grid"),
    ],
)
def test_an_edit_that_could_change_a_time_makes_results_stale(aes, file, old, new):
    edit(aes / file, old, new)
    assert stale(aes) == {"aes128-ctr", "aes128-xts", "aes256-search"}


@pytest.mark.slow
def test_a_knob_that_one_mode_uses_leaves_the_other_modes_fresh(aes):
    edit(aes / "knobs.toml", "[knobs.grid]", XTS_KNOB)
    edit(aes / "knobs.cuh", "struct Policy {", "struct Policy {\n  static constexpr int xts_shift = KNOB_shift;")
    edit(aes / "xts.cuh", "P::min_blocks", "P::min_blocks << P::xts_shift")
    assert stale(aes, list(read_template(aes).kernels)) == {
        f"aes{bits}-xts{direction}" for bits in (128, 256) for direction in ("", "-decrypt")
    }


def test_an_edit_of_one_kernel_leaves_its_sibling_in_the_same_file_fresh(aes):
    edit(aes / "ctr.cuh", "ctr<P, false>(schedule, start, nullptr", "ctr<P, false>(schedule, start, out")
    edit(aes / "workload.py", "key[key_bits // 8 :]", "key[-key_bits // 8 :]")
    assert stale(aes, ["aes128-ctr", "aes128-keystream", "aes128-xts"]) == {"aes128-keystream", "aes128-xts"}


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("int a = 1 + +b;", "int a = 1 ++b;", False),
        ('const char* a = "x // y";', 'const char* a = "x // z";', False),
        ('const char* a = R"(" /* )"; int b; /* */', 'const char* a = R"(" /* )"; int c; /* */', False),
        ("int a = 1'000; /* ' */", "int a = 1'000;", True),
        ("// a \\\nint b;", "", True),
        ("#define F(x) x", "#define F (x) x", False),
        ("#define F(x) x\nint a;", "#define F(x) x int a;", False),
        ("#define F(x) x + 1", "  #  define F( x ) x /* y */ \\\n + 1", True),
        ("int a = __LINE__;", "\nint a = __LINE__;", False),
        ("", "namespace other { __device__ int f() { return 1; } }", True),
    ],
)
def test_only_the_tokens_count(toy, first, second, same):
    source, fingerprints = (toy / "toy.cu").read_text(), set()
    for text in (first, second):
        (toy / "toy.cu").write_text(f"{text}\n{source}")
        fingerprints.add(load_kernel(str(toy)).fingerprint)
    assert (len(fingerprints) == 1) is same


@pytest.mark.parametrize(
    "use", ["def inputs(): return f()", "TABLE = [f]", "def inputs(): return globals()['f']()", "import me\nme.f()"]
)
def test_a_python_function_counts_however_it_is_reached(use):
    assert essence(f"def f(): return 1\n{use}", ["inputs"]) != essence(f"def f(): return 2\n{use}", ["inputs"])


@pytest.mark.parametrize("name", builtin_kernels())
def test_the_recordings_have_todays_fingerprint(name):
    """It also pins the serialization, which must give the same under every version of Python."""
    lines = [line for path in shipped("results/recorded").glob(f"{name}.*") for line in path.read_text().splitlines()]
    recorded = {json.loads(line)["setup"]["fingerprint"] for line in lines if line.startswith('{"setup"')}
    assert recorded == {load_kernel(name).fingerprint}, "The template has changed. Remake its recordings."


def test_each_key_of_a_template_has_been_weighed_for_the_fingerprints():
    """A new key that can change a time must enter the fingerprint where it is used."""
    tables = [schema.TemplateFile, schema.KernelTable, schema.KnobTable, schema.ArgumentTable, schema.LaunchTable]
    assert [" ".join(table.model_fields) for table in (*tables, schema.DerivedTable)] == [
        "format source macro_prefix notice kernels problem typical knobs rules requirements tags presets structs "
        "arguments derived computed pointers tensor_maps struct_parameters launch launches compiler stream "
        "heat_maps quoted",
        "description source entry constants",
        "when values default launch_only family scope help",
        "when name kind type count shape dimension align in_place fill rtol atol verify secret advance warn refuse "
        "refuse_with nonce error_if_zero partial variable help",
        "parameters block grid shared_bytes cooperative starts_early cluster",
        "when name function of",
    ]
