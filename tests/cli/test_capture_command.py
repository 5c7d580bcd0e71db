"""What `tuner capture` prints, and what it asks of the function behind it."""

from dataclasses import replace
from pathlib import Path

import pytest
import typer.main

from tests.docs.pages import DOCS, blocks, section
from tuner.api.capture import Captured
from tuner.cli.main import app
from tuner.doors.program.settings import USUAL_TIMEOUT_S

ADD_ONE = Captured(  # From an H200.
    path=Path("results/captures/add_one"), name="add_one", launch=1, grid=(65536, 1, 1), block=(128, 1, 1),
    shared_bytes=0, memory_bytes=2**29, exact=True, time_ns=128.7e3, program_time_ns=127.1e3, has_ptx=True,
    has_lines=True,
)  # fmt: skip


def test_the_guide_shows_what_is_printed(cli, monkeypatch):
    monkeypatch.setattr("tuner.api.capture.capture", lambda *_, **__: [ADD_ONE])
    shown = blocks(section(DOCS / "programs.md", "Capture"), "text")[0]
    assert cli("capture", "add_one", "--run", "python add_one.py").out == f"\n{shown}"


def test_a_tiny_capture_is_not_shown_as_empty(cli, monkeypatch):
    monkeypatch.setattr("tuner.api.capture.capture", lambda *_, **__: [replace(ADD_ONE, memory_bytes=1040)])
    assert "with 1.04 kB of memory" in cli("capture", "add_one", "--run", "./app").out


@pytest.mark.parametrize("command", ["survey", "capture", "profile"])
def test_the_help_gives_the_real_time_limit(command):
    (option,) = (one for one in typer.main.get_command(app).commands[command].params if one.name == "timeout")
    assert option.help.endswith(f"Default: {USUAL_TIMEOUT_S:g}.")


@pytest.mark.parametrize("command", ["capture", "profile"])
def test_a_time_limit_of_zero_is_not_taken_for_the_default(cli, command):
    assert "--timeout is a number of seconds" in cli(command, "k", "--run", "./app", "--timeout", 0, status=2).err
