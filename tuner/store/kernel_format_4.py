"""The migration of a kernel as database 4 stored it."""

import json
from typing import Any

from tuner.errors import BadInput
from tuner.model.arguments import Argument, Kind
from tuner.model.elements import element_type
from tuner.model.expr import Expr
from tuner.model.fixed_size import by_formula, by_listing, fixed_array, fixed_kernel
from tuner.model.flags import Flag
from tuner.model.kernel import Kernel, LaunchSpec, Returned
from tuner.model.listing import ListedVariant, Listing
from tuner.store.kernel_format import kernel_as_json


def migrated_kernel(text: str) -> str:
    """One that is damaged stays as it is, so that the rest of the database opens."""
    try:
        return json.dumps(kernel_as_json(_kernel(json.loads(text))))
    except (BadInput, ValueError, LookupError, TypeError, AttributeError):
        return text


def _kernel(old: dict[str, Any]) -> Kernel:
    knobs = {name: tuple(values) for name, values in old["knobs"].items()}
    parameters = tuple(old["parameters"])
    if old["listed"]:
        listing = Listing({variant: _listed(one) for variant, one in old["listed"].items()}, old["sources"])
        facts = by_listing(knobs, listing, parameters)
        facts["warm_cache"] = True
    else:
        recipe = old["recipe"]
        block, grid = (tuple(map(Expr, recipe[key])) for key in ("block", "grid"))
        facts = by_formula(knobs, old["launch_only"], map(Expr, old["rules"]), recipe["macros"], old["problem"])
        facts["launches"] = (LaunchSpec(recipe["entry"], parameters, block, grid, Expr(recipe["shared_bytes"])),)
        facts["sources"] = old["sources"][0]
    return fixed_kernel(
        old["name"],
        old["problem"],
        fingerprint=old["fingerprint"],
        arguments=list(map(_argument, old["arguments"])),
        flags=tuple(map(Flag, old["flags"])),
        arch_suffix=old["arch_suffix"],
        returned=old["returned"] and Returned(**old["returned"]),
        fixed_scalars=old["settings"],
        **facts,
    )


def _listed(old: dict[str, Any]) -> ListedVariant:
    block, grid = (tuple(map(int, old[key])) for key in ("block", "grid"))
    return ListedVariant(old["entry"], block, grid, int(old["shared_bytes"]), old["macros"], old["sources"])


def _argument(old: dict[str, Any]) -> Argument:
    return fixed_array(
        old["name"],
        Kind(old["kind"]),
        element_type(old["type"]),
        old["shape"],
        extents=tuple(map(Expr, old["extents"])),
        verify="verify" if old["verified"] else None,
        **{key: old[key] for key in ("dimension", "align", "fill", "rtol", "atol", "compared")},
    )
