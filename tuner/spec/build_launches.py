"""A kernel's launches, its scratch and its compiler's flags, from their tables."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from tuner.errors import BadInput, shorten
from tuner.spec import schema
from tuner.spec.arguments import Argument, Derived, Kind
from tuner.spec.compiling import PLACEHOLDER, Flag
from tuner.spec.elements import ElementType
from tuner.spec.expr import Expr
from tuner.spec.kernel import DEVICE_NAMES, LaunchSpec
from tuner.spec.mistakes import Mistake, applies, distinct, expression, known, under
from tuner.spec.space import Space

_OF_SCRATCH = {"when", "name", "kind", "type", "count", "fill", "help"}
_SET_ELSEWHERE = {
    r"-arch|--gpu-architecture|-code|--gpu-code|-gencode": "for sm_90a, set arch_specific. The GPU gives the rest",
    r"-I.*|--include-path": "give folders as include_folders",
}


def build_scratch(
    file: schema.TemplateFile,
    space: Space,
    sizes: Sequence[str],
    types: Mapping[str, ElementType],
    taken: Sequence[str],
) -> tuple[Argument, ...]:
    scratch, names = list[Argument](), [*(knob.name for knob in space.knobs), *sizes, "sm_count"]
    for index, table in enumerate(file.arguments):
        with under("arguments", index):
            if table.kind == Kind.SCRATCH and applies(table, space.constants):
                if others := table.model_fields_set - _OF_SCRATCH:
                    raise Mistake((min(others),), "scratch has only a name, a type, a count, a fill and help.")
                with under("count"):
                    count = expression(table.count, space.constants, names)
                element = types[known(table.type, types, "type")]
                scratch.append(Argument(table.name, Kind.SCRATCH, element, count, fill=table.fill, help=table.help))
                distinct([*taken, *(one.name for one in scratch), "stream"], "arguments")
    return tuple(scratch)


def build_launches(
    file: schema.TemplateFile,
    entry: str | None,
    space: Space,
    sizes: Sequence[str],
    passable: Sequence[Argument | Derived],
) -> tuple[LaunchSpec, ...]:
    if (file.launch is None) == (not file.launches):
        raise Mistake(("launch",), "this key is needed, or for several launches [[launches]] in its place.")
    if file.launch:
        with under("launch"):
            return (_launch(file, file.launch, entry, None, space, sizes, passable),)
    launches = list[LaunchSpec]()
    for index, table in enumerate(file.launches):
        with under("launches", index):
            if (when := _condition(table, space)) is None or when.names:
                launches.append(_launch(file, table, table.entry or entry, when, space, sizes, passable))
    scope = space.scope(space.complete({}))
    if not any(launch.when is None or launch.when(scope) for launch in launches):
        raise Mistake(("launches",), "none applies to the knobs' defaults.")
    return tuple(launches)


def _condition(table: schema.Conditional, space: Space) -> Expr | None:
    """None if it always holds in this kernel. One that never does has no names."""
    if table.when is None:
        return None
    with under("when"):
        when = expression(table.when, space.constants, [knob.name for knob in space.knobs])
        if when.names <= space.constants.keys():
            return None if when(space.constants) else Expr("0")
        return when


def _launch(
    file: schema.TemplateFile,
    table: schema.LaunchTable,
    entry: str | None,
    when: Expr | None,
    space: Space,
    sizes: Sequence[str],
    passable: Sequence[Argument | Derived],
) -> LaunchSpec:
    def shape(key: str, texts: Sequence[schema.Expression], names: Collection[str]) -> tuple[Expr, ...]:
        with under(key):
            return tuple(expression(text, space.constants, names) for text in texts)

    if entry is None:
        raise BadInput("no `entry` names its __global__ function. Give it one, or the kernel one for all.")
    knobs, present = [knob.name for knob in space.knobs], {one.name for one in passable}
    declared = [*(one.name for one in file.arguments), *(one.name for one in file.derived)]
    with under("parameters"):
        for argument in (one for one in passable if isinstance(one, Argument) and one.name in table.parameters):
            if argument.kind is Kind.CONSTANT:
                raise BadInput(f"{argument.name} is a __constant__ variable, and so no parameter. Leave it out.")
            if argument.kind is Kind.HOST:
                raise BadInput(f"{argument.name} is in host memory. Pass it to the kernel through [[derived]].")
        parameters = tuple(name for name in table.parameters if known(name, declared, "parameter") in present)
    block, grid = shape("block", table.block, knobs), shape("grid", table.grid, [*knobs, *sizes, *DEVICE_NAMES])
    return LaunchSpec(
        entry, parameters, block, grid, shape("shared_bytes", [table.shared_bytes], [*knobs, *sizes])[0], when
    )


def build_flags(file: schema.TemplateFile, space: Space) -> tuple[Flag, ...]:
    flags, names = list[Flag](), [*space.constants, *(knob.name for knob in space.knobs)]
    for index, table in enumerate(file.compiler.flags):
        with under("compiler", "flags", index):
            for pattern, remedy in _SET_ELSEWHERE.items():
                if re.fullmatch(pattern, table.flag.partition("=")[0]):
                    raise BadInput(f"{remedy}.")
            if not re.fullmatch(r"-[\w=.,+-]{1,200}", PLACEHOLDER.sub("0", table.flag), re.ASCII):
                raise BadInput(f"{shorten(table.flag)!r} is not one plain flag. Write a value as in --fmad=false.")
            for name in PLACEHOLDER.findall(table.flag):
                known(name, names)
            if (when := _condition(table, space)) is None or when.names:
                flags.append(Flag(table.flag, when))
    return tuple(flags)


def include_folders(file: schema.TemplateFile, folder: Path) -> list[Path]:
    folders = [folder / name for name in file.compiler.include_folders]
    for index, one in enumerate(folders):
        if not os.path.isdir(one):  # noqa: PTH112  (it takes a name that is too long, or has a NUL, for no folder)
            raise Mistake(("compiler", "include_folders", index), f"there is no folder {shorten(str(one), 200)}.")
    return folders
