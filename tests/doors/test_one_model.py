"""Every command works on a kernel from a script and on a decorated function, as on a template's."""

import json
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from conftest import query
from support import decorated
from support import kernel_tuner_scripts as script

import tuner
from tuner.api import choose
from tuner.store.kernel_format import kernel_as_json, kernel_from_json
from tuner.workspace import Workspace

X, W = decorated.arrays()


def from_a_script(**options):
    script.tune({"block_size_x": [64], "speed": [1, 2]}, quiet=True, **options)


def from_the_decorator(**options):
    decorated.scaler(quiet=True, **options)(X, W)


def add_is_right(add):
    c = script.C.copy()
    add(c, script.A, script.B.copy(), script.N)
    return np.array_equal(c, script.ANSWER[0])


def scale_is_right(scale):
    return np.array_equal(scale(x=X, w=W, factor=3.0), 3 * X * W)


DOORS = pytest.mark.parametrize(
    ("name", "tune", "is_right", "data"),
    [("add", from_a_script, add_is_right, script.A), ("scale", from_the_decorator, scale_is_right, X)],
    ids=["script", "decorator"],
)


def files_with(data, folder="."):
    start = data.tobytes()[:16]
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in files if start in path.read_bytes() or start.hex().encode() in path.read_bytes()]


@DOORS
def test_with_no_data_kept_it_loads_and_travels(emulated, cli, name, tune, is_right, data):
    tune()
    assert is_right(tuner.load(name))
    for command in (["bench"], ["profile"], ["export", "--example"]):
        assert "Give keep_data=True" in cli(*command, name, status=2).err
    assert "by the program that calls it" in cli("tune", name, status=2).err
    cli("export", name, "--format", "results", "-o", "carried.jsonl")
    for _ in range(2):
        cli("import", "carried.jsonl", "--workspace", "there")
    assert len(query("SELECT * FROM definitions", "there/results/results.db")) == 1
    assert tuner.best(name, workspace="there") == tuner.best(name)
    assert "speed=2" in tuner.report(name, workspace="there").read_text().lower()
    assert tuner.export(name, workspace="there").read_text() == tuner.export(name).read_text()
    assert is_right(tuner.load(name, workspace="there"))
    assert files_with(data) == []


@DOORS
def test_kept_data_lets_every_command_run_it_and_stays_private(emulated, cli, name, tune, is_right, data):
    tune(keep_data=True)
    (kept,) = Path("results/cases").glob("*.npz")
    assert (stat.S_IMODE(kept.stat().st_mode), stat.S_IMODE(kept.parent.stat().st_mode)) == (0o600, 0o700)
    best, slower = tuner.best(name), "speed=1" if name == "add" else "SPEED=1"
    first, second = tuner.bench(name, "best", slower)
    assert (first.variant, first.unit) == (best.variant, best.unit)
    assert first.throughput > second.throughput
    assert tuner.profile(name, "best", slower, counters=False).fastest == "best"
    assert len(query("SELECT * FROM setups")) == 1
    assert tuner.best(name).variant == best.variant
    assert "No counters were collected" not in tuner.report(name).read_text()
    assert is_right(tuner.load(name))
    for options in (["--format", "cubin"], ["--format", "results"], ["--example"]):
        cli("export", name, *options)
    assert files_with(data) == [kept]
    cli("export", name, "--example", "--with-data", "-o", "shared/")
    assert files_with(data, "shared")
    kept.write_bytes(kept.read_bytes()[:-100])
    assert "Give keep_data=True" in cli("bench", name, status=2).err


def test_a_wrong_kept_answer_fails_a_benchmark(emulated):
    from_a_script(keep_data=True)
    (kept,) = Path("results/cases").glob("*.npz")
    arrays = dict(np.load(kept))
    arrays["right.c"][3] ^= 0x40
    np.savez(kept, **arrays)
    (row,) = tuner.bench("add", "speed=1")
    assert (row.throughput, "c" in row.reason) == (None, True)


def test_data_is_kept_for_a_shape_that_was_tuned_before(emulated):
    from_the_decorator()
    assert not Path("results/cases").exists()
    for _ in range(2):
        from_the_decorator(keep_data=True)
    assert [kind for (kind,) in query("SELECT kind FROM runs")] == ["tune", "tune"]
    assert tuner.bench("scale", "best")[0].throughput


def test_a_comparison_in_python_cannot_be_kept(emulated):
    with pytest.raises(tuner.BadInput, match="keep_data cannot keep a comparison"):
        from_a_script(keep_data=True, verify=lambda answer, result: True)
    assert not Path("results").exists()


def test_load_takes_only_shapes_that_were_checked(emulated):
    scale = decorated.scaler(quiet=True, knobs=decorated.FLAWED | {"FLAW": [0, 1]})
    scale(X, W)
    x, w = decorated.arrays(4, 70)  # The faster variant drops what does not fill a block.
    scale(x, w)
    assert tuner.load("scale", problem="columns=64").variant.endswith("FLAW=1")
    latest = tuner.load("scale")
    assert np.array_equal(latest(x=x, w=w, factor=2.0), 2 * x * w)
    with pytest.raises(tuner.BadInput, match="must have"):
        latest(x=X, w=W, factor=2.0)
    with pytest.raises(tuner.BadInput, match="for that size"):
        latest(x=x, w=w, factor=2.0, rows=400)
    with pytest.raises(tuner.BadInput, match="only for a problem that was tuned"):
        tuner.load("scale", problem="columns=96")


HEAD = """
__global__ void head(float* out, const float* x, int k) {
  if (threadIdx.x < k) out[threadIdx.x] += x[threadIdx.x];
}
"""


def test_sizes_that_nothing_declares_stay_as_they_were_tuned(emulated):
    @tuner.autotune(HEAD, parameters=["out", "x", "k"], block=64, grid=1, fill={"out": 0}, quiet=True)
    def head(x, k):
        return x[:k] + 0

    head(W, 8)
    loaded = tuner.load("head")
    assert np.array_equal(loaded(x=W, k=8), W[:8])
    with pytest.raises(tuner.BadInput, match="k decides the sizes"):
        loaded(x=W, k=64)
    assert "cudaMemsetAsync(out, 0, size_t(8) * 4" in head.export().read_text()


def test_a_script_keeps_its_fingerprint_until_a_call_finds_faults(emulated):
    from_a_script()
    from_a_script()
    assert len(query("SELECT DISTINCT fingerprint FROM setups")) == 1
    with pytest.raises(tuner.TunerError):
        from_a_script(answer=[script.C, None, None, None])
    from_a_script()
    best = tuner.best("add")
    assert (best.variant, best.risk, best.stale) == ("block_size_x=64,speed=2", "", False)


def test_a_results_file_has_every_problem_of_a_script(emulated):
    from_a_script()
    small = [*(array[:100] for array in script.ARGUMENTS[:3]), np.int32(100)]
    from_a_script(problem_size=100, arguments=small, answer=[script.ANSWER[0][:100], None, None, None])
    shutil.move(tuner.export("add", format="results"), "carried.jsonl")
    tuner.import_files("carried.jsonl", workspace="there")
    problems = [tuner.best("add", size=size, workspace="there").problem for size in (100, 1000)]
    assert problems == ["size=100, warm cache", "size=1000, warm cache"]


def test_a_kernel_from_outside_is_vetted(emulated, cli):
    from_the_decorator()
    stored = kernel_as_json(choose.kernel("scale", workspace=Workspace.at(".")).stored_versions[0])
    assert kernel_as_json(kernel_from_json(json.loads(json.dumps(stored)))) == stored
    text = tuner.export("scale", format="results").read_text()
    for old, new, cause in [
        ('"name":"x"', '"name":"x); system(1"', "no identifier"),
        ('"grid":["rows"]', '"grid":["__import__(1)"]', "is not allowed"),
        ('"grid":["rows"]', '"grid":["other"]', "unknown name 'other'"),
        ('"type":"float"', '"type":"quad"', "arguments"),
        ('"source":', '"files":["/etc/passwd"],"source":', "knows no 'files'"),
        ('"name":"scale"', '"name":"other"', "not that of the setup"),
    ]:
        assert old in text
        Path("bad.jsonl").write_text(text.replace(old, new))
        assert cause in cli("import", "bad.jsonl", "--workspace", "there", status=2).err
