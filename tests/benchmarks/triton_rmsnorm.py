"""RMSNorm in Triton, autotuned for each shape over warps, rows a program, and whole rows or a loop."""

import triton
import triton.language as tl

MOST_HELD = 128  # Elements a thread, beyond which they spill.
CONFIGS = [
    triton.Config({"block_rows": rows, "step": step}, num_warps=warps)
    for rows, step in ((1, 0), (2, 0), (4, 0), (1, 4096))
    for warps in (1, 2, 4, 8, 16, 32)
]


def sensible(configs, arguments, **constants):
    def held(config):
        return config.kwargs["block_rows"] * (config.kwargs["step"] or constants["columns"]) / (32 * config.num_warps)

    return [c for c in configs if 8 <= held(c) <= MOST_HELD and c.kwargs["step"] < constants["columns"]]


@triton.autotune(CONFIGS, key=["rows", "columns"], prune_configs_by={"early_config_prune": sensible})
@triton.jit
def kernel(x, w, out, rows, columns: tl.constexpr, block_rows: tl.constexpr, step: tl.constexpr):
    """For a power of two of columns, and a multiple of four rows."""
    starts = (tl.program_id(0) * block_rows + tl.arange(0, block_rows))[:, None] * columns
    if step == 0:
        at = tl.arange(0, columns)[None, :]
        values, weights = tl.load(x + starts + at).to(tl.float32), tl.load(w + at).to(tl.float32)
        scale = tl.rsqrt(tl.sum(values * values, 1) / columns + 1e-6)[:, None]
        tl.store(out + starts + at, (values * scale * weights).to(tl.bfloat16))
    else:
        at = tl.arange(0, step)[None, :]
        squares = tl.zeros((block_rows, step), tl.float32)
        for first in range(0, columns, step):
            part = tl.load(x + starts + first + at).to(tl.float32)
            squares += part * part
        scale = tl.rsqrt(tl.sum(squares, 1) / columns + 1e-6)[:, None]
        for first in range(0, columns, step):
            product = tl.load(x + starts + first + at).to(tl.float32) * scale * tl.load(w + first + at).to(tl.float32)
            tl.store(out + starts + first + at, product.to(tl.bfloat16))


def triton_rmsnorm(x, w, out):
    kernel[lambda config: (len(x) // config["block_rows"],)](x, w, out, len(x), columns=len(w))
    return out
