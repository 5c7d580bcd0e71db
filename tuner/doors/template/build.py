"""From a valid template.toml to one of its kernels: conditions resolved, every name checked."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from tuner.doors.template.build_call import build_arguments, build_derived, build_stream, require_dimension_arguments
from tuner.doors.template.build_composites import blaming
from tuner.doors.template.build_launches import CallBuilder
from tuner.doors.template.build_problem import build_dimensions, build_typical
from tuner.doors.template.build_sources import build_sources, collector_for
from tuner.doors.template.build_space import (
    build_presets,
    build_requirements,
    build_rules,
    build_space,
    build_tags,
    with_readers,
)
from tuner.doors.template.build_structs import element_types
from tuner.doors.template.fingerprint import fingerprint_of
from tuner.doors.template.mistakes import Mistake, distinct, from_each, in_file, knob_condition, under
from tuner.doors.template.parts import read_parts
from tuner.doors.template.schema import HeatMapTable, QuoteTable, TemplateFile
from tuner.doors.template.template import Template
from tuner.model.composing import with_composites
from tuner.model.flags import Flag, check_flag, needs_specific_arch
from tuner.model.kernel import DEVICE_NAMES, Kernel
from tuner.model.report_settings import HeatMap, Quote
from tuner.model.space import Space
from tuner.model.structs import STRUCTS_FILE, structs_file
from tuner.text import read_text


def build_kernel(file: TemplateFile, folder: Path, name: str, reference: str) -> Kernel:
    table = file.kernels[name]

    def differences(other: str) -> tuple[bool, int]:
        theirs = file.kernels[other]
        return theirs.entry != table.entry, len(theirs.constants.items() ^ table.constants.items())

    with in_file(folder / "template.toml"):
        taken = [*DEVICE_NAMES]
        for keys in (
            *(("kernels", name, "constants", constant) for constant in table.constants),
            *(("problem", dimension) for dimension in file.problem),
            *(("knobs", knob) for knob in file.knobs),
            *(("structs", struct) for struct in file.structs),
        ):
            with under(*keys):
                distinct(taken := [*taken, keys[-1]], "constants, knobs and dimensions")
        dimensions = build_dimensions(file, table.constants, folder)
        sizes = [dimension.name for dimension in dimensions]
        variant_rules, problem_rules, size_rules = build_rules(file, table.constants, sizes)
        space = build_space(file, table.constants, variant_rules)
        types = element_types(file.structs)
        arguments = build_arguments(file, table.constants, sizes, types)
        derived = build_derived(file, table.constants, arguments)
        call = CallBuilder(file, space, sizes, types, [*arguments, *derived])
        if table.entry is None and not file.launches:
            raise Mistake(("kernels", name, "entry"), "this key is needed.")
        launches, scratch = call.launches(table.entry), call.scratch
        computed = call.computed(launches)
        composites = call.composites(launches)
        flags = _flags(file, space)
        collector = collector_for(file, folder, {STRUCTS_FILE: structs_file(types.values())} if file.structs else {})
        placed = build_sources(file, name, collector, [launch.entry for launch in launches], flags)
        sources = placed.sources
        launches = tuple(replace(launch, entry=placed.entry(launch.entry)) for launch in launches)
        expressions = [*(e for launch in launches for e in launch.expressions), *(one.count for one in scratch)]
        expressions += [one.value for one in computed]
        expressions += [expression for one in composites for expression in one.expressions]
        read = {name for one in expressions for name in one.names} | {name for flag in flags for name in flag.names}
        space = with_readers(space, file.macro_prefix, placed, [launch.entry for launch in launches], read)
        specific = needs_specific_arch(sources) if file.compiler.arch_specific is None else file.compiler.arch_specific
        refuses_on_host = any(argument.refuse and not argument.kind.on_device for argument in arguments)
        stream, stream_refused = build_stream(file.stream, table.constants, sizes, arguments)
        kernel = Kernel(
            name=name,
            reference=reference,
            fingerprint="",
            relatives=tuple(sorted((other for other in file.kernels if other != name), key=differences)),
            description=table.description,
            notice=file.notice,
            source=next(iter(sources)),
            sources=sources,
            host_sources=collector.collect("host.hpp") if derived or refuses_on_host else {},
            macro_prefix=file.macro_prefix,
            placed=tuple(placed.spellings),
            space=space,
            presets=build_presets(file, space),
            tags=build_tags(file, space, [argument.name for argument in arguments]),
            requirements=build_requirements(file, space),
            dimensions=dimensions,
            problem_rules=tuple(problem_rules),
            size_rules=tuple(size_rules),
            arguments=arguments,
            derived=derived,
            launches=launches,
            scratch=scratch,
            computed=computed,
            flags=flags,
            arch_suffix="a" if specific else "",
            stream=stream,
            stream_refused=stream_refused,
            heat_maps=from_each("heat_maps", file.heat_maps, space.constants, partial(_heat_map, space)),
            quoted=from_each("quoted", file.quoted, table.constants, _quote),
        )
        kernel = with_composites(kernel, composites, blaming)
        require_dimension_arguments(kernel)
        kernel = replace(kernel, typical=build_typical(file, kernel))
    workload = read_text(folder / "workload.py")
    structs = tuple(types[one] for one in file.structs)
    own = [*(part.path for part in read_parts(folder / "template.toml")), folder / "workload.py", *collector.paths]
    files = tuple(path.resolve() for path in own)
    template = Template(folder, workload, structs, files)
    return replace(kernel, fingerprint=fingerprint_of(kernel, workload), cases=template, files=files, folder=folder)


def with_arch_suffix(kernel: Kernel, suffix: str) -> Kernel:
    """To be compiled for sm_90a or its like. A template whose source asks which it is has other results there."""
    changed = replace(kernel, arch_suffix=suffix)
    if isinstance(kernel.cases, Template):
        return replace(changed, fingerprint=fingerprint_of(changed, kernel.cases.script))
    return changed


def _flags(file: TemplateFile, space: Space) -> tuple[Flag, ...]:
    flags = list[Flag]()
    names = [*space.constants, *(knob.name for knob in space.knobs)]
    for index, table in enumerate(file.compiler.flags):
        with under("compiler", "flags", index):
            check_flag(table.flag, names, "For sm_90a, set arch_specific.", "Give folders as include_folders.")
            when = knob_condition(table, space.constants, space.knobs)
            if when is None or when.names:
                flags.append(Flag(table.flag, when))
    return tuple(flags)


def _heat_map(space: Space, table: HeatMapTable) -> HeatMap:
    distinct([table.rows, table.columns, *table.given], "rows, columns and given knobs")
    given = tuple((name, space.knob(name).parse(str(value))) for name, value in table.given.items())
    return HeatMap(space.knob(table.rows).name, space.knob(table.columns).name, given)


def _quote(table: QuoteTable) -> Quote:
    return Quote(**table.model_dump(exclude={"when"}))
