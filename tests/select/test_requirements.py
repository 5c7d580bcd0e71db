"""Variants that need a newer architecture or compiler: passed over where they must be, and guarded in headers."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, copy_of, edit, query
from support.exported import Exported, nvcc, run_example

import tuner
from tuner.compile.nvcc import find_nvcc
from tuner.doors.template.catalog import load_kernel

pytestmark = pytest.mark.usefixtures("emulated")
QUICK = ["--no-energy", "--no-profile"]
MODERN, TABLE, PLAIN = (f"method={method},order=up,shared_kib=100" for method in ("modern", "table", "plain"))
OLD_NVCC = ["-D__CUDACC_VER_MAJOR__=13", "-D__CUDACC_VER_MINOR__=0"]
LACKS = [("EMULATOR_ARCH", "sm_75", "sm_80 or later, not sm_75"), ("EMULATOR_NVRTC", "13.0", "13.3 or later, not 13.0")]


@pytest.fixture
def needy():
    return copy_of("needy")


@pytest.fixture(scope="module")
def _results(tmp_path_factory):
    """Of a GPU and a compiler that meet the requirement, at two sizes."""
    folder = tmp_path_factory.mktemp("tuned")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUNER_BACKEND", "emulator:BACKEND")
        patch.setenv("TUNER_WARM_UP", "0.001")
        tuner.tune(TESTS / "kernels/needy", workspace=folder, size="1024,4096", energy=False, profile=False)
    return folder / "results"


@pytest.fixture
def tuned(needy, _results):
    shutil.copytree(_results, "results")
    return needy


def launched(checker, function, size=4096):
    """The KiB of shared memory and the method of the variant that gives the right answer."""
    kernel = load_kernel("needy")
    function.check(checker, kernel.workload().case(kernel.problem({"size": size}), np.random.default_rng(0)))
    kib, rest = divmod(function.number("last_shared_bytes").value, 1024)
    return kib, {4: "modern", 8: "table", 12: "plain"}[rest]


def built(header, *flags):
    return Exported.emulated(load_kernel("needy"), header.resolve(), *flags)


@pytest.mark.slow
@pytest.mark.parametrize(("variable", "value", "reason"), LACKS)
@pytest.mark.parametrize("more", [["--size", "1024,4096"], ["--strategy", "random_sample", "--budget", "8"]])
def test_a_search_spends_nothing_on_what_it_passes_over(cli, needy, monkeypatch, variable, value, reason, more):
    monkeypatch.setenv(variable, value)
    done = cli("tune", needy, *QUICK, *more)
    assert (done.out + done.err).count(f"{reason}: its instruction is new") == 1
    tried = {variant for (variant,) in query("SELECT variant FROM trials")}
    assert {variant.split(",")[0] for variant in tried} == {"method=table", "method=plain"}
    assert query("SELECT DISTINCT whole_space FROM runs WHERE kind = 'tune'") == [(1,)]


@pytest.mark.slow
def test_nothing_stored_bars_it_where_it_is_met(cli, needy, monkeypatch):
    monkeypatch.setenv("EMULATOR_NVRTC", "13.0")
    assert tuner.tune(needy, energy=False).best[0].variant == TABLE
    monkeypatch.setenv("EMULATOR_NVRTC", "13.3")
    assert tuner.tune(needy, energy=False, profile=False).best[0].variant == tuner.best(needy).variant == MODERN


@pytest.mark.parametrize(("variable", "value", "reason"), LACKS)
def test_naming_it_is_an_error(cli, needy, monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    for command, *rest in (["bench"], ["profile"], ["export", "--format", "cubin"], ["tune", "--set"]):
        assert reason in cli(command, needy, *rest, "method=modern", status=2).err
    with pytest.raises(tuner.BadInput, match=f"{reason}: its instruction is new. Try method="):
        tuner.load(needy, "default")
    assert [row.variant for row in tuner.bench(needy)] == ["method=table,order=up,shared_kib=0"]


def test_check_skips_it(cli, needy):
    done = cli("check", needy, "--arch", "sm_75", "--no-header", "--json")
    assert [(row["name"], row["skipped"]) for row in done.json] == [("best", False), ("newest", True)]
    assert "newest is skipped. It needs sm_80 or later" in done.err


@pytest.mark.slow
def test_check_does_not_pass_a_header_whose_variant_nvcc_leaves_out(cli, needy, monkeypatch):
    edit(needy / "template.toml", '"13.3"', '"99.1"')
    monkeypatch.setenv("EMULATOR_NVRTC", "99.1")
    rows = tuner.check(needy, "newest", "method=table")
    assert [(row.ok, row.header) for row in rows] == [(True, None), (True, True)]
    printed = cli("check", needy, "method=table", "newest").out
    assert "The header of newest is not compiled, since it needs nvcc 99.1 or later" in printed
    assert "nvcc compiles" not in printed


@pytest.mark.slow
def test_stored_winners_give_way_to_what_is_allowed(cli, tuned, monkeypatch):
    assert tuner.best(tuned).variant == MODERN
    assert tuner.best(tuned, arch="sm_75").variant == "method=table,order=up,shared_kib=0"
    monkeypatch.setenv("EMULATOR_NVRTC", "13.2")
    best, both = tuner.best(tuned), {TABLE, TABLE.replace("up", "down")}
    assert (best.variant, best.risk, {row.variant for row in best.selection}) == (TABLE, "", both)
    assert f"Passed over: {MODERN} needs NVRTC 13.3" in cli("best", tuned).out
    assert tuner.best(tuned, require="discreet").variant == PLAIN
    with pytest.warns(UserWarning, match=f"not the best variant known: {MODERN} needs NVRTC 13.3"):
        assert set(tuner.load(tuned).variants) == both
    manifest = json.loads(tuner.export(tuned, format="cubin").with_suffix(".json").read_text())
    assert "modern" not in json.dumps(manifest)
    assert tuner.tune(tuned, replay=True).best[0].variant == TABLE
    assert MODERN in tuner.export(tuned).read_text()  # The nvcc that builds it may be newer.


@pytest.mark.slow
def test_the_report_says_why_another_gpu_lacks_the_winner(tuned, monkeypatch):
    monkeypatch.setenv("EMULATOR_ARCH", "sm_75")
    tuner.tune(tuned, energy=False, profile=False)
    assert "requirement not met" in Path("reports/needy.html").read_text()


@pytest.mark.slow
def test_fallbacks_and_each_family_get_their_finals(needy, monkeypatch):
    monkeypatch.setattr("tuner.search.finals.LEADERS", 1)
    edit(needy / "template.toml", '"plain"], family = true', '"plain"]')
    tuner.tune(needy, energy=False, profile=False)
    finalists = {variant for (variant,) in query("SELECT variant FROM trials WHERE place")}
    small = {variant.replace("100", "0") for variant in (MODERN, TABLE)}
    assert finalists == {MODERN, MODERN.replace("up", "down"), TABLE, PLAIN, *small}


def test_a_small_budget_still_times_a_fallback(needy):
    tuner.tune(needy, budget=3, energy=False, profile=False)
    assert "Never measured" not in Path("kernels/needy.cuh").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("size", [4096, None], ids=["one problem", "a selection"])
def test_a_header_runs_the_best_that_its_build_and_gpu_allow(tuned, checker, size):
    header = tuner.export(tuned, size=size)
    function = built(header, "-D__CUDA_ARCH_LIST__=750,900")
    assert launched(checker, function) == launched(checker, function, 1024) == (100, "modern")
    function.number("emulated_ptx_version").value = 75
    function.use_gpu(9, 0, 2, 227 << 10)
    assert launched(checker, function) == (100, "table")
    function.use_gpu(7, 5, 2, 64 << 10)
    assert launched(checker, function) == (0, "table")
    function.number("emulated_ptx_version").value = 90
    function.use_gpu(9, 0, 2, 227 << 10)
    for flags in (OLD_NVCC, ["-D__CUDA_ARCH_LIST__=700,750"]):
        assert launched(checker, built(header, *flags)) == (100, "table")


def test_a_header_says_which_and_keeps_to_the_tags(tuned, checker):
    exported = tuner.export(tuned, size=4096, require="discreet")
    text, needs = exported.path.read_text(), "needs sm_80 or later and nvcc 13.3 or later"
    assert f"//   It {needs}: its instruction is new.\n//   Otherwise variant 1 runs in its place." in text
    assert f"The header's variant 0 {needs}. Otherwise variant 1 runs in its place." in exported.notes
    assert "discreet: no" not in text
    assert launched(checker, built(exported.path, *OLD_NVCC)) == (100, "plain")


def test_with_no_results_the_fallback_is_next_to_the_defaults(needy, checker):
    header = tuner.export(needy)
    assert [launched(checker, built(header, *flags)) for flags in ([], OLD_NVCC)] == [(0, "modern"), (0, "table")]


def test_where_every_variant_has_the_requirement(cli, needy):
    edit(needy / "template.toml", "when = \"method == 'modern'\"\n", "")
    edit(needy / "template.toml", "is new", "is new\\\\\\n#error text")
    assert "every variant needs sm_80 or later" in cli("best", needy, "--arch", "sm_75", status=2).err
    assert built(tuner.export(needy), *OLD_NVCC)(None, None, 0) == 801


@pytest.mark.slow
def test_the_example_checks_the_fallback_too(tuned):
    folder = tuner.export(tuned, size=4096, example=True)
    assert run_example(folder).stdout.startswith("known answer: right")
    edit(folder / "needy.cuh", "in[i] + one()", "in[i] + one() + (method == table)")
    assert run_example(folder).stdout == "known answer: WRONG, with variant 1\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["-arch=sm_75"], 1),
        (["-arch=sm_75", "-DTUNER_QUIET"], 0),
        (["-gencode=arch=compute_75,code=sm_75", "-gencode=arch=compute_90,code=sm_90"], 0),
    ],
)
def test_nvcc_tells_of_a_lost_variant_with_no_warning(needy, flags, told):
    """With scratch and shared memory that varies, for which the header has more to leave out."""
    edit(needy / "template.toml", "shared_kib * 1024", "size % 2 + shared_kib * 1024")
    edit(needy / "template.toml", '"in", "out", "size"]', '"in", "out", "size", "spare"]')
    edit(needy / "template.toml", "arguments = [", 'arguments = [{ name = "spare", kind = "scratch", type = "int" },')
    edit(needy / "template.toml", '"13.3"', '"13"')
    edit(needy / "needy.cu", "long size)", "long size, int*)")
    edit(needy / "needy.cu", "< 1303", "< 1300")
    source = tuner.export(needy, split=True, unchecked=True).with_suffix(".cu")
    nvcc(*flags, "-c", source)
    done = subprocess.run([find_nvcc(), *flags, "-c", source], capture_output=True, text=True, check=True)
    assert done.stderr.count("note: ") == told
    assert ("leaves out variant 0" in done.stderr) == bool(told)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"sm_80"', '"Ampere"', "requirements.arch: 'Ampere' is no architecture"),
        ('"sm_80"', '"sm_90a"', "with no suffix"),
        ('"13.3"', '"13.3.1"', "requirements.compiler: '13.3.1' is no version"),
        ('"13.3"', "13.3", "requirements.compiler: Input should be a valid string"),
        ('arch = "sm_80"\ncompiler = "13.3"', "", "needs an `arch`, a `compiler`, or both"),
        ("when = \"method == 'modern'\"", 'when = "size > 1"', "requirements.when: Unknown name 'size'"),
        ("when = \"method == 'modern'\"", 'when = "method > 1"', "requirements.when: Cannot evaluate"),
    ],
)
def test_mistakes(cli, needy, old, new, message):
    edit(needy / "template.toml", old, new)
    assert message in cli("check", needy, status=2).err


def test_a_requirement_changes_no_fingerprint(needy):
    before = load_kernel("needy").fingerprint
    edit(needy / "template.toml", '"sm_80"', '"sm_90"')
    assert load_kernel("needy").fingerprint == before
