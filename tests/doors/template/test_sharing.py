"""Templates that include another's headers, and a template.toml in several files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import edit
from support.exported import Exported

import tuner
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import program_for
from tuner.doors.template.catalog import load_kernel
from tuner.model.workload import known_answer


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def works_everywhere(toy, checker):
    """Under NVRTC, on the emulator, and as a header."""
    kernel = load_kernel(str(toy))
    assert Nvrtc().compile(program_for(kernel, kernel.default, "sm_90")).registers
    assert tuner.load(toy)(np.arange(3, dtype=np.uint32)).tolist() == [1, 4, 7]
    edit(toy / "toy.cu", "toy(unsigned* in", "toy(const unsigned* in")
    edit(toy / "toy.cu", "in[i] += 1", "out[i] += 1")
    header = tuner.export(toy).resolve()
    Exported.emulated(kernel, header).check(checker, known_answer(kernel.workload()))
    return header.read_text()


def test_a_template_includes_a_built_in_ones_header_and_exports_only_what_it_uses(toy, emulated, checker):
    edit(toy / "toy.cu", "enum Flaw", '#include "aes/field.cuh"\nenum Flaw')
    edit(toy / "toy.cu", "3 * in[i] + 1", "3 * in[i] + aes::round_constant(1)")
    header = works_everywhere(toy, checker)
    assert "round_constant" in header
    assert [name for name in ("make_sbox", "TTables", "times_two", "permute") if name in header] == []


def test_a_neighbours_headers_may_have_the_same_names_and_be_reached_in_two_ways(toy, emulated, checker):
    write("other/factor.cuh", '#pragma once\n#include "numbers.cuh"\n__device__ unsigned factor() { return three; }\n')
    write("other/numbers.cuh", "#pragma once\nconstexpr unsigned three = 3;\n")
    write("toy/numbers.cuh", '#pragma once\n#include "../other/numbers.cuh"\nconstexpr unsigned one = three - 2;\n')
    edit(toy / "toy.cu", "enum Flaw", '#include "../other/factor.cuh"\n#include "numbers.cuh"\nenum Flaw')
    edit(toy / "toy.cu", "3 * in[i] + 1", "factor() * in[i] + one")
    assert works_everywhere(toy, checker).count("three = 3") == 1
    before = load_kernel(str(toy)).fingerprint
    edit(Path("other/numbers.cuh"), "= 3", "= 4")
    assert load_kernel(str(toy)).fingerprint != before


def test_a_header_further_up_does_not_hide_the_standard_one_of_its_name(toy, emulated, checker):
    write("limits.h", "#pragma once\n#include <stdint.h>\nconstexpr uint32_t three = 3;\n")
    edit(toy / "toy.cu", "enum Flaw", '#include "../limits.h"\n#include <limits.h>\nenum Flaw')
    edit(toy / "toy.cu", "(3 * in[i] + 1", "(three * in[i] + (INT_MAX > 0)")
    assert "three = 3" in works_everywhere(toy, checker)


def test_the_aes_header_has_no_other_modes_code():
    header = tuner.export("aes128-ctr").read_text()
    assert "ctr_kernel" in header
    assert [name for name in ("keystream_kernel", "expand_tweak_key", "KeyCache::KNOB") if name in header] == []


@pytest.fixture
def split(toy, tmp_path):
    """The toy, with its knobs and its first argument in other files."""
    folder = Path(shutil.copytree(toy, tmp_path / "split"))
    text = (toy / "template.toml").read_text()
    knobs = text[text.index("[knobs.flaw]") : text.index("[knobs.threads]")]
    argument = text[text.index("[[arguments]]") : text.index('[[arguments]]\nname = "out"')]
    write(folder / "parts/knobs.toml", f'include = ["input.toml"]\n{knobs}')
    write(folder / "parts/input.toml", argument)
    write(folder / "template.toml", 'include = ["parts/knobs.toml"]\n' + text.replace(knobs, "").replace(argument, ""))
    return folder


def test_a_split_template_is_the_same_template(toy, split):
    whole, parts = load_kernel(str(toy)), load_kernel(str(split))
    assert (parts.fingerprint, parts.default) == (whole.fingerprint, whole.default)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("parts/knobs.toml", "[1, 2, 3, 4]", "[1, 1]", "parts/knobs.toml:9: knobs.speed.values: 1 is used twice"),
        ("parts/knobs.toml", "[1, 2, 3, 4]", "", "parts/knobs.toml:9: Invalid value"),
        ("parts/input.toml", '"size"', '"sise"', "parts/input.toml:5: arguments.count: Unknown name 'sise'"),
        ("template.toml", 'in_place = "in"', 'in_place = "on"', "template.toml:27: arguments.in_place: Unknown input"),
        ("template.toml", "[knobs.threads]", "[knobs.speed]", "template.toml:11: knobs.speed is set in "),
        ("parts/input.toml", "[[arguments]]", 'source = "a"\n[[arguments]]', "template.toml:3: source is set in "),
        ("template.toml", "parts/knobs", "parts/nobs", "template.toml:1: include: there is no file"),
        ("template.toml", '["parts/knobs.toml"]', '"parts/knobs.toml"', "include: write a list of files"),
        ("template.toml", "parts/knobs.toml", "parts", "Is a directory"),
        ("template.toml", "include", "includes", "includes: there is no such key. Did you mean include?"),
        ("parts/knobs.toml", "input.toml", "../template.toml", "parts/knobs.toml:1: include: ../template.toml is part"),
    ],
)
def test_a_mistake_is_blamed_on_its_own_file_and_line(cli, split, file, old, new, message):
    edit(split / file, old, new)
    assert message in cli("list", split, status=2).err
