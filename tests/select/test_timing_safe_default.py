"""A kernel with secrets serves only timing-safe variants, unless the user names another."""

import json
import re
from pathlib import Path

import pytest
from conftest import edit, query
from support.made_up import add_run

import tuner
from tuner.doors.template.catalog import builtin_kernels, load_kernel

QUICK = {"settings": "flaw=none,threads=64,shared_kib=0", "energy": False, "profile": False}
HASHES = [name for name in builtin_kernels() if name.startswith("sha")]


def tag(template, name, secrets='["in"]'):
    """Speed 3 is the fastest, and lacks it."""
    table = f'[tags.{name}]\nwhen = "speed % 2 == 0"\nsecrets = {secrets}\n'
    edit(template / "template.toml", "[presets.slow]", f"{table}[presets.slow]")


def speed_of(variant):
    return int(re.search(r"speed=(\d)", variant)[1])


def verdicts(header):
    return set(re.findall(r"timing-safe: (yes|no)\b", Path(header).read_text()))


@pytest.mark.parametrize("name", ["timing-safe", "constant-time"])
def test_the_fastest_variant_is_measured_but_does_not_win(toy, emulated, name):
    tag(toy, name)
    assert speed_of(tuner.tune(toy, **QUICK).best[0].variant) == 2
    assert 3 in {speed_of(variant) for (variant,) in query("SELECT variant FROM trials")}
    assert {speed_of(tuner.best(toy).variant), speed_of(tuner.load(toy).variant)} == {2}
    assert verdicts("kernels/toy.cuh") == {"yes"}
    t4 = json.loads(tuner.export(toy, format="t4").read_text())
    assert 3 in {one["configuration"]["speed"] for one in t4["results"]}


@pytest.mark.slow
def test_the_user_can_ask_for_a_variant_that_leaks(toy, emulated):
    tag(toy, "timing-safe")
    assert speed_of(tuner.tune(toy, allow_timing_leaks=True, **QUICK).best[0].variant) == 3
    assert "--allow-timing-leaks" in Path("kernels/toy.cuh").read_text()
    assert speed_of(tuner.load(toy).variant) == 2
    assert speed_of(tuner.load(toy, allow_timing_leaks=True).variant) == 3
    assert speed_of(tuner.load(toy, "speed=1").variant) == 1
    assert verdicts(tuner.export(toy, "speed=3")) == {"no"}
    only_leaking = QUICK | {"settings": [QUICK["settings"], "speed=1"]}
    assert speed_of(tuner.tune(toy, **only_leaking).best[0].variant) == 1


def test_a_kernel_with_no_secrets_is_free(toy, emulated):
    tag(toy, "timing-safe", secrets="[]")
    assert speed_of(tuner.tune(toy, **QUICK).best[0].variant) == 3


def test_results_that_only_leaking_variants_won_go_behind_the_recorded_ones():
    kernel = load_kernel("aes128-ctr")
    times = {str(kernel.presets["classic"].variant): 10, str(kernel.space.parse("method=bitsliced")): 20}
    add_run(kernel, times, size=2**30)
    assert tuner.best("aes128-ctr", arch="sm_90").source == "recorded"
    assert "bitsliced" in tuner.best("aes128-ctr", gpu="Card").variant
    assert tuner.best("aes128-ctr", arch="sm_90", allow_timing_leaks=True).source == "workspace"


@pytest.mark.parametrize("name", HASHES)
def test_each_hash_has_a_recorded_timing_safe_finalist(name):
    """test_constant_time.py asks this and more of the ciphers."""
    best = tuner.best(name)
    assert ("timing-safe" in best.tags, best.source, best.stale, best.risk) == (True, "recorded", False, "")


def test_a_default_header_is_timing_safe_throughout():
    assert verdicts(tuner.export("aes128-ctr")) == {"yes"}


@pytest.mark.parametrize(
    ("variant", "status"), [("method=bitsliced", 0), ("tezcan2021", 0), ("classic", 2), ("naive", 2)]
)
def test_which_presets_are_timing_safe(cli, variant, status):
    cli("export", "aes128-ctr", variant, "--require", "timing-safe", status=status)


@pytest.mark.slow
def test_load_and_run_use_timing_safe_aes(cli, emulated):
    kernel = load_kernel("aes128-ctr")
    Path("plain").write_bytes(bytes(160))
    Path("key").write_text("8e" * 16)
    arguments = "--arg", "key=@key", "--arg", f"counter={'01' * 16}", "--chunk", "4KiB", "--json"
    served = [
        cli("run", "aes128-ctr", "plain", "sealed", *arguments).json["variant"],
        *tuner.load("aes128-ctr").variants,
    ]
    assert [one for one in served if "timing-safe" not in kernel.tags_of(kernel.space.parse(one))] == []
