"""The manifest that says how to launch a cubin."""

import json
from collections.abc import Mapping, Sequence

from tuner.compile.program import Binary
from tuner.model.arguments import Argument, Kind
from tuner.model.case import Case
from tuner.model.composites import Composite, Pointer, Struct
from tuner.model.expr import Expr, constant, product
from tuner.model.kernel import Kernel
from tuner.model.parameter import POINTER_BYTES
from tuner.model.plan import SCRATCH_ALIGNMENT, CallPlan
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.structs import definitions
from tuner.model.workload import Workload, known_answer
from tuner.select.by_size import SizeSelection

FORMAT = 1


def render_manifest(manifests: Sequence[dict[str, object]], selected: SizeSelection | None = None) -> str:
    """The first variant's keys stand at the top level. A selection has those of all, in the order of its variants."""
    document = dict(manifests[0])
    if selected:
        rules = [
            {
                "when": branch.when.cpp({}, {name: name for name in branch.when.names}),
                "variants": list(map(selected.variants.index, branch.variants)),
                "tuned_at": [problem.values for problem in branch.problems],
            }
            for branch in selected.selection.branches
        ]
        document["selection"] = {"rules": rules, "variants": manifests}
    return json.dumps(document, indent=2) + "\n"


def manifest_of(
    workload: Workload | Kernel,
    variant: Variant,
    binary: Binary,
    about: dict[str, object],
    problem: Problem | None = None,
) -> dict[str, object]:
    """`about` is where the variant and its file come from. The keys of a sole launch stand at the top level.

    A kernel with no workload has no known answer.
    """
    if isinstance(workload, Kernel):
        kernel, known = workload, None
    else:
        kernel, known = workload.kernel, known_answer(workload, [variant], problem)
    plan = CallPlan.of(kernel, variant)
    functions = dict(zip(plan.entries, binary.functions, strict=True))
    described: dict[str, dict[str, object]] = {
        item.name: {"kind": "derived", "function": item.function, "of": item.of} for item in kernel.derived
    }
    described |= {argument.name: _describe(plan, argument) for argument in (*kernel.arguments, *plan.scratch)}
    for one in plan.computed:
        described[one.name] = {"kind": "computed", "type": one.type.name, "value": _formula(plan, one.value)}
    for argument, symbol in zip(kernel.in_variables, binary.variables, strict=True):
        described[argument.name]["symbol"] = symbol
    for name, composite in plan.composites.items():
        described[name] = _describe_composite(plan, composite, described)
    sizes = {name: layout.size for name, layout in plan.layouts.items()}
    sizes |= {name: len(value) for name, value in known.parameters.items()} if known else {}
    launches = [
        {
            "entry": functions[launch.entry].symbol,
            "registers": functions[launch.entry].registers,
            "block": launch.block,
            "grid": [_formula(plan, extent) for extent in launch.grid],
            "shared_bytes": _formula(plan, launch.shared_bytes) if kernel.shared_varies else plan.shared(launch),
            "static_shared_bytes": functions[launch.entry].static_shared,
            **launch.attributes._asdict(),
            "parameters": [
                {"name": name, "bytes": sizes.get(name, POINTER_BYTES), **described[name]} for name in launch.parameters
            ],
        }
        for launch in plan.launches
    ]
    return {
        "format": FORMAT,
        "kernel": kernel.name,
        "variant": str(variant),
        **about,
        "tags": kernel.tags_of(variant),
        "notice": kernel.notice,
        **({"launches": launches} if len(launches) > 1 else launches[0]),
        **({"requires": [_formula(plan, rule.require) for rule in kernel.size_rules]} if kernel.size_rules else {}),
        "constants": {
            name: kernel.space.constants[name] for item in kernel.derived for name in item.of if name not in described
        },
        "arguments": [{"name": argument.name, **described[argument.name]} for argument in kernel.arguments],
        "known_answer": known and _in_hex(known, plan.at(known.problem)),
    }


def _in_hex(known: Case, plan: CallPlan) -> dict[str, object]:
    packed = {**known.parameters, **plan.computed_parameters(sm_count=1)}
    passed = [*(name for one in plan.launches for name in one.parameters), *(one.name for one in plan.constants)]
    passed += [name for one in plan.composites.values() for name in one.operands]
    return {
        "problem": known.problem.values,
        "grid": plan.grid(plan.launches[0], sm_count=1, resident_blocks=1),
        "parameters": {name: packed[name].hex() for name in passed if name in packed},
        "inputs": {array.name: known.given(array).tobytes().hex() for array in known.kernel.given_arrays},
        "outputs": {name: data.hex() for name, data in known.whole_outputs().items()},
    }


def _describe(plan: CallPlan, argument: Argument) -> dict[str, object]:
    facts: dict[str, object] = {"kind": argument.kind, "type": argument.type.name, "help": argument.help}
    if argument.kind.is_array or argument.kind is Kind.SCRATCH:
        facts["count"] = _formula(plan, argument.count)
    if argument.kind is Kind.SCRATCH:
        facts |= {"element_bytes": argument.type.size, "align": SCRATCH_ALIGNMENT, "fill": argument.fill}
    if argument.shape:
        facts["shape"] = [_formula(plan, extent) for extent in argument.shape]
    if argument.type.members:
        facts["definition"] = definitions([argument.type])
    if argument.kind.on_device:
        facts |= {"align": argument.least_alignment, "in_place": argument.in_place, "fill": argument.fill}
    if argument.verify:
        facts["verify"] = argument.verify
    if argument.error_if_zero:
        facts["error_if_zero"] = argument.error_if_zero
    if argument.dimension:
        facts["dimension"] = argument.dimension
    return facts


def _describe_composite(
    plan: CallPlan, composite: Composite, described: Mapping[str, dict[str, object]]
) -> dict[str, object]:
    """`described` has all that it is made of."""
    if isinstance(composite, Struct):
        places = zip(composite.fields, plan.layouts[composite.name].offsets, strict=True)
        fields = [{"name": n, "offset": at, "bytes": plan.layouts[n].size, **described[n]} for n, at in places]
        return {"kind": "struct", "fields": fields}
    array = plan.arrays[composite.array]
    size = array.type.size if isinstance(composite, Pointer) else composite.data_type.size

    def in_bytes(elements: Expr) -> str:
        return _formula(plan, product([elements, constant(size)]))

    def innermost_first(axes: Sequence[Expr]) -> list[str]:
        return [_formula(plan, one) for one in reversed(axes)]

    start = {"array": {"name": array.name, **described[array.name]}, "byte_offset": in_bytes(composite.offset)}
    if isinstance(composite, Pointer):
        return {"kind": "pointer", **start}
    return {
        "kind": "tensor_map",
        **start,
        "in_memory": composite.in_memory,
        "type": composite.type,
        "data_type": composite.data_type.code,
        "global_dim": innermost_first(composite.shape),
        "global_strides": [in_bytes(one) for one in reversed(composite.strides[:-1])],
        "box_dim": innermost_first(composite.box),
        "element_strides": innermost_first(composite.element_strides),
        "swizzle_bytes": _formula(plan, composite.swizzle),
        "l2_promotion_bytes": _formula(plan, composite.l2_promotion),
        "oob_fill": composite.oob_fill,
    }


def _formula(plan: CallPlan, expression: Expr) -> str:
    spelling = {name: name for name in expression.names}
    return plan.cpp(expression, spelling).replace("tuner_", "")
