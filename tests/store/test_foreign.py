"""Importing Kernel Tuner's caches and T4 files, and what then works on them."""

import codecs
import gzip
import json
from pathlib import Path

import pytest
from conftest import query
from support.foreign_files import TIMES, cache, t4

import tuner
from tuner.compile.gpu_models import arch_of_model

SAMPLES = Path(__file__).parents[3] / "shared/samples/kernel-tuner"
with_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are not here")


def saved(data, name="stencil.json"):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return name


@pytest.mark.slow
@with_samples
@pytest.mark.parametrize(
    ("file", "name", "milliseconds"),
    [
        ("convolution_milo_A100.json.gz", "A100", 0.5536),
        ("convolution_milo_A100_T4.json.gz", "unknown", 0.5536),
        ("convolution_milo_A4000.json.gz", "A4000", 1.0212),
    ],
)
def test_real_files(cli, file, name, milliseconds):
    found = cli("import", SAMPLES / file, "--json").json
    assert (found["trials"], found["failed"], name in found["gpu"]) == (4362, 161, True)
    assert tuner.best(found["kernel"]).time_ns == pytest.approx(milliseconds * 1e6, rel=1e-4)


@pytest.mark.parametrize(
    "data",
    [
        cache(),
        gzip.compress(cache().encode()),
        codecs.BOM_UTF8 + cache().replace("\n", "\r\n").encode(),
        cache().encode("utf-16"),
        cache().rstrip("} \n") + "},\n",
        cache(TIMES | {(64, "a"): 1e20}),
        cache().replace('"time": "RuntimeFailedConfig"', '"__error__": "RuntimeFailedConfig"'),
        cache(tune_params_keys=None, tune_params={"x": [32, 64], "mode": ["a", "b"]}),
        cache(TIMES | {(32, "b"): "2.5"}),
        t4(),
        t4("us", 1000),
    ],
    ids=["plain", "gzip", "windows", "utf-16", "unclosed", "1e20", "__error__", "no keys", "text", "t4", "t4 in us"],
)
def test_every_layout_gives_the_same_trials(cli, data):
    found = cli("import", saved(data), "--json").json
    assert (found["kernel"], found["trials"], found["failed"]) == ("stencil", 4, 1)
    best = tuner.best("stencil")
    assert (best.variant, best.time_ns, best.source) == ("x=32,mode=b", 2.5e6, "imported")


def test_a_torn_last_entry_is_left_out_and_the_whole_file_later_adds_it(cli):
    assert "ends in the middle of a trial" in cli("import", saved(cache()[:-20])).out
    assert query("SELECT count(*) FROM trials") == [(3,)]
    for _ in range(2):
        tuner.import_files(saved(cache()))
        assert query("SELECT count(*), count(DISTINCT run) FROM trials") == [(4, 1)]


def test_best_report_and_replay_work_on_two_gpus(cli):
    other = cache(TIMES | {(32, "a"): 1.0}, device_name="Tesla V100-PCIE-32GB")
    tuner.import_files(saved(cache()), saved(other, "other.json"))
    assert [tuner.best("stencil", gpu=gpu).variant for gpu in ("3090", "v100")] == ["x=32,mode=b", "x=32,mode=a"]
    nearest = tuner.best("stencil", arch="sm_89")
    assert (nearest.match, nearest.arch) == ("nearest", "sm_86")
    page = tuner.report("stencil", format="md").read_text()
    assert "RTX 3090" in page
    assert "V100" in page
    replayed = cli("tune", "stencil", "--replay", "V100", "--budget", "2", "--json")
    assert replayed.json["replayed"]
    assert "tried 2 of the 4" in replayed.err


@pytest.mark.parametrize("command", [["export"], ["check"], ["bench"], ["tune", "--device", "0"]])
def test_what_needs_the_source_says_so(cli, emulated, command):
    tuner.import_files(saved(cache()))
    assert "no source" in cli(command[0], "stencil", *command[1:], status=2).err


def test_names_can_be_given_to_a_file_that_has_none(cli):
    assert "names no GPU" in cli("import", saved(t4())).out
    tuner.import_files("stencil.json", kernel="Mine", gpu="Prototype", arch="8.9")
    best = tuner.best("mine", arch="sm_89")
    assert (best.gpu, best.match) == ("Prototype", "arch")


def test_an_exported_t4_file_comes_back_as_advice_for_its_template():
    path = tuner.export("transpose", format="t4")
    tuner.import_files(path, kernel="transpose", gpu="NVIDIA L4")
    best = tuner.best("transpose", arch="sm_89")
    assert (best.gpu, best.source, best.stale) == ("NVIDIA L4", "imported", True)


def test_nothing_in_a_file_is_run_and_its_text_stays_text():
    code = "__import__('pathlib').Path('ran').touch()"
    about = {"restrictions": [code], "problem_size": code, "objective": code, "kernel_name": "../../up"}
    tuner.import_files(saved(cache(TIMES | {(8, f"<script>{code},a=b"): 0.1}, device_name="<b>GPU</b>", **about)))
    tuner.tune("up", replay=True, strategy="random_sample")
    page = Path("reports/up.html").read_text()
    assert ("&lt;b&gt;GPU" in page, "<b>GPU" in page, "<script>__" in page) == (True, False, False)
    assert tuner.best("up").variant.startswith("x=8,mode=%3Cscript")
    assert sorted(path.name for path in Path().iterdir()) == ["reports", "results", "stencil.json"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('{"other": 1}', "neither"),
        (cache({}), "no trials"),
        (cache().replace('"time": 2.5', '"time" 2.5'), "damaged"),
        (gzip.compress(cache().encode())[:-30], "cut short"),
        (t4("fortnights"), "no unit"),
        (t4().replace('"mode"', '"other"', 1), "same knobs"),
        (cache({(x, "a"): 1.0 for x in range(5000)}), "over 4,096 values"),
        (cache({(1, "a" * 300): 1.0}), "over 200 characters"),
        ('{"cache": ' + "[" * 100_000, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_bad_file_is_named_and_nothing_is_stored(cli, data, message):
    error = cli("import", saved(cache()), saved(data, "bad.json"), status=2).err
    assert "bad.json" in error
    assert message in error
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("NVIDIA A100-PCIE-40GB", "sm_80"),
        ("NVIDIA RTX A4000", "sm_86"),
        ("NVIDIA RTX 4000 Ada Generation", "sm_89"),
        ("Quadro RTX 4000", "sm_75"),
        ("AMD Instinct MI250X", "unknown"),
    ],
)
def test_a_model_gives_its_architecture(name, arch):
    assert arch_of_model(name) == arch


def dated(month, times):
    document = json.loads(cache(times))
    for record in document["cache"].values():
        record["timestamp"] = f"2024-{month:02}-01 00:00:00+00:00"
    return saved(json.dumps(document), f"month{month}.json")


def test_times_are_replaced_only_by_later_ones():
    first, second = {(1, "a"): 1.0, (2, "a"): 2.0}, {(1, "a"): 2.0, (2, "a"): 1.0}
    tuner.import_files(dated(2, second))
    older = tuner.import_files(dated(1, first | {(3, "a"): 5.0}))
    assert [(one.new, one.replaced, one.outdated) for one in older.results] == [(1, 0, 2)]
    assert ("are not replaced" in older.notes[0], tuner.best("stencil").variant) == (True, "x=2,mode=a")
    later = tuner.import_files(dated(3, first))  # The very times of January, measured again.
    assert [(one.new, one.replaced, one.outdated) for one in later.results] == [(0, 2, 0)]
    assert ("2 times of stencil" in later.notes[0], tuner.best("stencil").variant) == (True, "x=1,mode=a")
    tuner.import_files(tuner.export("stencil", format="results"), "month2.json", workspace="other")
    assert tuner.best("stencil", workspace="other").variant == "x=1,mode=a"


def with_energy(tool):
    measured = {32: (1.0, 300.0), 64: (1.2, 200.0)}
    if tool == "cache":
        entries = {str(x): {"x": x, "time": ms, "nvml_energy": mj / 1000} for x, (ms, mj) in measured.items()}
        return {"tune_params_keys": ["x"], "objective": "nvml_energy", "cache": entries}
    return {
        "results": [
            {
                "configuration": {"x": x},
                "times": {"runtimes": [ms]},
                "measurements": [{"name": "energy", "value": mj, "unit": "mJ"}],
                "objectives": ["energy"],
            }
            for x, (ms, mj) in measured.items()
        ]
    }


@pytest.mark.parametrize("tool", ["cache", "t4"])
def test_a_file_that_was_tuned_for_energy(cli, tool):
    cli("import", saved(json.dumps(with_energy(tool))))
    shown = cli("best", "stencil", "--objective", "energy").out
    assert (shown.splitlines()[0], "0.20 J" in shown, "Sustained" in shown) == ("x=64", True, False)
    assert (tuner.best("stencil").variant, tuner.best("stencil", objective="time").variant) == ("x=64", "x=32")


def test_other_objectives_and_missing_times_are_named():
    notes = tuner.import_files(saved(cache(TIMES | {(8, "a"): None}, objective="loss"))).notes
    assert ["no time for 1 trials" in notes[0], "no value of its objective 'loss'" in notes[1]] == [True, True]
    with pytest.raises(tuner.BadInput, match=r"has no times.*'loss'"):
        tuner.import_files(saved(cache({(8, "a"): None}, objective="loss")))


def test_ktt():
    def result(kernel, threads, status, duration):
        knobs = [{"Name": "THREADS", "Value": threads, "ValueType": "UnsignedInt"}]
        return {"KernelName": kernel, "Status": status, "TotalDuration": duration, "Configuration": knobs}

    results = [result("scale", 64, "Ok", 900.0), result("scale", 128, "Ok", 750.0), result("other", 32, "Ok", 1.0)]
    results += [result("scale", 256, "ValidationFailed", 5.0)]
    about = {"Device": "NVIDIA A10", "TimeUnit": "Microseconds", "Timestamp": "2024-08-12 11:26:23 UTC"}
    merged = tuner.import_files(saved(json.dumps({"Metadata": about, "Results": results}))).results
    assert [(one.kernel, one.trials, one.failed) for one in merged] == [("scale", 3, 1), ("other", 1, 0)]
    best = tuner.best("scale")
    assert (best.variant, best.time_ns, best.arch) == ("THREADS=128", 750_000, "sm_86")
    assert query("SELECT DISTINCT measured FROM trials") == [("2024-08-12T11:26:23Z",)]


@with_samples
def test_ktts_own_output():
    (merged,) = tuner.import_files(SAMPLES.parent / "ktt/coulomb_RTX_2080_Ti.json.gz").results
    assert (merged.trials, merged.failed, tuner.best(merged.kernel).time_ns) == (210, 0, 769_696)


def test_wisdom():
    lines = [{"version": "1.0", "objective": "time", "tunable_parameters": ["THREADS"], "key": "scale"}]
    for threads, size, time in ((128, 4096, 0.75), (64, 4096, 0.9), (256, 65536, 3.0)):
        lines += [{"config": [threads], "problem_size": [size], "time": time, "environment": {"device_name": "A10"}}]
    tuner.import_files(saved("\r\n".join(map(json.dumps, lines)), "scale.wisdom"))
    found = [tuner.best("scale", size=size) for size in (4096, 65536)]
    assert [(best.variant, best.time_ns) for best in found] == [("THREADS=128", 750_000), ("THREADS=256", 3_000_000)]
    lines[2]["config"] = [1, 2]
    with pytest.raises(tuner.BadInput, match="record 2 has 2 values for 1 knobs"):
        tuner.import_files(saved("\n".join(map(json.dumps, lines))))


def test_sizes_in_wisdom_fit_32_bits():
    tuner.import_files(saved(cache(problem_size=[2**32, 7])))
    made = tuner.export("stencil", format="wisdom")
    assert json.loads(made.path.read_text().splitlines()[1])["problem_size"] == [2**32 - 1, 7]
    assert "32 bits" in made.notes[0]


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch, tuner.new], ids=["folder", "program", "template"])
def test_nothing_of_the_same_name_hides_an_imported_kernel(make):
    tuner.import_files(saved(cache()))
    make(Path("stencil"))
    assert tuner.best("stencil").variant == tuner.best("stencil-imported").variant == "x=32,mode=b"
    assert "x=32,mode=b" in tuner.report("stencil", format="md").read_text()


@pytest.mark.parametrize("name", ["runtime", "kernel duration"])
@pytest.mark.parametrize("is_the_objective", [True, False])
def test_a_t4_measurement_has_its_unit_under_any_name(name, is_the_objective):
    def result(x, value, unit):
        measured = [("compiling", 9, "s"), (name, value, unit), ("consumption", 200, "mJ")]
        return {
            "configuration": {"x": x},
            "times": {"runtimes": [value]},
            "measurements": [dict(zip(("name", "value", "unit"), one, strict=True)) for one in measured],
            "objectives": [name] if is_the_objective else [],
        }

    results = [result(1, 0.9, "ms"), result(2, 750, "microseconds")]
    tuner.import_files(saved(json.dumps({"results": results})), kernel="stencil", gpu="NVIDIA A100")
    best = tuner.best("stencil", arch="sm_80")
    assert (best.variant, best.time_ns) == ("x=2", 750_000)
    assert query("SELECT DISTINCT joules FROM energies") == [(0.2,)]
