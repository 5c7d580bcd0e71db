import time
from pathlib import Path

import pytest
from conftest import query

import tuner
from tuner.device.interface import Conditions
from tuner.device.sustain import Reading, Sustainer, window
from tuner.device.timer import RepeatedCall
from tuner.measure.cpu import host

SETTINGS = ["--set", "flaw=none,speed=3,4,threads=64,shared_kib=0,60"]


def readings(watts, seconds, stall_at=None):
    """Of a counter that ticks every 0.1 s, read every 4 ms."""
    found, now = [], 0.013
    while now < seconds:
        took = 0.06 if stall_at and now <= stall_at < now + 0.004 else 0.003
        found.append(Reading(now, now + took, watts * 0.1 * int((now + took) / 0.1)))
        now += took + 0.001
    return found


def test_watts_are_taken_between_ticks():
    assert window(readings(500, 0.48), after=0.05).watts == pytest.approx(500, rel=0.015)
    assert window(readings(500, 0.48), after=0.35) is None
    assert window(readings(0, 2), after=0) is None


def test_a_tick_seen_by_a_stalled_read_is_passed_over():
    assert window(readings(500, 0.58, stall_at=0.498), after=0.05).watts == pytest.approx(500, rel=0.015)


class Throttling:
    """A card that draws 1,100 W for its first 0.15 s, and is then held to 1,000 W and runs slower."""

    def __init__(self, limit):
        self.start, self.power_limit = time.monotonic(), lambda: limit

    def time(self, launches, before_each):
        time.sleep(0.002)
        return [100 if time.monotonic() - self.start < 0.15 else 120] * len(launches)

    def joules(self):
        seconds = time.monotonic() - self.start
        return 1000 * seconds + 100 * min(seconds, 0.15)

    def conditions(self):
        return Conditions()


def test_a_card_at_its_limit_is_given_time_to_slow_down():
    held = Sustainer(Throttling(limit=1000)).hold(RepeatedCall([]), [], seconds=0.05, settling=0.2)
    assert (held.time_ns, held.watts) == (120, pytest.approx(1000, rel=0.08))


def test_where_nvml_cannot_tell_the_cell_says_so(cli, toy, emulated):
    assert "Cannot rank by energy: the emulator has no" in cli("tune", toy, "--objective", "energy", status=1).err
    assert "Watts are unknown: the emulator has no" in cli("tune", toy, *SETTINGS).out
    assert "| unknown (the emulator has no energy counter) |" in tuner.report(toy, format="md").read_text()
    assert tuner.best(toy).sustained == pytest.approx(tuner.best(toy).throughput)
    assert "--objective energy" in cli("best", toy, "--objective", "energy", status=1).err


@pytest.mark.slow
def test_the_lowest_energy_variant_wins_by_energy_and_the_fastest_stays_the_best(cli, toy, emulated, monkeypatch):
    monkeypatch.setenv("EMULATOR_WATTS", "610")
    monkeypatch.setenv("TUNER_ENERGY_WINDOW", "0.02")
    (lowest,) = cli("tune", toy, *SETTINGS, "--objective", "energy", "--json").json["best"]
    assert ("shared_kib=60" in lowest["variant"], lowest["watts"]) == (True, pytest.approx(10, rel=0.5))
    assert lowest["variant"] in Path("kernels/toy.cuh").read_text()
    assert tuner.best(toy, objective="energy").variant == lowest["variant"]
    assert tuner.best(toy).variant == "flaw=none,speed=3,threads=64,shared_kib=0"
    measured = query("SELECT count(*) FROM energies")
    cli("tune", toy, *SETTINGS)
    assert query("SELECT count(*) FROM energies") == measured
    (row,) = tuner.bench(toy, "slow", energy=True)
    assert row.watts == pytest.approx(610, rel=0.5)


def test_rapl_counts_packages_and_wraps(tmp_path, monkeypatch):
    def counters(package):
        for zone, name, count in (("0", "package-0", package), ("0:0", "core", package), ("1", "package-1", 5)):
            (folder := tmp_path / f"intel-rapl:{zone}").mkdir(exist_ok=True)
            for file, value in (("name", name), ("energy_uj", count), ("max_energy_range_uj", 100_000_000)):
                (folder / file).write_text(f"{value}\n")
        return host.read_energy()

    monkeypatch.setattr(host, "POWERCAP", tmp_path)
    assert host.watts(counters(90_000_000), counters(20_000_000), seconds=0.5) == 60
    (tmp_path / "intel-rapl:1/energy_uj").unlink()
    assert host.watts(host.read_energy(), host.read_energy(), seconds=1) is None
