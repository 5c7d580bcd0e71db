import csv
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import edit, start_tuner

import tuner
from tuner.process import child_environment

QUICK = ["--set", "flaw=none,threads=64,shared_kib=0"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tune aes128-crt", "Did you mean aes128-ctr"),
        ("tune ./nowhere", "no template at ./nowhere"),
        ("tune --set replica=8", "Did you mean replicas"),
        ("tune --set replicas=30", "Did you mean 32"),
        ("tune --set memory=global --set replicas=8", "No variant of aes128-ctr is left"),
        ("tune --size 1GiG", "Did you mean"),
        ("tune --size 0", "no work to time"),
        ("tune --size 9TiB", "out of range"),
        ("tune aes128-ecb --size 100", "not a multiple of 16"),
        ("tune transpose --size 1MiB", "--problem rows=8192,columns=8192"),
        ("tune transpose --problem row=5", "Did you mean rows"),
        ("tune --strategy genetic", "Did you mean"),
        ("tune --effort fast", "quick, normal, full"),
        ("tune --budget never", "number of variants"),
        ("tune --replay Voodoo", "Unknown GPU 'Voodoo'"),
        ("tune --replay H --device 0", "cannot go with --device"),
        ("check aes128-ctr tezcan", "Did you mean tezcan2021"),
        ("check aes128-ctr --arch sm_91", "Did you mean sm_9"),
        ("check aes128-ctr --jobs 0", "--jobs goes from 1"),
        ("bench aes128-ctr best,tables=3", "Unknown tables value '3'"),
        ("best aes128-ctr --size 1MiB,2MiB", "takes one problem"),
        ("tune aes256-cbc-decrypt --size 1000", "not a multiple of 16"),
        ("bench aes128-xts --size 4100", "cannot take a last sector of under 16 bytes"),
        ("tune aes128-xts --problem sector_size=8", "out of range"),
        ("export aes128-ctr tables=4 --arch sm_86", "sm_86 allows 101,376. Try tables=2."),
        ("export aes128-ctr --format headr", "Did you mean header"),
        ("report --format pdf", "html, md, tex, csv"),
        ("best --all --arch sm_90", "cannot go with"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(cli, arguments, message):
    result = cli(*arguments.split(), status=2)
    assert message in result.err
    assert result.err.count("\n") == 1
    assert list(Path().iterdir()) == []


def test_an_error_is_a_json_document_too(cli):
    assert "Unknown kernel" in cli("list", "nothing", "--json", status=2).json["error"]


def test_list(cli, toy):
    assert {"aes128-ctr", "aes128-ecb", "transpose"} <= {kernel["name"] for kernel in cli("list", "--json").json}
    listed = cli("list", toy, "--json").json
    assert (listed["name"], listed["knobs"]["speed"], listed["variants"]) == ("toy", [1, 2, 3, 4], 12 * 4 * 3 * 3)
    assert listed["presets"] == {"slow": "flaw=none,speed=4,threads=64,shared_kib=0"}


@pytest.mark.slow
def test_check_needs_no_gpu(cli):
    fits, too_big = cli("check", "aes128-ctr", "tezcan2021", "tables=4", "--arch", "sm_86", "--json", status=1).json
    assert (fits["ok"], too_big["ok"], too_big["shared_bytes"]) == (True, False, 131072)
    assert 20 < fits["registers"] <= 64


def test_quick_commands_load_nothing_heavy():
    script = "import sys; from tuner.cli.main import app\n"
    script += "for a in (['--help'], ['list'], ['best']): app(a, standalone_mode=False)\n"
    script += "print('loaded', {'numpy', 'pandas', 'kernel_tuner', 'cuda.bindings', 'jinja2'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", script], env=child_environment(), capture_output=True, text=True)
    assert done.stdout.endswith("loaded set()\n"), done.stderr


def test_the_api_keeps_its_functions_when_subpackages_load():
    from tuner.export import header
    from tuner.report import html

    assert header.render_header and html.render_html
    assert (tuner.export.__name__, tuner.report.__name__) == ("export", "report")


def test_the_whole_job_on_the_emulator(cli, toy, emulated, monkeypatch):
    monkeypatch.setenv("EMULATOR_NAME", "=<script>alert(1)</script>\\")
    edit(toy / "workload.py", "import numpy as np", "import numpy as np\nprint('chatter')")
    result = cli("tune", toy, *QUICK, "--json", "--workspace", "a b")
    (best,) = result.json["best"]
    assert not result.json["replayed"]
    assert (best["variant"], best["match"]) == ("flaw=none,speed=3,threads=64,shared_kib=0", "gpu")
    assert best["throughput"] == pytest.approx(4096e3 / (1000 + 4096 + 409600))
    assert "ncu was not found" in result.err
    assert cli("best", toy, "--json", "--workspace", "a b").json == best
    assert [run["status"] for run in cli("runs", "--json", "--workspace", "a b").json] == ["done"]

    page = Path("a b/reports/toy.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    cli("report", toy, "--format", "csv", "-o", "all.csv", "--workspace", "a b")
    rows = [row for row in csv.DictReader(Path("all.csv").read_text().splitlines()) if row["stage"] == "final"]
    assert (len(rows), rows[0]["variant"], rows[0]["gpu"][:2]) == (4, best["variant"], "'=")

    benched = cli("bench", toy, "best", "best,speed=1", "--json", "--workspace", "a b").json
    assert benched[0]["throughput"] == best["throughput"] > benched[1]["throughput"]


@pytest.mark.slow
def test_each_problem_gets_its_own_best_and_files(cli, emulated):
    problems = ["--problem", "rows=20,300", "--problem", "columns=50"]
    found = cli("tune", "transpose", *problems, "--set", "padding=0,block_rows=8", "--json").json["best"]
    assert [best["problem"] for best in found] == ["rows=20,columns=50", "rows=300,columns=50"]
    headers = ["transpose", "transpose-rows20-columns50", "transpose-rows300-columns50"]
    reports = ["transpose-rows20-columns50", "transpose-rows300-columns50", "transpose-selection"]
    assert sorted(path.stem for path in Path("kernels").iterdir()) == headers
    assert sorted(path.stem for path in Path("reports").iterdir()) == reports
    assert tuner.report().read_text().count("<h1>transpose") == len(reports)


@pytest.mark.slow
def test_max_shared_limits_the_search(toy, emulated):
    edit(toy / "toy.cu", "size * 100 *", "size * (100 - shared_kib / 2) *")
    edit(toy / "template.toml", "[0, 60, 120]\nlaunch_only = true", "[0, 60, 120]")
    (best,) = tuner.tune(toy, settings="flaw=none,speed=3,threads=64", max_shared="64KiB").best
    assert best.shared_bytes == 60 * 1024


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(toy, emulated, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    ours, theirs = pty.openpty()
    process = start_tuner("tune", toy, "--set", "flaw=none", stderr=theirs)
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError, match="Input/output"):
        while True:
            shown += os.read(ours, 65536)
    os.close(ours)
    assert "\x1b" not in process.communicate()[0]
    assert b"Mwords/s, about" in shown


def test_doctor(cli, fake_ncu):
    findings = {finding["name"]: finding for finding in cli("doctor", "--json").json}
    assert "Emulated sm_90" in findings["GPU 0"]["detail"]
    assert "2025.3.1.0" in findings["ncu"]["detail"]
    assert "GPU 1" not in findings


def test_an_unknown_device(cli, toy, emulated):
    assert "Unknown device '3'" in cli("tune", toy, "--device", "3", status=2).err


@pytest.mark.slow
def test_each_size_is_tuned_and_a_warm_cache_is_kept_apart(cli, toy, emulated):
    only = ["--set", "flaw=none,speed=3,threads=64,shared_kib=0"]
    cli("tune", toy, *only, "--size", "1KiB,64KiB")
    cli("tune", toy, *only, "--size", "16KiB", "--warm-cache")
    assert cli("best", toy, "--size", "16KiB", "--json").json["problem"] == "size=65536"
    assert cli("best", toy, "--size", "2KiB", "--json").json["problem"] == "size=1024"
    assert cli("best", toy, "--warm-cache", "--json").json["problem"] == "size=16384, warm cache"


@pytest.mark.slow
def test_history_starts_from_a_relatives_leader(toy, emulated):
    edit(toy / "template.toml", "[problem.size]", '[kernels.twin]\nentry = "toy"\n\n[problem.size]')
    tuner.tune(f"{toy}:toy", settings="flaw=none,threads=64,shared_kib=0")
    cold = tuner.tune(f"{toy}:twin", budget=1, history=False, workspace="elsewhere")
    assert "speed=1" in cold.best[0].variant
    assert "speed=3" in tuner.tune(f"{toy}:twin", budget=1).best[0].variant


def test_a_templates_text_prints_in_any_locale_and_cannot_steer_the_terminal(toy, monkeypatch):
    edit(toy / "template.toml", 'entry = "toy"', 'entry = "toy"\ndescription = "Zo\\u00eb \\u001b[2J"')
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "Zo\\xeb ?[2J" in start_tuner("list", toy).communicate()[0]


def test_the_version(cli):
    assert cli("--version").out == f"tuner {tuner.__version__}\n"
