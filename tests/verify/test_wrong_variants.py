"""Variants that pass a sweep and are wrong even so. None may reach a header, a cubin or `load`."""

import json
import sqlite3
import warnings
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from conftest import edit, query
from support.flaws import flaw_of, interrupt, shipped, tune
from support.on_device import OnDevice

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.verify.awkward_sizes import awkward_problems

pytestmark = pytest.mark.usefixtures("emulated")


@pytest.mark.parametrize(
    ("flaw", "stage", "reason"),
    [
        ("keeps_larger", "sweep", "held other bytes"),
        ("keeps_smaller", "sweep", "held other bytes"),
        ("adds_unset_shared", "sweep", "is wrong in"),
        ("keeps_larger_unset_shared", "sweep", "shared memory held other bytes"),
        ("drops_late_tail", "final", "at size=3985"),
        ("wrong_past_tuned", "final", "at size=4207"),
        ("wrong_in_between", "final", "at size=2105"),
    ],
)
def test_it_is_caught(sly, flaw, stage, reason):
    tune(sly, f"none,{flaw}")
    ((found, why),) = query("SELECT stage, reason FROM standings WHERE status = 'wrong'")
    assert (found, reason in why, shipped(sly)) == (stage, True, {"none"}), why


@pytest.mark.parametrize(
    ("element", "dtype", "swallowing"),
    [("int", "int32", "out[i] > v ? out[i] : v"), ("unsigned", "uint32", "out[i] < v ? out[i] : v")],
)
def test_integer_poison_is_not_swallowed_either(toy, element, dtype, swallowing):
    edit(toy / "template.toml", '"uint32_t"', f'"{element}"')
    edit(toy / "toy.cu", "unsigned* in, unsigned* out", f"{element}* in, {element}* out")
    edit(
        toy / "toy.cu", "out[i] = (3 * in[i] + 1) ^ (last && flip);", f"auto v = 3 * in[i] + 1; out[i] = {swallowing};"
    )
    edit(toy / "workload.py", "2**32, job.size, np.uint32", f"1000, job.size, np.{dtype}")
    edit(toy / "workload.py", "np.uint32(", f"np.{dtype}(")
    assert "held other bytes" in tuner.bench(toy, "default")[0].reason


@pytest.mark.parametrize("sizes", ["1024,4096", "4096,1024"])
def test_a_fault_at_one_size_bars_it_at_all(sly, sizes):
    notes = tune(sly, "none,wrong_when_large", size=sizes)
    assert "is faster, but is passed over" in notes
    headers = [path.read_text().partition("// Variant 0")[2] for path in Path("kernels").glob("*.cuh")]
    assert list(map(flaw_of, headers)) == ["none"] * 3  # One for each size, and their selection.
    assert shipped(sly, size=1024) == {"none"}
    assert "barred: it failed" in Path("reports/sly-size1024.html").read_text()
    assert "wrong_when_large" not in tuner.export(sly, format="wisdom").read_text()


@pytest.mark.slow
def test_a_barred_variant_is_refused_by_name(sly, cli):
    tune(sly, "wrong_when_large", size=1024)
    assert "won at size=1024" in tune(sly, "none,wrong_when_large")
    for format in ("header", "cubin", "wisdom"):
        refusal = cli("export", sly, "flaw=wrong_when_large", "--format", format, "--unchecked", "-o", "out/", status=2)
        assert "is wrong: it failed" in refusal.err
    assert not Path("out").exists()
    with pytest.raises(tuner.BadInput, match="wrong in 2,048 numbers"):
        tuner.load(sly, "flaw=wrong_when_large")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "winner"),
    [
        ("workload.py", "np.float32(2)", "np.float32(2.0 * 1)", "none"),
        ("sly.cu", "2 * in[i]", "in[i] + in[i]", "none"),
        ("sly.cu", "i >= 2048) v = 0", "i >= 2048) v += 0", "wrong_when_large"),
    ],
)
def test_only_an_edit_that_mends_the_fault_lifts_its_bar(sly, file, old, new, winner):
    tune(sly, "none,wrong_when_large")
    edit(sly / file, old, new)
    tune(sly, "none,wrong_when_large", size=1024)  # It is right at this size, either way.
    assert shipped(sly, size=1024) == {winner}


@pytest.mark.slow
def test_a_variant_that_cannot_be_checked_where_it_failed_does_not_win(sly):
    tune(sly, "none,wrong_when_large")
    edit(sly / "workload.py", "rng.random(job.size, np.float32)", "rng.random(1100, np.float32)[: job.size]")
    tune(sly, "none,wrong_when_large", size=1024)
    assert shipped(sly, size=1024) == {"none"}


def test_no_header_is_left_of_a_winner_that_fails_later(sly):
    with pytest.raises(tuner.TunerError, match="No variant of sly works"):
        tune(sly, "wrong_when_large", size="1024,32768")  # The nearer to the default is tuned first.
    assert list(Path("kernels").iterdir()) == []


def test_the_code_is_barred_under_other_launches_too(sly):
    tune(sly, "none,wrong_when_large")
    tune(sly, "none,wrong_when_large", "threads=128", size=1024)
    assert shipped(sly, size=1024) == {"none"}


def test_a_fault_of_one_launch_leaves_the_others(sly):
    tune(sly, "needs_128_threads", "threads=64,128")
    tune(sly, "needs_128_threads", "threads=256", size=1024)
    assert tuner.best(sly, size=1024).variant.startswith("flaw=needs_128_threads,threads=256")


def test_a_crash_that_does_not_come_back_is_cleared_by_fresh(sly):
    tune(sly, "none")
    with closing(sqlite3.connect("results/results.db")) as connection, connection:
        connection.execute("UPDATE trials SET status = 'crash', place = NULL")
    with pytest.raises(tuner.BadInput, match="known to be right"):
        tuner.best(sly)
    tune(sly, "none", fresh=True)
    assert (tuner.best(sly).warning, shipped(sly)) == ("", {"none"})


@pytest.mark.parametrize("first", [tuner.best, tuner.export, tuner.load])
def test_after_ctrl_c_the_leaders_are_checked_before_one_is_given(sly, first):
    interrupt(sly, "none,drops_late_tail")
    first(sly)
    checked = query("SELECT variant, status FROM trials WHERE stage = 'bench' ORDER BY id")
    assert [(flaw_of(variant), status) for variant, status in checked] == [("drops_late_tail", "wrong"), ("none", "ok")]
    assert shipped(sly) == {"none"}


@pytest.mark.parametrize("size", [4096, 2048])
def test_after_ctrl_c_one_that_had_its_finals_comes_first(sly, size):
    tune(sly, "none", size=size)
    interrupt(sly, "none,drops_late_tail")
    with warnings.catch_warnings(action="error"):
        assert (shipped(sly), tuner.best(sly).warning) == ({"none"}, "")


@pytest.mark.slow
def test_variants_that_need_more_alignment_are_passed_over_with_advice(sly, cli):
    notes = tune(sly, "none,wide_loads", "unroll=1,2,3,4,5,6,7,8")
    assert "raise `align` to 16 for 'in'." in notes
    assert shipped(sly) == {"none"}
    assert len(query("SELECT * FROM alignments")) <= 2  # Each costs a crash, so one stands for all with its flaw.
    assert "must align in to 16 bytes" in cli("export", sly, "flaw=wide_loads,unroll=8").out
    edit(sly / "template.toml", 'kind = "input"', 'kind = "input", align = 16')
    assert "align" not in tune(sly, "none,wide_loads")
    assert shipped(sly) == {"wide_loads"}


@pytest.mark.parametrize(
    ("flaw", "needs"),
    [("wide_loads", {"in": 16}), ("trusts_out_if_in_is_aligned", {"out": 8}), ("skips_unaligned_head", {"out": 8})],
)
def test_if_all_need_more_alignment_then_the_ways_out_demand_it(sly, flaw, needs):
    assert "demand more" in tune(sly, flaw, "unroll=1,2")
    tuner.import_files(tuner.export(sly, format="results"), workspace="other")
    assert tuner.best(sly).alignment == tuner.best(sly, workspace="other").alignment == needs
    ((name, size),) = needs.items()
    for header in (Path("kernels/sly.cuh"), tuner.export(sly, output="again.cuh")):
        assert f"tuner_span_{name}.usable({size})" in header.read_text()
    manifest = json.loads(tuner.export(sly, format="cubin").with_suffix(".json").read_text())
    assert {a["name"]: a["align"] for a in manifest["arguments"] if a.get("align", 0) > 4} == needs
    function = tuner.load(sly)
    off, other = (OnDevice(function, bytes(64), offset, shape=(16,), typestr="<f4") for offset in (4, 0))
    with pytest.raises(tuner.BadInput, match=f"{name} must be aligned to {size}"):
        function(*((off, other) if name == "in" else (other, off)))
    assert function(np.ones(5, np.float32)).tolist() == [2] * 5


def test_a_workload_that_cannot_grow_still_tunes(sly):
    edit(sly / "workload.py", "rng.random(job.size, np.float32)", "rng.random(4096, np.float32)[: job.size]")
    assert "nothing is checked at size=4207" in tune(sly, "none,drops_late_tail")
    assert shipped(sly) == {"none"}


@pytest.mark.slow
def test_a_size_that_does_not_fit_beside_the_timed_one_is_checked_alone(sly, monkeypatch):
    monkeypatch.setenv("EMULATOR_MEMORY", str(13 << 20))
    edit(sly / "sly.cu", "size > 4096", "size > 262144")
    assert "nothing is checked" not in tune(sly, "none,wrong_past_tuned", size=262144)
    assert shipped(sly) == {"none"}


@pytest.mark.parametrize("name", ["aes128-ctr", "aes128-ecb", "aes256-xts", "sha3-256", "shake128-mixed", "transpose"])
def test_awkward_sizes_span_the_range(name):
    kernel = load_kernel(name)
    workload, tuned = kernel.workload(), kernel.problem()
    problems = awkward_problems(workload, tuned, kernel.default)
    shares = sorted(sum(kernel.bytes_of(a, p) for a in kernel.buffers) for p in problems)
    assert 1 < shares[-1] / sum(kernel.bytes_of(a, tuned) for a in kernel.buffers) < 1.2
    assert shares[0] < 2**16
    assert max(larger / smaller for smaller, larger in pairwise(shares)) < 4.5
    assert all(problems[-1].values[d.name] // d.multiple_of % 2 for d in kernel.dimensions if d.scales)


@pytest.mark.parametrize(
    ("old", "new", "largest"),
    [
        ("default = 4096", "default = 4096\nmax = 4096", 3985),
        ("[launch]", '[[rules]]\nrequire = "size % 128 == 0"\n[launch]', 4224),
    ],
)
def test_awkward_sizes_keep_to_limits_and_rules(toy, old, new, largest):
    edit(toy / "template.toml", old, new)
    kernel = load_kernel(str(toy))
    assert awkward_problems(kernel.workload(), kernel.problem(), kernel.default)[-1].values == {"size": largest}
