"""A kernel's dimensions, from their tables and from its workload's data."""

import operator
from collections.abc import Collection, Mapping
from pathlib import Path
from types import SimpleNamespace

from tuner.doors.template import schema
from tuner.doors.template.mistakes import Mistake, applies, expression, under
from tuner.doors.template.python_file import Script
from tuner.errors import BadInput
from tuner.model.expr import Expr, Scope
from tuner.model.problem import Dimension, Problem, parse_size, requested_problems
from tuner.model.tunable import Tunable
from tuner.text import read_text


def build_dimensions(file: schema.TemplateFile, constants: Scope, folder: Path) -> tuple[Dimension, ...]:
    tables = dict[str, schema.DimensionTable]()
    for name, table in file.problem.items():
        with under("problem", name):
            if applies(table, constants):
                tables[name] = table
    in_data = _in_the_data([name for name, table in tables.items() if table.default is None], constants, folder)
    dimensions = list[Dimension]()
    for name, table in tables.items():
        with under("problem", name):
            above = {dimension.name: dimension.default for dimension in dimensions}
            dimensions.append(_dimension(name, table, constants, above, in_data.get(name)))
    return tuple(dimensions)


def build_typical(file: schema.TemplateFile, kernel: Tunable) -> tuple[dict[str, int], ...]:
    found = dict[Problem, dict[str, int]]()
    for index, table in enumerate(file.typical):
        with under("typical", index):
            if applies(table, kernel.space.constants):
                found |= {
                    kernel.problem(one): one for one in requested_problems(kernel.dimensions, None, [table.problem])
                }
    return tuple(found.values())


def _dimension(
    name: str, table: schema.DimensionTable, constants: Scope, above: Mapping[str, int], in_data: int | None
) -> Dimension:
    def size(key: str, names: Collection[str] = ()) -> Expr:
        text = getattr(table, key)
        is_size = isinstance(text, str) and text[:1].isdecimal() and text.replace(".", "").isalnum()
        with under(key):
            return expression(parse_size(text) if is_size else text, constants, names)

    from_data = in_data is not None
    if from_data and table.scales and "scales" in table.model_fields_set:
        raise Mistake(("scales",), "a dimension with no default is read from the workload's data, and stays fixed.")
    formula = Expr(str(in_data)) if from_data else size("default", above)
    default, follows = formula.number({**constants, **above}), None if formula.names.isdisjoint(above) else formula
    low, high, step = (size(key).number(constants) for key in ("min", "max", "multiple_of"))
    if step < 1 or low < 0:
        raise BadInput("multiple_of must be 1 or more, and min 0 or more.")
    scales = table.scales and not from_data
    dimension = Dimension(name, default, low, high, step, table.bytes, scales, table.help, follows, from_data)
    with under() if from_data else under("default"):
        dimension.check(default)
    return dimension


def _in_the_data(names: Collection[str], constants: Scope, folder: Path) -> dict[str, int]:
    """workload.py is run only if there are such `names`."""
    if not names:
        return {}
    script = Script(path := folder / "workload.py", read_text(path), [])
    with script.blame("dimensions()"):
        found = dict(script.module.dimensions(SimpleNamespace(**constants))) if script.defines("dimensions") else {}
        for name in names:
            if name not in found:
                raise Mistake(
                    ("problem", name, "default"), "this key is needed, unless dimensions() in workload.py gives it."
                )
        return {name: operator.index(found[name]) for name in names}
