"""A template's CPU baselines in `tuner bench`."""

import re

import pytest
from conftest import query

import tuner
from tuner.compile.cores import usable_cores
from tuner.doors.template.catalog import load_kernel
from tuner.measure.cpu.runner import Runner

pytestmark = pytest.mark.usefixtures("emulated")

BASELINES = """
import time
def run(job, inputs):
    time.sleep(0.03 * (job.size >= 1024))
    return {"out": 3 * inputs["in"] + 1}
def baselines(job):
    return {"numpy": run}
"""


def test_a_slow_baseline_is_timed_on_a_smaller_problem_and_says_so(cli, toy):
    (toy / "baselines.py").write_text(BASELINES)
    gpu, cpu = cli("bench", toy, "speed=3", "--json").json
    assert (gpu["on"], cpu["on"], cpu["name"], cpu["unit"]) == ("gpu", "cpu", "numpy", gpu["unit"])
    size = int(cpu["reason"].removeprefix("timed at size="))
    assert size <= 1024
    assert cpu["throughput"] == pytest.approx(size / 1e6 / (cpu["time_ns"] / 1e9))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("+ 1}", "+ 2}", "gives a wrong 'out'"),
        ('["in"] + 1', '["in"][:-1] + 1', "gives a wrong 'out'"),
        ("job.size", "job.sise", "baselines.py:4: the baseline 'numpy' failed"),
        ("def baselines", "def other", "does not define the function baselines"),
    ],
)
def test_a_wrong_baseline_is_refused(cli, toy, old, new, message):
    (toy / "baselines.py").write_text(BASELINES.replace(old, new))
    assert message in cli("bench", toy, "speed=3", status=2).err


def test_copies_add_up_and_each_has_its_environment(toy):
    three = '{"one": run, "two": {"function": run, "copies": 2, "environment": {"PAUSE": "0.06"}}, "absent": fail}'
    text = BASELINES.replace('{"numpy": run}', three).replace(
        "0.03 * (job.size >= 1024)", 'float(os.getenv("PAUSE", 0.03))'
    )
    (toy / "baselines.py").write_text(f"import os{text}def fail(job, inputs):\n    raise OSError('no library')\n")
    _, one, two, absent = tuner.bench(toy, "speed=3")
    assert two.time_ns >= 0.06e9
    assert two.throughput == pytest.approx(one.throughput * one.time_ns / two.time_ns * min(2, usable_cores()))
    assert (absent.throughput, absent.reason) == (None, "no library")
    assert query("SELECT name FROM baselines") == [("one",), ("two",), ("absent",)]


@pytest.mark.parametrize(("ahead", "order"), [(2, "p+a+p?b+"), (0, "p+a+p{2,}b+")])
def test_no_baseline_is_timed_while_another_gets_ready(toy, monkeypatch, tmp_path, ahead, order):
    """Each call leaves a mark: p while its inputs are new, and then its own letter."""
    monkeypatch.setattr("tuner.measure.cpu.baselines._MOST_AHEAD", ahead)
    monkeypatch.setenv("TUNER_ENERGY_WINDOW", "0.2")
    (toy / "baselines.py").write_text(f"""
import time
def marking(letter, pause):
    def run(job, inputs):
        time.sleep(0.03 if "seen" in inputs else pause)
        inputs["seen"] = inputs.get("seen", 0) + 1
        with open({str(tmp_path / "marks")!r}, "a") as marks:
            marks.write(letter if inputs["seen"] > 2 else "p")
        return {{"out": 3 * inputs["in"] + 1}}
    return run
def baselines(job):
    return {{"a": marking("a", 0), "b": marking("b", 0.3)}}
""")
    tuner.bench(toy, "speed=3")
    assert re.fullmatch(order, (tmp_path / "marks").read_text())


def test_one_long_message_is_timed_beside_the_cpu():
    gpu, openssl, textbook = tuner.bench("sha3-256", "default", problem="length=10KB,count=1")
    assert (openssl.name, openssl.unit, openssl.problem, openssl.reason) == (
        "OpenSSL, one core",
        "GB/s",
        gpu.problem,
        "",
    )
    assert textbook.throughput == pytest.approx(10_000 / textbook.time_ns)


@pytest.mark.parametrize(
    "name", ["aes128-ctr", "aes192-keystream", "aes256-ecb-decrypt", "aes128-cbc-decrypt", "sha3-512", "shake128-mixed"]
)
def test_the_built_in_baselines_are_right(name):
    kernel = load_kernel(name)
    problem = kernel.problem({"size": 4800, "length": 300, "count": 7, "digest_length": 200, "rows": 5})
    names = list(kernel.workload().baselines(problem))
    assert len(names) >= 2
    for baseline in names:
        runner = Runner(kernel.workload(), problem, baseline)
        runner.prepare(problem)
        runner.check()
