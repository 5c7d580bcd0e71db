"""The manifest that says how to launch a cubin."""

import json
from collections.abc import Sequence

from tuner.compile.program import Binary
from tuner.model.arguments import Argument, Kind
from tuner.model.case import Case
from tuner.model.expr import Expr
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
    for argument, symbol in zip(plan.constants, binary.variables, strict=True):
        described[argument.name]["symbol"] = symbol
    sizes = {one.name: one.type.size for one in kernel.arguments if not one.kind.is_array}
    sizes |= {one.name: one.type.size for one in plan.computed}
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
    return {
        "problem": known.problem.values,
        "grid": plan.grid(plan.launches[0], sm_count=1, resident_blocks=1),
        "parameters": {name: packed[name].hex() for one in plan.launches for name in one.parameters if name in packed},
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


def _formula(plan: CallPlan, expression: Expr) -> str:
    spelling = {name: name for name in expression.names}
    return plan.cpp(expression, spelling).replace("tuner_", "")
