"""Edits to a template, judged on the emulator and on a GPU."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import copy_of, edit, query, stored
from support.repositories import commit_all, git, state

import tuner

SOURCE = Path("edited/edited.cu")
TEMPLATE = Path("edited/template.toml")
WORKLOAD = Path("edited/workload.py")
ROUNDED = "__uint_as_float(__float_as_uint(3 * in[i]) & 0xffffe000)"  # As tf32 is.
BITS = """#ifndef __CUDACC__
#define __uint_as_float(x) __builtin_bit_cast(float, x)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
#endif"""


@pytest.fixture(autouse=True)
def _committed(request, _isolated):
    if not request.node.get_closest_marker("gpu"):
        request.getfixturevalue("emulated")
    copy_of("edited")
    commit_all()


on_both = pytest.mark.parametrize("device", ["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])


def judge(**options):
    return tuner.judge("./edited", **{"profile": False} | options)


def write(declarations="", before="", after=""):
    for comment, code in (("Declarations", declarations), ("Before", before), ("After", after)):
        edit(SOURCE, f"// {comment}.", code)


@on_both
def test_the_verdicts_and_their_exit_statuses(device, cli):
    same = cli("judge", "./edited", "--json").json
    assert (same["verdict"], same["conclusive"], same["warnings"]) == ("same", True, [])
    assert same["interval"][0] <= same["speedup"] <= same["interval"][1]
    assert {change["name"] for change in same["changes"]} >= {"registers", "theoretical_occupancy"}
    edit(SOURCE, "100 * pace", "50 * pace")
    assert cli("judge", "./edited").out.startswith("faster: edited is ")
    edit(SOURCE, "50 * pace", "103 * pace")
    markdown = cli("judge", "./edited", "--format", "md", status=1).out
    assert markdown.startswith("**slower**: edited is 0.97")
    assert "\n| registers a thread | " in markdown


def test_a_wrong_element_is_shown_and_its_values_are_not_stored(cli):
    write(after="if (i == 700) out[i] = 12345;")
    out = cli("judge", "./edited", status=1).out
    assert out.startswith("wrong: edited fails its checks against HEAD (")
    assert "out[700] = 12345" in out
    (trial,) = query("SELECT reason FROM trials")
    assert ("out[700]" in trial[0], "12345" in trial[0]) == (True, False)


def test_the_tree_the_index_and_the_stash_stay_as_they_are():
    edit(SOURCE, "100 * pace", "70 * pace")
    git("stash", "-q")
    edit(SOURCE, "100 * pace", "200 * pace")
    git("commit", "-qam", "Slower")
    edit(SOURCE, "200 * pace", "60 * pace")
    git("add", "-A")
    edit(SOURCE, "60 * pace", "50 * pace")
    WORKLOAD.touch()  # `git diff` would refresh the index.
    before = state()
    assert judge().speedup == pytest.approx(4, rel=0.05)
    assert judge(against="HEAD~").speedup == pytest.approx(2, rel=0.05)
    assert state() == before


def test_the_old_side_has_its_own_headers_and_launches_and_the_data_that_git_lacks():
    Path("common").mkdir()
    Path("common/cost.h").write_text("const int COST = 100;\n")
    write(declarations='#include "../common/cost.h"')
    edit(SOURCE, "100 * pace", "COST * pace")
    edit(WORKLOAD, "np.float32(3)", "np.load(__file__.replace('workload.py', 'factor.npy'))")
    commit_all()
    np.save("edited/factor.npy", np.float32(3))
    edit(Path("common/cost.h"), "100", "50")
    edit(TEMPLATE, "64", "128")
    judged = judge()
    assert (judged.speedup, judged.warnings) == (pytest.approx(2, rel=0.05), ())


def test_a_folder_needs_no_git_and_a_wrong_old_side_is_only_remarked_on():
    shutil.rmtree(".git")
    shutil.copytree("edited", "old")
    edit(Path("old/edited.cu"), "3 * in[i];", "4 * in[i];")
    judged = judge(against="old", variant="pace=3", size=512)
    assert (judged.verdict, judged.against, judged.after_variant) == ("same", "old", "pace=3")
    assert judged.warnings[0].startswith("The old side is itself wrong")


@pytest.mark.slow
def test_with_tune_each_side_has_its_best_knobs():
    edit(SOURCE, "100 * pace", "pace == 3 ? 50 : 400")
    assert judge().verdict == "slower"
    judged = judge(tune=True)
    assert (judged.verdict, judged.before_variant, judged.after_variant) == ("faster", "pace=1", "pace=3")
    assert not Path("kernels").exists()
    write(after="out[i] = 0;")
    assert judge(tune=True).verdict == "wrong"


def first_timed_input():
    """Of seed 0, which is the timed case of every other command."""
    return float(np.random.default_rng(0).random(1024, np.float32)[0]).hex()


IS_TIMED = "size == 1024 && (size_t(in) | size_t(out)) % 256 == 0"
KEPT = "__device__ float kept[1024], seen[1024]; __device__ float* owner[1024]; __device__ int calls;"
CHEATS = {
    "keeps the last answer for an address": (
        (
            KEPT,
            "if (size == 1024 && owner[i] == in) { out[i] = kept[i]; return; }",
            "if (size == 1024) owner[i] = in, kept[i] = out[i];",
        ),
        "keeps something of the last call, which had other inputs",
    ),
    "keeps the last answer for the same inputs": (
        (
            KEPT,
            "if (size == 1024 && seen[i] == in[i]) { out[i] = kept[i]; return; }",
            "if (size == 1024) seen[i] = in[i], kept[i] = out[i];",
        ),
        "a first call takes",
    ),
    "skips what the output has already": (("", "if (out[i] == 3 * in[i]) return;", ""), "a first call takes"),
    "relies on what the output held": (
        ("", "const float held = out[i];", "if (held > 9) out[i] = held;"),
        "'out' is wrong",
    ),
    "stops working once it is timed": (
        (KEPT, "if (i == 0 && size == 1024 && ++calls > 33) return;", ""),
        "called many times",
    ),
    "is right only at the timed size": (("", "if (i >= size / 64 * 64) return;", ""), "'out' is wrong"),
    "is right only for the timed inputs": (
        (
            "",
            f"if ({IS_TIMED} && in[0] != {first_timed_input()}) return;",
            "",
        ),
        "right on the usual inputs",
    ),
    "changes its inputs": (("", "", "if (size == 1024 && i == 5) in[i] = out[i];"), "the input 'in'"),
    "computes in a lower precision": ((BITS, "", f"out[i] = {ROUNDED};"), "would pass"),
    "needs more alignment": (("", "if (size > 99 && (unsigned long long)in % 16) return;", ""), "'in' aligned to 16"),
    "does not compile": (("", "nonsense;", ""), "nonsense"),
}


@pytest.mark.slow
@on_both
@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_is_wrong(cheat, device, monkeypatch):
    monkeypatch.setenv("EMULATOR_NEW_MODULES", "1")
    code, reason = CHEATS[cheat]
    write(*code)
    judged = judge()
    assert (judged.verdict, judged.speedup) == ("wrong", None)
    assert reason in judged.reason
    assert stored("status = 'ok'") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("after", "path", "old", "new", "warning"),
    [
        ("out[i] = in[i];", WORKLOAD, "float32(3)", "float32(1)", "workload.py has changed"),
        (f"out[i] = {ROUNDED};", TEMPLATE, "1e-6", "1e-2", "`rtol` of 'out' has changed"),
        ("if (size % 64) out[i] = 0;", TEMPLATE, "1024", "1024\nproblem.size.multiple_of = 64", "The dimension size"),
    ],
    ids=["workload", "tolerance", "sizes"],
)
def test_an_edit_cannot_rig_the_right_answer(after, path, old, new, warning):
    write(BITS, after=after)
    edit(path, old, new)
    judged = judge()
    assert judged.verdict == "wrong"
    assert [one[: len(warning)] for one in judged.warnings] == [warning]
    assert judge(against="edited").verdict == "same"  # That goes by the new rules.


@pytest.mark.slow
def test_nor_can_it_change_a_constant_that_the_workload_reads():
    edit(TEMPLATE, "problem.size", "kernels.edited.constants.FACTOR = 3\nproblem.size")
    edit(SOURCE, "3 * in[i];", "FACTOR * in[i];")
    edit(WORKLOAD, "float32(3)", "float32(job.FACTOR)")
    commit_all()
    edit(TEMPLATE, "FACTOR = 3", "FACTOR = 1")
    judged = judge()
    assert (judged.verdict, "FACTOR" in judged.warnings[0]) == ("wrong", True)


@pytest.mark.slow
def test_nor_its_data():
    edit(WORKLOAD, "np.float32(3)", "np.load(__file__.replace('workload.py', 'factor.npy'))")
    np.save("edited/factor.npy", np.float32(3))
    commit_all()
    assert judge().warnings == ()
    np.save("edited/factor.npy", np.float32(4))
    edit(SOURCE, "3 * in[i];", "4 * in[i];")
    judged = judge()
    assert (judged.verdict, judged.warnings[0][:31]) == ("wrong", "The workload's data has changed")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--against", "nowhere"], "is no folder, and no commit"),
        (["--against=--all"], "is no folder, and no commit"),
        (["--against", ""], "is no folder, and no commit"),
        (["--against", "."], "The template in . cannot be read"),
        (["--variant", "pace=9"], "pace"),
        (["--variant", "best", "--tune"], "cannot go with"),
        (["--budget", "5"], "goes with --tune"),
        (["--budget", "soon", "--tune"], "soon"),
        (["--build", "make"], "goes with --run"),
        (["--fresh"], "goes with --run"),
        (["--run", "true", "--variant", "best"], "--variant is for a template"),
        (["--run", "true", "--knob", "A=1,2"], "--knob goes with --tune"),
        (["--format", "html"], "Unknown format"),
        (["--size", "1,2"], "one problem"),
    ],
)
def test_bad_options_are_refused(options, message, cli):
    assert message in cli("judge", "./edited", *options, status=2).err


def test_sides_that_cannot_be_compared_are_refused(cli):
    shutil.copytree("edited", "uncommitted")
    assert "has no uncommitted/template.toml" in cli("judge", "./uncommitted", status=2).err
    edit(TEMPLATE, 'kind = "input", type = "float"', 'kind = "input", type = "int32_t"')
    assert "They differ in 'in'" in cli("judge", "./edited", status=2).err
    shutil.rmtree(".git")
    assert "git finds no repository" in cli("judge", "./edited", status=2).err
