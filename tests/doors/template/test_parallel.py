"""A reference that is spread over the cores."""

import hashlib
import os
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.doors.template.python_file import Script

TEXT = """
import os, time

def where(number):
    time.sleep(0.01 * (number % 3))
    return number, os.getpid()

def invert(number):
    return 1 / number

def leave(number):
    os._exit(3)
"""


@pytest.fixture
def module():
    """Its file does not exist, as on another machine of a cluster."""
    return Script(Path("gone/workload.py"), TEXT, ()).module


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr("tuner.doors.template.parallel._ALONE_S", 0)
    monkeypatch.setattr("tuner.doors.template.parallel.usable_cores", lambda: 2)
    monkeypatch.setattr("tuner.doors.template.parallel._LINGER_S", 1)
    before = psutil.Process().children()
    yield
    for timer in (thread for thread in threading.enumerate() if isinstance(thread, threading.Timer)):
        timer.join(30)
    assert set(psutil.Process().children()) <= set(before)


def test_a_short_job_starts_no_process(module, monkeypatch):
    monkeypatch.setattr("tuner.doors.template.parallel._ALONE_S", 3600)
    assert list(tuner.on_all_cores(module.where, [(0,), (1,)])) == [(0, os.getpid()), (1, os.getpid())]


@pytest.mark.usefixtures("at_once")
def test_a_long_job_is_shared_out_and_comes_back_in_order(module):
    numbers, processes = zip(*tuner.on_all_cores(module.where, zip(range(20))), strict=True)
    assert numbers == tuple(range(20))
    assert len(set(processes) - {os.getpid()}) == 2


@pytest.mark.usefixtures("at_once")
def test_a_job_that_follows_another_has_the_same_processes(module):
    first, second = ({process for _, process in tuner.on_all_cores(module.where, zip(range(20)))} for _ in range(2))
    assert first == second


@pytest.mark.usefixtures("at_once")
def test_a_job_after_a_failure_has_new_processes(module):
    with pytest.raises(tuner.TunerError):
        list(tuner.on_all_cores(module.invert, [(1,), (0,)]))
    assert list(tuner.on_all_cores(module.invert, [(1,), (2,)])) == [1, 0.5]


@pytest.mark.usefixtures("at_once")
def test_calls_are_taken_only_a_few_ahead_of_the_results(module):
    calls = zip(range(1000))
    results = tuner.on_all_cores(module.where, calls)
    assert next(results)[0] == 0
    results.close()
    assert next(calls) == (4,)


@pytest.mark.usefixtures("at_once")
@pytest.mark.parametrize(
    ("name", "message"),
    [("invert", r"workload.py:9: invert\(\) failed: ZeroDivisionError"), ("leave", "exit status 3")],
)
def test_a_failure_names_its_cause(module, name, message):
    with pytest.raises(tuner.TunerError, match=message):
        list(tuner.on_all_cores(getattr(module, name), [(1,), (0,), (2,)]))


@pytest.mark.parametrize("function", [lambda: 0, print])
def test_a_function_that_no_other_process_could_find_is_refused(function):
    with pytest.raises(tuner.BadInput, match="top level"):
        list(tuner.on_all_cores(function, [()]))


@pytest.mark.usefixtures("at_once")
def test_sha3s_pieces_join_up():
    kernel = load_kernel("sha3-256")
    case = kernel.workload().case(kernel.problem({"length": 7, "count": 40_000}), np.random.default_rng(0))
    messages = case.inputs["messages"].reshape(-1, 7)
    assert not case.first_wrong({"digests": b"".join(hashlib.sha3_256(one).digest() for one in messages)})
