"""Measuring and keeping ceilings on the emulator, whose clock is made up, and their kernels as NVRTC compiles them."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import emulator
import pytest
from conftest import copy_of

import tuner
from tuner.compile.disassembly import opcodes_of
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import Program
from tuner.device.ceilings import ceiling_programs
from tuner.model.ceiling import Ceiling
from tuner.profile import ceilings

SMALL = ["--problem", "n=4096"]
MMA = r"""__global__ void run(float* out, unsigned a) {
  float d[4] = {};
  asm volatile("mma.sync.aligned.SHAPE {%0, %1, %2, %3}, {%4, %4, %4, %4}, B, {%0, %1, %2, %3} MORE;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a));
  out[threadIdx.x] = d[0];
}"""


@pytest.fixture
def faults(emulated, monkeypatch):
    """A template, on a GPU of its own whose clock passes for real."""
    monkeypatch.setattr(emulator, "BACKEND", replace(emulator.BACKEND, has_real_clock=True))
    monkeypatch.setenv("EMULATOR_ARCH", "sm_75")
    monkeypatch.setenv("EMULATOR_NAME", f"Emulated in {Path.cwd().name}")
    return copy_of("faults")


def spoil(monkeypatch, old, new):
    def spoiled(capability):
        programs = ceiling_programs(capability)
        ((name, text),) = programs[Ceiling.L2].files
        assert old in text
        return {ceiling: replace(one, files=((name, text.replace(old, new)),)) for ceiling, one in programs.items()}

    monkeypatch.setattr(ceilings, "ceiling_programs", spoiled)


@pytest.mark.slow
def test_ceilings_are_measured_once_and_again_if_their_file_is_damaged(cli, faults, monkeypatch):
    files = []
    measure_each = ceilings.measure_each

    def counted(session, pool, gpu):
        files.append(ceilings.ceilings_file(gpu))
        return measure_each(session, pool, gpu)

    monkeypatch.setattr(ceilings, "measure_each", counted)
    for _ in range(2):
        assert "not measured" not in cli("profile", faults, "turns=1", *SMALL, "--no-counters").out
    (file,) = files
    assert set(json.loads(file.read_text())) == {one for one in Ceiling if not one.is_tensor}
    file.write_text('{"l2": 0}')
    cli("profile", faults, "turns=1", *SMALL, "--no-counters")
    assert len(files) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("turn < tiles * passes", "turn + 1 < tiles * passes", "read_words gave"),
        ("to[first + k * THREADS] = loaded[k]", "", "read_words gave"),
        ("step < steps", "step + 1 < steps", "read_shared gave"),
        ("| x[(chain + 2) % CHAINS]", "", "mix_bits gave"),
        ("data[index] =", "((uint4*)16)[index] =", ""),
        ("using Word", "nonsense Word", "nonsense"),
    ],
)
def test_a_failure_costs_only_the_share(cli, faults, monkeypatch, old, new, cause):
    spoil(monkeypatch, old, new)
    result = cli("profile", faults, "bank_stride=32", *SMALL, "--no-counters", "--json")
    (profile,) = result.json["profiles"]
    assert (profile["share_of_ceiling"], profile["bank_conflicts"]) == (None, 3968)
    assert cause in result.err.partition("since the ceilings were not measured")[2]
    assert "since the ceilings were not measured" in result.err


@pytest.mark.slow
def test_the_share_is_in_profiles_summaries_and_reports_with_no_gpu(cli, emulated, monkeypatch):
    faults = copy_of("faults")
    (plain,) = tuner.profile(faults, "turns=1", problem="n=4096", counters=False).profiles
    assert plain.share_of_ceiling is None
    rates = dict.fromkeys(map(str, Ceiling), 100 * plain.bytes_per_second)
    rates |= dict.fromkeys(("dram_read", "dram_write", "dram_copy"), plain.bytes_per_second / 0.7)
    monkeypatch.setattr(ceilings, "_read", lambda path: rates)
    sentence = "It reaches 70% of device memory's ceiling: at most 1.4x is left."
    result = cli("profile", faults, "turns=1", *SMALL, "--no-counters", "--json")
    assert result.json["profiles"][0]["share_of_ceiling"] == pytest.approx(0.7)
    assert sentence in result.err
    judging = "judge", faults, "--against", faults, "--variant", "turns=1", *SMALL
    assert cli(*judging, "--json").json["share_of_ceiling"] == pytest.approx(0.7)
    assert sentence in cli(*judging, "--format", "md").out
    assert "'s ceiling: " in cli("tune", faults, *SMALL, "--set", "word_stride=1,turns=1", "--no-energy").out
    monkeypatch.undo()
    monkeypatch.chdir(faults.parent)
    monkeypatch.setenv("TUNER_BACKEND", "emulator:NO_DRIVER")
    for suffix in ("html", "md", "tex"):
        cli("report", faults, "-o", f"out.{suffix}")
        text = Path(f"out.{suffix}").read_text()
        assert all(part in text for part in ("Roofline", "where 1 is the ridge", "Device memory, copying", "is left"))


@pytest.mark.slow
@pytest.mark.parametrize(("capability", "product", "count"), [(90, "GMMA", 16), (80, "MMA", 256), (120, "MMA", 256)])
def test_the_machine_code_has_all_the_work_that_is_claimed(capability, product, count):
    programs = ceiling_programs(capability)
    found = Counter()
    for program in dict.fromkeys(programs.values()):
        binary = Nvrtc().compile(program)
        opcodes = [one.partition(".")[0] for own in binary.functions for one in opcodes_of(binary.image, own.symbol)]
        assert binary.spill_bytes == 0
        if program.macros:
            assert sum(one.endswith(product) for one in opcodes) == count
        else:
            found.update(opcodes)
    assert (found["FFMA"], found["DFMA"], found["LDS"]) == (512, 512, 64)
    assert 512 <= found["LOP3"] < 530


def operations(program):
    """Of one warp that passes each basic block once."""
    totals = Counter()
    for site in Nvrtc().compile(replace(program, line_info=True, instrumented=True)).sites:
        totals[site.ceiling] += site.operations
    return totals


@pytest.mark.parametrize(
    ("entry", "ceiling", "each"),
    [("mix_bits", "integer", 1), ("multiply_add<float>", "fp32", 2), ("multiply_add<double>", "fp64", 2)],
)
def test_counting_finds_the_arithmetic(entry, ceiling, each):
    program = replace(ceiling_programs(90)[Ceiling.FP32], entries=(entry,))
    assert operations(program)[ceiling] == pytest.approx(512 * 32 * each, rel=0.1)


@pytest.mark.parametrize(
    ("shape", "b", "more", "ceiling", "count"),
    [
        ("m16n8k16.row.col.f32.bf16.bf16.f32", "{%4, %4}", "", "tensor_bf16", 4096),
        ("m16n8k8.row.col.f32.tf32.tf32.f32", "{%4, %4}", "", "tensor_tf32", 2048),
        ("m16n8k32.row.col.sp.f32.f16.f16.f32", "{%4, %4, %4, %4}", ", %4, 0", "unknown", 1),
    ],
)
def test_counting_knows_dense_matrix_products(shape, b, more, ceiling, count):
    text = MMA.replace("SHAPE", shape).replace(" B,", f" {b},").replace("MORE", more)
    assert operations(Program("k.cu", (("k.cu", text),), (), ("run",), "sm_90"))[ceiling] == count


def test_a_dot_product_of_bytes_takes_the_multiply_add_pipe():
    text = "__global__ void run(unsigned* x) { x[0] = __dp4a(x[1], x[2], x[3]); }"
    assert operations(Program("k.cu", (("k.cu", text),), (), ("run",), "sm_90"))["fp32"] == 2 * 32
