"""TensorMap, Pointer, Struct and Variable in the Python doors: their mistakes, and the kernels that are stored."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import passed
from support.exported import Exported, run_example
from support.passed import TILING, matrix, ramp

import tuner
from tuner.api import choose
from tuner.errors import BadInput
from tuner.store.kernel_format import kernel_as_json, kernel_from_json
from tuner.workspace import Workspace

pytestmark = pytest.mark.usefixtures("emulated")

X = matrix(20, 64)
ONE_TILE = {"HEIGHT": [8], "SWIZZLED": [1]}


def stored(name):
    return choose.kernel_with_source(name, Workspace.at("."))


def maps(x=X, **changes):
    return [tuner.TensorMap(x, **TILING | changes), tuner.TensorMap(np.zeros_like(X), **TILING, in_memory=True)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (maps(box="HIGHT, WIDTH"), "tunable parameter 'HIGHT'"),
        (maps(box=8), "its `box` needs 2, not 1"),
        (maps(box=lambda p: 8), "box takes numbers or expressions"),
        (maps(swizzle=64), "No configuration can be launched.*no wider than its swizzle"),
        (maps(matrix(20, 66)), "No configuration can be launched.*multiples of 16 bytes"),
        (maps(np.float32(1)), r"arguments\[0\] is a TensorMap of a scalar"),
        (maps(in_memory=True), "is CUtensorMap, and `arguments` gives it from_map, a tensor map in memory"),
        ([X, maps()[1]], "is CUtensorMap, and `arguments` gives it from, an array"),
        ([tuner.Variable("v", X), maps()[1]], "each Variable comes after"),
        ([tuner.Struct(x=tuner.Variable("v", X)), maps()[1]], "cannot be a field"),
        ([tuner.Struct(x=1), maps()[1]], r"arguments\[0\]\['x'\] is of type int"),
    ],
)
def test_a_scripts_mistake_is_named(arguments, message):
    with pytest.raises(BadInput, match=message):
        passed.tune_tiles(X, arguments, ONE_TILE)


def test_a_flag_in_an_expression_must_be_an_integer():
    with pytest.raises(BadInput, match="For a flag, give 0 and 1"):
        passed.tune_tiles(X, knobs={"SWIZZLED": [False, True]})


def test_a_cache_does_not_serve_times_of_other_tensor_maps():
    def timestamp(**changes):
        return passed.tune_tiles(X, maps(**changes), ONE_TILE, cache="cache.json")[0]["timestamp"]

    first = timestamp()
    assert timestamp() == first
    with pytest.warns(UserWarning):
        assert timestamp(l2_promotion=128) != first


def test_an_answer_and_verify_reach_into_a_struct():
    x = matrix(1, 100)[0]
    staged = np.r_[np.zeros(4), 3 * x[:50]]

    def tune(**options):
        knobs = {"block_size_x": [64], "pad": [4, 1]}
        with pytest.warns(UserWarning, match="1 of 2"):
            results, _ = tuner.tune_kernel(
                "fold", passed.SPANS, 50, passed.span_arguments(x), knobs, quiet=True, **options
            )
        return [one["pad"] for one in results if "time" in one]

    assert tune(answer=[{"staged": staged}, None, None]) == [4]
    assert tune(verify=lambda answer, results, atol: np.array_equal(results[0]["staged"], staged)) == [4]
    with pytest.raises(BadInput, match=r"answer\[0\]: .*'stage'"):
        tuner.tune_kernel(
            "fold", passed.SPANS, 50, passed.span_arguments(x), {"pad": [4]}, answer=[{"stage": x}, None, None]
        )


def test_run_kernel_refuses_an_array_that_is_larger_than_its_variable():
    arguments, _ = passed.shop_arguments(65)
    with pytest.raises(BadInput, match="orders has 520 bytes, and the variable orders only 512"):
        tuner.run_kernel("sell", passed.GLOBALS, 65, arguments, {"THREADS": 32}, block_size_names=["THREADS"])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ([tuner.TensorMap("z", **TILING), "out"], "'z'"),
        ([tuner.TensorMap(X, **TILING), "out"], "'ndarray' cannot be a name"),
        ([tuner.TensorMap("x", "HIGHT, 8"), "out"], "'HIGHT'"),
        ([tuner.Struct(n="integer rows"), "out"], "type of a number 'integer'"),
        ([3, "out"], "parameters must be a list of names"),
        ([tuner.Variable("v", "x"), tuner.Variable("v", "out")], "in two variables"),
    ],
)
def test_a_mistake_in_parameters_is_found_when_the_function_is_defined(parameters, message):
    with pytest.raises(BadInput, match=message):
        passed.decorated_tiles(parameters=parameters)


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (tuner.Struct(data="x", length="n"), 'write its type before it, as in "int n"'),
        (tuner.Struct(data="float x", length="int n"), "x is an array, so it needs no type"),
        (tuner.Struct(data="x"), "is a struct of 32 bytes, .* which has 24 bytes"),
    ],
)
def test_a_struct_that_does_not_fit_is_found_at_the_first_call(first, message):
    job = tuner.Struct(factor="float factor", first=first, staged="scaled")
    with pytest.raises(BadInput, match=message):
        passed.decorated_spans(parameters=[job, tuner.Pointer("x", "n"), "out"])(matrix(1, 100)[0], 50, 3.0)


def test_a_decorated_kernel_travels_in_a_results_file_and_its_header_takes_any_shape(checker):
    passed.decorated_tiles(knobs=ONE_TILE | {"WIDTH": [32]})(X)
    tuner.import_files(tuner.export("ramped", format="results"), workspace="elsewhere")
    assert np.array_equal(tuner.load("ramped", workspace="elsewhere")(X), ramp(X))
    header = Path(tuner.export("ramped", workspace="elsewhere").path).resolve()
    x = matrix(5, 12)
    device = checker.device
    at = [device.allocate(x.nbytes) for _ in range(2)]
    device.upload(at[0], x.view(np.uint8).ravel())
    assert Exported.emulated(stored("ramped"), header)(*at, 5, 12) == 0
    assert device.download(at[1], x.nbytes) == ramp(x).tobytes()


def test_a_scripts_header_and_manifest_have_its_struct_and_variables():
    x = matrix(1, 100)[0]
    answer = [None, None, 3 * x[:50] + x[50:]]
    knobs = {"block_size_x": [64], "pad": [4]}
    tuner.tune_kernel("fold", passed.SPANS, 50, passed.span_arguments(x), knobs, answer=answer, keep_data=True)
    assert "known answer: right" in run_example(tuner.export("fold", example=True, with_data=True).path).stdout
    manifest = json.loads(tuner.export("fold", format="cubin").path.with_suffix(".json").read_text())
    fields = [(one["name"], one["offset"]) for one in manifest["parameters"][0]["fields"]]
    assert fields == [("job_factor", 0), ("job_first", 8), ("job_staged_pointer", 24)]


def test_a_stored_kernel_is_vetted():
    passed.tune_tiles(X, knobs={"HEIGHT": [8], "SWIZZLED": [1]})
    values = kernel_as_json(stored("ramp"))
    assert kernel_as_json(kernel_from_json(values)) == values
    first, second = values["tensor_maps"]
    damages = [
        {"tensor_maps": [first | change, second]}
        for change in (
            {"array": "nothing"},
            {"name": "x; y"},
            {"name": second["name"]},
            {"type": "float\n#error"},
            {"box": ["8"]},
            {"box": ["unknown", "32"]},
            {"strides": []},
            {"offset": "64"},
            {"oob_fill": "ones"},
        )
    ]
    damages += [
        {"structs": [{"name": "s", "fields": ["s"]}]},
        {"pointers": [{"name": "p", "array": "to", "offset": "9999"}]},
        {"arguments": [*values["arguments"], {"name": "v", "kind": "scalar", "type": "int", "variable": "v); f("}]},
    ]
    for damage in damages:
        with pytest.raises(ValueError, match="malformed"):
            kernel_from_json(values | damage)
