"""A workload that loads its problem from a file, and one that judges outputs itself."""

import json

import numpy as np
import pytest
from conftest import copy_of, edit, query
from support.exported import Exported, run_example

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.export import toolchain

QUICKLY = {"energy": False, "profile": False}


def sparse(rows, columns, seed=0):
    """The dense matrix, and its three arrays."""
    rng = np.random.default_rng(seed)
    dense = rng.random((rows, columns), np.float32) * (rng.random((rows, columns)) < 0.1)
    at = np.nonzero(dense)
    starts = np.searchsorted(at[0], np.arange(rows + 1))
    return dense, {"starts": starts.astype(np.int32), "indices": at[1].astype(np.int32), "values": dense[at]}


def save(folder, *shape, seed=0):
    dense, arrays = sparse(*shape, seed)
    np.savez(folder / "matrix.npz", shape=shape, **arrays)
    return np.count_nonzero(dense)


@pytest.fixture
def spmv():
    save(folder := copy_of("spmv"), 37, 90)
    return folder


@pytest.fixture
def unordered():
    return copy_of("unordered")


def multiplies_another_matrix(function):
    dense, arrays = sparse(11, 23, seed=5)
    x = np.linspace(0, 1, 23, dtype=np.float32)
    return np.allclose(function(*arrays.values(), x), dense @ x)


@pytest.mark.slow
def test_dimensions_come_from_the_file_and_other_data_starts_afresh(emulated, spmv):
    nonzeros = save(spmv, 37, 90)
    (tuned,) = tuner.tune(spmv, **QUICKLY).tuned
    assert (tuned.best.problem, tuned.outcomes) == (f"rows=37,columns=90,nonzeros={nonzeros}", {"ok": 3})
    arrays = dict(np.load(spmv / "matrix.npz"))
    np.savez(spmv / "matrix.npz", **arrays | {"indices": 89 - arrays["indices"]})
    assert tuner.tune(spmv, **QUICKLY).tuned[0].measured == 3
    assert multiplies_another_matrix(tuner.load(spmv))


@pytest.mark.slow
def test_a_header_needs_no_argument_for_what_only_sizes_arrays(emulated, spmv):
    header = tuner.export(spmv, "lanes=4").absolute()
    assert "const float* x, float* y, int rows, cudaStream_t stream = 0)" in header.read_text()
    function, (dense, arrays) = Exported.emulated(load_kernel(str(spmv)), header), sparse(200, 300)
    x, y = np.ones(300, np.float32), np.zeros(200, np.float32)
    addresses = [array.ctypes.data for array in (*arrays.values(), x, y)]
    assert (function(*addresses, 200), np.allclose(y, dense @ x)) == (0, True)
    assert function(addresses[0], None, *addresses[2:], 200) == 1
    assert "\nspeed: " in run_example(tuner.export(spmv, "lanes=4", example=True)).stdout
    manifest = json.loads(tuner.export(spmv, "lanes=4", format="cubin").with_suffix(".json").read_text())
    assert manifest["known_answer"] is None


def test_such_a_dimension_cannot_be_measured_at_another_value(emulated, spmv, cli):
    assert "rows is 37 in the workload's data" in cli("tune", spmv, "--problem", "rows=5", status=2).err


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("workload.py", "matrix.npz", "gone.npz", "workload.py:9: dimensions() failed: FileNotFoundError"),
        ("workload.py", '"columns": columns, ', "", "problem.columns.default: this key is needed, unless dimensions()"),
        ("workload.py", '"rows": rows', '"rows": rows / 2', "dimensions() failed: TypeError"),
        ("template.toml", "rows = {}", "rows = { max = 30 }", "problem.rows: rows=37 is out of range"),
        ("template.toml", "rows = {}", "rows = { scales = true }", "read from the workload's data, and stays fixed"),
        ("template.toml", "rows * lanes", "nonzeros", "none gives the dimension nonzeros, which 'ceil_div(nonzeros"),
    ],
)
def test_mistakes_are_named(spmv, cli, file, old, new, message):
    edit(spmv / file, old, new)
    assert message in cli("check", spmv, status=2).err


def only_the_sound_variant_passes(folder):
    tuner.tune(folder, **QUICKLY)
    found = {variant[5:]: rest for variant, *rest in query("SELECT variant, status, reason FROM standings")}
    assert [status for status, _ in map(found.get, ["none", "drops_one", "counts_too_many", "overruns"])] == [
        "ok",
        "wrong",
        "wrong",
        "stray_write",
    ]
    assert found["repeats_one"] == ["wrong", "'kept' is wrong at n=1013. same_set() returns False."]
    kept, count = tuner.load(folder)(np.arange(7, dtype=np.uint32))
    assert (sorted(kept[:3]), count[0]) == ([1, 3, 5], 3)


@pytest.mark.slow
def test_verify_takes_outputs_in_any_order_and_the_rest_is_checked_as_ever(emulated, unordered):
    only_the_sound_variant_passes(unordered)
    with pytest.raises(tuner.TunerError, match=r"is wrong: it failed .*'kept' is wrong"):
        tuner.load(unordered, "flaw=repeats_one", workspace="elsewhere")
    edit(unordered / "template.toml", ', verify = "same_set"', "")
    assert "'kept' is wrong in" in tuner.bench(unordered, "default")[0].reason


@pytest.mark.parametrize(("variant", "status"), [("flaw=none", 0), ("flaw=repeats_one", 1)])
def test_the_example_leaves_such_outputs_to_the_workload(unordered, cli, monkeypatch, variant, status):
    def on_the_emulator(project):
        printed = run_example(project).stdout
        assert "known answer: right" not in printed
        return printed, {path.suffix[1:]: path.read_bytes() for path in project.cwd().glob("got.*")}

    monkeypatch.setattr(toolchain, "build_and_run", on_the_emulator)
    shown = cli("export", unordered, variant, "--verify", "--unchecked", status=status)
    assert "gives a wrong 'kept'" in shown.err if status else "known answer: right" in shown.out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return np.array_equal", "np.array_equal", "same_set() must return True or False"),
        ("return np.array_equal", "return not np.array_equal", "the reference's own 'kept' fails"),
        ('expected["count"]', 'expected["cuont"]', "workload.py:14: same_set() failed: KeyError"),
        ("def same_set", "def other", "does not define the function same_set"),
    ],
)
def test_a_mistake_in_verify_is_not_blamed_on_the_variants(unordered, cli, old, new, message):
    edit(unordered / "workload.py", old, new)
    assert message in cli("check", unordered, status=2).err


def test_verify_is_in_the_fingerprint(unordered):
    before = load_kernel(str(unordered)).fingerprint
    edit(unordered / "workload.py", '["count"][0]', '["count"][0] - 1')
    assert not load_kernel(str(unordered)).is_current(before)


@pytest.mark.gpu
def test_spmv_on_a_gpu(spmv, cli):
    save(spmv, 3000, 2000)
    assert tuner.tune(spmv, energy=False).tuned[0].outcomes == {"ok": 3}
    assert multiplies_another_matrix(tuner.load(spmv))
    assert "known answer: right" in cli("export", spmv, "--verify").out


@pytest.mark.gpu
def test_verify_on_a_gpu(unordered, cli):
    only_the_sound_variant_passes(unordered)
    assert "known answer: right" in cli("export", unordered, "--verify").out
