"""Decorated functions and `load` on PyTorch's tensors: on the CPU with the emulator, and on a GPU."""

import threading

import pytest
from conftest import query
from support.decorated import (
    BODY_CALLS,
    EACH,
    ELEMENTWISE,
    FLAWED,
    arrays,
    doubling,
    pure_scaler,
    quick_backend,
    scaler,
    tensors,
)

import tuner

torch = pytest.importorskip("torch")


def test_every_call_is_right_however_its_tensors_lie(torch_device):
    scale, (x, w) = scaler(knobs=FLAWED), tensors(torch_device)
    assert torch.equal(scale(x, w), 2 * x * w)  # One variant has crashed, and this process goes on.
    scale(x, w, 2.5)
    BODY_CALLS.clear()
    shifted, strided = torch.rand(257, device=torch_device)[1:].view(4, 64), torch.rand(64, 4, device=torch_device).T
    for given in (x, x + 1, shifted, strided, x):
        for factor in (2.0, 3.5, 500.0):
            assert torch.equal(scale(given, w, factor), factor * given * w)
            assert torch.equal(scale(factor=factor, w=w, x=given), factor * given * w)
    assert (BODY_CALLS, len(query("SELECT * FROM runs"))) == ([], 1)


def test_a_change_in_place_is_counted(torch_device):
    @tuner.autotune(
        f"__global__ void triple(float* x, int n) {{ {EACH} x[i] *= 3; }}", parameters="x, n", **ELEMENTWISE
    )
    def triple(x):
        x.mul_(3)

    for _ in range(2):  # The long way, and on a GPU the short one.
        x, w = torch.ones(40, device=torch_device), torch.ones(40, device=torch_device, requires_grad=True)
        loss = (w * x).sum()
        triple(x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_autocast_is_part_of_the_key(torch_device):
    source = f"""__global__ void project(TYPE_out* out, const float* x, const float* w, int n) {{
      {EACH} out[i] = TYPE_out(x[2 * i] * w[0] + x[2 * i + 1] * w[1]);
    }}"""

    @tuner.autotune(source, parameters="out, x, w, n", **ELEMENTWISE | {"shapes": {"x": "n, 2"}})
    def project(x, w):
        return x @ w

    x, w = tensors(torch_device, 100, 2)
    w = w.reshape(2, 1)
    for function in (project, project, torch.compile(project, backend="aot_eager", fullgraph=True)):
        with torch.autocast(torch_device, torch.bfloat16):
            torch.testing.assert_close(function(x, w), x @ w)
        torch.testing.assert_close(function(x, w), x @ w)
    assert len(query("SELECT * FROM runs")) == 2


def test_tensors_with_no_memory_of_their_own_take_the_body(torch_device):
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.testing._internal.two_tensor import TwoTensor

    scale, (x, w) = pure_scaler(), tensors(torch_device)
    right = scale(x, w)
    assert torch.equal(scale(TwoTensor(x, x + 1), w).a, right)
    assert torch.equal(torch.vmap(scale, (0, None))(x.expand(2, 4, 64).contiguous(), w)[1], right)
    assert torch.equal(scale(x.to_sparse(), w).to_dense(), right)
    assert torch.equal(make_fx(lambda x, w: scale(x, w))(x + 1, w)(x, w), right)
    assert scale(x.to("meta"), w.to("meta")).is_meta
    with FakeTensorMode() as mode:
        assert scale(mode.from_tensor(x), mode.from_tensor(w)).shape == x.shape
    assert len(query("SELECT * FROM runs")) == 1


def test_a_method_of_a_module(torch_device):
    class Twice(torch.nn.Module):
        def __init__(self, gain):
            super().__init__()
            self.gain = gain

        @doubling()
        def forward(self, x):
            return self.gain * x

    x, layer = tensors(torch_device)[0], Twice(2.0)
    for function in (layer, layer, Twice(2.0), torch.compile(layer, backend="aot_eager")):
        assert torch.equal(function(x), 2 * x)
    layer.gain = 3.0
    for wrong in (layer, Twice(3.0)):
        with pytest.raises(tuner.TunerError, match="wrong"):
            wrong(x)


def test_made_up_inputs_trip_no_assertion_and_draw_none_of_the_callers_numbers(torch_device):
    source = f"""__global__ void look(float* out, const float* x, const float* table, int n) {{
      {EACH} out[i] = table[int(4 * x[i])];
    }}"""

    @tuner.autotune(source, parameters="out, x, table, n", **ELEMENTWISE)
    def look(x, table):
        return table.index_select(0, (4 * x).long())

    x, table = tensors(torch_device)[1], torch.tensor([3.0, 1, 4, 2], device=torch_device)
    torch.manual_seed(1)
    assert torch.equal(look(x, table), look.body(x, table))
    drawn = torch.rand(3, device=torch_device)
    torch.manual_seed(1)
    assert torch.equal(drawn, torch.rand(3, device=torch_device))


def test_only_operators_that_may_assert_are_rehearsed():
    from torch.utils._python_dispatch import TorchDispatchMode

    from tuner.doors.decorator.torch_modes import Rehearsal

    class Lookups(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            self.count += operator is torch.ops.aten.index_select.default
            return operator(*args, **kwargs or {})

    def lookups(has_other_integers, index):
        with Lookups() as seen, Rehearsal(has_other_integers):
            torch.ones(4).index_select(0, index())
        return seen.count

    own, floats = torch.tensor([1, 2]), torch.tensor([1.5])
    assert [lookups(False, lambda: own + 1), lookups(True, lambda: own), lookups(False, floats.long)] == [1, 2, 2]


@pytest.mark.slow
def test_scalars_that_change_at_each_call_compile_no_more_graphs(torch_device):
    from torch._dynamo.testing import CompileCounterWithBackend

    source = f"""__global__ void f(float* out, const float* x, double by, int step, int n) {{
      {EACH} out[i] = x[i] * by + step;
    }}"""

    @tuner.autotune(source, parameters="out, x, by, step, n", **ELEMENTWISE)
    def f(x, by, step):
        return x * by + step

    counter, x = CompileCounterWithBackend(quick_backend(torch_device)), tensors(torch_device)[1]
    model = torch.compile(lambda x, by, step: f(x, by, step), backend=counter, fullgraph=True)
    for step in range(1000, 1012):  # More than it would compile anew for.
        torch.testing.assert_close(model(x, step / 777, step), x * (step / 777) + step)
    assert counter.frame_count <= 2


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_it_compiles_into_one_graph(torch_device, backend):
    scale = pure_scaler()
    model = torch.compile(lambda x, w, f: scale(x + 1, w, factor=f) - 1, fullgraph=True, backend=backend)
    for rows, factor in ((4, 2.0), (5, 2.0), (4, 3.0)):
        x, w = tensors(torch_device, rows)
        torch.testing.assert_close(model(x, w, factor), factor * (x + 1) * w - 1)
    assert query("SELECT kind FROM runs") == [("tune",), ("bench",)]


@pytest.mark.slow
def test_an_argument_changes_in_place_under_compile_too(torch_device, monkeypatch):
    source = f"__global__ void bump(float* x, float* out, int by, int n) {{ {EACH} x[i] += by, out[i] = -x[i]; }}"

    @tuner.autotune(source, parameters="x, out, by, n", **ELEMENTWISE)
    def bump(x, by):
        return -x.add_(by), x

    model, x = torch.compile(lambda x, by: bump(x, by)[0] * 2, fullgraph=True), torch.ones(40, device=torch_device)
    assert [model(x, by)[0].item() for by in (1, 2, 3)] == [-4, -8, -14]
    assert ([bump(x, 1)[1] is x for _ in range(2)], x[39]) == ([True, True], 9)
    monkeypatch.setenv("TUNER_NO_TUNING", "1")
    with pytest.warns(UserWarning, match="So its body runs"):
        assert (model(y := torch.ones(7, device=torch_device), 1)[0], y[0]) == (-4, 2)


@pytest.mark.slow
def test_load_compiles_into_one_graph_for_any_size(torch_device):
    total, key = tuner.load("reduce", "default"), bytes(range(16))
    encrypt = tuner.load("aes128-ctr", "classic")
    keyed = encrypt.prepare(key)
    model = torch.compile(lambda x: (total(x * 2) + 1, keyed(key, x.to(torch.uint8))), fullgraph=True)
    for size in range(20, 32):  # More than it would compile anew for.
        summed, sealed = model(torch.ones(size, device=torch_device))
        assert (summed.tolist(), sealed.cpu().numpy().tobytes()) == (
            [2 * size + 1],
            encrypt(key, key, bytes([1] * size)),
        )


def test_what_a_graph_cannot_hold_is_called_outside_it(torch_device):
    encrypt, key = tuner.load("aes128-ctr", "classic"), bytearray(16)
    keyed = encrypt.prepare(key)
    model = torch.compile(lambda x: keyed(key, x + 1, torch.empty_like(x)), backend="eager")
    assert model(torch.zeros(4, dtype=torch.uint8, device=torch_device)).tolist() == list(
        encrypt(key, key, bytes([1] * 4))
    )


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
    scale, graph = scaler(), torch.cuda.CUDAGraph()
    scale(x, w)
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
