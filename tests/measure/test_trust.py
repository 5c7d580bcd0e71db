"""The real sweep, worker and store on the emulator, against kernels that go wrong in every way."""

import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest
from conftest import edit, query, start_tuner

import tuner
from tuner.locate import shipped
from tuner.workspace import write_file

pytestmark = pytest.mark.usefixtures("emulated")

ONE_LAUNCH = ["threads=64", "shared_kib=0"]


def latest_trials():
    return {variant: rest for variant, *rest in query("SELECT variant, status, stage, reason, time_ns FROM standings")}


@pytest.mark.parametrize(
    ("flaw", "status", "stage", "reason"),
    [
        ("one_bit", "wrong", "sweep", "wrong in 1 bytes at size=1013, first at byte 4,048"),
        ("skips_last", "wrong", "sweep", "wrong in 4 bytes"),
        ("only_large", "wrong", "sweep", "at size=4096"),
        ("only_at_33", "wrong", "final", "at size=33"),
        ("only_in_place", "wrong", "final", "in place"),
        ("past_the_end", "stray_write", "sweep", "outside 'out'"),
        ("before_the_start", "stray_write", "sweep", "outside 'out'"),
        ("into_input", "stray_write", "sweep", "wrote into the input 'in'"),
        ("crash", "crash", "sweep", "Segmentation fault"),
        ("hang", "timeout", "sweep", "hung"),
        ("bad_code", "compile_error", "sweep", "this variant does not compile"),
    ],
)
def test_a_flawed_variant_is_refused_and_the_sweep_goes_on(toy, monkeypatch, flaw, status, stage, reason):
    monkeypatch.setenv("TUNER_TRIAL_TIMEOUT", "4" if flaw == "hang" else "30")
    (best,) = tuner.tune(toy, settings=[f"flaw={flaw},none", "speed=3", *ONE_LAUNCH]).best
    assert best.variant.startswith("flaw=none")
    found = latest_trials()[f"flaw={flaw},speed=3,threads=64,shared_kib=0"]
    assert found[:2] == [status, stage]
    assert reason in found[2]
    assert found[3] is None


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ("if (index(line, k) < blocks_ - 1) out[index(line, k)] = slices[k];", "wrong in 16 bytes"),
        (
            "if (index(line, k) < blocks_) out[index(line, k)] = slices[k] ^ Block{{index(line, k) == 99, 0, 0, 0}};",
            "wrong in 1 bytes",
        ),
    ],
)
def test_an_aes_that_skips_its_last_block_or_flips_one_bit_is_refused(tmp_path, new, reason):
    copy = shutil.copytree(shipped("templates") / "aes", tmp_path / "copy")
    edit(
        copy / "share.cuh",
        "if (holds(index(line, k))) out[index(line, k) * P::lanes + own_part<P>()] = slices[k];",
        new,
    )
    (row,) = tuner.bench(f"{copy}:aes128-ctr", "default", size="64KiB", baselines=False)
    assert row.throughput is None
    assert reason in row.reason


@pytest.mark.parametrize(
    ("change", "tolerance", "passes"),
    [("* 1.0001f", "", False), ("* 1.0001f", "rtol = 1e-3", True), ('* __builtin_nanf("")', "atol = 1e30", False)],
)
def test_floats_pass_only_within_the_stated_tolerance(tmp_path, change, tolerance, passes):
    copy = shutil.copytree(shipped("templates") / "transpose", tmp_path / "copy")
    edit(copy / "transpose.cu", "= tile[x][y];", f"= tile[x][y] {change};")
    edit(copy / "template.toml", 'kind = "output"', f'kind = "output"\n{tolerance}')
    (row,) = tuner.bench(copy, "default", problem="rows=40,columns=70")
    assert (row.throughput is not None) is passes


@pytest.mark.slow
def test_a_string_of_crashes_stops_the_sweep(toy):
    with pytest.raises(tuner.TunerError, match=r"5 variants in a row crashed.*Segmentation fault"):
        tuner.tune(toy, settings="flaw=crash")
    assert query("SELECT status FROM runs") == [("failed",)]


def test_when_nothing_works_the_reason_is_given_once(toy):
    edit(toy / "toy.cu", "3 * in[i]", "3 * undeclared")
    with pytest.raises(tuner.TunerError, match="undeclared") as error:
        tuner.tune(toy, settings=["flaw=none", *ONE_LAUNCH])
    assert str(error.value).count("was not declared") == 1


def test_a_variant_that_cannot_fit_is_dropped_uncompiled(toy, monkeypatch):
    monkeypatch.setenv("EMULATOR_ARCH", "sm_86")
    tuner.tune(toy, settings=["flaw=none,bad_code", "speed=1", "threads=64", "shared_kib=0,120"])
    status, _, reason, _ = latest_trials()["flaw=bad_code,speed=1,threads=64,shared_kib=120"]
    assert (status, reason) == ("unfit", "needs 122,880 bytes of shared memory a block; sm_86 allows 101,376")


def test_a_launch_that_would_trip_the_watchdog_is_never_made(toy, monkeypatch):
    monkeypatch.setenv("EMULATOR_WATCHDOG", "1")
    edit(toy / "toy.cu", "size * 100 *", "size * 100'000 *")
    too_slow, fine = tuner.bench(toy, "speed=4,flaw=only_large", "speed=3")
    assert "a launch would take about 2.5 s" in too_slow.reason
    assert fine.throughput


def test_the_default_size_shrinks_to_free_memory_but_a_given_one_does_not(toy, monkeypatch):
    monkeypatch.setenv("EMULATOR_MEMORY", str(24 << 20))
    edit(toy / "template.toml", "default = 4096", "default = 4194304")
    with pytest.raises(tuner.BadInput, match="of GPU memory"):
        tuner.bench(toy, "default", size=4194304)
    edit(toy / "template.toml", '"ceil_div(size, threads)"', "1")  # Wrong, which keeps the test quick.
    tuner.bench(toy, "default")
    assert query("SELECT problem FROM setups") == [("size=1048576",)]


@pytest.mark.slow
def test_the_same_search_again_repeats_only_the_finals_and_what_may_pass(toy, monkeypatch):
    monkeypatch.setenv("TUNER_TRIAL_TIMEOUT", "3")
    settings = ["flaw=none,one_bit,hang", "speed=3", *ONE_LAUNCH]
    tuner.tune(toy, settings=settings)
    tuner.tune(toy, settings=settings)
    assert query("SELECT status FROM trials WHERE run = 2 AND stage = 'sweep'") == [("timeout",)]


@pytest.mark.slow
def test_only_new_variants_are_measured_until_the_source_changes(toy):
    def measured(*speeds, **options):
        return tuner.tune(toy, settings=["flaw=none", *speeds, *ONE_LAUNCH], **options).tuned[0].measured

    assert measured("speed=1,4") == 2
    assert measured("speed=1,3,4") == 1
    assert measured("speed=1,3,4", fresh=True) == 3
    edit(toy / "toy.cu", "size * 100", "size * 101")
    assert measured("speed=1,3,4") == 3


@pytest.mark.slow
def test_drift_marks_trials_and_a_later_run_measures_them_again(toy, tmp_path, monkeypatch):
    slowdown, notes = tmp_path / "slowdown", []
    slowdown.write_text("1")
    monkeypatch.setenv("EMULATOR_SLOWDOWN", str(slowdown))

    class Heater(tuner.Listener):
        note = staticmethod(notes.append)

        def progress(self, progress):
            write_file(slowdown, "1.5")

    settings = ["flaw=none", "speed=3", "shared_kib=0,60,120"]
    tuner.tune(toy, settings=settings, listener=Heater())
    assert any("moved by +50%" in note for note in notes)
    ((marked,),) = query("SELECT count(*) FROM standings WHERE disturbed")
    assert marked > 0
    assert tuner.tune(toy, settings=settings).tuned[0].measured == marked


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_mid_hang_leaves_no_worker_and_loses_no_trial(toy, number):
    hanging = ["--set", "flaw=none,hang", "--set", "speed=4", "--set", "threads=64", "--set", "shared_kib=0"]
    process = start_tuner("tune", toy, *hanging)
    deadline = time.monotonic() + 60
    while process.stderr.readline().split(" ")[0] != "Searching" and process.poll() is None:
        pass
    while not query("SELECT * FROM trials") and time.monotonic() < deadline:
        time.sleep(0.1)
    time.sleep(1)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    out, _ = process.communicate(timeout=20)
    _, alive = psutil.wait_procs(workers, timeout=3)
    assert workers
    assert [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE] == []
    assert query("SELECT status FROM trials") == [("ok",)]
    if number != signal.SIGKILL:
        assert (process.returncode, query("SELECT status FROM runs")) == (130, [("interrupted",)])
        assert "Best so far" in out
    assert not Path("kernels").exists()


def test_a_short_fresh_search_does_not_unseat_a_faster_winner(toy):
    settings = ["flaw=none", *ONE_LAUNCH]
    tuner.tune(toy, settings=settings)
    assert "speed=3" in tuner.tune(toy, settings=settings, fresh=True, history=False, budget=1).best[0].variant


def test_more_buffers_than_one_wait_covers_each_get_their_own_checksum(checker):
    buffers = [checker.allocate(16, str(number)) for number in range(70)]
    together = checker.checksums(buffers)
    assert together == [checker.checksums([buffer])[0] for buffer in buffers]
    assert len(set(together)) == 70
