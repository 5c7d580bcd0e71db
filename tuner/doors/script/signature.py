"""The parameters of a script's kernel. They give the header its names, and show which arrays are const."""

import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tuner.compile.cpp.parameters import parameter_names
from tuner.compile.pool import CompilePool
from tuner.compile.program import CompileError, Program
from tuner.compile.signature import ParameterType, read_signature
from tuner.device.interface import current_backend
from tuner.doors.script.recipes import Params, Recipes
from tuner.process import WorkerDied, WorkerTimedOut

_USUAL_CAPABILITY = 90  # Where only opening the GPU would tell its own. That is slow, and seldom changes a signature.


class Declared(NamedTuple):
    """One parameter."""

    name: str
    type: ParameterType


def declared_parameters(recipes: Recipes, configs: Sequence[Params]) -> list[Declared] | None:
    """As the first of these configurations that compiles has them. If none does, the trials will say why."""
    backend = current_backend()
    with CompilePool(backend.compiler, 1) as pool:  # Its compiler loads while the driver is asked.
        seen = pkgutil.resolve_name(backend.glance)(0) if backend.driver_present() else None
        arch = f"sm_{seen[1] if seen else _USUAL_CAPABILITY}"
        programs = (_program(recipes, params, arch) for params in configs)
        try:
            types = read_signature(lambda program: pool.submit(program).result(), programs)
        except (CompileError, WorkerDied, WorkerTimedOut):
            return None
    if recipes.is_generated:  # Another configuration's code may write where this one's does not.
        types = [replace(one, to_const=False) for one in types]
    names = parameter_names(recipes.sources[0].values(), recipes.of(configs[0]).entry, len(types))
    return [Declared(names[index] if names else f"argument_{index}", one) for index, one in enumerate(types)]


def _program(recipes: Recipes, params: Params, arch: str) -> Program:
    variant = recipes.of(params)
    files = recipes.sources[variant.sources]
    return Program(
        next(iter(files)),
        tuple(files.items()),
        tuple(variant.macros.items()),
        (variant.entry,),
        arch,
        flags=recipes.options.flags,
        arch_suffix=recipes.arch_suffix,
    )
