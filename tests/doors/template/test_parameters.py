"""Tensor maps, pointers, structs and variables in template.toml: their mistakes, and what they add to a kernel."""

import re
from pathlib import Path

import numpy as np
import pytest
from conftest import copy_of, edit, query

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.errors import BadInput
from tuner.verify.awkward_sizes import awkward_problems

QUICK = {"profile": False, "energy": False, "baselines": False}
REFERENCES = {"tiles": "./tiles:tiles", "globals": "./globals", "spans": "./spans"}


def edited(template, old, new, file="template.toml"):
    edit(copy_of(template) / file, old, new)
    return REFERENCES[template]


@pytest.mark.parametrize(
    ("template", "old", "new", "message"),
    [
        ("tiles", 'array = "y"', 'array = "z"', r"toml:\d+: tensor_maps.y_tiles: .*'z'"),
        ("tiles", "l2_promotion = 128", "l2_promotion = 100", "x_tiles needs an l2_promotion of 0, 64, 128 or 256"),
        ("tiles", "l2_promotion = 128", "offset = 3", "x_tiles needs an offset that is a multiple of 16 bytes"),
        ("tiles", "l2_promotion = 128", 'strides = ["columns", 2]', "both strides of its last axis to be 1"),
        ("tiles", "l2_promotion = 128", 'shape = ["rows"]', "its `box` needs 1, not 2"),
        ("tiles", "l2_promotion = 128", 'offset = "sm_count"', "tensor_maps.x_tiles.offset: .*'sm_count'"),
        ("tiles", "[tensor_maps.y_tiles]", "[tensor_maps.y]", "y is used twice"),
        ("tiles", "[launch]", '[struct_parameters.s]\nfields = ["q"]\n[launch]', "fields: .*'q'"),
        (
            "tiles",
            "[launch]\nparameters = [",
            '[struct_parameters.s]\nfields = ["x_tiles"]\n[launch]\nparameters = ["s", ',
            "by value",
        ),
        ("spans", 'fields = ["x", "length"]', 'fields = ["x", "job"]', "earlier struct 'job'"),
        ("spans", 'fields = ["x", "length"]', 'fields = ["first"]', "earlier struct 'first'"),
        ("spans", 'offset = "n"', "offset = -1", "second needs an offset within x"),
        ("globals", "parameters = []", 'parameters = ["costs"]', "costs is the variable costs, and no parameter"),
        ("globals", '"shop::stock"', '"costs"', "costs is used twice among the arguments' variables"),
        ("globals", '"shop::stock"', '"stock); f("', "variable"),
        ("globals", 'variable = "orders"', 'variable = "orders", secret = true', "would stay in its variable"),
    ],
)
def test_a_mistake_is_named_with_its_place(template, old, new, message):
    with pytest.raises(BadInput, match=message):
        load_kernel(edited(template, old, new))


@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        ("tiles", "l2_promotion = 128", "l2_promotion = 64"),
        ("tiles", "l2_promotion = 128", 'l2_promotion = 128\noob_fill = "nan"'),
        ("tiles", "in_memory = true", ""),
        ("spans", 'offset = "n"', 'offset = "n - 1"'),
        ("spans", '["x", "length"]', '["length", "x"]'),
        ("globals", '"shop::stock"', '"shop::other"'),
    ],
)
def test_an_edit_makes_results_stale(template, old, new):
    folder = copy_of(template)
    before = load_kernel(REFERENCES[template]).fingerprint
    edit(folder / "template.toml", old, new)
    assert load_kernel(REFERENCES[template]).fingerprint != before


def test_checks_use_odd_sizes_that_the_maps_take():
    copy_of("tiles")
    kernel = load_kernel("./tiles:tiles")
    workload, tuned = kernel.workload(), kernel.problem()
    edges = [case.problem for case in workload.edge_cases(tuned, np.random.default_rng(0))]
    for problems in (edges, awkward_problems(workload, tuned, kernel.default)):
        assert not any(kernel.refusal(kernel.default, one) for one in problems)
        assert any(one.values["rows"] % 2 and one.values["columns"] % 8 for one in problems)
    assert [one.least_alignment for one in kernel.buffers] == [16, 16]


def test_an_impossible_map_has_its_reason_and_a_way_out():
    copy_of("tiles")
    (row,) = tuner.check("./tiles:tiles", "HEIGHT=320", header=False)
    assert not row.ok
    assert "x_tiles needs a box of 1 to 256 elements each way" in row.reason
    assert "Try HEIGHT=" in row.reason


def test_a_problem_that_no_map_takes_is_refused_with_the_one_reason(emulated):
    copy_of("tiles")
    with pytest.raises(BadInput, match=r"columns=6: the tensor map x_tiles needs strides that are multiples [^;]*$"):
        tuner.tune("./tiles:tiles", problem="columns=6", **QUICK)


def test_an_older_gpu_is_told_why_it_has_no_variant(emulated, monkeypatch):
    copy_of("tiles")
    monkeypatch.setenv("EMULATOR_ARCH", "sm_80")
    with pytest.raises(BadInput, match="needs sm_90 or later, not sm_80: it takes a tensor map"):
        tuner.tune("./tiles:tiles", **QUICK)


def test_variants_that_differ_only_in_an_offset_are_each_checked(emulated):
    reference = edited("spans", 'offset = "n"', 'offset = "n + 1 - pad"')
    tuner.tune(reference, **QUICK)
    assert set(query("SELECT variant, status FROM trials")) == {("pad=1", "ok"), ("pad=4", "wrong")}


def test_a_variant_that_changes_an_input_variable_fails(emulated):
    reference = edited(
        "globals",
        "  if (orders[i].units > 4)",
        "  if (THREADS == 64) orders[i].price = 0;\n  if (orders[i].units > 4)",
        "globals.cu",
    )
    tuner.tune(reference, **QUICK)
    ((status, reason),) = query("SELECT status, reason FROM trials WHERE variant = 'THREADS=64'")
    assert status == "stray_write"
    assert "the input 'orders'" in reason


def test_a_problem_that_is_larger_than_a_variable_is_an_error(emulated):
    copy_of("globals")
    with pytest.raises(tuner.TunerError, match="orders has 520 bytes, and the variable orders only 512"):
        tuner.tune("./globals", problem="n=65", **QUICK)


WRONG_LAUNCHES = [
    ("spans", '["job", "second", "y"]', '["job", "y"]', r"fold takes 3 parameters \(.*\), and `parameters` has 2"),
    ("spans", '["job", "second", "y"]', '["job", "second", "y", "n"]', "`parameters` has 4"),
    ("spans", '["job", "second", "y"]', '["job", "n", "y"]', r"2 of fold is const float\*, .* n, a value of the type"),
    ("spans", '["job", "second", "y"]', '["first", "second", "y"]', "a struct of 32 bytes, .* which has 16 bytes"),
    ("spans", '["job", "second", "y"]', '["job", "y", "second"]', "cannot write the output y: .* const"),
    ("spans", '["job", "second", "y"]', '["job", "second", "staged"]', "never gets the output y"),
    ("tiles", '["x_tiles",', '["x",', "1 of ramp<false> is CUtensorMap, and `parameters` gives it x, an array"),
    ("tiles", '"y_tiles"]', '"y"]', r"is const CUtensorMap\*, and `parameters` gives it y, an array"),
    ("tiles", "in_memory = true", "", "y_tiles, a tensor map by value"),
    ("tiles", "l2_promotion = 128", "in_memory = true", "x_tiles, a tensor map in memory"),
    ("globals", ', variable = "costs"', "", "never gets the output costs"),
    ("globals", "default = 64", "default = 65", "orders has 520 bytes, and the variable orders only 512"),
]


@pytest.mark.parametrize(("template", "old", "new", "message"), WRONG_LAUNCHES)
def test_check_finds_what_cannot_work(template, old, new, message):
    (row,) = tuner.check(edited(template, old, new), header=False)
    assert not row.ok
    assert re.search(message, row.reason)


def test_check_finds_a_number_of_another_kind_and_a_map_for_a_pointer():
    folder = copy_of("tiles")
    Path(folder, "tiles.cu").write_text(
        "template <bool> __global__ void ramp(float rows, float* y) { y[HEIGHT + WIDTH + SWIZZLED] = rows; }"
    )
    edit(folder / "template.toml", '["x_tiles", "x_folded",', '["rows",')
    (row,) = tuner.check("./tiles:tiles", header=False)
    assert "is float, and `parameters` gives it rows, a value of the type int" in row.reason
    assert "is float*, and `parameters` gives it y_tiles, a tensor map in memory" in row.reason


def test_check_looks_at_a_launch_that_the_default_does_not_make():
    second = '[[launches]]\nwhen = "pad == 1"\nparameters = ["y"]\nblock = [1]\ngrid = [1]\n[[launches]]'
    with pytest.raises(BadInput, match="fold takes 3 parameters"):
        tuner.check(edited("spans", "[launch]", second), header=False)


def test_tune_says_the_same_before_any_trial(emulated):
    with pytest.raises(BadInput, match="cannot write the output y"):
        tuner.tune(edited("spans", '"second", "y"]', '"y", "second"]'), **QUICK)
    assert not query("SELECT * FROM trials")
