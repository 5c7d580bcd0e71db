"""Rules and shared memory that depend on the problem as well as the knobs."""

import json

import numpy as np
import pytest
from conftest import edit, query
from support.exported import Exported, run_example

import tuner
from tuner.doors.template.catalog import load_kernel

QUICK = {"energy": False, "profile": False}
STATIC = 1  # The shared bytes that the emulator gives for any __shared__ variables.
SOUND = ["flaw=none", "threads=64,128", "unroll=1,2,3"]


@pytest.fixture
def whole_tiles(sly):
    """Its variants are wrong at any size that they do not divide."""
    rule = '[[rules]]\nrequire = "size % (unroll * threads) == 0"\nbecause = "it has no code for a tail"\n'
    edit(sly / "template.toml", "[launch]", f"{rule}[launch]")
    edit(sly / "sly.cu", "if (i >= size) return;", "if (i >= size || size % (unroll * blockDim.x)) return;")
    return sly


@pytest.fixture
def staged(sly):
    """Each block has room for the whole input, times `unroll`."""
    edit(sly / "template.toml", "[launch]", '[launch]\nshared_bytes = "4 * size * unroll"')
    edit(sly / "sly.cu", "enum Flaw", '#include "portable.cuh"\nenum Flaw')
    last = "float& last = reinterpret_cast<float*>(gpu::dynamic_shared())[(unroll - 1) * size + i];"
    edit(sly / "sly.cu", "out[i] = v;", f"{last} last = v; out[i] = last;")
    return sly


@pytest.mark.slow
def test_only_variants_that_take_the_problem_are_searched(emulated, whole_tiles, cli):
    (tuned,) = tuner.tune(whole_tiles, settings=SOUND, size=2048, **QUICK).tuned
    assert (tuned.outcomes, "unroll=2" in tuned.best.variant) == ({"ok": 4}, True)
    assert "unroll=3" in tuner.tune(whole_tiles, settings=SOUND, size=3072, **QUICK).best[0].variant
    assert "unroll=3" not in tuner.best(whole_tiles, size=2816).variant  # It won at the nearest problem.
    assert tuner.best(whole_tiles, size=64).variant == "flaw=none,threads=64,unroll=1"
    for command in ("tune", "best"):
        assert "No variant of sly takes size=100" in cli(command, whole_tiles, "--size", 100, status=2).err
    assert "no code for a tail" in cli("bench", whole_tiles, "unroll=3", status=2).err
    flaws = len(load_kernel(str(whole_tiles)).space.knob("flaw").values)
    assert cli("list", whole_tiles, "--json").json["variants"] == flaws * 3 * 4


@pytest.mark.parametrize("flaw", ["wrong_past_tuned", "wide_loads"])
def test_finalists_are_checked_at_sizes_that_they_take(emulated, whole_tiles, flaw):
    edit(whole_tiles / "sly.cu", "size > 4096", "size > 3840")
    (best,) = tuner.tune(
        whole_tiles, settings=[f"flaw=none,{flaw}", "threads=128", "unroll=3"], size=3840, **QUICK
    ).best
    assert best.variant.startswith("flaw=none")


@pytest.mark.slow
def test_load_and_exports_refuse_what_their_variant_cannot_take(emulated, whole_tiles, checker):
    function = tuner.load(whole_tiles, "unroll=3", size=192)
    assert function(np.ones(384, np.float32)).tolist() == [2] * 384
    with pytest.raises(tuner.BadInput, match="cannot take size=128: it has no code for a tail"):
        function(np.ones(128, np.float32))
    with pytest.raises(tuner.BadInput, match="cannot take size=4096"):
        tuner.export(whole_tiles, "unroll=3")
    header = tuner.export(whole_tiles, "unroll=3", size=192).resolve()
    exported, buffers = (
        Exported.emulated(load_kernel(str(whole_tiles)), header),
        [checker.allocate(2048).data for _ in "io"],
    )
    assert [exported(*buffers, size) for size in (384, 128)] == [0, 1]
    cubin = tuner.export(whole_tiles, "unroll=3", size=192, format="cubin")
    manifest = json.loads(cubin.with_suffix(".json").read_text())
    assert (manifest["requires"], manifest["known_answer"]["problem"]) == (["((size % 192) == 0)"], {"size": 192})
    assert "known answer: right" in run_example(tuner.export(whole_tiles, "unroll=3", size=192, example=True)).stdout


@pytest.mark.slow
def test_shared_memory_follows_the_problem(emulated, staged, checker):
    settings = ["flaw=none", "threads=64", "unroll=1,7,8"]
    (tuned,) = tuner.tune(staged, settings=settings, size=8192, **QUICK).tuned
    assert (tuned.outcomes, tuned.best.shared_bytes) == ({"ok": 2, "unfit": 1}, 4 * 8192 * 7 + STATIC)
    assert tuner.best(staged, size=16384).variant.endswith("unroll=1")
    function = tuner.load(staged, size=8192)
    assert function(np.ones(5, np.float32)).tolist() == [2] * 5
    with pytest.raises(tuner.BadInput, match="needs 252,000 bytes of shared memory"):
        function(np.ones(9000, np.float32))
    exported = Exported.emulated(load_kernel(str(staged)), tuned.files[1].resolve())
    buffers = [checker.allocate(36000).data for _ in "io"]
    assert [exported(*buffers, size) for size in (8192, 3, 9000)] == [0, 0, 1]
    tuner.tune(staged, settings=settings, size=1024, max_shared="28KiB", **QUICK)
    assert query("SELECT max(shared_bytes) FROM trials WHERE setup = 2") == [(28 * 1024 + STATIC,)]


@pytest.mark.slow
def test_nvcc_compiles_such_a_header(staged, whole_tiles):
    assert [(row.reason, row.header) for row in tuner.check(staged, "unroll=2")] == [("", True)]


@pytest.mark.gpu
def test_on_a_gpu(staged, whole_tiles, cli):
    assert tuner.tune(staged, settings=SOUND, size=16384, **QUICK).tuned[0].outcomes == {"ok": 4}
    assert "known answer: right" in cli("export", staged, "--size", 16384, "--verify").out
