"""Equal names, forks, kills, slow starts and many shapes."""

import ctypes
import multiprocessing
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import query
from support.decorated import DOUBLE, OPTIONS, arrays, doubling, scaler

from tuner.measure.scheduler import TrialScheduler
from tuner.process import child_environment

X = np.arange(100, 0, -1, dtype=np.float32)
SPEEDS = OPTIONS["knobs"] | {"SPEED": [1, 3, 4, 2]}


def forward_by(factor):
    @doubling(DOUBLE.replace("2 * x", f"{factor} * x"))
    def forward(x):
        return factor * x

    return forward


def test_export_does_not_give_another_function_of_the_same_name(emulated):
    forward_by(1111)(X)
    forward_by(2)(X)
    header = forward_by(1111).export().read_text()  # As in a later process, before any call.
    assert ("1111 * x" in header, "2 * x" in header) == (True, False)


def test_a_body_may_call_a_decorated_function_of_the_same_name(emulated):
    inner = forward_by(2)

    @doubling()
    def forward(x):
        return inner(x)

    assert np.array_equal(forward(X), 2 * X)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_during_a_tuning_blocks_neither_side(emulated):
    """As when a data loader starts its workers while another thread warms a model up."""
    in_body, forked = threading.Event(), threading.Event()

    @doubling()
    def twice(x):
        in_body.set()
        forked.wait()
        return 2 * x

    first = threading.Thread(target=twice, args=[X])
    first.start()
    in_body.wait()
    context = multiprocessing.get_context("fork")
    idle = context.Process(target=time.sleep, args=[600], daemon=True)
    asking = context.Process(target=twice.variant, args=[X], daemon=True)
    idle.start()
    asking.start()
    forked.set()
    first.join()
    second = threading.Thread(target=twice, args=[X[:7]], daemon=True)
    second.start()
    second.join(60)
    asking.join(60)
    ended = (second.is_alive(), asking.exitcode)
    idle.kill()
    asking.kill()
    assert ended == (False, 0)


@pytest.mark.slow
def test_a_workspace_where_a_writer_was_killed_still_serves_when_read_only(emulated):
    def obey_permissions():
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)  # Drops CAP_DAC_OVERRIDE, in case this is root.

    def python(code, **options):
        return subprocess.run([sys.executable, "-c", code], env=child_environment(), capture_output=True, **options)

    scaler()(*arrays())
    opened = "from tuner.store.database import *; database = Database(Path('results/results.db'), write=True)"
    python(f"{opened}; database.start_run(1, 'tune', ''); import os; os.kill(os.getpid(), 9)")
    Path("results/results.db-shm").unlink()  # As in a copy of the folder, which SQLite finds hardest.
    paths = [Path("results"), *Path("results").iterdir()]
    for path in paths:
        path.chmod(0o555)
    done = python(
        "from support.decorated import *; scaler()(*arrays()); print(scaler().variant(*arrays()))",
        preexec_fn=obey_permissions,
    )
    for path in paths:
        path.chmod(0o755)
    assert (done.stdout, done.stderr) == (b"BLOCK=32,SPEED=2,FLAW=0\n", b"")


def test_a_search_that_was_cut_short_is_not_borrowed_and_goes_on_later(emulated, capsys):
    def tried():
        return [count for (count,) in query("SELECT count(DISTINCT variant) FROM trials GROUP BY run")]

    x, w = arrays()
    hurried = scaler(knobs=SPEEDS, budget="0.000001s")
    hurried(x, w)
    assert "the next process goes on searching" in capsys.readouterr().err
    hurried(x, w)
    assert len(tried()) == 1 and tried()[0] < 4
    scaler(knobs=SPEEDS, budget="1h")(*arrays(5))
    for _ in range(2):
        (later := scaler(knobs=SPEEDS, budget="1h"))(x, w)
    assert (tried()[1:], "SPEED=2" in later.variant(x, w)) == ([4, 4], True)
    assert "goes on searching" not in capsys.readouterr().err


def test_starting_up_does_not_count_against_the_budget(emulated, monkeypatch):
    clock, measure = SimpleNamespace(now=1.0), TrialScheduler.measure

    def slow_to_start(self, variants):
        clock.now = 3600.0
        yield from measure(self, variants)

    monkeypatch.setattr(TrialScheduler, "measure", slow_to_start)
    monkeypatch.setattr("tuner.search.ledger.time", SimpleNamespace(monotonic=lambda: clock.now))
    scaler(knobs=SPEEDS, budget="10s")(*arrays())
    assert query("SELECT count(DISTINCT variant) FROM trials") == [(4,)]


def test_finding_a_known_shape_costs_no_more_among_many(emulated):
    def calls_to_find_a_shape():
        """Python's function calls, which unlike seconds do not depend on the machine."""
        twice, count = forward_by(2), [0]
        twice(X[:60])
        sys.setprofile(lambda *_: count.__setitem__(0, count[0] + 1))
        try:
            twice(X[:61])
        finally:
            sys.setprofile(None)
        return count[0]

    twice = forward_by(2)
    for n in range(60, 62):
        twice(X[:n])
    among_few = calls_to_find_a_shape()
    for n in range(62, 70):
        twice(X[:n])
    assert calls_to_find_a_shape() < 1.01 * among_few
