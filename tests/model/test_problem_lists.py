"""Lists of problems: from files, from Python, and a template's typical ones."""

from pathlib import Path

import pytest
from conftest import copy_of, edit

import tuner
from tuner.api.choose import all_problems
from tuner.doors.template.catalog import load_kernel

SHAPES = [{"rows": 16, "columns": 8192}, {"rows": 4096, "columns": 1024}]


def read(text, name="shapes.csv", kernel="rmsnorm", problem=(), encoding="utf-8"):
    Path(name).write_text(text, encoding=encoding)
    return all_problems(load_kernel(kernel), None, problem, name, False)


@pytest.mark.parametrize(
    "text",
    [
        "rows,columns\n16,8192\n4096,1024\n16,8192\n",
        "Columns ; Rows\r\n8Ki;16\r\n;\r\n1024;4096.0\r\n",
        "Shapes of a model\n\nlayer\trows\tcolumns\tcalls\nq, k\t16\t8192\t3\n# the rest\nv\t4096\t1024\t1",
        ',rows,columns\n0,16,"8,192"\n1,4 096,1024\n',
        '[{"rows": 16, "columns": "8Ki", "layer": "q"}, {"columns": 1024.0, "rows": 4096}]',
        '{"model": "m", "shapes": [{"rows": 16, "columns": 8192}, {"rows": 4096, "columns": 1024}]}',
        "[[16, 8192], [4096, 1024]]",
        "time (ms; median),rows,\tcolumns\n1,16,\t8192\n2,4096,\t1024\n",
        "rows,columns\n1.6E+01,8.192E+03\n4.096e3,1.02400E+03\n",
        "sep=;\ntime, ms;rows;columns\n0,5;1,6E+01;8.192,00\n1,5;4096,0;1\xa0024\n",
        '"layer; part","rows","columns"\n"q\n1","16","8,192.00"\n"k","4096","1024"\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_however_it_was_saved(text, encoding):
    assert read(text, encoding=encoding) == SHAPES


def test_other_dimensions_come_from_the_flags_or_the_defaults():
    assert read("rows\n1\n2\n", problem="columns=8,16") == [{"rows": r, "columns": c} for r in (1, 2) for c in (8, 16)]
    assert read("rows\n1\n") == [{"rows": 1}]
    assert read("rows\n1.00E+06\n1.000.000\n2.5E+05\n") == [{"rows": 10**6}, {"rows": 250_000}]
    assert read('["64KiB", 4096]', kernel="aes128-ctr") == [{"size": 65536}, {"size": 4096}]
    assert all_problems(load_kernel("rmsnorm"), None, (), [SHAPES[0], (4096, 1024)], False) == SHAPES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a header"),
        ("16,8192\n", "needs a header that names its columns: rows,columns"),
        ("rows,columns\n", "lists no problem"),
        ("rows,colums\n1,2\n", "line 2: Unknown dimension 'colums'"),
        ("rows,columns,ROWS\n1,2,3\n", "two columns"),
        ("rows,columns\n1,2\n3\n", "line 3: columns has no value"),
        ("rows,columns\n16,8,192\n", "line 2: it has more cells"),
        ("layer,rows,columns\nq,1,2\nTotal,1,2\n", "line 3: it looks like a row of totals"),
        ("rows;columns\n1.000;8\n", "may group thousands"),
        ("Shapes\n\nrows,columns\n1.05E+06,8\n", "line 4: rows is 1.05E.06, which may be rounded"),
        ("rows,columns\n1.65E+01,8\n", "not a whole number"),
        ('rows,columns\n"1,024.000",8\n', "Cannot read the size"),
        ("rows,columns\n" + "16,8192\n" * 500_000, "over 100,000 rows"),
        ("rows,columns\n" + "1" * 200_000, "not valid CSV"),
        ("rows,columns\n#DIV/0!,8\n1,8", "line 2: Cannot read the size '#DIV/0!'"),
        ("rows,columns\n-1,8\n", "Cannot read the size '-1'"),
        ("rows,columns\n1,0\n", "columns=0 is out of range"),
        ("rows\n" + "\n".join(map(str, range(257))), "over 256"),
        ("[[1, 2], [3]]", "entry 2: it needs a value for each of rows, columns"),
        ('[{"rows": true}]', "Cannot read the size"),
        ('[{"rows": 1, "rows": 2}]', "one key twice"),
        ("[{}]", "entry 1: it gives no dimension"),
        ('{"rows": [1, 2], "columns": [3, 4]}', "must hold a list"),
        ('{"columns": [1, 2]}', "entry 1: it needs a value for each"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_place(text, cause):
    with pytest.raises(tuner.BadInput, match=rf"shapes\.csv.*{cause}"):
        read(text)


@pytest.mark.slow
def test_the_command_tunes_a_files_problems(emulated, cli):
    Path("sizes.csv").write_text("size\n64\n16Ki\n")
    shown = cli("tune", copy_of("crossing"), "--problems", "sizes.csv", "--no-energy", "--no-profile", "--json").json
    assert [row["problem"] for row in shown["selections"][0]["table"]] == ["size=64", "size=16384"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("histogram --typical", "names no [[typical]]"),
        ("reduce --typical --size 5", "--typical gives size"),
        ("reduce --typical --problems x.csv", "not both"),
        ("reduce --problems x.csv", "Cannot read x.csv"),
    ],
)
def test_flags_that_cannot_work_are_refused(cli, arguments, cause):
    assert cause in cli("tune", *arguments.split(), status=2).err


def test_a_templates_typical_problems_are_checked_when_it_is_read():
    assert [len(load_kernel(name).typical) for name in ("rmsnorm", "aes128-xts", "aes128-search")] == [5, 8, 0]
    edit((folder := copy_of("crossing")) / "template.toml", "size=256", "sise=256")
    with pytest.raises(tuner.BadInput, match=r"template.toml:\d+.*sise"):
        load_kernel(str(folder))
