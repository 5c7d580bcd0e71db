"""Tensor maps, module variables, pointers and structs, from each door to each use. On the emulator, and on a GPU."""

import pkgutil
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path

import numpy as np
import pytest
from conftest import copy_of, edit, query
from emulator.streams import EmulatedStreams
from support import passed
from support.exported import Exported, run_example
from support.manifest import run_known_answer
from support.passed import matrix, ramp

import tuner
from tuner.compile.program import program_for
from tuner.device.checks import Checker
from tuner.device.interface import current_backend
from tuner.device.loaded import LoadedVariant
from tuner.device.session import checks_program
from tuner.doors.template.catalog import load_kernel
from tuner.profile.nsight.ncu import find_ncu
from tuner.verify.sanitizer import target

KERNELS = ["./tiles:tiles", "./tiles:folded", "./globals", "./spans"]
QUICK = {"profile": False, "energy": False, "baselines": False}


@pytest.fixture(autouse=True)
def _templates(_isolated):
    for name in ("tiles", "globals", "spans"):
        copy_of(name)


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def on_a_gpu(request):
    if request.param == "emulator":
        request.getfixturevalue("emulated")
    return request.param == "gpu"


def opened():
    """A device in this process, and a compiler for it."""
    backend = current_backend()
    return pkgutil.resolve_name(backend.device)(0), pkgutil.resolve_name(backend.compiler)()


@pytest.mark.slow
def test_boxes_and_swizzles_are_tuned_and_impossible_ones_left_out(on_a_gpu):
    tuner.tune("./tiles:tiles", settings=["WIDTH=32,8"], **QUICK)
    trials = query("SELECT DISTINCT variant, status FROM trials")
    expected = {f"HEIGHT={h},WIDTH={w},SWIZZLED={s}" for h in (16, 8) for w in (32, 8) for s in (0, 1)}
    assert set(trials) == {(variant, "ok") for variant in expected}
    function = tuner.load("./tiles:tiles")
    for x in (matrix(48, 96), matrix(5, 4), matrix(33, 100)):
        assert np.array_equal(function(x), ramp(x))
    with pytest.raises(tuner.BadInput, match="strides that are multiples of 16 bytes"):
        function(matrix(4, 6))


@pytest.mark.parametrize("kernel", KERNELS[1:])
def test_a_template_is_tuned_and_loaded(on_a_gpu, kernel):
    tuner.tune(kernel, budget=2, **QUICK)
    assert set(query("SELECT status FROM trials")) == {("ok",)}
    loaded = load_kernel(kernel)
    case = loaded.workload().case(loaded.problem(), np.random.default_rng(5))
    values = {one.name: copy(case.inputs[one.name]) for one in loaded.arguments if one.kind.is_given}
    results = tuner.load(kernel)(**values)
    results = results if isinstance(results, tuple) else [results]
    assert case.first_wrong({one.name: result for one, result in zip(loaded.outputs, results, strict=True)}) is None


@pytest.mark.slow
def test_maps_of_scratch_at_an_offset_join_two_launches(on_a_gpu):
    template = Path("tiles/template.toml")
    edit(
        template,
        "arguments = [",
        'arguments = [{ name = "between", kind = "scratch", type = "float", count = "8 + rows * columns" },',
    )
    shape = 'block = [32]\ngrid = ["ceil_div(columns, WIDTH)", "ceil_div(rows, HEIGHT)"]\n'
    tiling = 'array = "between"\noffset = 8\nshape = ["rows", "columns"]\nbox = ["HEIGHT", "WIDTH"]\n'
    tiling += 'swizzle = "4 * WIDTH if SWIZZLED else 0"\n'
    template.write_text(
        template.read_text().partition("[launch]")[0]
        + f"[tensor_maps.stored]\n{tiling}in_memory = true\n[tensor_maps.loaded]\n{tiling}"
        + f'[[launches]]\nparameters = ["x_tiles", "stored"]\n{shape}'
        + f'[[launches]]\nparameters = ["loaded", "y_tiles"]\n{shape}'
    )
    edit(Path("tiles/workload.py"), '2 * inputs["x"] + np', '4 * inputs["x"] + 3 * np')
    tuner.tune("./tiles:tiles", settings=["WIDTH=8", "HEIGHT=8"], **QUICK)
    assert set(query("SELECT status FROM trials")) == {("ok",)}
    x = matrix(9, 20)
    assert np.array_equal(tuner.load("./tiles:tiles")(x), ramp(ramp(x)))
    assert run_known_answer(opened()[0], tuner.export("./tiles:tiles", format="cubin").path)
    if not on_a_gpu:
        assert "known answer: right" in run_example(tuner.export("./tiles:tiles", example=True).path).stdout


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["./tiles:tiles", "./globals", "./spans"])
def test_a_header_gives_the_reference(on_a_gpu, kernel):
    device, _ = opened()
    arch = device.gpu.arch.name
    folder = tuner.export(kernel, "default", arch=arch, example=True, verify=on_a_gpu, output="project/")
    if on_a_gpu:
        assert folder.verified
    else:
        assert "known answer: right" in run_example(folder.path).stdout


def test_a_header_makes_new_maps_for_new_arrays_and_sizes(on_a_gpu):
    device, compiler = opened()
    kernel, arch = load_kernel("./tiles:tiles"), device.gpu.arch.name
    header = Path(tuner.export("./tiles:tiles", "default", arch=arch).path).resolve()
    function = Exported.on_gpu(kernel, header, arch) if on_a_gpu else Exported.emulated(kernel, header)
    checker = Checker(device, compiler.compile(checks_program(arch)))
    for rows, columns in ((48, 96), (3, 20), (50, 96), (48, 96)):
        problem = kernel.problem({"rows": rows, "columns": columns})
        function.check(checker, kernel.workload().case(problem, np.random.default_rng(rows)))
    x, y = device.allocate(4096), device.allocate(4096)
    invalid_value = 1
    assert [function(x, y, 4, 6), function(x + 4, y, 4, 8), function(x, y, 0, 8)] == [invalid_value] * 3


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_manifest_is_enough_to_launch_the_cubin(on_a_gpu, kernel):
    device, _ = opened()
    cubin = tuner.export(kernel, "default", arch=device.gpu.arch.name, format="cubin").path
    assert run_known_answer(device, Path(cubin))


@pytest.mark.parametrize("kernel", ["./tiles:tiles", "./globals"])
def test_the_sanitizers_program_makes_the_same_call(on_a_gpu, kernel, monkeypatch):
    (device, compiler), loaded = opened(), load_kernel(kernel)
    binary = compiler.compile(program_for(loaded, loaded.default, device.gpu.arch.name))
    right, call = [], LoadedVariant.call

    def watched(self, problem, addresses, values):
        device = self._device
        device.time([call(self, problem, addresses, values)], [])
        places, case = addresses | self.variables, cases[-1]
        sizes = {one.name: loaded.bytes_of(one, problem) for one in loaded.outputs}
        right.append(case.first_wrong({name: device.download(places[name], size) for name, size in sizes.items()}))
        return []

    cases, call_case = [], target._call
    monkeypatch.setattr(LoadedVariant, "call", watched)
    monkeypatch.setattr(target, "_call", lambda *given: (cases.append(given[-1]), call_case(*given)))
    target.main(target.Job(current_backend().device, 0, loaded.workload(), loaded.problem(), loaded.default, binary))
    assert set(right) == {None}


@pytest.mark.gpu
@pytest.mark.parametrize("counters", [True, False], ids=["ncu", "counting"])
@pytest.mark.parametrize("kernel", ["./tiles:tiles", "./globals"])
def test_they_are_profiled(kernel, counters):
    if counters and not find_ncu():
        pytest.skip("no ncu")
    profiled = tuner.profile(kernel, "default", counters=counters)
    assert profiled.profiles[0].block_size == 32
    assert bool(profiled.report) == counters


@pytest.mark.parametrize(
    ("old", "new", "status", "reason"),
    [
        ("  costs[i] =", "  if (THREADS == 32) costs[i] =", "wrong", "'costs' is wrong"),
        ("  costs[i] =", "  if (THREADS == 32 || i != 40) costs[i] =", "wrong", "'costs' is wrong in 1 numbers"),
        ("-= orders[i].units", "-= THREADS / 32 * orders[i].units", "wrong", "'stock' is wrong"),
    ],
    ids=["nothing", "a part", "inout"],
)
def test_a_variant_that_leaves_a_variable_wrong_fails(on_a_gpu, old, new, status, reason):
    edit(Path("globals/globals.cu"), old, new)
    tuner.tune("./globals", **QUICK)
    ((found, why),) = query("SELECT status, reason FROM trials WHERE variant = 'THREADS=64'")
    assert found == status
    assert reason in why
    assert tuner.best("./globals").variant == "THREADS=32"


def test_calls_from_several_threads_take_turns_with_the_variables(on_a_gpu):
    function = tuner.load("./globals", "default")

    def sells(price):
        orders = np.array([(price, 5)] * 64, function.dtypes["orders"])
        costs, stock, large = function(orders, stock=np.full(64, price, np.int32), markup=2.0)
        return {*costs}, {*stock}, *large

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(sells, range(40))) == [({10 * price}, {price - 5}, 64) for price in range(40)]
    with pytest.raises(tuner.BadInput, match="orders has 520 bytes, and the variable orders only 512"):
        function(np.zeros(65, function.dtypes["orders"]), stock=np.zeros(65, np.int32), markup=2.0)


@pytest.fixture
def torch_on(on_a_gpu, request, monkeypatch):
    """PyTorch, and the name of its device."""
    if not on_a_gpu:
        request.getfixturevalue("on_device")
        queue = EmulatedStreams.copy
        monkeypatch.setattr(EmulatedStreams, "copy", lambda self, *given: (queue(self, *given), self.wait(given[-1])))
    return pytest.importorskip("torch"), "cuda" if on_a_gpu else "cpu"


def test_warm_calls_on_tensors_get_maps_of_their_own_arrays(torch_on):
    torch, device = torch_on
    function = tuner.load("./tiles:tiles", "default")
    tensors = [torch.tensor(matrix(40, 64) + turn, device=device) for turn in range(3)]
    for x, y in [(x, function(x)) for x in tensors * 2]:
        assert np.array_equal(y.cpu().numpy(), ramp(x.cpu().numpy()))


@pytest.mark.gpu
def test_a_cuda_graph_holds_maps_that_are_made_while_it_is_captured():
    torch = pytest.importorskip("torch")
    function = tuner.load("./tiles:tiles", "default")
    x = torch.tensor(matrix(40, 64), device="cuda")
    function(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = function(x)
    x += 1
    graph.replay()
    assert np.array_equal(y.cpu().numpy(), ramp(x.cpu().numpy()))


@pytest.mark.slow
def test_a_script_tunes_tensor_maps_and_its_kernel_is_loaded(on_a_gpu):
    x = matrix(20, 64)
    with pytest.warns(UserWarning, match="2 of the configurations cannot be launched.*a box of 1 to 256"):
        results = passed.tune_tiles(x)
    assert {(one["HEIGHT"], one["SWIZZLED"]) for one in results if "time" in one} == {(8, 0), (8, 1)}
    other, y = x[::-1].copy(), np.zeros_like(x)
    tuner.load("ramp")(other, y)
    assert np.array_equal(y, ramp(other))


def test_a_script_has_variables_as_inputs_and_outputs(on_a_gpu):
    arguments, answer = passed.shop_arguments()
    launch = {"block_size_names": ["THREADS"], "quiet": True}
    results, _ = tuner.tune_kernel(
        "sell", passed.GLOBALS, 40, arguments, {"THREADS": [32, 64]}, answer=answer, **launch
    )
    assert ["time" in one for one in results] == [True, True]
    ran = tuner.run_kernel("sell", passed.GLOBALS, 40, arguments, {"THREADS": 32}, **launch)
    loaded = tuner.load("sell")(*(one.value for one in arguments))
    for outputs in (ran[1:4], loaded):
        assert all(map(np.array_equal, outputs, answer[1:4]))


def test_a_script_passes_a_struct_with_pointers(on_a_gpu):
    x = matrix(1, 100)[0]
    arguments, right = passed.span_arguments(x), 3 * x[:50] + x[50:]
    knobs = {"block_size_x": [64], "pad": [4, 1]}
    results, _ = tuner.tune_kernel("fold", passed.SPANS, 50, arguments, knobs, answer=[None, None, right], quiet=True)
    assert ["time" in one for one in results] == [True, True]
    job, second, y = tuner.run_kernel("fold", passed.SPANS, 50, arguments, {"block_size_x": 64, "pad": 4}, quiet=True)
    assert np.array_equal(y, right)
    assert np.array_equal(job["staged"][4:], 3 * x[:50])
    assert np.array_equal(second, x)


def test_a_decorated_function_takes_tensor_maps(on_a_gpu):
    ramped = passed.decorated_tiles()
    for x in (matrix(20, 64), matrix(21, 68)):
        assert np.array_equal(ramped(x), ramp(x))
        assert "HEIGHT=8" in str(ramped.variant(x))
    assert np.array_equal(tuner.load("ramped")(x[::-1].copy()), ramp(x[::-1]))


def test_a_decorated_function_takes_a_struct_with_pointers(on_a_gpu):
    fold, x = passed.decorated_spans(), matrix(1, 100)[0]
    for factor in (3.0, 0.5):
        assert all(map(np.array_equal, fold(x, 50, factor), fold.body(x, 50, factor)))
    assert fold.variant(x, 50, 3.0) is not None


def test_a_decorated_function_uses_variables_in_warm_calls_too(torch_on):
    torch, device = torch_on
    weigh = passed.decorated_variables()
    for turn in range(4):
        x, w = (torch.tensor(row + turn, device=device) for row in matrix(2, 50))
        assert torch.equal(weigh(x, w, 2.0 + turn), x * w + 2 + turn)
    assert weigh.variant(x, w, 2.0) is not None
