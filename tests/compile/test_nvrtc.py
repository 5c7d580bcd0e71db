import os
import re
import struct
from types import SimpleNamespace

import pytest
from conftest import edit

from tuner.compile.arch import ARCHITECTURES, parse_arch
from tuner.compile.cache import BinaryCache, compile_here
from tuner.compile.cores import usable_cores
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.pool import CompilePool
from tuner.compile.program import Binary, CompileError, Function, labelled_program, program_for
from tuner.compile.ptx import used_part
from tuner.device import cuda
from tuner.doors.template.catalog import load_kernel
from tuner.errors import BadInput
from tuner.model.plan import CallPlan
from tuner.process import WorkerTimedOut

NVRTC = "tuner.compile.nvrtc:Nvrtc"


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TUNER_CACHE_DIR", str(tmp_path / "cache"))
    return BinaryCache()


def machine_code(binary):
    """The kernel's .text section."""
    image = binary.image
    (table,), (size, count, names) = struct.unpack_from("<Q", image, 0x28), struct.unpack_from("<3H", image, 0x3A)
    sections = [struct.unpack_from("<I20xQQ", image, table + index * size) for index in range(count)]
    by_name = {image[sections[names][1] + at :].partition(b"\0")[0]: image[to : to + n] for at, to, n in sections}
    return by_name[f".text.{binary.functions[0].symbol}".encode()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "base", "knobs"),
    [
        ("aes128-ecb", "tables=1", []),
        ("aes128-ecb", "method=bytewise", ["sbox", "round_keys"]),
        ("aes128-ecb", "grid=sized,slice_bytes=1", ["bytes_per_thread"]),
        ("aes128-ctr", "tables=4", ["counter_cache"]),
        ("aes128-ecb", "method=hybrid,sliced_percent=8", ["table_warps", "tables", "rotation", "unroll", "in_flight"]),
        ("aes128-search", "grid=sized", ["key_cache", "decide", "keys_per_thread"]),
        ("sha3-256", "fast_length=0", []),
        ("shake128-mixed", "method=warp", ["rotation", "unroll"]),
        ("transpose", "tile=32", []),
    ],
)
def test_every_knob_value_changes_what_runs(name, base, knobs):
    def changed(variant):
        return {knob for knob, _ in set(variant.items) - set(origin.items)}

    kernel = load_kernel(name)
    seen = {}
    origin = kernel.space.parse(base)
    variants = [origin, *(v for v in kernel.space.neighbours(origin) if not knobs or set(knobs) & changed(v))]
    with CompilePool(NVRTC) as pool:
        compiling = [pool.submit(program_for(kernel, variant, "sm_90")) for variant in variants]
        for variant, future in zip(variants, compiling, strict=True):
            plan = CallPlan.of(kernel, variant).at(kernel.problem())
            runs = machine_code(future.result()), plan.grid(plan.launches[0], 132, 4)
            assert seen.setdefault(runs, variant) == variant


def test_launch_only_knobs_share_a_program(toy):
    kernel = load_kernel(str(toy))
    keys = [program_for(kernel, kernel.space.parse(t), "sm_90").key for t in ("threads=64", "threads=128", "speed=2")]
    assert keys[0] == keys[1] != keys[2]


def test_resources_come_from_the_compiler():
    kernel = load_kernel("transpose")
    binary = Nvrtc().compile(program_for(kernel, kernel.default, "sm_75"))
    assert binary.image.startswith(b"\x7fELF")
    assert (binary.functions[0].static_shared, binary.spill_bytes) == (32 * 33 * 4, 0)
    assert 8 <= binary.registers <= 64


def test_two_processes_compile_the_same_bytes(cache):
    kernel, images = load_kernel("aes128-ecb"), []
    for _ in range(2):
        with CompilePool(NVRTC, 1) as pool:
            images.append(pool.submit(program_for(kernel, kernel.default, "sm_90")).result().image)
        (path,) = cache.folder.iterdir()
        path.unlink()
    assert images[0] == images[1]


def test_a_label_changes_the_name_and_not_the_code():
    kernel = load_kernel("aes128-ecb")
    plain = Nvrtc().compile(program_for(kernel, kernel.default, "sm_90"))
    labelled = Nvrtc().compile(labelled_program(kernel, kernel.default, "sm_90", "variant_1"))
    assert "_variant_1" in labelled.functions[0].symbol
    assert machine_code(labelled) == machine_code(plain)


def test_a_compile_error_has_file_and_line(toy):
    kernel = load_kernel(str(toy))
    with pytest.raises(CompileError, match=re.escape("toy.cu(18): error")):
        Nvrtc().compile(program_for(kernel, kernel.space.parse("flaw=bad_code"), "sm_90"))


def test_the_cache_is_used_and_a_damaged_entry_is_rebuilt(toy, cache):
    kernel = load_kernel(str(toy))

    def build():
        with CompilePool(NVRTC, 1) as pool:
            return pool.submit(program_for(kernel, kernel.default, "sm_90")).result()

    real = build()
    (path,) = cache.folder.iterdir()
    cache.put(path.stem, Binary(b"planted", (Function("s", 1, 2, 3),)))
    assert build().image == b"planted"
    path.write_bytes(path.read_bytes()[:-2])
    assert build() == real


def test_the_cache_drops_the_least_recently_used(cache):
    for age, key in enumerate("abc"):
        cache.put(key, Binary(bytes(1000), ()))
        os.utime(cache.folder / f"{key}.bin", (age, age))
    cache.get("a")
    cache.limit = 2500
    cache.prune()
    assert sorted(path.stem for path in cache.folder.iterdir()) == ["a", "c"]


@pytest.mark.slow
def test_a_compile_that_never_ends_costs_one_worker(toy, monkeypatch):
    os.mkfifo(toy / "pipe.h")  # Opening it blocks for ever.
    edit(toy / "toy.cu", "enum Flaw", f'#if speed == 2\n#include "{toy / "pipe.h"}"\n#endif\nenum Flaw')
    monkeypatch.setenv("TUNER_COMPILE_TIMEOUT", "4")
    kernel = load_kernel(str(toy))
    with CompilePool("emulator.compiler:HostCompiler", 1) as pool:
        with pytest.raises(WorkerTimedOut):
            pool.submit(program_for(kernel, kernel.space.parse("speed=2"), "sm_90")).result()
        assert pool.submit(program_for(kernel, kernel.default, "sm_90")).result().image


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cores_respect_affinity_and_cgroups(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    for name, text in {**files, "own": "0::/job/step"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path, tmp_path / "own") == cores


def test_occupancy_agrees_with_nsight_compute():
    hopper = ARCHITECTURES["sm_90"]
    assert hopper.occupancy(128, 31, 32768) == 37.5
    assert hopper.occupancy(1024, 48, 41440) == hopper.occupancy(1024, 64, 131072) == 50
    assert hopper.occupancy(1024, 65, 0) == 0


@pytest.mark.parametrize("text", ["sm_90", "SM90", "sm_90a", "90", "9.0"])
def test_architecture_spellings(text):
    assert parse_arch(text).capability == 90


def test_every_architecture_that_nvrtc_knows_is_accepted(monkeypatch):
    known = Nvrtc().capabilities()
    assert [parse_arch(f"sm_{capability}").capability for capability in known] == known
    monkeypatch.delitem(ARCHITECTURES, "sm_89")
    assert (parse_arch("sm_89").name, parse_arch("sm_89").shared_per_block) == ("sm_89", 48 * 1024)
    with pytest.raises(BadInput, match="Unknown architecture"):
        parse_arch("sm_77")


def test_the_cache_key_covers_nvrtcs_build_and_the_headers(toy, cache, tmp_path, monkeypatch):
    (toolkit := tmp_path / "toolkit").mkdir()
    (toolkit / "vendor.h").write_text("#define FACTOR 3")
    (standard := tmp_path / "standard.h").write_text("#define OFFSET 1")
    monkeypatch.setattr("tuner.compile.headers.toolkit_folders", lambda: [str(toolkit)])
    monkeypatch.setattr("tuner.compile.headers.STANDARD_HEADER", standard)
    edit(toy / "toy.cu", "enum Flaw", "#include <vendor.h>\n#include <stdint.h>\nenum Flaw")
    edit(toy / "toy.cu", "3 * in[i] + 1", "FACTOR * in[i] + OFFSET")
    kernel, compiler, codes = load_kernel(str(toy)), Nvrtc(), []
    for path, text in (
        (standard, "#define OFFSET 1"),
        (standard, "#define OFFSET 2"),
        (toolkit / "vendor.h", "#define FACTOR 15"),
    ):
        path.write_text(text)
        codes.append(compile_here(compiler, program_for(kernel, kernel.default, "sm_90")).code)
    assert len(set(codes)) == 3
    assert re.search(r"V\d+\.\d+\.\d+", compiler.stamp(toolkit=False))


@pytest.mark.parametrize("names", [["cuDeviceGetUuid"], ["cuDeviceGetUuid", "cuDeviceGetUuid_v2"]])
def test_a_mig_slice_has_its_own_uuid_with_either_bindings(monkeypatch, names):
    def answering(number):
        return lambda _: (0, SimpleNamespace(bytes=bytes([number] * 16)))

    monkeypatch.setattr(cuda, "driver", SimpleNamespace(**{name: answering(n) for n, name in enumerate(names, 1)}))
    assert cuda.device_uuid(0).startswith(f"0{len(names)}" * 4)


def test_constants_that_the_compiler_numbers_are_compared_by_their_order_of_use():
    def code(first, second, loaded):
        return used_part(
            f".global .b8 k${first}[1] = {{1}};\n.global .b8 k${second}[1] = {{2}};\n"
            f".visible .entry k()\n{{\nld.global.u8 %r1, [k${first}];\nld.global.u8 %r2, [k${second}];\n"
            f"ld.global.u8 %r3, [k${loaded}];\n}}\n",
            ["k"],
        )

    assert code(557, 558, loaded=557) == code(559, 560, loaded=559)
    assert code(557, 558, loaded=557) != code(557, 558, loaded=558)
