"""The manifest that says how to launch a cubin."""

import json

from tuner.jit.program import Binary
from tuner.spec.kernel import DEVICE_NAMES, Kernel
from tuner.spec.known_answer import KnownAnswer
from tuner.spec.space import Variant
from tuner.spec.workload import Workload

FORMAT = 1


def render_manifest(kernel: Kernel, variant: Variant, binary: Binary, about: dict[str, object]) -> str:
    """`about` is where the variant and its file come from."""
    workload = Workload(kernel)
    known, scope = KnownAnswer.of(workload), kernel.space.scope(variant)
    packed = workload.parameters(known.problem, known.inputs)
    spelling = {name: name for name in (*known.problem.values, *DEVICE_NAMES)}
    described: dict[str, dict[str, object]] = {
        item.name: {"kind": "derived", "function": item.function, "of": item.of} for item in kernel.derived
    }
    for argument in kernel.arguments:
        facts: dict[str, object] = {"kind": argument.declared_kind, "type": argument.type, "help": argument.help}
        if argument.kind in ("input", "output", "host"):
            facts["count"] = argument.count.cpp(kernel.space.constants, spelling).replace("tuner_", "")
        if argument.on_device:
            facts |= {
                "align": max(argument.align, argument.item_bytes),
                "in_place": argument.in_place,
                "fill": argument.fill,
            }
        described[argument.name] = facts | ({"dimension": argument.dimension} if argument.dimension else {})
    for argument, symbol in zip(kernel.constant_arguments, binary.variables, strict=True):
        described[argument.name]["symbol"] = symbol
    manifest = {
        "format": FORMAT,
        "kernel": kernel.name,
        "variant": str(variant),
        **about,
        "tags": kernel.tags_of(variant),
        "notice": kernel.notice,
        "entry": binary.symbol,
        "registers": binary.registers,
        "block": kernel.block(variant),
        "grid": [*(e.cpp(scope, spelling).replace("tuner_", "") for e in kernel.launch.grid), "1", "1"][:3],
        "shared_bytes": kernel.shared_bytes(variant),
        "static_shared_bytes": binary.static_shared,
        "constants": {
            name: kernel.space.constants[name] for item in kernel.derived for name in item.of if name not in described
        },
        "parameters": [
            {"name": name, "bytes": len(packed.get(name, bytes(8))), **described[name]}
            for name in kernel.launch.parameters
        ],
        "arguments": [{"name": argument.name, **described[argument.name]} for argument in kernel.arguments],
        "known_answer": {
            "problem": known.problem.values,
            "grid": kernel.grid(variant, known.problem, sm_count=1, resident_blocks=1),
            "parameters": {name: packed[name].hex() for name in kernel.launch.parameters if name in packed},
            "inputs": {
                a.name: workload.raw(a, known.inputs[a.name]).tobytes().hex() for a in kernel.arguments if a.is_given
            },
            "outputs": {name: data.hex() for name, data in known.outputs.items()},
        },
    }
    return json.dumps(manifest, indent=2) + "\n"
