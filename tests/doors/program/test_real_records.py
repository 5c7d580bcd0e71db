"""Surveys of what the watcher wrote on an H200 with CUPTI 13.0.

`streams` is of support/callers/streams.cu, and `launches` of kernels/programs/launches.cu with the argument `scale`.
"""

import shutil
from pathlib import Path

import pytest
from support.fake_program import playing
from support.surveyed import STREAMS

import tuner
from tests.docs.pages import DOCS, blocks, section
from tuner.doors.program.records import watched_processes

pytestmark = pytest.mark.usefixtures("emulated")
RECORDS = Path(__file__).with_name("records")


def test_the_guide_shows_what_is_printed(cli):
    shutil.copy(STREAMS, ".")
    Path("streams").write_text(f"#!/bin/sh\n{playing(RECORDS / 'streams')}\n")
    Path("streams").chmod(0o755)
    shown = blocks(section(DOCS / "programs.md", "Survey"), "text")[0]
    assert cli("survey", "--run", "./streams").out == shown


def test_launches_are_counted_by_shape_inside_graphs_and_out():
    kernels = tuner.survey(playing(RECORDS / "streams")).kernels
    assert [(k.name, s.grid, s.shared_bytes, s.launches, s.in_graphs) for k in kernels for s in k.shapes] == [
        ("add_one", (1024, 1, 1), 0, 1000, 0),
        ("shapes::scale<-1>", (64, 32, 1), 1024, 40, 40),
        ("shapes::scale<-1>", (1, 1, 1), 0, 1, 0),
    ]


def test_an_instance_of_a_template_is_named_so_that_the_shell_keeps_it():
    survey = tuner.survey(playing(RECORDS / "launches"))
    assert [(kernel.name, kernel.launches) for kernel in survey.kernels] == [("scale<3>", 4), ("scale<5>", 1)]
    assert survey.next_commands[0].startswith("tuner profile 'scale<3>' --run ")


@pytest.mark.parametrize("program", ["streams", "launches"])
def test_idle_time_is_the_sum_of_the_gaps(program):
    (process,) = watched_processes(RECORDS / program)
    intervals = sorted(one for chunk in process.records() for one in chunk[["start", "end"]].tolist())
    idle = 0
    busy_until = intervals[0][0]
    for start, end in intervals:
        idle += max(start - busy_until, 0)
        busy_until = max(busy_until, end)
    (gpu,) = tuner.survey(playing(RECORDS / program)).gpus
    assert (gpu.name, gpu.idle_ns, gpu.span_ns) == ("NVIDIA H200", idle, busy_until - intervals[0][0])
