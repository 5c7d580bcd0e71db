"""From a valid template.toml to one of its kernels: conditions resolved, every name checked."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from tuner.errors import BadInput, unknown
from tuner.spec import schema
from tuner.spec.expr import Expr, Scope
from tuner.spec.kernel import DEVICE_NAMES, Argument, Derived, Kernel, LaunchSpec, Preset, Stream
from tuner.spec.problem import Dimension, parse_size
from tuner.spec.showing import HeatMap, Quote
from tuner.spec.sources import collect, read_text
from tuner.spec.space import Knob, Rule, Space
from tuner.spec.tags import Tag


def build_kernel(file: schema.TemplateFile, folder: Path, name: str, reference: str) -> Kernel:
    table = file.kernels[name]

    def differences(other: str) -> tuple[bool, int]:
        theirs = file.kernels[other]
        return theirs.entry != table.entry, len(theirs.constants.items() ^ table.constants.items())

    with _under(str(folder / "template.toml")):
        _distinct([*table.constants, *file.knobs, *file.problem, *DEVICE_NAMES], "constants, knobs and dimensions")
        dimensions = _dimensions(file, table.constants)
        variant_rules, problem_rules = _rules(file, table.constants, [dimension.name for dimension in dimensions])
        space = _space(file, table.constants, variant_rules)
        arguments = _arguments(file, table.constants, dimensions)
        derived = _derived(file, table.constants, arguments)
        launch = _launch(file, space, dimensions, arguments, derived)
        presets, tags = _presets(file, space), _tags(file, space)
        stream = _stream(file, table.constants, dimensions, arguments)
        if not (source := table.source or file.source):
            raise BadInput("source: the entry file must be named, at the top or for each kernel.")
        heat_maps, quoted = _heat_maps(file, space), _quoted(file, table.constants)
    return Kernel(
        name=name,
        reference=reference,
        relatives=tuple(sorted((other for other in file.kernels if other != name), key=differences)),
        description=table.description,
        notice=file.notice,
        folder=folder,
        source=source,
        sources=collect(folder, [source]),
        host_sources=collect(folder, ["host.hpp"] if derived else []),
        workload=read_text(folder / "workload.py"),
        entry=table.entry,
        macro_prefix=file.macro_prefix,
        space=space,
        presets=presets,
        tags=tags,
        dimensions=dimensions,
        problem_rules=tuple(problem_rules),
        arguments=arguments,
        derived=derived,
        launch=launch,
        stream=stream,
        heat_maps=heat_maps,
        quoted=quoted,
    )


@contextmanager
def _under(place: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from error


def _distinct(names: list[str], what: str) -> None:
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise BadInput(f"{twice} is used twice among the {what}.")


def _known(name: str, names: Collection[str], what: str = "name") -> str:
    if name not in names:
        raise unknown(what, name, names)
    return name


def _expression(text: schema.Expression, constants: Scope, names: Collection[str] = ()) -> Expr:
    """A branch that the kernel's constants rule out may use names that only other kernels have."""
    return _checked(Expr(str(text)).given(constants), [*constants, *names])


def _checked(expression: Expr, names: Collection[str]) -> Expr:
    for name in sorted(expression.names):
        _known(name, names)
    return expression


def _applies(table: schema.Conditional, constants: Scope) -> bool:
    return table.when is None or bool(_checked(Expr(table.when), constants)(constants))


def _rules(file: schema.TemplateFile, job: Scope, sizes: list[str]) -> tuple[list[Rule], list[Rule]]:
    """Those on variants, and those on problems."""
    on_variants, on_problems = list[Rule](), list[Rule]()
    with _under("rules"):
        for table in file.rules:
            require = _expression(table.require, job, [*file.knobs, *sizes])
            if require.names.isdisjoint(sizes):
                on_variants.append(Rule(require, table.because))
            elif require.names.isdisjoint(file.knobs):
                on_problems.append(Rule(require, table.because))
            else:
                raise BadInput(f"{require.text!r} mixes knobs and dimensions. Every variant must take every problem.")
    return on_variants, on_problems


def _space(file: schema.TemplateFile, job: Scope, rules: list[Rule]) -> Space:
    constants, knobs = dict(job), list[Knob]()
    for name, table in file.knobs.items():
        with _under(f"knobs.{name}"):
            _distinct([str(value) for value in table.values], "values")
            default = table.values[0] if table.default is None else table.default
            if default not in table.values:
                raise unknown("default", str(default), table.values)
            when = None if table.when is None else _expression(table.when, constants, [knob.name for knob in knobs])
            if when and when.names <= constants.keys():
                if not when(constants):  # Never a choice in this kernel, though the source still needs its macro.
                    constants[name] = default
                    continue
                when = None
            knobs.append(Knob(name, tuple(table.values), default, when, table.launch_only, table.family, table.help))
    space = Space(tuple(knobs), tuple(rules), constants)
    with _under("the knobs' defaults"):
        space.change({}, {})
    return space


def _presets(file: schema.TemplateFile, space: Space) -> dict[str, Preset]:
    presets = {}
    for name, table in file.presets.items():
        with _under(f"presets.{name}"):
            if name in ("best", "default"):
                raise BadInput("that name is reserved.")
            if _applies(table, space.constants):
                given = {_known(knob, file.knobs, "knob"): str(value) for knob, value in table.knobs.items()}
                values = {knob.name: knob.parse(given[knob.name]) for knob in space.knobs if knob.name in given}
                presets[name] = Preset(space.change(values, {}), table.description)
    return presets


def _tags(file: schema.TemplateFile, space: Space) -> dict[str, Tag]:
    tags = {}
    for name, table in file.tags.items():
        with _under(f"tags.{name}"):
            when = 1 if table.when is None else table.when
            tags[name] = Tag(name, _expression(when, space.constants, [knob.name for knob in space.knobs]), table.help)
    return tags


def _heat_maps(file: schema.TemplateFile, space: Space) -> tuple[HeatMap, ...]:
    heat_maps = []
    with _under("heat_maps"):
        for table in (table for table in file.heat_maps if _applies(table, space.constants)):
            _distinct([table.rows, table.columns, *table.given], "rows, columns and given knobs")
            given = tuple((name, space.knob(name).parse(str(value))) for name, value in table.given.items())
            heat_maps.append(HeatMap(space.knob(table.rows).name, space.knob(table.columns).name, given))
    return tuple(heat_maps)


def _quoted(file: schema.TemplateFile, constants: Scope) -> tuple[Quote, ...]:
    with _under("quoted"):
        return tuple(Quote(**q.model_dump(exclude={"when"})) for q in file.quoted if _applies(q, constants))


def _dimensions(file: schema.TemplateFile, constants: Scope) -> tuple[Dimension, ...]:
    def expression(text: schema.Expression, names: Collection[str] = ()) -> Expr:
        is_size = isinstance(text, str) and text[:1].isdecimal() and text.replace(".", "").isalnum()
        return _expression(parse_size(str(text)) if is_size else text, constants, names)

    dimensions = list[Dimension]()
    for name, table in file.problem.items():
        with _under(f"problem.{name}"):
            if _applies(table, constants):
                above = {dimension.name: dimension.default for dimension in dimensions}
                formula = expression(table.default, above)
                default = formula.number({**constants, **above})
                follows = None if formula.names.isdisjoint(above) else formula
                low, high, step = (expression(e).number(constants) for e in (table.min, table.max, table.multiple_of))
                if step < 1 or low < 0:
                    raise BadInput("multiple_of must be 1 or more, and min 0 or more.")
                dimensions.append(
                    Dimension(name, default, low, high, step, table.bytes, table.scales, table.help, follows)
                )
                dimensions[-1].check(default)
    return tuple(dimensions)


def _arguments(file: schema.TemplateFile, constants: Scope, dimensions: tuple[Dimension, ...]) -> tuple[Argument, ...]:
    sizes = [dimension.name for dimension in dimensions]
    with _under("arguments"):
        tables = [table for table in file.arguments if _applies(table, constants)]
        _distinct([*(table.name for table in tables), "stream"], "arguments (exported functions add `stream`)")
        if not any(table.kind == "output" for table in tables):
            raise BadInput("there is no output to check.")
    arguments = []
    for table in tables:
        with _under(f"argument {table.name}"):
            count = _expression(table.count, constants, [] if table.kind == "host" else sizes)
            dimension = _known(table.dimension or table.name, sizes, "dimension") if table.kind == "dimension" else ""
            if table.in_place:
                _known(table.in_place, [other.name for other in tables if other.kind == "input"], "input")
            if table.fill is not None and (table.kind != "output" or table.in_place):
                raise BadInput("only an output that is not in place can have a fill.")
            if table.type == "void" and table.kind not in ("input", "output"):
                raise BadInput("only an input or an output can be void.")
            if (table.rtol or table.atol) and table.type not in ("float", "double"):
                raise BadInput("integers are compared exactly; remove rtol and atol.")
            if (table.secret or table.advance) and table.kind not in ("host", "scalar"):
                raise BadInput("only a host or scalar argument can be secret or advance.")
            arguments.append(
                Argument(
                    table.name, table.kind, table.type, count, dimension, table.align or 1, table.in_place,
                    table.fill, table.rtol, table.atol, table.help, table.secret, table.advance,
                )
            )  # fmt: skip
    for size in sizes:
        if all(argument.dimension != size for argument in arguments):
            raise BadInput(f'arguments: none gives the dimension {size}. Add one with kind = "dimension".')
    return tuple(arguments)


def _stream(
    file: schema.TemplateFile, constants: Scope, dimensions: tuple[Dimension, ...], arguments: tuple[Argument, ...]
) -> Stream | None:
    with _under("stream"):
        if file.stream is None or not _applies(file.stream, constants):
            return None
        sizes = [dimension.name for dimension in dimensions]
        cut = _known(file.stream.dimension, sizes, "dimension")
        arrays = sorted((argument for argument in arguments if argument.on_device), key=lambda argument: argument.kind)
        if [array.kind for array in arrays] != ["input", "output"] or any(cut not in a.count.names for a in arrays):
            raise BadInput(f"it takes a kernel with one input and one output, both of which grow with {cut}.")
        others = [size for size in sizes if size != cut]
        return Stream(arrays[0], arrays[1], cut, _expression(file.stream.step, constants, others))


def _derived(file: schema.TemplateFile, constants: Scope, arguments: tuple[Argument, ...]) -> tuple[Derived, ...]:
    on_host = [*constants, *(argument.name for argument in arguments if not argument.on_device)]
    with _under("derived"):
        derived = tuple(
            Derived(table.name, table.function, tuple(_known(name, on_host) for name in table.of))
            for table in file.derived
            if _applies(table, constants)
        )
        _distinct([*(item.name for item in derived), *(argument.name for argument in arguments)], "parameters")
    return derived


def _launch(
    file: schema.TemplateFile,
    space: Space,
    dimensions: tuple[Dimension, ...],
    arguments: tuple[Argument, ...],
    derived: tuple[Derived, ...],
) -> LaunchSpec:
    compiled = [knob.name for knob in space.knobs]
    launched = [*compiled, *(dimension.name for dimension in dimensions), *DEVICE_NAMES]
    declared = [*(table.name for table in file.arguments), *(table.name for table in file.derived)]
    present = {*(argument.name for argument in arguments), *(item.name for item in derived)}
    with _under("launch"):
        for argument in arguments:
            if argument.kind == "host" and argument.name in file.launch.parameters:
                raise BadInput(f"{argument.name} is in host memory. Pass it to the kernel through [[derived]].")
        return LaunchSpec(
            parameters=tuple(name for name in file.launch.parameters if _known(name, declared, "parameter") in present),
            block=tuple(_expression(text, space.constants, compiled) for text in file.launch.block),
            grid=tuple(_expression(text, space.constants, launched) for text in file.launch.grid),
            shared_bytes=_expression(file.launch.shared_bytes, space.constants, compiled),
        )
