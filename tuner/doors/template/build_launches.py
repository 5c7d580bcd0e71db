"""A kernel's launches, its scratch and its computed numbers, from their tables."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from tuner.doors.template import schema
from tuner.doors.template.build_composites import build_composites, declared_composites
from tuner.doors.template.mistakes import Mistake, applies, distinct, expression, knob_condition, known, under
from tuner.errors import BadInput, shorten
from tuner.model.arguments import Argument, Computed, Derived, Kind
from tuner.model.composites import Composite, reached
from tuner.model.elements import ElementType
from tuner.model.expr import Expr
from tuner.model.kernel import DEVICE_NAMES, LaunchSpec
from tuner.model.space import Space

_OF_SCRATCH = {"when", "name", "kind", "type", "count", "fill", "help"}


class CallBuilder:
    """Reads the tables that say what a variant's call does. Their expressions may use the computed numbers."""

    def __init__(
        self,
        file: schema.TemplateFile,
        space: Space,
        sizes: Sequence[str],
        types: Mapping[str, ElementType],
        given: Sequence[Argument | Derived],
    ) -> None:
        self._file, self._space, self._types, self._given = file, space, types, given
        self._knobs = [knob.name for knob in space.knobs]
        self._sized = [*self._knobs, *sizes]
        self._computed = dict[str, Computed]()
        for name, table in file.computed.items():
            with under("computed", name):
                self._computed[name] = self._computed_number(name, table)
        self.scratch = self._scratch()
        self._present = [*(one.name for one in given), *(one.name for one in self.scratch), *self._computed]
        self._declared = [*(one.name for one in file.arguments), *(one.name for one in file.derived), *self._computed]
        for key, name in declared_composites(file):
            with under(key, name):
                distinct([*dict.fromkeys([*self._declared, "stream"]), name], "parameters")
            self._declared.append(name)
        read = partial(self._expression, names=self._sized)
        self._composites = build_composites(file, space.constants, read, self._present, self._declared)

    def _expression(self, text: schema.Expression, names: Collection[str]) -> Expr:
        """A computed number may stand wherever all that it is made of may."""
        values = {name: one.value for name, one in self._computed.items()}
        whole = expression(text, self._space.constants, [*names, *values]).replacing(values)
        if barred := whole.names - {*names, *self._space.constants}:
            raise BadInput(f"{shorten(str(text))!r} depends on {min(barred)}, which cannot be used here.")
        return whole

    def _computed_number(self, name: str, table: schema.ComputedTable) -> Computed:
        taken = {*self._space.constants, *self._sized, *DEVICE_NAMES, "stream"}
        taken |= {one.name for one in self._file.arguments} | {one.name for one in self._file.derived}
        distinct([*taken, name], "constants, knobs, dimensions, arguments and computed numbers")
        with under("type"):
            whole = [n for n, one in self._types.items() if one.code and not (one.is_float or one.opaque)]
            element = self._types[known(table.type, whole, "integer type")]
        with under("value"):
            return Computed(name, element, self._expression(table.value, [*self._sized, "sm_count"]))

    def _scratch(self) -> tuple[Argument, ...]:
        scratch = list[Argument]()
        for index, table in enumerate(self._file.arguments):
            with under("arguments", index):
                if table.kind == Kind.SCRATCH and applies(table, self._space.constants):
                    if others := table.model_fields_set - _OF_SCRATCH:
                        raise Mistake((min(others),), "scratch has only a name, a type, a count, a fill and help.")
                    with under("count"):
                        count = self._expression(table.count, [*self._sized, "sm_count"])
                    element = self._types[known(table.type, self._types, "type")]
                    scratch.append(Argument(table.name, Kind.SCRATCH, element, count, fill=table.fill, help=table.help))
                    distinct(
                        [*(one.name for one in self._given), *(one.name for one in scratch), "stream"], "arguments"
                    )
        return tuple(scratch)

    def computed(self, launches: Sequence[LaunchSpec]) -> tuple[Computed, ...]:
        """Those that are parameters."""
        taken = self._taken(launches)
        return tuple(one for name, one in self._computed.items() if name in taken)

    def composites(self, launches: Sequence[LaunchSpec]) -> list[Composite]:
        """Likewise."""
        taken = self._taken(launches)
        return [one for name, one in self._composites.items() if name in taken]

    def _taken(self, launches: Sequence[LaunchSpec]) -> set[str]:
        return reached((name for launch in launches for name in launch.parameters), self._composites)

    def launches(self, entry: str | None) -> tuple[LaunchSpec, ...]:
        file, space = self._file, self._space
        if (file.launch is None) == (not file.launches):
            raise Mistake(("launch",), "this key is needed, or for several launches [[launches]] in its place.")
        if file.launch:
            with under("launch"):
                return (self._launch(file.launch, entry, None),)
        launches = list[LaunchSpec]()
        for index, table in enumerate(file.launches):
            with under("launches", index):
                when = knob_condition(table, space.constants, space.knobs)
                if when is None or when.names:
                    launches.append(self._launch(table, table.entry or entry, when))
        scope = space.scope(space.complete({}))
        if not any(launch.when is None or launch.when(scope) for launch in launches):
            raise Mistake(("launches",), "none applies to the knobs' defaults.")
        return tuple(launches)

    def _launch(self, table: schema.LaunchTable, entry: str | None, when: Expr | None) -> LaunchSpec:
        def extents(key: str, texts: Sequence[schema.Expression], names: Collection[str]) -> tuple[Expr, ...]:
            with under(key):
                return tuple(self._expression(text, names) for text in texts)

        if entry is None:
            raise BadInput("no `entry` names its __global__ function. Give it one, or the kernel one for all.")
        with under("parameters"):
            parameters = self._parameters(table.parameters)
        return LaunchSpec(
            entry,
            parameters,
            block=extents("block", table.block, self._knobs),
            grid=extents("grid", table.grid, [*self._sized, *DEVICE_NAMES]),
            shared_bytes=extents("shared_bytes", [table.shared_bytes], self._sized)[0],
            when=when,
            cooperative=table.cooperative,
            starts_early=table.starts_early,
            cluster=extents("cluster", table.cluster or (), self._knobs),
        )

    def _parameters(self, names: Sequence[str]) -> tuple[str, ...]:
        """Less those that only other kernels of the template have."""
        for argument in (one for one in self._given if isinstance(one, Argument) and one.name in names):
            if argument.kind is Kind.CONSTANT:
                raise BadInput(f"{argument.name} is a __constant__ variable, and so no parameter. Leave it out.")
            if argument.variable and argument.kind.on_device:
                raise BadInput(f"{argument.name} is the variable {argument.variable}, and no parameter. Leave it out.")
            if argument.kind is Kind.HOST:
                raise BadInput(f"{argument.name} is in host memory. Pass it to the kernel through [[derived]].")
        present = {*self._present, *self._composites}
        return tuple(name for name in names if known(name, self._declared, "parameter") in present)
