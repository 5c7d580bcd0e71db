"""Made-up search spaces for judging a search: rough cost models of three kernels, on GPUs drawn from a seed.

Each has what real spaces have: rules, occupancy steps, spill cliffs, failures, knobs that interact, and jitter.
"""

import itertools
import math
import random

from tuner.compile.arch import ARCHITECTURES
from tuner.model.expr import Expr
from tuner.model.space import Knob, Rule, Space


def _space(rules, when=(), **knobs):
    conditions = {name: Expr(text) for name, text in dict(when).items()}
    made = tuple(Knob(n, tuple(v), v[0], conditions.get(n), family=n == "method") for n, v in knobs.items())
    return Space(made, tuple(Rule(Expr(rule), "") for rule in rules), {})


def _latency(arch, threads, registers, shared, overlap):
    """How much too few warps and spills slow a kernel, or None if it cannot run."""
    if arch.misfit(threads, shared) or not (occupancy := arch.occupancy(threads, min(registers, 255), shared)):
        return None
    idle_lanes = math.ceil(threads / 32) * 32 / threads
    return idle_lanes * (1 + 25 / (occupancy * overlap)) * (1 + max(registers - 255, 0) / 40)


def _matrix_product(arch, v):
    rows, columns = v["m"] // v["x"], v["n"] // v["y"]
    shared = 4 * v["k"] * (v["m"] * v["stage_a"] + v["n"] * v["stage_b"])
    slow = _latency(arch, v["x"] * v["y"], 24 + rows * columns + 2 * (rows + columns), shared, (rows * columns) ** 0.5)
    loads = sum(
        (1 if v[f"stage_{side}"] else 2.2) / other / v[f"vector_{side}"] ** 0.5 + 12 / v[tile]
        for side, other, tile in (("a", columns, "n"), ("b", rows, "m"))
    )
    return slow and slow * (1 + loads + 2 / v["k"])


def _stencil(arch, v):
    width, height, halo = v["x"] * v["tile_x"], v["y"] * v["tile_y"], 2 * v["steps"]
    area = (width + halo) * (height + halo)
    registers = 20 + 5 * v["tile_x"] * v["tile_y"] + 3 * v["unroll"]
    slow = _latency(arch, v["x"] * v["y"], registers, 4 * area * (2 + v["stage"]), v["unroll"] ** 0.3)
    traffic = (3 - v["stage"]) * 3 / v["steps"] * (1 + 8 / math.gcd(v["x"], 32))
    return slow and slow * area / (width * height) * (traffic + 1 + 0.5 / v["unroll"])


def _look_up(arch, v):
    copies = v["tables"] * v["replicas"] if v["method"] == "table" else 0
    registers = {"table": 28, "shuffle": 40, "logic": 70}[v["method"]] + 9 * v["items"] + v["unroll"]
    slow = _latency(arch, v["threads"], registers, 1024 * copies, v["items"])
    conflicts = 1 + 2.5 * (1 - v["replicas"] / 32) ** 0.3 + 0.4 / v["tables"]
    work = {"table": conflicts, "shuffle": 2.4, "logic": 1.3 + 3 / v["items"]}[v["method"]]
    return slow and slow * (work + 0.3 / v["unroll"] + 0.2 / v["width"] + copies * v["waves"] / v["threads"] / 20)


MODELS = {
    "matrix product": (
        _matrix_product,
        _space(
            ["m % (x * vector_a) == 0", "n % (y * vector_b) == 0"],
            m=[16, 32, 64, 128], n=[16, 32, 64, 128], k=[16, 32], x=[8, 16, 32], y=[8, 16, 32], vector_a=[1, 2, 4, 8],
            vector_b=[1, 2, 4, 8], stride_a=[0, 1], stride_b=[0, 1], stage_a=[0, 1], stage_b=[0, 1],
        ),
    ),
    "stencil": (
        _stencil,
        _space(
            ["32 <= x * y <= 1024", "steps % unroll == 0"],
            x=[32, 4, 8, 16, *range(64, 513, 32)], y=[1, 2, 4, 8, 16], tile_x=range(1, 6), tile_y=range(1, 6),
            steps=range(1, 9), unroll=range(1, 9), stage=[0, 1],
        ),
    ),
    "look-up": (
        _look_up,
        _space(
            [], {"tables": "method == 'table'", "replicas": "method == 'table'"},
            method=["table", "shuffle", "logic"], tables=[1, 2, 4], replicas=[1, 2, 4, 8, 16, 32],
            threads=[64, 128, 256, 512, 768, 1024], items=[1, 2, 4, 8], unroll=[1, 2, 3, 5, 9], width=[1, 2, 4],
            waves=[1, 2, 8],
        ),
    ),
}  # fmt: skip


def landscape(name, seed):
    """A space, and each variant's nanoseconds or None."""
    (model, space), rng = MODELS[name], random.Random(f"{name} {seed}")
    arch = ARCHITECTURES[rng.choice(["sm_75", "sm_80", "sm_86", "sm_90"])]
    quirks = [
        (a.name, b.name, {values: rng.lognormvariate(0, 0.05) for values in itertools.product(a.values, b.values)})
        for a, b in (rng.sample(space.knobs, 2) for _ in range(6))
    ]
    times = {}
    for variant in space:
        values = space.scope(variant)
        cost = model(arch, values)
        quirk = math.prod(table[values[a], values[b]] for a, b, table in quirks)
        times[variant] = cost and round(1e6 * cost * quirk * rng.lognormvariate(0, 0.015))
    return space, times
