"""What a body uses may change, between processes and within one."""

import dataclasses
import functools
import gc
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import query
from support.decorated import doubling

import tuner
from tuner.doors.decorator.watch import Watch

X = np.float32([1, 3, 2])
SLOTS = "class C: __slots__ = ['k']\nc = C(); c.k = 2"
# What a module has, the gain as its function reads that, and a statement that changes it.
USES = {
    "global": ("K = 2", "K", "K = 3"),
    "dict": ("config = {'k': 2}", "config['k']", "config['k'] = 3"),
    "nested": ("config = {'a': [0, {'k': 2}]}", "config['a'][1].get('k')", "config['a'][1]['k'] = 3"),
    "class": ("class A: k = 2\nclass B(A): pass", "B.k", "A.k = 3"),
    "shadowed": ("class A: k = 2\na = A()", "a.k", "a.k = 3"),
    "slot": (SLOTS, "c.k", "c.k = 3"),
    "getattr": ("import argparse; a = argparse.Namespace(k=2)", "getattr(a, 'k')", "a.k = 3"),
    "passed on": ("import types; a = types.SimpleNamespace(k=2)\ndef of(one): return one.k", "of(a)", "a.k = 3"),
    "property": ("K = 2\nclass A:\n  @property\n  def k(self): return K\na = A()", "a.k", "K = 3"),
    "default": ("def of(box=[2]): return box[0]", "of()", "of.__defaults__[0][0] = 3"),
    "partial": ("import functools; box = [2]; of = functools.partial(max, box)", "of()", "box[0] = 3"),
    "cached": ("import functools; K = 2\n@functools.cache\ndef of(): return K", "of()", "K = 3; of.cache_clear()"),
    "replaced": ("def of(): return 2", "of()", "def of(): return 3"),
    "environment": ("import os", "int(os.environ.get('GAIN', 2))", "os.environ['GAIN'] = '3'"),
    "called": ("K = 2\nclass A:\n  def __call__(self): return K\na = A()", "a()", "K = 3"),
    "made": ("K = 2\nclass A:\n  def __init__(self): self.k = K", "A().k", "K = 3"),
    "array": ("import numpy; table = numpy.float32([2])", "table[0]", "table[0] = 3"),
}


def module_with(setting, gain):
    names = {"__name__": "users"}
    exec(f"{setting}\ndef twice(x): return {gain} * x", names)
    return names


@pytest.mark.parametrize("use", USES)
def test_a_watch_sees_each_kind_of_change(use, monkeypatch):
    monkeypatch.setenv("GAIN", "2")
    setting, gain, change = USES[use]
    names, watch = module_with(setting, gain), Watch()
    watch.renew(names["twice"], [])
    exec("unrelated = 1", names)
    assert (names["twice"](1), watch.holds()) == (2, True)
    exec(change, names)
    assert (names["twice"](1), watch.holds()) == (3, False)


@pytest.mark.parametrize("use", ["global", "dict"])
def test_a_change_within_a_process_is_not_missed(emulated, use):
    setting, gain, change = USES[use]
    names = module_with(setting, gain)
    twice = doubling()(names["twice"])
    assert twice(X).tolist() == [2, 6, 4]
    exec(change, names)
    with pytest.raises(tuner.TunerError, match="wrong"):
        twice(X)
    exec(setting, names)
    assert twice(X).tolist() == [2, 6, 4]


def test_nor_is_it_on_the_short_way(on_device):
    torch = pytest.importorskip("torch")
    gain, options = 2.0, [0.0]

    @doubling()
    def twice(x, offsets):
        return gain * x + offsets[0]

    x = torch.tensor(X)
    assert [twice(x, options).tolist() for _ in range(3)] == [[2, 6, 4]] * 3
    assert on_device.long_ways == 1
    options[0] = 1.0
    with pytest.raises(tuner.TunerError, match="wrong"):
        twice(x, options)
    gain = 3.0
    with pytest.raises(tuner.TunerError, match="wrong"):
        twice(x, [0.0])


@pytest.mark.parametrize(
    ("setting", "gain"),
    [("from helpers import gain", "gain()"), ("def of(k=GAIN): return k", "of()"), ("class A: k = GAIN", "A.k")],
    ids=["imported", "default", "attribute"],
)
def test_after_an_edit_that_no_hash_sees_the_old_kernel_is_not_served(emulated, monkeypatch, setting, gain):
    def as_in_a_new_process(value):
        monkeypatch.setitem(sys.modules, "helpers", SimpleNamespace(gain=functools.partial(float, value)))
        return doubling()(module_with(setting.replace("GAIN", str(value)), gain)["twice"])(X).tolist()

    assert as_in_a_new_process(2) == [2, 6, 4]
    with pytest.raises(tuner.TunerError, match="wrong"):
        as_in_a_new_process(3)
    assert as_in_a_new_process(2) == [2, 6, 4]


def test_a_change_that_leaves_the_answer_costs_one_check_and_the_bodys_own_log_none(emulated):
    settings, log = {"verbose": False}, []

    @doubling()
    def twice(x):
        log.append(settings["verbose"])
        return 2 * x

    twice(X)
    log.clear()
    assert (twice(X).tolist(), log) == ([2, 6, 4], [])
    settings["verbose"] = True
    twice(X)
    assert set(log) == {True}
    log.clear()
    assert (twice(X).tolist(), log, len(query("SELECT * FROM runs"))) == ([2, 6, 4], [], 1)


def test_a_body_that_keeps_a_running_state_is_refused(emulated):
    total = np.zeros(3, "f")

    @doubling()
    def twice(x):
        np.add(total, x, out=total)
        return 2 * x

    with pytest.raises(tuner.BadInput, match="changes an array that is no argument"):
        twice(X)


def test_an_objects_other_state_tunes_nothing_anew(on_device):
    torch = pytest.importorskip("torch")

    @dataclasses.dataclass
    class State:
        steps: int
        weights: object

    @doubling()
    def twice(x, state):
        return 2 * x

    x, state = torch.tensor(X), State(0, torch.ones(2))
    for state.steps in range(3):
        assert twice(x, state).tolist() == [2, 6, 4]
    assert (on_device.long_ways, len(query("SELECT * FROM runs"))) == (1, 1)


def test_training_a_module_does_not_check_its_method_again(on_device):
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gain, self.linear = 2.0, torch.nn.Linear(3, 3)

        def forward(self, x):
            return self.twice(self.linear(x))

        @doubling()
        def twice(self, x):
            runs.append(None)
            return self.gain * x

    model, runs = Model(), []
    for _ in range(3):
        runs.clear()
        model(torch.tensor(X)).sum().backward()
        with torch.no_grad():
            model.linear.weight -= model.linear.weight.grad
    assert len(runs) == 1  # For the backward pass.


def test_each_self_is_checked_and_none_is_kept_alive(emulated):
    class Layer:
        def __init__(self, gain):
            self.gain, self.weights = gain, X.copy()

        @doubling()
        def apply(self, x):
            return self.gain * x

    @dataclasses.dataclass
    class Plain:
        gain: float

        @doubling()
        def apply(self, x):
            return self.gain * x

    for kind in (Plain, Layer):
        layer = kind(2.0)
        assert (layer.apply(X).tolist(), layer.apply.body(X).tolist(), layer.apply.variant(X)) == ([2, 6, 4],) * 2 + (
            "",
        )
        with pytest.raises(tuner.TunerError, match="wrong"):
            kind(3.0).apply(X)
    assert layer.apply(X).tolist() == [2, 6, 4]
    weights = weakref.ref(layer.weights)
    del layer
    gc.collect()
    assert weights() is None
