"""Several launches, some under a condition, with scratch between them."""

import ctypes
import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import copy_of, edit, query
from emulator.compiler import build, open_library, runtime
from support.exported import WARNINGS, nvcc, run_example

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.profile.nsight.ncu import find_ncu

X = np.arange(1000, dtype=np.uint32)
CALLERS = """
extern "C" int pooled(const uint32_t* x, uint32_t* total, int n) { return tuned::sum(x, total, n); }
extern "C" int bytes_for(int n, size_t* bytes) { return tuned::sum_scratch_bytes(n, bytes); }
extern "C" int own(const uint32_t* x, uint32_t* total, int n, int offset, int bytes) {
  alignas(256) static char scratch[1024];
  return tuned::sum_with_scratch(x, total, n, scratch + offset, bytes);
}
"""


@pytest.fixture
def passes():
    return copy_of("passes")


def test_the_whole_call_is_timed_and_scratch_is_poisoned_and_guarded(emulated, passes):
    (best,) = tuner.tune(passes, settings="waves=3", energy=False, profile=False).best
    assert best.variant == "passes=1,waves=3,flaw=none"
    found = {
        v.replace(",waves=3", ""): rest for v, *rest in query("SELECT variant, status, reason, time_ns FROM standings")
    }
    assert found["passes=2,flaw=none"][2] > 3e6 > best.time_ns
    for count in (1, 2):
        assert found[f"passes={count},flaw=adds_to_scratch"][0] == "wrong"
        assert "outside the scratch 'partials'" in found[f"passes={count},flaw=overruns_scratch"][1]


def test_variants_with_more_and_less_scratch_are_timed_together(emulated, passes):
    rows = tuner.bench(passes, "waves=1", "waves=3", "passes=1,waves=1")
    assert [row.reason for row in rows] == [""] * 3


def test_check_adds_no_launchs_static_shared_memory_to_anothers_dynamic(passes):
    edit(passes / "template.toml", '["x", "partials", "n"]', '["x", "partials", "n"]\nshared_bytes = 65536')
    uses_static = (
        "__shared__ volatile unsigned kept[256];\n  kept[*partials % 256] = 0;\n  *total = sum_of(partials);\n}"
    )
    edit(passes / "sum.cu", "*total = sum_of(partials);\n}\n\n", f"{uses_static}\n\n")
    (row,) = tuner.check(passes, "default", arch="sm_75", header=False)
    assert (row.ok, row.shared_bytes) == (True, 65536)
    edit(passes / "template.toml", '["partials", "total"]', '["partials", "total"]\nshared_bytes = 65536')
    assert "needs 66,560 bytes" in tuner.check(passes, "default", arch="sm_75", header=False)[0].reason


def test_a_sweep_adds_no_launchs_static_shared_memory_to_anothers_dynamic(emulated, passes, monkeypatch):
    def with_static_in_the_second(compiled):
        first, second = (binary := compiled.result()).functions
        return replace(binary, functions=(first, replace(second, static_shared=1024)))

    monkeypatch.setenv("EMULATOR_ARCH", "sm_75")
    monkeypatch.setattr("tuner.measure.scheduler.binary_of", with_static_in_the_second)
    edit(passes / "template.toml", '["x", "partials", "n"]', '["x", "partials", "n"]\nshared_bytes = 65536')
    tuner.bench(passes, "default")
    assert query("SELECT DISTINCT status, shared_bytes FROM trials") == [("ok", 65536)]


def test_a_counter_in_scratch_needs_its_fill(emulated, passes):
    edit(passes / "template.toml", ", fill = 0", "")
    assert [bool(row.reason) for row in tuner.bench(passes, "passes=1", "passes=2")] == [True, False]


@pytest.mark.parametrize("variant", ["passes=1,waves=3", "passes=2"])
def test_load_borrows_scratch_and_gives_it_back(emulated, passes, variant):
    function = tuner.load(passes, variant)
    free = function.launcher.device.free_memory()
    assert [function(X).tolist(), function(X[:5]).tolist()] == [[499500], [10]]
    assert function.launcher.device.free_memory() == free


@pytest.mark.parametrize(("variant", "needed"), [("passes=1,waves=3", 512), ("passes=2", 256)])
def test_a_header_takes_scratch_from_the_pool_or_the_caller(passes, variant, needed):
    runtime()
    text = tuner.export(passes, variant, unchecked=True).read_text() + CALLERS
    library = open_library(build({"caller.cpp": text}, *WARNINGS, "-Wno-unknown-pragmas", "-Wno-unused-function"))
    size, total, x = ctypes.c_size_t(), ctypes.c_uint32(), X.ctypes._as_parameter_
    assert (library.pooled(x, ctypes.byref(total), 1000), total.value) == (0, 499500)
    assert ctypes.c_int.in_dll(library, "blocks_from_the_pool").value == 0
    assert (library.bytes_for(1000, ctypes.byref(size)), size.value, library.bytes_for(0, ctypes.byref(size))) == (
        0,
        needed,
        1,
    )
    assert (library.own(x, ctypes.byref(total), 5, 256, needed), total.value) == (0, 10)
    assert [library.own(x, ctypes.byref(total), 5, *place) for place in ((0, needed - 1), (16, needed))] == [1, 1]
    assert "known answer: right" in run_example(tuner.export(passes, variant, example=True, unchecked=True)).stdout


def test_a_cubins_manifest_has_the_variants_launches_and_scratch(passes):
    def manifest(variant):
        return json.loads(
            tuner.export(passes, variant, format="cubin", arch="sm_90", unchecked=True).with_suffix(".json").read_text()
        )

    two, one = manifest("passes=2,waves=3"), manifest("passes=1")
    assert ["first_pass" in two["launches"][0]["entry"], "second_pass" in two["launches"][1]["entry"]] == [True, True]
    assert two["launches"][0]["parameters"][1]["count"] == "min(ceil_div(n, 32), (3 * sm_count))"
    assert ("launches" in one, one["parameters"][2]["kind"], one["parameters"][2]["fill"]) == (False, "scratch", 0)
    assert [argument["name"] for argument in one["arguments"]] == ["x", "total", "n"]


@pytest.mark.slow
def test_a_profile_shows_each_launch(fake_ncu, passes, cli):
    shown = cli("profile", passes, "passes=1", "passes=2", "--json")
    one, two = shown.json["profiles"]
    assert (one["launches"], [launch["name"] for launch in two["launches"]]) == ([], ["first_pass", "second_pass"])
    assert [launch["duration_ns"] for launch in (two, *two["launches"])] == [2000, 1000, 2000]
    assert all(text in shown.err for text in ("passes=2 1: first_pass", "passes=2 2: second_pass"))
    cli("import", tuner.export(passes, format="results"), "--workspace", "other")
    assert query("SELECT launches FROM profiles", "other/results/results.db") == query("SELECT launches FROM profiles")
    assert "2: second_pass" in tuner.report(passes).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("split", [False, True])
def test_nvcc_builds_it(passes, split):
    folder = tuner.export(passes, "passes=1", example=True, split=split, unchecked=True)
    edit(folder / "main.cu", "int main()", f"{CALLERS}int main()")
    nvcc("-arch=sm_90", '-DDATA_FOLDER="data"', *folder.glob("*.cu"), "-o", "program")
    assert [row.header for row in tuner.check(passes, "passes=1", "passes=2")] == [True, True]


@pytest.mark.parametrize(
    ("old", "new"),
    [("fill = 0", "fill = 1"), ('waves * sm_count)" }', 'waves * sm_count) + 1" }'), ("passes == 1", "passes != 2")],
)
def test_scratch_and_conditions_are_in_the_fingerprint(passes, old, new):
    before = load_kernel(str(passes))
    edit(passes / "template.toml", old, new)
    assert not load_kernel(str(passes)).is_current(before.fingerprint)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('entry = "first_pass"', "", r"template.toml:\d+: launches: no `entry`"),
        ("passes == 2", "passes == 3", "none applies to the knobs' defaults"),
        ("passes == 1", "n > 5", "launches.when: Unknown name 'n'"),
        ("fill = 0", "align = 16", "arguments.align: scratch has only"),
        ('name = "ticket"', 'name = "x"', "x is used twice"),
        ("[knobs]", "[launch]\nparameters = []\nblock = [1]\ngrid = [1]\n[knobs]", "in its place"),
    ],
)
def test_mistakes_are_named(passes, old, new, message):
    edit(passes / "template.toml", old, new)
    with pytest.raises(tuner.BadInput, match=message):
        load_kernel(str(passes))


@pytest.mark.gpu
def test_on_a_gpu(passes, cli):
    outcomes = tuner.tune(passes, settings="waves=3", energy=False, profile=False).tuned[0].outcomes
    assert outcomes == {"ok": 2, "wrong": 2, "stray_write": 2}
    assert [tuner.load(passes, f"passes={count}")(X).tolist() for count in (1, 2)] == [[499500]] * 2
    assert "known answer: right" in cli("export", passes, "--verify").out


GRAPH = """
#include <cstdio>
int main() {
  uint32_t host[1000], *x, *total, got = 0;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  int errors = cudaMalloc(&x, sizeof host) | cudaMalloc(&total, 4) | cudaStreamCreate(&stream);
  errors |= cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  errors |= tuned::sum(x, total, 1000, stream);
  errors |= cudaStreamEndCapture(stream, &graph);
  errors |= cudaGraphInstantiate(&replay, graph);
  for (uint32_t value = 1; value < 4; ++value) {
    for (uint32_t& one : host) one = value;
    errors |= cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);
    errors |= cudaGraphLaunch(replay, stream);
    errors |= cudaMemcpy(&got, total, 4, cudaMemcpyDeviceToHost);
    printf("%u ", got);
  }
  return errors;
}
"""


@pytest.mark.gpu
@pytest.mark.parametrize("variant", ["passes=1", "passes=2"])
def test_a_header_and_load_work_under_graph_capture(passes, variant):
    Path("graph.cu").write_text(tuner.export(passes, variant).read_text() + GRAPH)
    nvcc("-arch=native", "graph.cu", "-o", "graph")
    assert subprocess.check_output(["./graph"], text=True) == "1000 2000 3000 "
    torch = pytest.importorskip("torch")
    function, graph = tuner.load(passes, variant), torch.cuda.CUDAGraph()
    x = torch.zeros(1000, dtype=torch.int32, device="cuda")
    with torch.cuda.graph(graph):
        total = function(x.view(torch.uint32))
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert total.item() == 1000 * value


@pytest.mark.gpu
@pytest.mark.skipif(not find_ncu(), reason="no ncu")
def test_ncu_gives_each_launch(passes):
    (found,) = tuner.profile(passes, "passes=2,waves=3").profiles
    assert [(launch.name, launch.grid_size) for launch in found.launches] == [("first_pass", 128), ("second_pass", 1)]
