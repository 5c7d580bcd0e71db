"""A kernel's arguments, derived parameters and chunks, from their tables."""

from collections.abc import Mapping, Sequence

from tuner.doors.template import schema
from tuner.doors.template.mistakes import Mistake, applies, distinct, expression, from_each, known, under
from tuner.errors import BadInput, shorten
from tuner.model.arguments import Argument, Derived, Kind, Stream
from tuner.model.elements import ElementType
from tuner.model.expr import Expr, Scope, constant, product
from tuner.model.kernel import Kernel


def build_arguments(
    file: schema.TemplateFile, constants: Scope, sizes: Sequence[str], types: Mapping[str, ElementType]
) -> tuple[Argument, ...]:
    arguments = list[Argument]()
    for index, table in enumerate(file.arguments):
        with under("arguments", index):
            if table.kind != Kind.SCRATCH and applies(table, constants):
                arguments.append(_argument(table, constants, sizes, types))
                distinct([*(one.name for one in arguments), "stream"], "arguments (exported functions add `stream`)")
                distinct([one.variable_name for one in arguments if one.variable_name], "arguments' variables")
    inputs = [one.name for one in arguments if one.kind is Kind.INPUT]
    operands = [one.name for one in arguments if one.kind in (Kind.INPUT, Kind.INOUT, Kind.DIMENSION)]

    def check_references(table: schema.ArgumentTable) -> None:
        if table.in_place and table.kind != Kind.SCRATCH:
            with under("in_place"):
                known(table.in_place, inputs, "input")
                if any(one.variable for one in arguments if one.name in (table.name, table.in_place)):
                    raise BadInput('a variable that is read and then written is one argument, with kind = "inout".')
        with under("refuse_with"):
            for name in table.refuse_with:
                known(name, operands, "input or dimension argument")

    from_each("arguments", file.arguments, constants, check_references)
    if not any(argument.kind.is_written for argument in arguments):
        raise Mistake(("arguments",), "there is no output to check.")
    return tuple(arguments)


def require_dimension_arguments(kernel: Kernel) -> None:
    """An exported function must be told each dimension that does more than size its arrays."""
    used = [*kernel.call_expressions, *(rule.require for rule in kernel.size_rules)]
    used += [one.count for one in kernel.buffers if one.fill is not None or one.variable]
    for dimension in kernel.implicit_dimensions:
        if user := next((one for one in used if dimension.name in one.names), None):
            cause = f"none gives the dimension {dimension.name}, which {shorten(user.text)!r} needs"
            raise Mistake(("arguments",), f'{cause}. Add one with kind = "dimension".')


def _argument(
    table: schema.ArgumentTable, constants: Scope, sizes: Sequence[str], types: Mapping[str, ElementType]
) -> Argument:
    with under("type"):
        kind, element = Kind(table.kind), types[known(table.type, types, "type")]
    names = [] if kind.in_host_memory else sizes
    with under("shape"):
        shape = tuple(expression(extent, constants, names) for extent in table.shape or ())
        if shape and ("count" in table.model_fields_set or not kind.is_array):
            raise BadInput("only an array has a shape, and then no count.")
    with under("count"):
        count = product(shape) if shape else expression(table.count, constants, names)
    if kind is Kind.DIMENSION and not element.code:
        raise BadInput(f"a dimension is one whole number, and cannot be {element}.")
    dimension = known(table.dimension or table.name, sizes, "dimension") if kind is Kind.DIMENSION else ""
    if table.in_place and kind is not Kind.OUTPUT:
        raise BadInput('only an output can be in place. An array that is read and then written has kind = "inout".')
    if table.fill is not None and (kind is not Kind.OUTPUT or table.in_place):
        raise BadInput("only an output that is not in place can have a fill.")
    if element.opaque and not kind.on_device:
        raise BadInput("only an array in device memory can be void.")
    if (table.rtol or table.atol) and not element.is_float:
        raise BadInput("integers are compared exactly; remove rtol and atol.")
    if (table.nonce or table.advance or table.warn) and (kind.on_device or kind is Kind.DIMENSION):
        raise BadInput("only a host, constant or scalar argument can be a nonce or advance, or have `warn`.")
    if (table.secret or table.refuse) and not kind.is_given:
        raise BadInput("only an argument whose contents the caller gives can be secret, or have `refuse`.")
    if table.refuse_with and not (table.refuse and kind.on_device):
        raise BadInput("only a device array with `refuse` can have `refuse_with`.")
    if table.verify and not kind.is_written:
        raise BadInput("only an output can have `verify`.")
    if table.partial and kind is not Kind.OUTPUT:
        raise BadInput("only an output can be partial.")
    if table.variable and kind is Kind.HOST:
        raise BadInput('a host array that is copied to a variable has kind = "constant".')
    if table.variable and table.secret and kind.on_device:
        raise BadInput('a secret would stay in its variable. With kind = "constant", it is wiped after each call.')
    if table.error_if_zero is not None:
        with under("error_if_zero"):
            _check_error_if_zero(table, element, count, constants)
    as_written = table.model_dump(include={"name", "in_place", "fill", "help", "secret", "advance", "warn", "verify"})
    as_written |= {
        "error_if_zero": table.error_if_zero or "",
        "partial": table.partial,
        "variable": table.variable or "",
    }
    as_written |= {"refuse": table.refuse, "refuse_with": tuple(table.refuse_with), "nonce": table.nonce}
    as_written["rtol"] = max(run.number.rtol for run in element.runs) if table.rtol is None else table.rtol
    as_written["atol"] = max(run.number.atol for run in element.runs) if table.atol is None else table.atol
    return Argument(
        kind=kind, type=element, count=count, shape=shape, dimension=dimension, align=table.align or 1, **as_written
    )


def _check_error_if_zero(table: schema.ArgumentTable, element: ElementType, count: Expr, constants: Scope) -> None:
    if table.kind != Kind.OUTPUT or table.in_place:
        raise BadInput("only an output that is not in place can have it.")
    if not count.names <= constants.keys() or count.number(constants) != 1:
        raise BadInput(f"the output must have one element, and its count is {shorten(count.text)}.")
    if not element.code:
        raise BadInput(f"the output must be one plain number or bool, and cannot be {element}.")
    if not (table.error_if_zero or "").strip():
        raise BadInput("give the error's message.")


def build_stream(
    table: schema.StreamTable | None, constants: Scope, sizes: Sequence[str], arguments: tuple[Argument, ...]
) -> tuple[Stream | None, str]:
    """How it is cut into chunks, or else the template's reason that it cannot be, if it gives one."""
    if table is None:
        return None, ""
    with under("stream"):
        if table.refused is not None:
            if needless := table.model_fields_set & {"dimension", "step", "whole"}:
                raise Mistake((min(needless),), "a stream that is `refused` has no dimension, no step and no `whole`.")
            if not table.refused.strip():
                raise Mistake(("refused",), "give the reason.")
            return None, table.refused.strip() if applies(table, constants) else ""
        if table.dimension is None:
            raise Mistake(("dimension",), "this key is needed, unless `refused` says why there are no chunks.")
        if not applies(table, constants):
            return None, ""
        cut = known(table.dimension, sizes, "dimension")
        if table.whole:
            return _whole_stream(table, cut, arguments), ""
        arrays = sorted((a for a in arguments if a.kind.on_device), key=lambda array: array.kind.is_written)
        kinds = [array.kind for array in arrays]
        if kinds != [Kind.INPUT, Kind.OUTPUT] or any(cut not in array.count.names for array in arrays):
            raise BadInput(f"it takes a kernel with one input and one output, both of which grow with {cut}.")
        others = [size for size in sizes if size != cut]
        return Stream(arrays[0], arrays[1], cut, expression(table.step, constants, others)), ""


def _whole_stream(table: schema.StreamTable, length: str, arguments: tuple[Argument, ...]) -> Stream:
    if "step" in table.model_fields_set:
        raise Mistake(("step",), "a stream that is `whole` is not cut, so it has no step.")
    inputs = [one for one in arguments if one.kind is Kind.INPUT]
    growing = [one for one in inputs if length in one.count.names]
    written = [one for one in arguments if one.kind.is_written]
    if len(growing) != 1 or [one.kind for one in written] != [Kind.OUTPUT] or written[0].error_if_zero:
        raise BadInput(f"`whole` takes a kernel with one output, and one input that grows with {length}.")
    others = tuple(one for one in inputs if one is not growing[0])
    return Stream(growing[0], written[0], length, constant(1), whole=True, other_inputs=others)


def build_derived(file: schema.TemplateFile, constants: Scope, arguments: tuple[Argument, ...]) -> tuple[Derived, ...]:
    on_host, derived = [*constants, *(a.name for a in arguments if not a.kind.on_device)], list[Derived]()
    for index, table in enumerate(file.derived):
        with under("derived", index):
            if applies(table, constants):
                derived.append(Derived(table.name, table.function, tuple(known(name, on_host) for name in table.of)))
                distinct([*(item.name for item in derived), *(argument.name for argument in arguments)], "parameters")
    return tuple(derived)
