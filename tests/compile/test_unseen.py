"""Each memory instruction that counting cannot see is named, and the copy still assembles."""

import re
import subprocess
from pathlib import Path

import pytest

from tuner.compile import nvrtc
from tuner.compile.disassembly import find_nvdisasm
from tuner.compile.instrument.rewrite import instrumented
from tuner.compile.program import Program
from tuner.locate import toolkit_programs

SHARED, GLOBAL, TENSOR, BOTH = {"shared"}, {"global"}, {"tensor"}, {"shared", "global"}
DONE = "mbarrier::complete_tx::bytes"
# %0 is a word, %1 a pointer or a handle, and %2 an address in shared memory. Any `p` is a predicate.
AMPERE = {
    "mbarrier.init.shared.b64 [%2], 32;": ("mbarrier", SHARED),
    "mbarrier.arrive.b64 _, [%1];": ("mbarrier", SHARED),
    "cp.async.mbarrier.arrive.shared.b64 [%2];": ("cp.async.mbarrier", SHARED),
    "cp.async.ca.shared.global [%2], [%1], 8 + 8;": ("cp.async", BOTH),
    "wmma.load.a.sync.aligned.row.m8n8k32.shared.s4 {%0}, [%2];": ("wmma.load", SHARED),
    "wmma.store.d.sync.aligned.row.m8n8k32.s32 [%1], {%0, %0};": ("wmma.store", BOTH),
    "tex.1d.v4.u32.s32 {%0, a, b, c}, [%1, {%0}];": ("tex", GLOBAL),
    "tld4.r.2d.v4.u32.f32 {%0, a, b, c}, [%1, {f, f}];": ("tld4", GLOBAL),
    "suld.b.1d.b32.trap {%0}, [%1, {%0}];": ("suld", GLOBAL),
    "sust.b.1d.b32.trap [%1, {%0}], {%0};": ("sust", GLOBAL),
    "sured.b.add.1d.u32.trap [%1, {%0}], %0;": ("sured", GLOBAL),
    "prefetch.global.L2 [%1];": ("prefetch", GLOBAL),
    "prefetchu.L1 [%1];": ("prefetchu", GLOBAL),
    "applypriority.global.L2::evict_normal [%1], 128;": ("applypriority", GLOBAL),
    "discard.global.L2 [%1], 128;": ("discard", GLOBAL),
    "ld.u32 %0, [table];": ("ld", BOTH),
    "txq.width.b32 %0, [%1];": None,
    "createpolicy.range.L2::evict_last.b64 w, [%1], 128, 256;": None,
    "cp.async.commit_group; cp.async.wait_all;": None,
}
HOPPER = {
    f"@ p cp.async.bulk.shared::cluster.global.{DONE} [%2], [%1], 64, [%2];": ("cp.async.bulk", BOTH),
    f"cp.async.bulk.shared::cluster.shared::cta.{DONE} [%2], [%2], 64, [%2];": ("cp.async.bulk", SHARED),
    "cp.async.bulk.global.shared::cta.bulk_group [%1], [%2], 64;": ("cp.async.bulk", BOTH),
    "cp.async.bulk.prefetch.L2.global [%1], 64;": ("cp.async.bulk.prefetch", GLOBAL),
    f"cp.async.bulk.tensor.1d.shared::cluster.global.{DONE} [%2], [%1, {{%0}}], [%2];": ("cp.async.bulk.tensor", BOTH),
    "cp.async.bulk.prefetch.tensor.2d.L2.global [%1, {%0, %0}];": ("cp.async.bulk.prefetch.tensor", GLOBAL),
    "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%1], [%2], 64;": ("cp.reduce.async.bulk", BOTH),
    "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%1, {%0}], [%2];": (
        "cp.reduce.async.bulk.tensor",
        BOTH,
    ),
    f"st.async.weak.shared::cluster.{DONE}.u32 [%2], %0, [%2];": ("st.async", SHARED),
    f"red.async.relaxed.cluster.shared::cluster.{DONE}.add.u32 [%2], %0, [%2];": ("red.async", SHARED),
    "ld.shared::cluster.u32 %0, [%2];": ("ld.shared::cluster", SHARED),
    "atom.shared::cluster.add.u32 %0, [%2], 2;": ("atom.shared::cluster", SHARED),
    "mbarrier.try_wait.parity.shared::cta.b64 p, [%2], 0;": ("mbarrier", SHARED),
    "multimem.ld_reduce.add.u32 %0, [%1];": ("multimem.ld_reduce", GLOBAL),
    "multimem.st.global.u32 [%1], %0;": ("multimem.st", GLOBAL),
    "multimem.red.global.add.u32 [%1], %0;": ("multimem.red", GLOBAL),
    "prefetch.param.tensormap [%1];": ("prefetch", GLOBAL),
    "tensormap.replace.tile.rank.shared::cta.b1024.b32 [%2], 1;": ("tensormap.replace", SHARED),
    "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%1], [%2], 128;": (
        "tensormap.cp_fenceproxy",
        BOTH,
    ),
    "fence.proxy.tensormap::generic.acquire.gpu [%1], 128;": None,
    "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;": None,
}
BLACKWELL = {
    "st.bulk.weak.shared::cta [%2], 64, 0;": ("st.bulk", SHARED),
    "st.bulk [%1], 64, 0;": ("st.bulk", SHARED),
    "st.async.release.gpu.global.u32 [%1], %0;": ("st.async", GLOBAL),
    "ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%0, a}, [%2];": ("ldmatrix", SHARED),
    "stmatrix.sync.aligned.m16n8.x1.trans.shared.b8 [%2], {%0};": ("stmatrix", SHARED),
    f"clusterlaunchcontrol.try_cancel.async.{DONE}.b128 [%1], [%1];": ("clusterlaunchcontrol.async", SHARED),
    "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%2], 32;": ("tcgen05.alloc", SHARED),
    "tcgen05.cp.cta_group::1.128x256b [%0], %1;": ("tcgen05.cp", SHARED | TENSOR),
    "tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, %0, p;": ("tcgen05.mma", SHARED | TENSOR),
    "tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [%1];": ("tcgen05.commit", SHARED),
    "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%0];": ("tcgen05.ld", TENSOR),
    "tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%0};": ("tcgen05.st", TENSOR),
    "tcgen05.wait::ld.sync.aligned;": None,
}
HEAD = """extern "C" { __device__ unsigned table[8]; }
__global__ void run(unsigned long long wide, unsigned word, unsigned at, unsigned* out) {
"""
STATEMENT = """asm volatile("{ .reg .pred p; .reg .b32 a, b, c, f; .reg .b64 w; setp.ne.u32 p, %0, 0; mov.b32 f, %0; \
TEXT }" : "+r"(word) : "l"(wide), "r"(at) : "memory");
"""


def copy_of_source(source, arch="sm_90", suffix="a"):
    files = (("k.cu", source),)
    program = Program("k.cu", files, (), ("run",), arch, True, arch_suffix=suffix, instrumented=True)
    return nvrtc.Nvrtc().compile(program)


def named(sites, line):
    return {(site.access, site.space) for site in sites if site.space and site.line == line}


@pytest.mark.parametrize(
    ("arch", "suffix", "table"), [("sm_80", "", AMPERE), ("sm_90", "a", HOPPER), ("sm_100", "a", BLACKWELL)]
)
def test_each_is_named_with_its_line_and_spaces(arch, suffix, table):
    source = HEAD + "".join(STATEMENT.replace("TEXT", text) for text in table) + "*out = word;\n}"
    sites = copy_of_source(source, arch, suffix).sites
    found = {text: named(sites, line) for line, text in enumerate(table, 3)}
    assert found == {text: {(one[0], space) for space in one[1]} if one else set() for text, one in table.items()}


def test_an_instruction_that_is_yet_to_come_is_named():
    _, sites = instrumented(".entry run() { .reg .b64 a; gather.global.b32 [a]; }", {}, {"run": 32}, {})
    assert named(sites, 0) == {("gather", "global")}


def test_an_access_that_only_the_machine_code_has_is_named():
    _, sites = instrumented(".entry run() {\nadd.u32 a, a, 1;\n}", {2: ["IADD3", "LDS.64"]}, {"run": 32}, {})
    assert named(sites, 0) == {("LDS", "shared")}


def test_a_generic_pointer_may_lead_to_another_block():
    source = HEAD + STATEMENT.replace("TEXT", "mapa.u64 w, %1, %0; ld.u32 %0, [w];") + "*out = word;\n}"
    expected = {("load", "shared"), ("load", "global"), ("ld.shared::cluster", "shared")}
    assert named(copy_of_source(source).sites, 3) == expected


def warp_specialised(accumulators):
    """One warpgroup copies tiles in, and the others multiply them."""
    registers = ", ".join(f"%{index}" for index in range(accumulators))
    sums = ", ".join(f'"+f"(sums[{index}])' for index in range(accumulators))
    product = f"m64n{2 * accumulators}k16.f32.f16.f16 {{{registers}}}, %{accumulators}, %{accumulators}, 1, 1, 1, 0, 0"
    return f"""extern "C" __global__ void __launch_bounds__(384, 1) run(float* out, long long tile, int n) {{
  __shared__ __align__(128) char stage[1024];
  const unsigned at = __cvta_generic_to_shared(stage);
  if (threadIdx.x < 128) {{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    asm volatile("cp.async.bulk.shared::cluster.global.{DONE} [%0+128], [%1], 512, [%0];" ::"r"(at), "l"(out));
    return;
  }}
  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  float sums[{accumulators}] = {{}};
  for (int k = 0; k < n; ++k) {{
    asm volatile("{{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @! p bra W; }}" ::"r"(at));
    asm volatile("wgmma.fence.sync.aligned;");
    for (int i = 0; i < 2; ++i) asm volatile("wgmma.mma_async.sync.aligned.{product};" : {sums} : "l"(tile + i));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  }}
  float sum = 0;
  _Pragma("unroll") for (float one : sums) sum += one;
  out[threadIdx.x] = sum;
}}
"""


def assert_all_is_named(sites):
    assert {(site.file, site.line, site.access) for site in sites if site.space} == {
        ("k.cu", 6, "cp.async.bulk"),
        ("k.cu", 12, "mbarrier"),
        ("k.cu", 14, "wgmma.mma_async"),
        ("k.cu", 19, "store"),
    }


def test_the_copy_of_a_warp_specialised_kernel_never_waits_for_registers():
    binary = copy_of_source(warp_specialised(128))
    assert_all_is_named(binary.sites)
    Path("copy.cubin").write_bytes(binary.image)
    listing = subprocess.run([find_nvdisasm(), "-c", "copy.cubin"], capture_output=True, text=True, check=True).stdout
    assert "HGMMA" in listing
    assert "SETMAXREG" not in listing


def test_the_ptx_of_nvcc_is_rewritten_too():
    nvcc = next(toolkit_programs("nvcc", "TUNER_NVCC"), None) or pytest.skip("needs nvcc")
    Path("k.cu").write_text('#line 1 "/kernel/k.cu"\n' + warp_specialised(4))
    command = [nvcc, "-arch=sm_90a", "-lineinfo", "-Xptxas=-v", "-cubin", "--keep", "k.cu"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    registers = {"run": int(re.search(r"Used (\d+) registers", log)[1])}
    opcodes = nvrtc.opcodes_by_line(Path("k.cubin").read_bytes())
    copy, sites = instrumented(Path("k.ptx").read_text(), opcodes, registers, {"/kernel/k.cu": "k.cu"})
    assert_all_is_named(sites)
    files = nvrtc.with_counting(copy, sites[-1].row + 1)
    assert nvrtc._build(nvrtc.MAIN, files, [], ["-arch=sm_90a", "-default-device", "--no-cache"]).cubin
