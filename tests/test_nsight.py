from pathlib import Path

import pytest
from conftest import query

import tuner
from tuner.api.doctor import counter_permission
from tuner.nsight.metrics import Counters
from tuner.nsight.output import read_raw_page

SAMPLE = Path(__file__).parents[2] / "shared/samples/ncu/raw-h200-aes-16-variants.csv"
SETTINGS = ["--set", "flaw=none,speed=3,4,threads=64,shared_kib=0"]


@pytest.mark.skipif(not SAMPLE.exists(), reason="the sample is not here")
def test_real_output():
    launches = [Counters.of(*launch) for launch in read_raw_page("==PROF== noise\n" + SAMPLE.read_text())]
    assert [counters.shared_loads for counters in launches] == [83_886_080] * 16
    assert (launches[0].duration_ns, launches[0].wavefronts) == (1_072_800, 265_398_012)
    assert [index for index, counters in enumerate(launches) if counters.bank_conflicts == 0] == [2, 6, 10, 14]
    assert launches[2].hardware_conflicts > 0
    assert None not in vars(launches[2]).values()


def test_what_a_chip_lacks_is_null():
    ((name, numbers),) = read_raw_page('"ID","Kernel Name","gpu__time_duration.sum"\n"0","k","n/a"')
    assert Counters.of(name, numbers).duration_ns is None


def test_counters_follow_their_variant_whatever_the_order(cli, toy, fake_ncu):
    result = cli("profile", toy, "speed=2", "slow", "speed=1", "--json").json
    assert [(p["name"], p["bank_conflicts"]) for p in result["profiles"]] == [
        ("speed=2", 2),
        ("slow", 4),
        ("speed=1", 1),
    ]
    assert Path(result["report"]).is_file()


def test_a_wrong_variant_is_not_profiled(toy, fake_ncu):
    with pytest.raises(tuner.TunerError, match=r"cannot be profiled \(wrong\)"):
        tuner.profile(toy, "flaw=one_bit")


def test_tuning_profiles_the_winner_and_presets_once(cli, toy, fake_ncu):
    for _ in range(2):
        (tuned,) = cli("tune", toy, *SETTINGS, "--json").json["tuned"]
        assert [(row["name"], row["counters"]["bank_conflicts"]) for row in tuned["rows"]] == [("best", 3), ("slow", 4)]
    assert query("SELECT count(*) FROM profiles") == [(2,)]


@pytest.mark.parametrize(
    ("mode", "advice"),
    [
        ("forbidden", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("hangs", "TUNER_NCU_TIMEOUT"),
        ("garbage", "no launch of"),
    ],
)
def test_no_ncu_failure_costs_the_sweep(cli, toy, fake_ncu, monkeypatch, mode, advice):
    monkeypatch.setenv("FAKE_NCU", mode)
    monkeypatch.setenv("TUNER_NCU_TIMEOUT", "1" if mode == "hangs" else "60")
    assert advice in cli("tune", toy, *SETTINGS).out
    assert Path("kernels/toy.cuh").exists()


@pytest.mark.parametrize(("restricted", "powers", "ok"), [(0, "0", True), (1, "0", False), (1, "200000", True)])
def test_counter_permission(tmp_path, restricted, powers, ok):
    (tmp_path / "params").write_text(f"Other: 1\nRmProfilingAdminOnly: {restricted}\n")
    (tmp_path / "status").write_text(f"CapEff:\t{powers}\n")
    finding = counter_permission(tmp_path / "params", tmp_path / "status")
    assert (finding.ok, bool(finding.remedy)) == (ok, not ok)
