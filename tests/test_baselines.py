"""A template's CPU baselines in `tuner bench`."""

import pytest

import tuner

pytestmark = pytest.mark.usefixtures("emulated")

BASELINES = """
import time
def run(job, inputs):
    time.sleep(0.01 * (job.size >= 1024))
    return {"out": 3 * inputs["in"] + 1}
def baselines(job):
    return {"numpy": run}
"""


def test_a_slow_baseline_is_timed_on_a_smaller_problem_and_says_so(cli, toy, monkeypatch):
    monkeypatch.setattr("tuner.sweep.baselines._LONG_ENOUGH_NS", 0.009e9)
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


def test_one_long_message_is_timed_beside_hashlib():
    gpu, cpu = tuner.bench("sha3-256", "default", problem="length=10KB,count=1")
    assert (cpu.name, cpu.unit, cpu.problem, cpu.reason) == ("hashlib, one core", "GB/s", gpu.problem, "")
    assert cpu.throughput == pytest.approx(10_000 / cpu.time_ns)
