"""Reading ncu's CSV, and `tuner import`."""

import csv
import random
from decimal import Decimal
from pathlib import Path

import pytest
from conftest import query
from support.ncu_pages import SAMPLES, as_csv, imported, raw, with_samples

import tuner
from tuner.profile.metrics import Counters
from tuner.profile.nsight import printed_numbers as numbers
from tuner.profile.nsight.pages import read_launches


@with_samples
@pytest.mark.parametrize(
    ("file", "count", "duration_ns", "occupancy"),
    [
        *((f"raw-{how}.csv", 1, 707_332_352, 48.31) for how in ("base-C", "base-en_US", "base-de_DE", "autounits-C")),
        ("details-cc100-prof-lines.log", 1, 406_240, 15.53),
        ("details-cc120-rules-na.csv", 1, 6_750, 11.32),
        ("details-old-kernel-time.csv", 2, 7_488, None),
        ("raw-h200-aes-16-variants.csv", 16, 1_072_800, 79.37),
    ],
)
def test_real_files(cli, file, count, duration_ns, occupancy):
    profiles = cli("import", SAMPLES / file, "--json").json["profiles"]
    assert (len(profiles), profiles[0]["duration_ns"]) == (count, duration_ns)
    assert profiles[0]["achieved_occupancy"] == pytest.approx(occupancy, abs=0.005)


@with_samples
def test_every_locale_and_scale_gives_the_same_counters():
    plain, *others = (
        read_launches(path.read_text())[0].metrics for path in sorted(SAMPLES.glob("raw-[ab]*"), reverse=True)
    )
    assert len(plain) > 80
    assert all(other == pytest.approx(plain, rel=1e-5, abs=0.006) for other in others)


@with_samples
def test_conflicts_are_exact_where_the_hardware_counter_is_not():
    launches = tuner.import_files(SAMPLES / "raw-h200-aes-16-variants.csv").profiles
    assert [counters.shared_loads for counters in launches] == [83_886_080] * 16
    assert launches[0].wavefronts == 265_398_012
    assert [index for index, counters in enumerate(launches) if counters.bank_conflicts == 0] == [2, 6, 10, 14]
    assert launches[2].hardware_conflicts > 0


def test_numbers_in_any_locale_are_read_right_or_refused():
    rng, refused = random.Random(1), 0
    for _ in range(3000):
        mark = rng.choice(".,")
        group, indian = rng.choice(["", "'", " ", "\u202f", "\xa0", ".,".replace(mark, "")]), rng.random() < 0.2
        whole, fraction = (
            str(rng.randrange(10 ** rng.randrange(1, 13))),
            "".join(rng.choices("0123456789", k=rng.randrange(5))),
        )
        head, parts = whole[:-3], [whole[-3:]]
        while head:
            head, parts = head[: -2 if indian else -3], [head[-2 if indian else -3 :], *parts]
        text = group.join(parts) + (mark + fraction if fraction else "")
        try:
            found = numbers.value(text, numbers.decimal_marks([text]), "it")
        except tuner.BadInput:
            assert (len(text) - max(text.rfind("."), text.rfind(",")), text.count(".") + text.count(",")) == (4, 1)
            found, refused = numbers.value(text, [mark], "it"), refused + 1
        assert found == Decimal(f"{whole}.{fraction}0"), text
    assert refused > 50


@pytest.mark.parametrize(
    ("duration", "unit", "occupancy", "expected"),
    [
        ("17,32,000", "nsecond", "n/a", 1_732_000),
        ("1,234", "usecond", "50.25", 1_234_000),
        ("1,234", "us", "50,25", 1_234),
        ("0,123", "ms", "n/a", 123_000),
        ("1.5", "second", "n/a", 1.5e9),
        ("7,07E+08", "ns", "n/a", 707e6),
        ("12 (5; 7)", "ns", "n/a", 12),
        ("n/a", "", "50", None),
    ],
)
def test_units_and_what_other_cells_tell(duration, unit, occupancy, expected):
    assert imported(raw(duration, unit, occupancy))[0].duration_ns == expected


def test_an_ambiguous_number_is_never_guessed(cli):
    Path("page.csv").write_text(raw("1,234", "us"))
    assert "may mean 1.234 or 1234" in cli("import", "page.csv", status=2).err
    assert not Path("results").exists()
    for decimal, expected in (("point", 1_234_000), ("comma", 1_234)):
        assert cli("import", "page.csv", "--decimal", decimal, "--json").json["profiles"][0]["duration_ns"] == expected


@pytest.mark.parametrize(
    "saved",
    [
        raw("1234,5", name="k<é, 2>", delimiter=";", quoting=csv.QUOTE_MINIMAL, lineterminator="\r\n").encode("cp1252"),
        raw("1234.5", name="k<é, 2>", delimiter="\t", quoting=csv.QUOTE_MINIMAL).encode("utf-16"),
        raw("1,234.5", name="k<é, 2>").encode("utf-8-sig"),
        ('==PROF== Connected\nan "open quote\nno line end' + raw("1234.5", name="k<é, 2>") + '1,2,3\n"bye\n').encode(),
    ],
    ids=["spreadsheet", "utf-16", "bom", "program output"],
)
def test_as_people_save_it(saved):
    assert [(one.name, one.duration_ns) for one in imported(saved)] == [("k<é, 2>", 1234.5)]


def test_old_labels_and_a_summary_of_each_kernel():
    header = ["Process ID", "Kernel Name", "Section Name", "Metric Name", "Metric Unit", "Minimum", "Average"]
    lines = [
        ("SM [%]", "%", "93.5"),
        ("Memory Throughput", "Gbyte/second", "1.5"),
        ("SM Frequency", "cycle/nsecond", "1.62"),
    ]
    (launch,) = read_launches(
        as_csv([header, *(["7", "k", "", label, unit, "0", mean] for label, unit, mean in lines)])
    )
    counters = Counters.of("", launch.metrics)
    assert (counters.sm_percent, counters.memory_percent) == (93.5, None)
    assert (counters.dram_bytes_per_second, counters.sm_hz) == (1.5e9, 1.62e9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no launch"),
        ("a,b\n1,2\n", "ncu --csv"),
        (b"\x00\x01", "not a text file"),
        (raw("123456")[:-12], "line 3 is cut short"),
        (raw("1,234.5", occupancy="50,25"), "mixes two ways"),
        (raw("12", "cycle"), "no unit of time"),
        (raw("1.2.3"), "no number"),
    ],
)
def test_bad_files(text, message):
    with pytest.raises(tuner.BadInput, match=message):
        imported(text)


def test_one_bad_file_stores_nothing_and_a_good_one_is_stored_once(cli):
    Path("a.csv").write_text(raw("5"))
    assert "Cannot read b.csv" in cli("import", "a.csv", "b.csv", status=2).err
    assert "is a file to import" in cli("import", "a.csv", "-o", "a.csv", status=2).err
    assert not Path("results").exists()
    cli("import", "a.csv"), cli("import", "a.csv")
    assert query("SELECT file, name, gpu FROM imported_launches") == [("a.csv", "k", "G")]
    assert "0.01" in tuner.report(format="md").read_text()
    assert tuner.trials("a.csv")["duration_ns"].tolist() == [5]


def test_a_report_file_is_read_through_ncu(cli, request):
    Path("mine.ncu-rep").write_text(raw("1.234", "us"))
    assert "takes ncu" in cli("import", "mine.ncu-rep", status=2).err
    request.getfixturevalue("fake_ncu")
    assert cli("import", "mine.ncu-rep", "--json").json["profiles"][0]["duration_ns"] == 1234


def test_names_are_text_in_every_format(cli):
    name = "=CMD()<script>alert(1)</script>a_b%|\\input{x}$\x1b[2J"
    Path("page.csv").write_text(raw("5", name=name, gpu=name))
    assert "\x1b" not in cli("import", "page.csv").out
    html, markdown, latex, table = (tuner.report(format=f).read_text() for f in ("html", "md", "tex", "csv"))
    assert ("<script>alert" in html, html.count("&lt;script&gt;alert")) == (False, 2)
    assert markdown.count(r"&lt;script&gt;alert(1)&lt;/script&gt;a\_b%\|\\input{x}\$") == 2
    assert latex.count(r"a\_b\%\textbar{}\textbackslash{}input\{x\}\$") == 2
    (row,) = csv.DictReader(table.splitlines())
    assert row["name"] == row["gpu"] == f"'{name}"
