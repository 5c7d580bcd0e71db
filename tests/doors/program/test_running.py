"""Programs that go wrong under the watcher, and the watcher's build."""

import ctypes
import os
import signal
import tempfile
from pathlib import Path

import psutil
import pytest
from conftest import all_gone, start_tuner, until
from support.fake_program import add_process, playing, work
from support.surveyed import build_streams

from tuner.doors.program import running
from tuner.doors.program.watcher_library import watcher_library

# One child leaves the session, as torchrun's workers do.
FAMILY = "sleep 60 & echo $! >> ids; setsid sleep 60 & echo $! >> ids; echo $$ >> ids; touch ready; wait"


@pytest.fixture(autouse=True)
def _leaves_no_folder(emulated, monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert list(folder.iterdir()) == []


@pytest.fixture
def program():
    return add_process(["k"], work(0, 10))


def family():
    ids = map(int, Path("ids").read_text().split())
    return [psutil.Process(one) for one in ids if psutil.pid_exists(one)]


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("exit 3", "failed with exit status 3."),
        ("kill -KILL $$", "(Killed)"),
        ("sh -c 'kill -SEGV $$'; exit $?", "failed with exit status 139 (Segmentation fault)"),
        ("./missing", "failed with exit status 127"),
        ("read a && read b", "exit status 1. It read its standard input"),
    ],
)
def test_a_program_that_fails_is_an_error_and_nothing_is_stored(cli, program, ending, message):
    assert message in cli("survey", "--run", f"{program}; {ending}", "--json", status=1).json["error"]
    assert not Path("results").exists()
    assert not Path("reports").exists()


def test_a_program_that_reads_its_input_and_goes_on_is_warned_of(cli, program):
    assert "Warning: It read its standard input" in cli("survey", "--run", f"cat; {program}").out
    assert "Warning" not in cli("survey", "--run", f"cat < /dev/null; {program}").out


def test_a_program_that_hangs_is_ended_with_its_children(cli):
    assert "did not end within 0.5 s" in cli("survey", "--run", FAMILY, "--timeout", 0.5, status=1).err
    assert all_gone(family())


def test_one_that_will_not_end_when_asked_is_killed(cli, monkeypatch):
    monkeypatch.setattr(running, "_GRACE_S", 0.1)
    cli("survey", "--run", f"trap '' TERM; {FAMILY}", "--timeout", 0.5, status=1)
    assert all_gone(family())


def test_seconds_stop_an_endless_program_which_gets_time_to_tidy_up(cli):
    add_process(["k"], work(0, 10), last="")
    tidy = "trap 'sleep 0.2; touch tidied; exit' TERM; sleep 60 & wait"
    command = f'cp records/* "$TUNER_WATCH_FOLDER"; sh -c "{tidy}"; true'
    result = cli("survey", "--run", command, "--seconds", 0.7, "--json")
    assert (result.json["exit_status"], result.json["warnings"], len(result.json["kernels"])) == (None, [], 1)
    assert "The program was stopped" in result.err
    assert Path("tidied").exists()


def test_a_program_that_launches_nothing_is_an_error(cli):
    assert "launched no kernel, and never started CUDA" in cli("survey", "--run", "true", status=1).err
    assert "launched no kernel, though it started CUDA" in cli("survey", "--run", add_process([]), status=1).err
    assert "in the 0.1 s that --seconds gave it" in cli("survey", "--run", "sleep 60", "--seconds", 0.1, status=1).err


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("error cuptiSubscribe CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED\n", "since it uses CUPTI itself"),
        ("ended 2\n", "since it uses CUPTI itself"),
        ("error cuptiActivityEnable CUPTI_ERROR_NOT_SUPPORTED\n", "cuptiActivityEnable gave CUPTI_ERROR_NOT_SUPPORTED"),
    ],
)
def test_a_program_that_cupti_cannot_watch_is_an_error(cli, last, message):
    assert message in cli("survey", "--run", add_process(["k"], work(0, 10), last=last), status=1).err


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CUDA_INJECTION64_PATH", "other.so", "another tool watches"),
        ("TUNER_BACKEND", "emulator:NO_DRIVER", "No NVIDIA driver"),
    ],
)
def test_nothing_runs_with_no_driver_or_under_another_tool(cli, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    assert message in cli("survey", "--run", "touch ran", status=1).err
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "option", ["--run= ", "--seconds=0", "--seconds=nan", "--timeout=-1", "--timeout=inf", "--top=0"]
)
def test_bad_options_are_refused_before_the_run(cli, option):
    assert option.partition("=")[0] in cli("survey", "--run", "touch ran", option, status=2).err
    assert not Path("ran").exists()


def test_a_damaged_database_is_refused_before_the_run(cli):
    Path("results").mkdir()
    Path("results/results.db").write_text("not a database" * 20)
    assert "Cannot use results/results.db" in cli("survey", "--run", "touch ran", status=1).err
    assert not Path("ran").exists()


def test_the_programs_output_stays_visible_and_out_of_the_json(program):
    out, err = start_tuner("survey", "--json", "--run", playing(then="print('hel' + 'lo')")).communicate()
    assert ("hello" in err, "hello" in out, out[0]) == (True, False, "{")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP], ids=["Ctrl-C", "hang-up"])
def test_an_interrupt_ends_the_program_and_its_children(number):
    tuner = start_tuner("survey", "--run", FAMILY, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    until(Path("ready").exists)
    started = family()
    until(lambda: len({os.getsid(one.pid) for one in started}) == 2)
    tuner.send_signal(number)
    _, err = tuner.communicate()
    assert (tuner.returncode, "Traceback" in err) == (130, False)
    assert all_gone(started)


def test_the_watcher_builds_without_warnings_and_has_its_entry_point():
    assert ctypes.CDLL(watcher_library(("-Wall", "-Wextra", "-Werror"))).InitializeInjection() == 1


@pytest.mark.slow
def test_a_real_program_that_finds_no_gpu_fails_as_it_would_alone(cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    build_streams(".", "sm_90")
    assert "`./streams` failed with exit status 1" in cli("survey", "--run", "./streams", status=1).err
