"""Inline PTX is counted however it is spelt."""

import re

import pytest

from tuner.compile import nvrtc
from tuner.compile.instrument.ptx_statements import bodies, without_comments
from tuner.compile.program import Program

# %0 is a word, %1 a pointer and %2 an address in shared memory.
KERNEL = """extern "C" { __shared__ __align__(16) unsigned tile[256]; __device__ unsigned table[8]; }
__global__ void run(unsigned* words, unsigned word) {
  const unsigned at = __cvta_generic_to_shared(tile + 4 * threadIdx.x);
  asm volatile(R"({ .reg .pred p; setp.ne.u32 p, %0, 0; TEXT })" : "+r"(word) : "l"(words + threadIdx.x), "r"(at));
  words[256] = word;
}
"""
LOAD = [("global", "load")]
SHARED_LOAD = [("shared", "load")]
COPY = [("global", "copy"), ("shared", "copy")]
# Each has what is counted, and a pattern of the PTX that counts it.
SPELLINGS = {
    "@ p ld.global.u32 %0, [%1];": (LOAD, "0, 0, p;"),
    "@! p ld.global.u32 %0, [%1];": (LOAD, "0, 0, !p;"),
    "@ !p ld.global.u32 %0, [%1];": (LOAD, "0, 0, !p;"),
    "@\t!\n p\n\n ld.global.u32\n %0,\n [%1]\n;": (LOAD, "0, 0, !p;"),
    '@p /* ; } " */ ld.global.u32 %0, /* [x] */ [%1]; // st.global.u32 [%1], 0; {\n': (LOAD, "0, 0, p;"),
    "ld .global .u32 %0,[%1];": (LOAD, r"\[tuner_2\], 4;"),
    "@p bra B; A : C:ld.global.u32 %0,[%1];B:": (LOAD, r"C:\{"),
    '.pragma "nounroll"; ld.global.u32 %0, [ %1 + 8 ];': (LOAD, "tuner_wide, 8;"),
    "ld.global.u32 %0, [%1+-8];": (LOAD, "tuner_wide, -8;"),
    "ld.global.u32 %0, [%1 + 2 * (1 << 2) + 0x4];": (LOAD, r"tuner_wide, 2\*\(1<<2\)\+0x4;"),
    "ld.global.u32 %0, [table + 4];": (LOAD, "mov.u64 tuner_wide, table;"),
    "ld.global.u32 %0, table[3];": (LOAD, r"mov.u64 tuner_wide, table\[3\];"),
    "ld.shared::cta.u32 %0, [%2];": (SHARED_LOAD, "cvt.u64.u32"),
    ".reg .b64 a; {.reg.b32 b,a; mov.b32 a, %2; ld.shared.u32 %0, [a];}": (SHARED_LOAD, "cvt.u64.u32 tuner_wide, a;"),
    ".reg .b32 a< 2 >; mov.b32 a1, %2; ld.shared.u32 %0, [a1];": (SHARED_LOAD, "cvt.u64.u32 tuner_wide, a1;"),
    "st.global.v4.u32[%1],{%0,%0,\n%0,%0};": ([("global", "store")], r"\[tuner_2\], 16;"),
    ".reg .v2 .b32 v; ld.global.v2.b32 v, [%1]; add.u32 %0, v.x, v.y;": (LOAD, r"\[tuner_2\], 8;"),
    "ld.global.u32 %0, [%1]; @ p st.shared.u32 [%2], %0;": ([*LOAD, ("shared", "store")], "0, 0, p;"),
    "cp.async.ca.shared.global [%2], [%1], 0x10U, p;": (COPY, "xor.u32 tuner_and, 0, 0, p;"),
    "cp.async.ca.shared.global [%2], [%1], 16, ! p;": (COPY, "xor.u32 tuner_and, 0, 0, !p;"),
    "cp.async.cg.shared.global.L2::128B [ %2 ] , [ %1 ] , 16 , %0 ;": (COPY, r"setp.ne.u32 tuner_and, %r\d+, 0;"),
}


@pytest.mark.parametrize("text", SPELLINGS)
def test_a_spelling_is_counted_and_assembled(monkeypatch, text):
    copies, with_counting = [], nvrtc.with_counting
    monkeypatch.setattr(nvrtc, "with_counting", lambda ptx, rows: copies.append(ptx) or with_counting(ptx, rows))
    source = KERNEL.replace("TEXT", text)
    binary = nvrtc.Nvrtc().compile(Program("k.cu", (("k.cu", source),), (), ("run",), "sm_90", True, instrumented=True))
    accesses, pattern = SPELLINGS[text]
    assert sorted((site.space, site.access) for site in binary.sites if site.space and site.line == 4) == accesses
    assert re.search(pattern, copies[0])


def instructions(ptx):
    (body,) = bodies(without_comments(ptx), ["run"])
    return body.instructions


def test_a_label_is_local_to_its_braces():
    wait = "{ WAIT: @ p bra DONE; bra WAIT; DONE: }"
    branches = instructions(f".entry run() {{ {wait} {wait} }}")
    assert [one.loops_from is not None for one in branches] == [False, True, False, True]
    assert branches[1].loops_from < branches[3].loops_from


def test_a_register_is_known_only_after_its_declaration():
    first, second = instructions(".entry run() { .reg .b64 a; { ld.u32 b, [a]; .reg .b32 a; ld.u32 b, [a]; } }")
    assert (first.bits("a"), second.bits("a")) == (64, 32)


@pytest.mark.parametrize(
    "head",
    ['.entry run() .pragma "nounroll";', ".func(.param .b32 out)f()", ".func .attribute(.unified(1, 2)) f() .noreturn"],
)
def test_a_function_is_found_under_any_head(head):
    assert [one.words for one in instructions(f".extern .func g();\n{head}\n{{ trap; }}")] == [("trap",)]
