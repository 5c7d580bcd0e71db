"""A decorated function gives the gradients of its body."""

import pytest
from conftest import query
from support.decorated import EACH, ELEMENTWISE, doubling, pure_scaler, quick_backend, tensors

import tuner

torch = pytest.importorskip("torch")
GATE = f"""
template <class T> __global__ void gate(T* out, const T* x, const T* w, double by, int n) {{
  {EACH} out[i] = by * x[i] * x[i] * w[i];
}}
template <class T>
__global__ void gate_backward(T* dx, T* dw, const T* grad, const T* x, const T* w, double by, int n) {{
  {EACH} dx[i] = 2 * by * grad[i] * x[i] * w[i], dw[i] = by * grad[i] * x[i] * x[i];
}}
"""


def gated(backward=None):
    @tuner.autotune(GATE, entry="gate<TYPE_x>", parameters="out, x, w, by, n", backward=backward, **ELEMENTWISE)
    def gate(x, w, by):
        return by * x * x * w

    return gate


def tuned_backward():
    names = {"parameters": "dx, dw, grad, x, w, by, n", "outputs": "dx, dw"}

    @tuner.autotune(GATE, entry="gate_backward<TYPE_x>", **names, **ELEMENTWISE)
    def gate_backward(grad, x, w, by):
        return 2 * by * grad * x * w, by * grad * x * x

    return gate_backward


def leaves(device):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(5, dtype=torch.float64, generator=generator).to(device).requires_grad_() for _ in range(2)]


@pytest.mark.parametrize("backward", [lambda: None, tuned_backward], ids=["the body's", "a decorated one"])
def test_gradcheck_passes(torch_device, backward):
    gate, (x, w) = gated(own := backward()), leaves(torch_device)
    assert torch.autograd.gradcheck(gate, (x, w, 1.5), check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(gate, (x, w, 1.5))
    assert torch.autograd.gradcheck(lambda x: gate(x, x, 1.5), x)
    assert torch.autograd.gradcheck(lambda x: gate(x, w.detach(), 1.5), x)
    torch.testing.assert_close(torch.func.grad(lambda x: gate(x, w, 1.5).sum())(x), 3 * x * w)
    kernels = {name for (name,) in query("SELECT kernel FROM setups")}
    assert kernels == ({"gate", "gate_backward"} if own else {"gate"})


@pytest.mark.parametrize(
    ("backward", "message"),
    [(lambda grad, x, w, by: grad, "one for each of x, w"), (lambda grad, x, w, by: (grad, None), "w's shape")],
)
def test_a_backward_that_leaves_a_gradient_out_is_refused(emulated, backward, message):
    with pytest.raises(tuner.BadInput, match=message):
        gated(backward)(*leaves("cpu"), 1.5).sum().backward()


def test_an_argument_that_is_changed_in_place_and_an_integer_output(torch_device):
    source = f"""__global__ void mix(double* x, bool* out, const double* w, int n) {{
      {EACH} x[i] *= w[i], out[i] = x[i] > 0;
    }}"""

    @tuner.autotune(source, parameters="x, out, w, n", **ELEMENTWISE)
    def mix(x, w):
        return x.mul_(w), x > 0

    def changed(x, w):
        own = x + 1
        same, positive = mix(own, w)
        assert same is own and not positive.requires_grad
        return own

    assert torch.autograd.gradcheck(changed, leaves(torch_device))
    with pytest.raises(RuntimeError, match="leaf Variable"):
        mix(*leaves(torch_device))


def test_unused_detached_and_untracked_results_are_as_the_bodys(torch_device):
    source = f"""__global__ void f(float* a, float* b, float* c, const float* x, float* mean, int n) {{
      {EACH} a[i] = 2 * x[i], b[i] = sqrtf(x[i]), c[i] = -x[i], mean[i] += x[i];
    }}"""

    @tuner.autotune(source, parameters="a, b, c, x, mean, n", outputs="a, b, c", **ELEMENTWISE)
    def f(x, mean):
        with torch.no_grad():
            mean += x
        return 2 * x, x.sqrt(), -x.detach()

    x = torch.tensor([4.0, 0, 1], device=torch_device, requires_grad=True)
    mean = torch.zeros(3, device=torch_device)
    for function in (f, f, torch.compile(f, backend="aot_eager", fullgraph=True)):
        a, b, c = function(x, mean)
        assert [one.requires_grad for one in (a, b, c, mean)] == [True, True, False, False]
        if function is f:  # The compiler gives unused outputs zeros, for the body too.
            assert torch.autograd.grad(a.sum(), x)[0].tolist() == [2, 2, 2]
    assert mean.tolist() == [12, 0, 3]


def test_a_body_that_changes_before_the_backward_pass_gives_no_gradient(emulated):
    gain = 2.0

    @doubling()
    def twice(x):
        return gain * x

    loss = twice(tensors("cpu")[1].requires_grad_()).sum()
    gain = 3.0
    with pytest.raises(tuner.TunerError, match="wrong"):
        loss.backward()


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_inside_a_checkpoint(emulated, use_reentrant):
    from torch.utils.checkpoint import checkpoint

    x, w = leaves("cpu")
    checkpoint(gated(), x, w, 1.5, use_reentrant=use_reentrant).sum().backward()
    torch.testing.assert_close(x.grad, 3 * x * w)


def test_a_gradient_that_the_kernel_cannot_know_of_is_not_dropped(emulated):
    gain = torch.tensor(2.0, requires_grad=True)

    @doubling()
    def twice(x):
        return gain * x

    x = tensors("cpu")[1]
    with torch.no_grad():
        assert torch.equal(twice(x), 2 * x)
    with pytest.raises(tuner.BadInput, match="Make it an argument"):
        twice(x)


@pytest.mark.slow
def test_opcheck_passes(torch_device):
    from torch.utils._python_dispatch import TorchDispatchMode

    gate, (x, w), launches = gated(), leaves(torch_device), []
    with torch.library._scoped_library("decorated", "FRAGMENT") as library:
        library.define("gate(Tensor x, Tensor w, float by) -> Tensor")
        library.impl("gate", gate, "CompositeImplicitAutograd")
        assert set(torch.library.opcheck(torch.ops.decorated.gate, (x, w, 1.5)).values()) == {"SUCCESS"}

    class Launches(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.namespace == "kernel_variant_tuner":
                launches.append((operator, args))
            return operator(*args, **kwargs or {})

    from tuner.runtime import traced

    with Launches():
        traced._trace_a_launch(gate.number, {"x": x, "w": w, "by": 1.5, "out": torch.empty_like(x)}, ["out"])
    ((operator, arguments),) = launches
    assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.slow
@pytest.mark.parametrize("backward", [lambda: None, tuned_backward], ids=["the body's", "a decorated one"])
def test_a_model_trains_to_the_same_loss_eagerly_and_compiled(torch_device, backward):
    gate, scale = gated(backward()), pure_scaler(quiet=True)

    def trained(gate, scale, wrapped=lambda loss: loss):
        x, w = (one.requires_grad_() for one in tensors(torch_device))
        optimizer = torch.optim.SGD([x, w], lr=2)
        loss_of = wrapped(lambda by: (gate(scale(x, w), x, by) - 1).square().mean())
        losses = []
        for step in range(12):
            optimizer.zero_grad()
            loss = loss_of(0.5 + step / 64)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses

    right = trained(gate.body, scale.body)
    assert right[-1] < 0.8 * right[0]
    assert trained(gate, scale) == pytest.approx(right, rel=1e-4)
    backend = quick_backend(torch_device)
    compiled = trained(gate, scale, lambda loss: torch.compile(loss, fullgraph=True, backend=backend))
    assert compiled == pytest.approx(right, rel=1e-4)
