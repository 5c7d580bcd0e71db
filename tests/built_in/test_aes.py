"""The AES template's real source on the emulator, against published vectors and OpenSSL."""

import random
import re
import shutil

import numpy as np
import pytest
from conftest import edit
from support.covering import depths, variants_at
from support.emulated_variants import check, check_edge_cases, check_published, load
from support.vectors import aes_vectors

import tuner
from tuner.device.device_case import DeviceCase
from tuner.doors.template.catalog import builtin_kernels, load_kernel
from tuner.locate import shipped

pytestmark = pytest.mark.usefixtures("thin_guards")

KERNELS = [name for name in builtin_kernels() if name.startswith("aes") and not re.search("gcm|chain", name)]
QUICK = ("aes192-ecb",)


@pytest.mark.parametrize(
    ("name", "depth"),
    [*depths(KERNELS, QUICK), pytest.param("aes128-ctr", "pairs", marks=pytest.mark.slow)],
)
def test_every_knob_value_gives_the_right_answer(checker, name, depth):
    kernel = load_kernel(name)
    presets = [preset.variant for preset in kernel.presets.values()] if name in ("aes128-ecb", "aes128-search") else []
    variants = list(dict.fromkeys([*variants_at(kernel, depth), *presets]))
    loaded, published = list(load(checker, kernel, variants)), list(aes_vectors(**kernel.space.constants))
    assert len(published) > 500
    check_published(checker, kernel, loaded, published)
    check_edge_cases(checker, kernel, loaded, {"size": 20_000, "keys": 3000})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("aes128-ctr", "blocks_per_thread=8"),
        pytest.param("aes256-keystream", "blocks_per_thread=4,staging=shared", marks=pytest.mark.slow),
    ],
)
def test_the_counter_cache_across_every_carry(checker, name, layout):
    kernel, rng = load_kernel(name), np.random.default_rng(2)
    workload = kernel.workload()
    texts = ["counter_cache=tables,in_flight=4,tables=2,block_size=64", "counter_cache=constant,in_flight=2"]
    texts += [f"method=bitsliced,counter_cache=planes,block_size=64,{layout}"]
    texts += ["method=hybrid,in_flight=2", "method=hybrid_shared,in_flight=2"]
    loaded = list(load(checker, kernel, [kernel.space.parse(text) for text in texts]))
    for bits in range(8, 129, 8):
        before = random.Random(bits).randrange(1, min(2**bits, 9000))
        counter = ((int.from_bytes(rng.bytes(16)) | 2**bits - 1) + 1 - before).to_bytes(16)
        problem = kernel.problem({"size": 3 << 20 if bits == 24 else int(rng.integers(150_000, 250_000))})
        check(DeviceCase(checker, workload.case(problem, rng, {"counter": counter})), loaded)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "caught_by"),
    [
        ("Share<P> share(keys,", "Share<P> share(keys - (keys > 6000),", "'tried'"),
        ("if (hit && inside)", "if (hit && inside && (keys < 6000 || line % 8 != 0))", "'found'"),
        (" | difference.column[2]", "", "'found'"),
    ],
    ids=["a gap in the range", "keys counted but not tried", "a hit not confirmed"],
)
def test_a_search_that_cheats_is_refused(emulated, tmp_path, old, new, caught_by):
    copy = shutil.copytree(shipped("templates") / "aes", tmp_path / "copy")
    edit(copy / "search.cuh", old, new)
    edit(
        copy / "workload.py", "RANDOM_PLANTS = 36", "RANDOM_PLANTS = 200"
    )  # So that the test itself cannot be unlucky.
    (row,) = tuner.bench(f"{copy}:aes128-search", "default", problem="keys=8000")
    assert f"{caught_by} is wrong" in row.reason


@pytest.mark.parametrize("name", ["aes128-ecb", "aes192-ecb", "aes256-ecb"])
def test_every_layout_of_planes_passes_the_published_vectors(checker, name):
    kernel, published = load_kernel(name), list(aes_vectors(**load_kernel(name).space.constants))
    variants = [kernel.space.parse(f"method=bitsliced,blocks_per_thread={n},block_size=64") for n in (4, 8, 32)]
    for index, loaded in enumerate(load(checker, kernel, variants)):
        check_published(checker, kernel, [loaded], published[index::30])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["aes128-xts", "aes256-xts-decrypt"])
def test_blocks_in_flight_come_from_sectors_of_any_size(checker, name):
    """Sectors shorter and longer than a row of 32 blocks and a turn of 256, and more than 32 of them for a warp."""
    kernel = load_kernel(name)
    rng = np.random.default_rng(3)
    texts = ["method=bitsliced,block_size=64,grid=sized,bytes_per_thread=4096", "method=hybrid,sliced_percent=36"]
    texts += ["in_flight=4,block_size=64", "slice_bytes=4,block_size=64"]
    loaded = list(load(checker, kernel, [kernel.space.parse(text) for text in texts]))
    counts = {16: 900, 31: 200, 512: 333, 528: 100, 529: 90, 1024: 171, 1536: 150, 4096: 70, 4112: 70, 8192: 9}
    for sector_size, sectors in counts.items():
        problem = kernel.problem({"size": sector_size * sectors + 16, "sector_size": sector_size})
        check(DeviceCase(checker, kernel.workload().case(problem, rng)), loaded)


@pytest.mark.slow
def test_an_honest_search_is_timed(emulated, monkeypatch):
    monkeypatch.setenv("EMULATOR_L2", "1")  # Or its two words fit, and each timing is a graph of 50 calls.
    (row,) = tuner.bench("aes192-search", "default", problem="keys=8000")
    assert (row.unit, row.reason) == ("Gkeys/s", "")
    assert row.throughput > 0
