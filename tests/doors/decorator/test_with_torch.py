"""Decorated functions and `load` on PyTorch's tensors: on the CPU with the emulator, and on a GPU."""

import threading

import pytest
from conftest import query
from support.decorated import BODY_CALLS, FLAWED, OPTIONS, SOURCE, arrays, scaler

import tuner

torch = pytest.importorskip("torch")
EACH = "const int i = blockIdx.x * 32 + threadIdx.x; if (i < n)"
ELEMENTWISE = {"shapes": {"x": "*n"}, "block": 32, "grid": "ceil_div(n, 32)", "quiet": True}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cpu":
        request.getfixturevalue("emulated")
    torch.compiler.reset()
    return request.param


def tensors(device, *shape):
    return [torch.tensor(one, device=device) for one in arrays(*shape)]


def pure_scaler():
    @tuner.autotune(SOURCE, **OPTIONS)
    def scale(x, w, factor=2.0):
        return factor * x * w

    return scale


def test_every_call_is_right_however_its_tensors_lie(device):
    scale, (x, w) = scaler(knobs=FLAWED), tensors(device)
    assert torch.equal(scale(x, w), 2 * x * w)  # One variant has crashed, and this process goes on.
    BODY_CALLS.clear()
    shifted, strided = torch.rand(257, device=device)[1:].view(4, 64), torch.rand(64, 4, device=device).T
    for given in (x, x + 1, shifted, strided, x):
        for factor in (2.0, 3.0, 5):
            assert torch.equal(scale(given, w, factor), factor * given * w)
            assert torch.equal(scale(factor=factor, w=w, x=given), factor * given * w)
    assert (BODY_CALLS, len(query("SELECT * FROM runs"))) == ([], 1)


def test_it_has_no_gradient_and_says_so(device):
    scale, (x, w) = pure_scaler(), tensors(device)
    w = torch.nn.Parameter(w)
    with torch.no_grad():
        assert torch.equal(scale(x, w), scale(x, w))
    for function in (scale, torch.compile(lambda: scale(x, w), backend="aot_eager")):
        with pytest.raises(Exception, match="scale has no gradient, and w requires one"):
            function(*((x, w) if function is scale else ()))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_it_compiles_into_one_graph(device, backend):
    scale = pure_scaler()
    model = torch.compile(lambda x, w, f: scale(x + 1, w, factor=f) - 1, fullgraph=True, backend=backend)
    for rows, factor in ((4, 2.0), (5, 2.0), (4, 3.0)):
        x, w = tensors(device, rows)
        torch.testing.assert_close(model(x, w, factor), factor * (x + 1) * w - 1)
    assert query("SELECT kind FROM runs") == [("tune",), ("bench",)]


@pytest.mark.slow
def test_an_argument_changes_in_place_under_compile_too(device, monkeypatch):
    source = f"__global__ void bump(float* x, float* out, int by, int n) {{ {EACH} x[i] += by, out[i] = -x[i]; }}"

    @tuner.autotune(source, parameters="x, out, by, n", **ELEMENTWISE)
    def bump(x, by):
        return -x.add_(by), x

    model, x = torch.compile(lambda x, by: bump(x, by)[0] * 2, fullgraph=True), torch.ones(40, device=device)
    assert [model(x, by)[0].item() for by in (1, 2, 3)] == [-4, -8, -14]
    assert ([bump(x, 1)[1] is x for _ in range(2)], x[39]) == ([True, True], 9)
    monkeypatch.setenv("TUNER_NO_TUNING", "1")
    with pytest.warns(UserWarning, match="So its body runs"):
        assert (model(y := torch.ones(7, device=device), 1)[0], y[0]) == (-4, 2)


@pytest.mark.slow
def test_load_compiles_into_one_graph_for_any_size(device):
    total, key = tuner.load("reduce", "default"), bytes(range(16))
    encrypt = tuner.load("aes128-ctr", "classic")
    keyed = encrypt.prepare(key)
    model = torch.compile(lambda x: (total(x * 2) + 1, keyed(key, x.to(torch.uint8))), fullgraph=True)
    for size in range(20, 32):  # More than it would compile anew for.
        summed, sealed = model(torch.ones(size, device=device))
        assert (summed.tolist(), sealed.cpu().numpy().tobytes()) == (
            [2 * size + 1],
            encrypt(key, key, bytes([1] * size)),
        )


def test_what_a_graph_cannot_hold_is_called_outside_it(device):
    encrypt, key = tuner.load("aes128-ctr", "classic"), bytearray(16)
    keyed = encrypt.prepare(key)
    model = torch.compile(lambda x: keyed(key, x + 1, torch.empty_like(x)), backend="eager")
    assert model(torch.zeros(4, dtype=torch.uint8, device=device)).tolist() == list(encrypt(key, key, bytes([1] * 4)))


@pytest.mark.gpu
def test_loads_repeated_calls_keep_their_checks():
    norm, x = tuner.load("rmsnorm"), torch.randn(8, 64, device="cuda", dtype=torch.bfloat16)
    w, out = x[0].clone(), torch.empty_like(x)
    for given in (x, x + 1, x * x):
        right = torch.nn.functional.rms_norm(given, w.shape, w, 1e-6)
        torch.testing.assert_close(norm(given, w), right)
        torch.testing.assert_close(norm(given, out=out, w=w), right)
    with pytest.raises(tuner.BadInput, match="out overlaps x"):
        norm(x, out=x, w=w)
    with pytest.raises(tuner.TunerError, match="rmsnorm has no gradient"):
        norm(x, torch.nn.Parameter(w))
    wrong = []

    def work(value):
        own = torch.full_like(w, value)
        wrong.extend(value for _ in range(300) if norm(torch.ones_like(x), own)[7, 63] != value)

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert not wrong


@pytest.mark.gpu
def test_in_a_graph_and_on_the_callers_stream():
    (x, w), (other, _) = tensors("cuda"), tensors("cuda", 40)
    scaler()(x, w)
    scale, graph = scaler(), torch.cuda.CUDAGraph()
    BODY_CALLS.clear()
    with pytest.warns(UserWarning, match="capture"), torch.cuda.graph(graph):
        known, unknown = scale(scale(x, w), w), scale(other, w)
    x += 1
    graph.replay()
    assert (torch.equal(known, 2 * (2 * x * w) * w), torch.equal(unknown, 2 * other * w)) == (True, True)
    assert (BODY_CALLS, len(query("SELECT * FROM runs"))) == ([(40, 64)], 1)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        assert torch.equal(scale(late := x + 1, w), 2 * late * w)


@pytest.mark.gpu
def test_on_cupys_arrays_and_stream():
    cupy = pytest.importorskip("cupy")
    scale, (x, w) = scaler(), map(cupy.asarray, arrays())
    with cupy.cuda.Stream(non_blocking=True):
        for given in (x, x + 1, cupy.asfortranarray(x), cupy.ones(257, "f")[1:].reshape(4, 64)):
            assert cupy.array_equal(scale(given, w), 2 * given * w)
    assert (scale(*arrays()) == (2 * x * w).get()).all()


@pytest.mark.gpu
def test_launches_that_start_early_read_what_the_one_before_wrote():
    norm, x = tuner.load("rmsnorm"), torch.randn(16, 8192, device="cuda", dtype=torch.bfloat16)
    weights, graph = torch.randn(12, 8192, device="cuda", dtype=torch.bfloat16).sign(), torch.cuda.CUDAGraph()
    right, a, b = x, x.clone(), torch.empty_like(x)
    for w in weights:
        right = norm(right, w)
        torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        for there, back in weights.view(6, 2, -1):
            norm(a, there, b)
            norm(b, back, a)
    for _ in range(100):
        a.copy_(x)
        graph.replay()
        assert torch.equal(a, right)
