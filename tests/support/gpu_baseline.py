"""A baseline in CuPy for the toy template, and a stand-in for CuPy."""

import sys

import pytest
from conftest import TESTS

BASELINES = """
def run(job, inputs):
    assert type(inputs["in"]).__module__ == "cupy" and inputs["in"].shape == (job.size,)
    return {"out": 3 * inputs["in"] + 1}
def baselines(job):
    return {"<b>CuPy": {"function": run, "gpu": "cupy"}}
"""


@pytest.fixture
def fake_cupy(monkeypatch):
    monkeypatch.syspath_prepend(TESTS / "support/fake_cupy")
    yield
    sys.modules.pop("cupy", None)
