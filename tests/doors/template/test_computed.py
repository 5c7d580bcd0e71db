"""Numbers that a template names once, for its grids, its scratch and its kernels' parameters."""

import json

import pytest
from conftest import edit
from support.exported import Exported

import tuner
from tuner.doors.template.catalog import load_kernel


@pytest.fixture
def counted(toy):
    """The toy's kernel is given its size in two steps."""
    edit(toy / "template.toml", '"out", "size"]', '"out", "count"]')
    edit(toy / "template.toml", "ceil_div(size, threads)", "blocks")
    blocks, count = '"ceil_div(size, threads)"', '{ value = "min(size, blocks * threads)", type = "size_t" }'
    edit(
        toy / "template.toml", "[presets.slow]", f"[computed]\nblocks.value = {blocks}\ncount = {count}\n[presets.slow]"
    )
    return toy


def test_it_reaches_the_kernel_through_every_door(emulated, counted):
    assert tuner.bench(counted, "threads=64")[0].reason == ""
    assert tuner.load(counted, "threads=64")(bytearray(b"\1\0\0\0" * 70)).tolist() == [4] * 70
    manifest = json.loads(tuner.export(counted, "threads=64", format="cubin").with_suffix(".json").read_text())
    assert manifest["parameters"][-1] == {
        "name": "count",
        "bytes": 8,
        "kind": "computed",
        "type": "size_t",
        "value": "min(size, (ceil_div(size, 64) * 64))",
    }


def test_a_value_that_its_type_cannot_hold_is_refused(emulated, counted):
    edit(counted / "template.toml", '"min(size,', '"size - 5000 + min(0,')
    with pytest.raises(tuner.BadInput, match=r"count is -[0-9,]+ here, which size_t cannot hold"):
        tuner.bench(counted, "default")
    assert (
        Exported.emulated(load_kernel(str(counted)), tuner.export(counted, "default", unchecked=True).absolute())(
            1024, 2048, 1
        )
        == 1
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('block = ["threads"]', 'block = ["blocks"]', "launch.block: 'blocks' depends on size, which cannot be used"),
        ("blocks.value", "size.value", "computed.size: size is used twice"),
        ('threads)", type = "size_t"', 'threads)", type = "float"', "Unknown integer type 'float'"),
        ("blocks * threads", "resident_blocks", "Unknown name 'resident_blocks'"),
    ],
)
def test_mistakes_are_named(counted, old, new, message):
    edit(counted / "template.toml", old, new)
    with pytest.raises(tuner.BadInput, match=message):
        load_kernel(str(counted))


def test_it_is_in_the_fingerprint(counted):
    before = load_kernel(str(counted)).fingerprint
    edit(counted / "template.toml", "blocks * threads", "blocks * threads - 1")
    assert not load_kernel(str(counted)).is_current(before)
