"""A template's own data and a caller's values stay out of all that is stored or exported."""

import json
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from conftest import copy_of, edit, query
from support.exported import run_example

import tuner
from tuner.export import toolchain
from tuner.store.redaction import without_values

QUICKLY = {"energy": False, "profile": False}
SCAN = np.random.default_rng(1).bytes(1024)
BIAS = int.from_bytes(SCAN[:4], "little")
HELPER = """
from pathlib import Path
SCAN = Path(__file__).with_name("scan.bin").read_bytes()
"""
READERS = {
    "a computed name": 'next(__import__("pathlib").Path(__file__).parent.glob("s*n")).read_bytes()',
    "another program": '__import__("subprocess").check_output(["cat", "blur/scan.bin"])',
    "a module that has it already": "scan_helper.SCAN",
}


@pytest.fixture
def scanned(emulated, monkeypatch, request):
    """A tuned template whose inputs, a scalar among them, come from a private file."""
    folder = copy_of("blur")
    (folder / "scan.bin").write_bytes(SCAN)
    (folder / "scan.bin").chmod(0o600)
    reader = READERS[getattr(request, "param", "a computed name")]
    workload = folder / "workload.py"
    edit(workload, '    return {"x"', f'    scan = np.frombuffer({reader}, np.uint32)\n    return {{"x"')
    edit(
        workload,
        'rng.integers(2**32, size=job.size, dtype=np.uint32), "bias": 3',
        'np.resize(scan, job.size), "bias": int(scan[0])',
    )
    if "helper" in reader:
        (folder / "scan_helper.py").write_text(HELPER)
        search = f"import sys\nsys.path.insert(0, {str(folder)!r})\nimport scan_helper\n"
        edit(workload, "import numpy", f"{search}import numpy")
        monkeypatch.setattr(sys, "path", list(sys.path))
    tuner.tune(folder, **QUICKLY)
    yield folder
    sys.modules.pop("scan_helper", None)


def leaks(*folders):
    pieces = [SCAN[start : start + 16] for start in range(0, len(SCAN), 16)]
    pieces += [piece.hex().encode() for piece in (*pieces, SCAN[:4])] + [str(BIAS).encode()]
    files = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path.name for path in files if any(piece in path.read_bytes() for piece in pieces))


@pytest.mark.parametrize("scanned", READERS, indirect=True)
def test_an_export_leaves_out_the_templates_data(scanned):
    cubin = tuner.export(scanned, format="cubin", output="shipped/")
    tuner.export(scanned, example=True, output="shipped/")
    assert leaks("shipped", "results", "reports", "kernels") == []
    manifest = json.loads(cubin.with_suffix(".json").read_text())
    assert (manifest["known_answer"], [one["bytes"] for one in manifest["parameters"]]) == (None, [8, 8, 4, 8])


def test_the_example_runs_without_the_data_and_is_verified_with_it(scanned, monkeypatch):
    monkeypatch.setattr(toolchain, "build_and_run", lambda project: (run_example(project).stdout, {}))
    made = tuner.export(scanned, verify=True, output="shipped")
    assert "known answer: right" in made.notes
    assert leaks("shipped") == []
    done = run_example(made.path)
    assert (done.returncode, "known answer: none" in done.stdout, "\nspeed: " in done.stdout) == (0, True, True)


def test_data_that_is_asked_for_stays_private_and_goes_with_the_next_export(scanned):
    def export(**options):
        tuner.export(scanned, format="cubin", output="shipped/", **options)
        tuner.export(scanned, example=True, output="shipped/", **options)
        return leaks("shipped")

    assert export(with_data=True) == ["blur.sm_90.json", "known.x", "main.cu", "timed.x"]
    assert {path.stat().st_mode & 0o777 for path in Path("shipped").rglob("*.*")} == {0o600}
    assert (export(), list(Path("shipped/data").iterdir())) == ([], [])


def test_values_that_an_earlier_release_stored_reach_no_report_or_results_file(emulated):
    folder = copy_of("unordered")
    tuner.tune(folder, **QUICKLY)
    reason = "The worst is y[0] = 73519.25, where the reference has 1.0. No tolerance would pass"
    with closing(sqlite3.connect("results/results.db")) as database, database:
        database.execute("UPDATE trials SET reason = ? WHERE status = 'wrong'", [reason])
    files = [tuner.report(folder, format=format) for format in ("md", "csv")]
    files += [tuner.export(folder, format=format) for format in ("results", "t4")]
    assert [("The worst is" in path.read_text(), "73519.25" in path.read_text()) for path in files] == [
        (True, False)
    ] * 4


@pytest.mark.filterwarnings("ignore")
def test_the_database_holds_no_value_of_the_callers_arrays(emulated):
    source = """
    __global__ void magnitude(float* out, const float* x, int n) {
      const int i = blockIdx.x * 64 + threadIdx.x;
      if (i < n) out[i] = FLAWED ? 0.0f : fabsf(x[i]);
    }
    """
    launch = {"parameters": ["out", "x", "n"], "block": "64", "grid": "ceil_div(n, 64)"}

    @tuner.autotune(source, knobs={"FLAWED": [1, 0]}, shapes={"x": "n"}, quiet=True, **launch)
    def magnitude(x):
        return abs(x)

    salaries = np.full(200, 73519.25, np.float32)
    assert np.array_equal(magnitude(salaries), salaries)
    ((reason,),) = query("SELECT reason FROM trials WHERE status = 'wrong'")
    assert re.search(r"The worst is out\[\d+\]\.$", reason)
    stored = b"".join(path.read_bytes() for path in Path("results").glob("results.db*"))
    assert not [form for form in (b"73519.2", b"7.3519", b"7.4e+04", salaries[:2].tobytes()) if form in stored]


def test_the_terminal_shows_what_verify_raises_and_the_database_does_not(emulated):
    folder = copy_of("unordered")
    check = '    assert set(outputs["kept"]) >= set(expected["kept"][: expected["count"][0]]), "73519"\n'
    edit(folder / "workload.py", "    return np.array_equal", f"{check}    return np.array_equal")
    (row,) = tuner.bench(folder, "flaw=repeats_one")
    assert row.reason.endswith("failed: AssertionError: 73519")
    assert query("SELECT reason FROM trials")[0][0].endswith("same_set() failed: AssertionError.")


@pytest.mark.parametrize(
    ("kept", "values"),
    [
        (
            "'y' is wrong in 2 numbers at n=8. The worst is y[1, 2, 3].x[0]",
            " = 1.5, where the reference has nan. No tolerance would pass",
        ),
        ("'y' is wrong at n=8. verify raises AssertionError", ": x: array([1.5])"),
        ("a b/baselines.py:7: the baseline 'sort' failed: KeyError", ": 1.5\nand 2.5"),
    ],
)
def test_a_reason_keeps_its_place_and_loses_its_values(kept, values):
    assert without_values(kept + values) == without_values(f"{kept}.") == f"{kept}."


def test_a_compilers_error_stays_whole():
    error = "k.cu(3): error: static assertion failed: Tiles: 32 = 64"
    assert without_values(error) == error
