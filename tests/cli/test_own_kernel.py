"""A user's own kernel, from `tuner new` or from a .cu file that they already have."""

import ctypes
import json
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, edit, query, start_tuner, stored
from support.covering import covering
from support.emulated_variants import check_edge_cases, load
from support.exported import Exported

import tuner
from tuner.compile.program import program_for
from tuner.doors.template.catalog import load_kernel


@pytest.fixture
def own(tmp_path):
    return Path(shutil.copytree(TESTS / "kernels/own", tmp_path / "own"))


def test_a_new_template_compiles_and_tunes_to_a_header(cli, monkeypatch):
    assert "tuner check './My Kernel'" in cli("new", "My Kernel").out
    assert [row["ok"] for row in cli("check", "./My Kernel", "--json").json] == [True, True]
    monkeypatch.setenv("TUNER_BACKEND", "emulator:BACKEND")
    (best,) = tuner.tune("My Kernel", size=5000, settings=["BLOCK_SIZE=64,256", "ITEMS=1,4"]).best
    assert (best.kernel, best.unit) == ("my-kernel", "GB/s")
    assert query("SELECT DISTINCT status FROM trials") == [("ok",)]
    assert "cudaError_t my_kernel(float a, const float* x" in Path("kernels/my_kernel.cuh").read_text()


@pytest.mark.parametrize(("folder", "name"), [("transpose", "my-transpose"), ("new", "my-new"), ("3d", "my-3d")])
def test_a_new_kernel_gets_a_name_that_is_free_and_is_c(folder, name):
    tuner.new(folder)
    assert load_kernel(f"./{folder}").name == name


def test_new_replaces_nothing(cli):
    Path("kernel.cu").write_text("mine")
    assert "kernel.cu is there already" in cli("new", ".", status=2).err
    assert "is a file" in cli("new", "kernel.cu", status=2).err
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("kernel.cu", "mine")]


def test_an_existing_file_compiles_under_nvrtc_and_its_knobs_take_effect(own):
    kernel = load_kernel(str(own))
    assert [knob.name for knob in kernel.space.knobs if knob.launch_only] == ["block_size_x", "block_size_y"]
    assert len({program_for(kernel, variant, "sm_90") for variant in kernel.space}) == 2
    one, four = (
        tuner.export(own, f"tile_size={n}", format="cubin", arch="sm_90", output=f"{n}/", unchecked=True)
        for n in (1, 4)
    )
    assert one.read_bytes() != four.read_bytes()
    arguments = {a["name"]: a for a in json.loads(one.with_suffix(".json").read_text())["arguments"]}
    assert (arguments["image"]["kind"], arguments["weights"]["symbol"]) == ("inout", "weights")


HEADERS = ["cuda_fp16.h", "cooperative_groups.h", "cuda/std/type_traits", "cfloat", "portable.cuh"]


@pytest.mark.slow
@pytest.mark.parametrize("headers", [*([one] for one in HEADERS), HEADERS], ids="+".join)
def test_toolkit_and_standard_headers_are_found(own, headers):
    """NVRTC gets each alone, and nvcc all together."""
    edit(own / "blur.cu", "#include <math.h>", "\n".join(f"#include <{header}>" for header in headers))
    assert tuner.check(own, header=headers == HEADERS)[0].reason == ""


@pytest.mark.slow
def test_it_tunes_with_in_place_and_constant_arguments(own, emulated):
    tuned = tuner.tune(own).tuned[0]
    assert tuned.outcomes == {"ok": 8}  # Each is compared again after its timed launches.
    assert query("SELECT round(work * 1e9) FROM setups") == [(4 * 27 * (2 * 70 + 74),)]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [("weights[tap]", "weights[0]", "'image' is wrong"), ("x >= width ||", "x >= width - 1 ||", "'image' is wrong")],
)
def test_a_mistake_in_it_is_caught(own, emulated, old, new, reason):
    edit(own / "blur.cu", old, new)
    assert reason in tuner.bench(own, "default")[0].reason


def test_constant_memory_is_not_overrun(own, emulated):
    edit(own / "blur.cu", "weights[TAPS];", "weights[TAPS - 1];")
    with pytest.raises(tuner.BadInput, match="weights has 16 bytes in the source"):
        tuner.bench(own, "default")


def test_its_header_and_its_python_function_give_the_reference(own, emulated):
    kernel = load_kernel(str(own))
    workload, problem = kernel.workload(), kernel.problem()
    path, function = tuner.export(own), tuner.load(own)
    path.write_text(
        path.read_text() + 'extern "C" int run(float** p) { return tuned::blur(p[0], p[1], p[2], 0.5f, 70, 9, 3); }'
    )
    header = Exported.emulated(kernel, path.absolute())
    for seed in (1, 2):
        case = workload.case(problem, np.random.default_rng(seed))
        given = case.inputs
        by_header, by_python = given["image"].copy(), given["image"].copy()
        arrays = (by_header, given["source"], given["weights"])
        assert header.library.run((ctypes.c_void_p * 3)(*(array.ctypes.data for array in arrays))) == 0
        assert function(by_python, given["source"], given["weights"], 0.5, 70, 9, 3) is by_python
        assert [case.first_wrong({"image": a}) for a in (by_header, by_python)] == [None, None]
        assert case.first_wrong(given) == "image"


def test_a_kernel_of_fixed_size_needs_no_problem(toy, emulated, cli):
    text = (toy / "template.toml").read_text().replace("[problem.size]\ndefault = 4096", "")
    text = text.replace('entry = "toy"', 'entry = "toy"\nconstants = { N = 500 }').replace(
        'count = "size"', 'count = "N"'
    )
    (toy / "template.toml").write_text(text.replace('"dimension"', '"scalar"').replace("(size,", "(N,"))
    edit(toy / "workload.py", "job.size", "job.N")
    edit(toy / "workload.py", '{"in":', '{"size": job.N, "in":')
    (best,) = tuner.tune(toy, settings=["flaw=none", "speed=3", "shared_kib=0"]).best
    assert best.problem == "fixed size"
    results = tuner.export(toy, format="results")
    assert cli("import", results, "--workspace", "other", "--json").json["trials"] > 0


@pytest.mark.slow
def test_the_histogram_is_right_with_every_pair_of_knob_values(checker, thin_guards):
    kernel = load_kernel("histogram")
    check_edge_cases(checker, kernel, list(load(checker, kernel, covering(kernel.space, pairs=True))), {}, share=2)
    assert [row.ok for row in tuner.check("histogram", "default", "one-copy", "replicas=32,unroll=4")] == [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "status"), [("% 7 == 0", 0), ("< 0", 2)])
def test_a_billion_combinations_under_one_rule_are_sampled_or_refused_within_4_gib(toy, emulated, rule, status):
    names = [f"k{index}" for index in range(9)]
    knobs = "".join(f"[knobs.{name}]\nvalues = {list(range(10))}\nlaunch_only = true\n" for name in names)
    number = " + ".join(f"{name} * {10**index}" for index, name in enumerate(names))
    edit(toy / "template.toml", "[presets.slow]", f'{knobs}[[rules]]\nrequire = "({number}) {rule}"\n[presets.slow]')
    edit(toy / "template.toml", "(size, threads)", f"(size, threads) + 0 * ({number})")
    arguments = ["tune", toy, "--set", "flaw=none", "--set", "speed=4", "--budget", 30, "--no-history", "--no-energy"]
    process = start_tuner(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32)))
    _, err = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in err) == (status, False), err
    assert "rules.require:" in err if status else len(stored("stage = 'sweep'")) == 30
