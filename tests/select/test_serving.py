"""What `best`, `export`, `load` and `run` give has passed the finalists' checks, as the template is now."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import edit, query
from support.flaws import flaw_of, interrupt, shipped, tune

import tuner

pytestmark = pytest.mark.usefixtures("emulated")
RANDOM = "rng.random(job.size, np.float32)"


@pytest.fixture
def unplug(monkeypatch):
    return lambda: monkeypatch.setenv("TUNER_BACKEND", "emulator:NO_DRIVER")


@pytest.fixture
def mended(sly):
    """Its `wrong_past_tuned` is right, and so wins."""
    edit(sly / "sly.cu", "flaw == wrong_past_tuned && size > 4096", "flaw == wrong_past_tuned && i >= FROM")
    edit(sly / "sly.cu", "enum Flaw", '#include "from.h"\nenum Flaw')
    (sly / "from.h").write_text("#define FROM ~0ull\n")
    return sly


def checks():
    """The variants that were checked outside a tuning run, with the problem and the verdict."""
    rows = query(
        "SELECT variant, problem, trials.status FROM trials JOIN runs ON runs.id = run "
        "JOIN setups ON setups.id = runs.setup WHERE kind = 'bench' ORDER BY trials.id"
    )
    return [(flaw_of(variant), problem, status) for variant, problem, status in rows]


@pytest.mark.parametrize(("file", "old", "new"), [("from.h", "~0ull", "3000"), ("sly.cu", "i >= FROM", "i >= 3000")])
def test_a_winner_that_an_edit_made_wrong_gives_way(mended, file, old, new):
    tune(mended, "none,wrong_past_tuned")
    assert (flaw_of(tuner.load(mended).variant), checks()) == ("wrong_past_tuned", [])
    edit(mended / file, old, new)
    x = np.arange(4096, dtype=np.float32)
    assert np.array_equal(tuner.load(mended)(x), 2 * x)
    assert shipped(mended) == {"none"}
    assert checks() == [("wrong_past_tuned", "size=4096", "wrong"), ("none", "size=4096", "ok")]


@pytest.mark.parametrize(("tuned", "named"), [(8192, 512), (512, 8192)])
def test_the_check_is_at_the_tuned_problem_and_at_a_named_one(mended, tuned, named):
    tune(mended, "none,wrong_past_tuned", size=tuned)
    edit(mended / "from.h", "~0ull", "6000")
    assert flaw_of(tuner.best(mended, size=named).variant) == "none"
    assert checks() == [
        ("wrong_past_tuned", "size=8192", "wrong"),
        ("none", "size=8192", "ok"),
        ("none", "size=512", "ok"),
    ]


def test_an_untuned_template_does_not_export_a_wrong_default(sly, cli):
    edit(sly / "sly.cu", "2 * in[i]", "3 * in[i]")
    assert "is known to be right" in cli("export", sly, status=2).err
    assert not Path("kernels").exists()


def test_a_named_variant_is_checked_once(sly, cli):
    assert "is wrong: it failed" in cli("export", sly, "flaw=drops_late_tail", status=2).err
    for _ in range(2):
        assert "may be wrong" not in tuner.export(sly, "unroll=2").read_text()
    assert checks() == [("drops_late_tail", "size=4096", "wrong"), ("none", "size=4096", "ok")]


@pytest.mark.slow
def test_checking_stops_after_a_few_leaders_have_failed(sly):
    tune(sly, "none", "unroll=1,2,3,4,5,6")
    edit(sly / "sly.cu", "2 * in[i]", "3 * in[i]")
    with pytest.raises(tuner.BadInput, match="the 4 variants ahead of it have just failed"):
        tuner.load(sly)


def test_a_variant_that_does_not_compile_any_more_is_refused(sly):
    tune(sly, "none")
    edit(sly / "sly.cu", "2 * in[i]", "2 * nothing")
    with pytest.raises(tuner.BadInput, match="ended as compile error"):
        tuner.export(sly)


@pytest.mark.parametrize("history", ["untuned", "interrupted", "edited"])
def test_with_no_gpu_an_unchecked_variant_must_be_asked_for(sly, cli, unplug, history):
    if history == "interrupted":
        interrupt(sly, "none")
    if history == "edited":
        tune(sly, "none")
        shutil.rmtree("kernels")
        edit(sly / "sly.cu", "2 * in[i]", "in[i] + in[i]")
    unplug()
    for command in (["best"], ["export"], ["export", "best"], ["export", "--format", "cubin", "--arch", "sm_90"]):
        assert "no GPU here to check it on" in cli(command[0], sly, *command[1:], status=2).err
    assert not Path("kernels").exists()
    assert "finalists' checks" in tuner.best(sly, unchecked=True).risk
    for asking in ("--unchecked", "default"):  # To name a variant is to ask for it.
        assert "may be wrong" in cli("export", sly, asking).out
        assert "It may be wrong" in Path("kernels/sly.cuh").read_text()
        shutil.rmtree("kernels")


def test_with_no_gpu_a_variant_that_has_passed_takes_a_stale_winners_place(sly, unplug):
    tune(sly, "none", "unroll=1,2")
    edit(sly / "sly.cu", "2 * in[i]", "in[i] + in[i]")
    tuner.bench(sly, "unroll=1", baselines=False)
    unplug()
    best = tuner.best(sly)
    assert (best.variant.endswith("unroll=1"), best.risk) == (True, "")


def test_a_replay_of_stale_results_writes_no_header(sly, cli, unplug):
    tune(sly, "none")
    shutil.rmtree("kernels")
    edit(sly / "sly.cu", "2 * in[i]", "3 * in[i]")
    unplug()
    assert "No header is written" in cli("tune", sly).out
    assert not Path("kernels").exists()


def test_a_headers_fallback_is_checked_too(toy):
    edit(toy / "toy.cu", "(3 * in[i] + 1)", "(3 * in[i] + 1 + (speed == 1))")
    header = tuner.export(toy, "speed=2,shared_kib=120").read_text()
    assert re.findall(r"(?m)^// Variant .*speed=(.)", header) == ["2", "4"]  # Not the default, which has speed=1.


def test_a_read_only_workspace_still_gets_its_check(sly, monkeypatch):
    monkeypatch.setattr("tuner.select.checked._is_writable", lambda _: False)  # Permissions do not bind root.
    assert flaw_of(tuner.load(sly).variant) == "none"
    with pytest.raises(tuner.BadInput, match="is wrong"):
        tuner.load(sly, "flaw=drops_late_tail")
    assert not Path("results").exists()


HERE = "__import__('pathlib').Path(__file__).parent"
CAT = f"__import__('subprocess').check_output(['cat', {HERE} / './data'])"  # Python does not see it opened.
READERS = {
    "python": f"np.resize(np.fromfile({HERE} / ('dat' + 'a'), np.float32), job.size)",
    "named": f"np.resize(np.frombuffer({CAT}, np.float32), job.size)",
}


@pytest.mark.parametrize("reader", READERS)
def test_another_data_file_makes_results_stale(sly, reader):
    edit(sly / "workload.py", RANDOM, READERS[reader])
    np.ones(3, np.float32).tofile(sly / "data")
    tune(sly, "none")
    moved = shutil.copytree(sly, "elsewhere/sly")
    assert (tuner.best(sly).stale, tuner.best(moved).stale) == (False, False)
    np.full(3, 2, np.float32).tofile(sly / "data")
    assert (tuner.best(sly, unchecked=True).stale, tuner.best(moved).stale) == (True, False)
    tuner.import_files(tuner.export(sly, format="results"), workspace="other")
    assert tuner.best(sly, workspace="other", unchecked=True).stale


def test_an_edit_of_a_borrowed_workload_makes_results_stale(sly):
    Path("lender").mkdir()
    Path("lender/workload.py").write_text("FACTOR = 2\n")
    edit(sly / "workload.py", "np.float32(2)", f"__import__('tuner').workload_of({HERE}.parent / 'lender').FACTOR")
    tune(sly, "none")
    assert not tuner.best(sly).stale
    edit(Path("lender/workload.py"), "2", "3")
    with pytest.raises(tuner.BadInput, match="known to be right"):
        tuner.best(sly)


def test_a_file_that_the_workload_writes_makes_nothing_stale(sly):
    edit(sly / "workload.py", RANDOM, f"(open('calls.log', 'a').write('.'), {RANDOM})[1]")
    tune(sly, "none")
    assert (tuner.best(sly).stale, checks()) == (False, [])


def test_wider_limits_on_sizes_call_for_new_checks(sly):
    edit(sly / "template.toml", "problem.size.default = 4096", "problem.size = { default = 4096, multiple_of = 256 }")
    tune(sly, "none,drops_late_tail")
    assert flaw_of(tuner.best(sly).variant) == "drops_late_tail"
    edit(sly / "template.toml", ", multiple_of = 256", "")
    assert shipped(sly) == {"none"}
