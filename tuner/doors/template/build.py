"""From a valid template.toml to one of its kernels: conditions resolved, every name checked."""

from dataclasses import replace
from pathlib import Path

from tuner.compile.cpp.sources import SourceCollector, without_definitions
from tuner.doors.template.build_call import (
    build_arguments,
    build_derived,
    build_stream,
    build_stream_refusal,
    require_dimension_arguments,
)
from tuner.doors.template.build_compiler import build_flags, include_folders
from tuner.doors.template.build_launches import CallBuilder
from tuner.doors.template.build_problem import build_dimensions, build_typical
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
from tuner.doors.template.mistakes import Mistake, applies, distinct, in_file, under
from tuner.doors.template.parts import read_parts
from tuner.doors.template.schema import TemplateFile
from tuner.doors.template.template import Template
from tuner.errors import BadInput
from tuner.model.expr import Scope
from tuner.model.flags import needs_specific_arch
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
        flags, folders = build_flags(file, space), include_folders(file, folder)
        with under("kernels", name, "source") if table.source else under("source"):
            if not (source := table.source or file.source):
                raise BadInput("the entry file must be named, at the top or for each kernel.")
            collector = SourceCollector(
                folder, {STRUCTS_FILE: structs_file(types.values())} if file.structs else {}, folders
            )
            macros = [file.macro_prefix + macro for macro in (*table.constants, *file.knobs)]
            sources = without_definitions(collector.collect(source), macros)
        expressions = [*(e for launch in launches for e in launch.expressions), *(one.count for one in scratch)]
        expressions += [one.value for one in computed]
        read = {name for one in expressions for name in one.names} | {name for flag in flags for name in flag.names}
        space = with_readers(space, file.macro_prefix, sources, read)
        specific = needs_specific_arch(sources) if file.compiler.arch_specific is None else file.compiler.arch_specific
        refuses_on_host = any(argument.refuse and not argument.kind.on_device for argument in arguments)
        kernel = Kernel(
            name=name,
            reference=reference,
            fingerprint="",
            relatives=tuple(sorted((other for other in file.kernels if other != name), key=differences)),
            description=table.description,
            notice=file.notice,
            source=next(iter(sources)),
            sources=collector.avoiding(sources, macros),
            host_sources=collector.collect("host.hpp") if derived or refuses_on_host else {},
            macro_prefix=file.macro_prefix,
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
            stream=build_stream(file, table.constants, sizes, arguments),
            stream_refused=build_stream_refusal(file, table.constants),
            heat_maps=_heat_maps(file, space),
            quoted=_quoted(file, table.constants),
        )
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


def _heat_maps(file: TemplateFile, space: Space) -> tuple[HeatMap, ...]:
    heat_maps = []
    for index, table in enumerate(file.heat_maps):
        with under("heat_maps", index):
            if applies(table, space.constants):
                distinct([table.rows, table.columns, *table.given], "rows, columns and given knobs")
                given = tuple((name, space.knob(name).parse(str(value))) for name, value in table.given.items())
                heat_maps.append(HeatMap(space.knob(table.rows).name, space.knob(table.columns).name, given))
    return tuple(heat_maps)


def _quoted(file: TemplateFile, constants: Scope) -> tuple[Quote, ...]:
    quotes = []
    for index, table in enumerate(file.quoted):
        with under("quoted", index):
            if applies(table, constants):
                quotes.append(Quote(**table.model_dump(exclude={"when"})))
    return tuple(quotes)
