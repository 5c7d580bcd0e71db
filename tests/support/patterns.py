"""A template in which one warp makes each kind of access with each of many patterns, every one on its own line."""

import numpy as np

_LANES = np.arange(32)
_RANDOM = np.random.RandomState(0)  # Its stream is frozen, and recorded counts go by it.
_BASES = [
    *(_LANES * stride for stride in (0, 1, 2, 3, 4, 8, 16, 32, 33, 64)),
    *(_LANES // share for share in (2, 4, 8, 16)),
    *(_LANES % period for period in (2, 4, 8, 16)),
    _LANES + 1,
    _LANES // 2 * 8,
    _LANES // 4 * 2 + _LANES % 2,
    np.where(_LANES < 16, _LANES // 2, _LANES),
    np.where(_LANES < 16, _LANES // 2, 8 + _LANES // 4 * 2 + _LANES % 2),
    _LANES % 8 * 8 + _LANES // 8,
    *(_RANDOM.randint(0, limit, 32) for limit in (4, 16, 64, 256, 2048)),
    _RANDOM.randint(0, 64, 16).repeat(2),
]
_MASKS = [_LANES >= 0, _LANES < 16, _LANES % 2 == 0, (_LANES % 16) < 3, _RANDOM.randint(0, 2, 32) > 0]
PATTERNS = [np.where(mask, base, -1) for mask in _MASKS for base in _BASES]  # Each lane's element, or -1 if it is off.

_VALUES = {1: ("u8", "a"), 2: ("u16", "a"), 4: ("u32", "a"), 8: ("v2.u32", "{a, b}"), 16: ("v4.u32", "{a, b, c, d}")}
_AT = {".shared": "[s]", ".global": "[g]", "": "[any]"}
_MATRIX = "sync.aligned.m8n8"


def _atomics(space):
    at = _AT[space]
    return [
        (4, f"@p atom{space}.add.u32 a, {at}, b;"),
        (4, f"@p red{space}.add.u32 {at}, 1;"),
        (8, f"@p atom{space}.exch.b64 w, {at}, w;"),
        (4, f"@p atom{space}.cas.b32 a, {at}, b, c;"),
        (8, f"@p atom{space}.cas.b64 w, {at}, w, any;"),
    ]


def _copies(source):
    forms = [("ca", 4, ""), ("ca", 8, ""), ("ca", 16, ""), ("cg", 16, ""), ("cg", 16, ", odd")]
    return [
        (n, f"@p cp.async.{how}.shared.global [s], {source}, {n}{more}; cp.async.wait_all;") for how, n, more in forms
    ]


# Five accesses of each family, as the bytes of an element and PTX.
FAMILIES = {
    **{
        f"{space[1:] or 'generic'}_{name}": [
            (width, "@p " + form.format(space=space, type=kind, values=values, at=at))
            for width, (kind, values) in _VALUES.items()
        ]
        for space, at in _AT.items()
        for name, form in (
            ("load", "ld.volatile{space}.{type} {values}, {at};"),
            ("store", "st.volatile{space}.{type} {at}, {values};"),
        )
    },
    **{f"{space[1:] or 'generic'}_atomic": _atomics(space) for space in _AT},
    "matrix": [
        (16, f"ldmatrix.{_MATRIX}.x1.shared.b16 {{a}}, [s];"),
        (16, f"ldmatrix.{_MATRIX}.x2.shared.b16 {{a, b}}, [s];"),
        (16, f"ldmatrix.{_MATRIX}.x4.shared.b16 {{a, b, c, d}}, [s];"),
        (16, f"ldmatrix.{_MATRIX}.x4.trans.shared.b16 {{a, b, c, d}}, [s];"),
        (16, f"stmatrix.{_MATRIX}.x4.shared.b16 [s], {{a, b, c, d}};"),
    ],
    "copy_alike": _copies("[g]"),
    "copy_to_pattern": _copies("[row]"),
    "copy_from_pattern": [(width, text.replace("[s]", "[line]")) for width, text in _copies("[g]")],
}
FIRST_LINE = 1000  # Access k of pattern n is on line FIRST_LINE + 5 * n + k.

_MACRO = r"""
#define ACCESS(n, width, text) {                                                                       \
  const int element = patterns[n][lane];                                                               \
  const unsigned at = max(element, 0) * width;                                                         \
  const bool in_shared = n % 3 == 0 || (n % 3 == 1 && lane % 8 < 4);                                   \
  asm volatile("{ .reg .pred p; .reg .b32 a, b, c, d, s, odd, line; .reg .b64 w, g, any, row;\n"       \
    "setp.ge.s32 p, %1, 0; mov.b32 s, %2; mov.b64 g, %3; mov.b64 any, %4; mov.b64 row, %5;\n"          \
    "mov.b32 odd, %6; mov.b32 line, %7; mov.b32 a, %0; not.b32 b, a; neg.s32 c, a; mov.b32 d, s;\n"    \
    "mov.b64 w, {a, b};\n" text "\n add.u32 a, a, b; xor.b32 a, a, c; mad.lo.u32 a, a, 3, d;\n"        \
    "mov.b64 {b, c}, w; xor.b32 b, b, c; add.u32 a, a, b; add.u32 %0, %0, a; }" : "+r"(sum)          \
    : "r"(element), "r"(base + at), "l"(far + at), "l"((in_shared ? near : far) + at),                 \
      "l"(far + lane * width), "r"(lane % 2 * 16), "r"(base + lane * width) : "memory"); }
"""
_KERNEL = """
template <int part>  // ptxas would take minutes over all in one kernel.
__global__ void patterned(char* far, unsigned* done) {
  __shared__ __align__(128) char near[32768];
  const unsigned lane = threadIdx.x, base = __cvta_generic_to_shared(near);
  unsigned sum = lane;
"""
_TEMPLATE = """format = 1
source = "patterns.cu"
macro_prefix = "KNOB_"
arguments = [
  { name = "far", kind = "scratch", type = "uint32_t", count = 8192, fill = 0 },
  { name = "done", kind = "output", type = "uint32_t" },
]
kernels.patterns = { entry = "patterned" }
problem.n = { default = 1, min = 1, max = 1 }
knobs.family.values = FAMILIES
"""
_LAUNCH = '[[launches]]\nentry = "patterned<{}>"\nparameters = ["far", "done"]\nblock = [32]\ngrid = [1]\n'
_WORKLOAD = """import numpy as np
def inputs(job, rng): return {}
def reference(job, given): return {"done": np.ones(1, np.uint32)}
"""


def write_template(folder, patterns=PATTERNS):
    table = ",\n".join("{" + ",".join(map(str, pattern)) + "}" for pattern in patterns)
    head = [f"__constant__ short patterns[][32] = {{{table}}};", _MACRO]
    for number, (name, accesses) in enumerate(FAMILIES.items(), 1):
        head += [f"#define {name} {number}", f"#if KNOB_family == {number}"]
        head += [f'#define ACCESS_{k}(n) ACCESS(n, {width}, "{text}")' for k, (width, text) in enumerate(accesses)]
        head += ["#endif"]
    lines = "\n".join([*head, _KERNEL]).split("\n")
    lines += [""] * (FIRST_LINE - 1 - len(lines))
    lines += [
        f"  if constexpr (part == {n // len(_BASES)}) ACCESS_{k}({n})" for n in range(len(patterns)) for k in range(5)
    ]
    lines += ["  reinterpret_cast<unsigned*>(far)[lane] = sum;", "  *done = 1;", "}", ""]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "patterns.cu").write_text("\n".join(lines))
    launches = "".join(map(_LAUNCH.format, range(-(-len(patterns) // len(_BASES)))))
    (folder / "template.toml").write_text(_TEMPLATE.replace("FAMILIES", str(list(FAMILIES))) + launches)
    (folder / "workload.py").write_text(_WORKLOAD)
    return folder
