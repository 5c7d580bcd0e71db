"""Every format but the plain header."""

import hashlib
import json
import pickle
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from conftest import edit, query
from emulator.compiler import build
from support.exported import run_example
from support.made_up import add_run
from support.manifest import run_known_answer

import tuner
from tuner.doors.template.catalog import load_kernel

BEST, SLOW = "flaw=none,speed=3,threads=64,shared_kib=0", "flaw=none,speed=4,threads=64,shared_kib=0"
BROKEN = [("flaw=one_bit,speed=1,threads=64,shared_kib=0", "wrong in 1 bytes")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "problem", "options"),
    [
        ("aes128-xts", "size=8KiB", {"split": True, "namespace": "acme::crypto"}),
        ("transpose", "rows=40,columns=50", {}),
    ],
)
def test_the_example_checks_its_known_answer(name, problem, options):
    folder = tuner.export(name, "default", example=True, problem=problem, **options, unchecked=True)
    done = run_example(folder)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "known answer: right")
    assert f" at {problem}" in done.stdout
    right = (folder / "data/right.out").read_bytes()
    (folder / "data/right.out").write_bytes(right[:-1] + bytes([right[-1] ^ 1]))
    assert run_example(folder).stdout == "known answer: WRONG\n"


def test_an_example_replaces_only_its_own_kind(cli, toy):
    (
        cli("export", toy, "--example", "-o", "ours", "--unchecked"),
        cli("export", toy, "--example", "-o", "ours", "--unchecked"),
    )
    Path("CMakeLists.txt").write_text("project(mine)")
    assert "no example of ours" in cli("export", toy, "--example", "-o", ".", "--unchecked", status=2).err
    assert Path("CMakeLists.txt").read_text() == "project(mine)"


def test_two_namespaces_hold_two_variants_of_one_kernel(toy):
    a, b = (
        tuner.export(toy, f"speed={n}", namespace=name, output=f"{name}.cuh", unchecked=True)
        for n, name in ((1, "a"), (2, "b"))
    )
    assert "--namespace b" in b.read_text()
    assert build(
        {"both.cpp": f'#include "{a.resolve()}"\n#include "{b.resolve()}"\nint n = a::toy(0, 0, 0) + b::toy(0, 0, 0);'}
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--namespace a;b", "no C++ namespace"),
        ("--namespace a::class", "reserves the word class"),
        ('--split -o a"b.h', "cannot stand in an #include"),
        ("--format cubin --split", "--format header only"),
        ("--format cubin --arch sm_80,sm_90 -o one.cubin", "Give -o a folder"),
        ("classic --format t4", "takes no variant"),
        ("--format t4 --arch sm_80,sm_90", "one GPU"),
    ],
)
def test_bad_input(cli, arguments, message):
    assert message in cli("export", "aes128-ctr", *arguments.split(), status=2).err
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_a_cubin_for_each_architecture(cli):
    made = cli("export", "aes128-ctr", "--format", "cubin", "--arch", "sm_90,sm_75", "--json").json["files"]
    hopper, turing = (json.loads(Path(name).read_text()) for name in made[1::2])
    image = Path(made[2]).read_bytes()
    assert (image[:4], hashlib.sha256(image).hexdigest(), turing["arch"]) == (b"\x7fELF", turing["sha256"], "sm_75")
    assert turing["entry"].encode() in image
    assert (hopper["run_on_arch"], turing["run_on_arch"], "Never run on sm_75" in turing["provenance"]) == (
        True,
        False,
        True,
    )
    assert turing["shared_bytes"] <= 65536


@pytest.mark.parametrize("name", [pytest.param("aes128-search", marks=pytest.mark.slow), "sha3-256-mixed"])
def test_the_manifest_is_enough_to_launch_it(emulated, checker, monkeypatch, name):
    monkeypatch.setenv("EMULATOR_L2", "1")  # Or a search's two words fit, and each timing is a graph of 50 calls.
    assert run_known_answer(checker.device, tuner.export(name, "default", format="cubin"))


def test_wisdom_has_each_gpus_winner(toy):
    kernel = load_kernel(str(toy))
    add_run(kernel, {BEST: 100, SLOW: 200}, gpu="A")
    add_run(kernel, {BEST: 300, SLOW: 250}, gpu="B", arch="sm_80", size=64)
    path = tuner.export(toy, format="wisdom")
    header, *records = map(json.loads, path.read_text().splitlines())
    names = ["flaw", "speed", "threads", "shared_kib"]
    assert (path.name, header) == (
        "toy.wisdom",
        {"version": "1.0", "objective": "time", "tunable_parameters": names, "key": "toy"},
    )
    assert [(r["environment"]["device_name"], r["config"], r["problem_size"], r["time"]) for r in records] == [
        ("B", ["none", 4, 64, 0], [64], 0.25),
        ("A", ["none", 3, 64, 0], [4096], 0.1),
    ]
    (record,) = tuner.export(toy, "slow", format="wisdom", arch="sm_90").read_text().splitlines()[1:]
    assert json.loads(record)["time"] == 0.2


def test_t4_is_valid_against_kernel_tuners_schema(toy):
    schema = json.loads((files("kernel_tuner") / "schema/T4/1.0.0/results-schema.json").read_text())
    add_run(load_kernel(str(toy)), {BEST: 100, SLOW: 200}, failures=BROKEN)
    own, recorded = (json.loads(tuner.export(name, format="t4").read_text()) for name in (toy, "aes128-ctr"))
    jsonschema.validate(own, schema), jsonschema.validate(recorded, schema)
    assert [(r["configuration"]["speed"], r["invalidity"], r["measurements"][0]["value"]) for r in own["results"]] == [
        (3, "correct", 0.1), (4, "correct", 0.2), (1, "correctness", "wrong in 1 bytes"),
    ]  # fmt: skip
    assert len({tuple(result["configuration"]) for result in recorded["results"]}) == 1


def test_results_merge_without_loss_or_duplicates(cli, toy):
    tuner.export("aes128-ctr", format="results", output="shipped.jsonl")
    lines = Path("shipped.jsonl").read_text().splitlines()
    Path("early.jsonl").write_text("\ufeff" + "\r\n".join(lines[:50]))
    early, whole, again = (
        cli("import", name, "--json").json for name in ("early.jsonl", "shipped.jsonl", "shipped.jsonl")
    )
    assert (whole["kernel"], early["new"] + whole["new"], again["new"]) == ("aes128-ctr", whole["trials"], 0)
    assert tuner.export("aes128-ctr", format="results").read_text().splitlines() == lines
    assert tuner.best().source == "workspace"


def test_older_results_do_not_overrule_newer_ones(toy):
    kernel = load_kernel(str(toy))
    add_run(kernel, {BEST: 100, SLOW: 200})
    older = tuner.export(toy, format="results", output="old.jsonl")
    edit(older, '"started":"20', '"started":"19')
    Path("results/results.db").unlink()
    add_run(kernel, {SLOW: 200}, failures=[(BEST, "found wrong since")])
    tuner.import_files(older)
    assert (tuner.best(toy).variant, query("SELECT count(*) FROM trials")) == (SLOW, [(4,)])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('{"format": 1}', '{"format": 2}', "this release reads format 1"),
        ('"sm_90"', '"hopper"', "line 2: its arch"),
        ('"size=4096"', '"size"', "its problem is malformed"),
        ('"work":1.0', '"work":NaN', "its work"),
        ('"status":"ok"', '"status":"fine"', "line 4: status"),
        ("[99999,100000,100001]", "[]", "needs times"),
        ('"registers":32', '"registers":1e40', "registers"),
        ('"run":1}', '"run":7}', "belongs to no setup and run"),
        ('bytes","run":1}}', "by", "line 6 is no JSON"),
    ],
)
def test_damaged_results_are_refused_whole(cli, toy, old, new, message):
    add_run(load_kernel(str(toy)), {BEST: 100, SLOW: 200}, failures=BROKEN)
    edit(tuner.export(toy, format="results", output="r.jsonl"), old, new)
    assert message in cli("import", "r.jsonl", "--workspace", "other", status=2).err
    assert not Path("other").exists()


def test_what_export_returns_is_its_first_path_and_tells_of_the_rest():
    made = tuner.export("transpose", arch="sm_90", split=True)
    for one in (made, pickle.loads(pickle.dumps(made))):
        assert (one, one.path, one.verified) == (one.files[0], one.files[0], None)
        assert sorted(path.name for path in one.files) == ["transpose.cu", "transpose.h"]
        assert one.read_text() == one.with_suffix(one.suffix).read_text() != ""
