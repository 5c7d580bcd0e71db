"""A kernel's knobs, rules, requirements, presets and tags, from their tables."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from tuner.compile.cpp.knobs import PlacedSources
from tuner.compile.cpp.sources import words_read
from tuner.doors.template.mistakes import Mistake, applies, distinct, expression, knob_condition, known, under
from tuner.doors.template.schema import RequirementTable, TemplateFile
from tuner.errors import BadInput, shorten, unknown
from tuner.model.expr import Expr, Scope
from tuner.model.requirements import Needs, Requirement, Version
from tuner.model.space import Knob, Rule, Space
from tuner.model.tags import Tag, with_timing_safe
from tuner.model.tunable import Preset


def build_rules(
    file: TemplateFile, constants: Scope, sizes: list[str]
) -> tuple[dict[int, Rule], list[Rule], list[Rule]]:
    """Those on variants, by their place in the file; those on problems; and those on both together."""
    on_variants, on_problems, on_both = dict[int, Rule](), list[Rule](), list[Rule]()
    for index, table in enumerate(file.rules):
        with under("rules", index, "require"):
            require = expression(table.require, constants, [*file.knobs, *sizes])
            if require.names.isdisjoint(sizes):
                on_variants[index] = Rule(require, table.because)
            elif require.names.isdisjoint(file.knobs):
                on_problems.append(Rule(require, table.because))
            else:
                on_both.append(Rule(require, table.because))
    return on_variants, on_problems, on_both


def build_space(file: TemplateFile, constants: Scope, rules: Mapping[int, Rule]) -> Space:
    constants = dict(constants)
    knobs = list[Knob]()
    for name, table in file.knobs.items():
        default = table.values[0] if table.default is None else table.default
        with under("knobs", name):
            with under("values"):
                distinct([str(value) for value in table.values], "values")
            if default not in table.values:
                raise Mistake(("default",), str(unknown("default", str(default), table.values)))
            when = knob_condition(table, constants, knobs)
        if when and not when.names:  # Never a choice in this kernel, though the source still needs its macro.
            constants[name] = default
            continue
        knobs.append(Knob(name, tuple(table.values), default, when, table.launch_only, table.family, table.help))
    space = Space(tuple(knobs), tuple(rules.values()), constants)
    with under("knobs"):
        scope = space.scope(space.complete({}))
    for index, rule in rules.items():
        with under("rules", index, "require"):
            if not rule.require(scope):
                raise BadInput(_why_no_default(space, rule))
    return space


def _why_no_default(space: Space, rule: Rule) -> str:
    text, defaults = repr(rule.require.text), space.complete({})
    if example := next(iter(space), None):
        changes = ", ".join(
            f"{name} = {value!r}" for name, value in example.items if (name, value) not in defaults.items
        )
        return f"{text} rules out the knobs' defaults, {defaults}. Set `default` values such as {changes}."
    if not space.counted:
        return f"{text} rules out the knobs' defaults, and sampling finds no variant that the rules allow."
    if not replace(space, rules=(rule,)).count:
        return f"{text} rules out every variant."
    others = ", ".join(repr(other.require.text) for other in space.culprits() if other is not rule)
    return f"{text} rules out the defaults, and the rules together every variant. Compare {others or 'the others'}."


def with_readers(
    space: Space, prefix: str, placed: PlacedSources, entries: Collection[str], read: Iterable[str]
) -> Space:
    """A knob that only launches and flags `read` is no macro. One that nothing reads is a mistake."""
    words = words_read({**placed.sources, "": " ".join(entries)})

    def is_launch_only(knob: Knob) -> bool:
        if knob.name in placed.spellings:
            return not placed.is_read(knob.name, entries)
        return knob.launch_only or (words is not None and prefix + knob.name not in words)

    elsewhere = {*read, *(name for knob in space.knobs if knob.when for name in knob.when.names)}
    knobs = tuple(replace(knob, launch_only=is_launch_only(knob)) for knob in space.knobs)
    for knob in knobs:
        if knob.launch_only and words is not None and knob.name not in elsewhere and knob.values[1:]:
            cause = f"the source never reads {prefix}{knob.name}"
            if knob.name in placed.spellings:
                cause = f"no {placed.spellings[knob.name]} of the source is a constant that the kernel uses"
            cause = "it is launch_only" if space.knob(knob.name).launch_only else cause
            raise Mistake(
                ("knobs", knob.name),
                f"{cause}, and [launch] does not use it, so its values all make the same kernel. Use it or remove it.",
            )
    return replace(space, knobs=knobs)


def build_presets(file: TemplateFile, space: Space) -> dict[str, Preset]:
    presets = {}
    for name, table in file.presets.items():
        with under("presets", name):
            if name in ("best", "default"):
                raise BadInput("that name is reserved.")
            if applies(table, space.constants):
                with under("knobs"):
                    given = {known(knob, file.knobs, "knob"): str(value) for knob, value in table.knobs.items()}
                    values = {knob.name: knob.parse(given[knob.name]) for knob in space.knobs if knob.name in given}
                    presets[name] = Preset(space.change(values, {}), table.description)
    return presets


def build_tags(file: TemplateFile, space: Space, arguments: Collection[str]) -> dict[str, Tag]:
    """`arguments` are this kernel's. A secret may also be an argument of the template's other kernels only."""
    tags = {}
    knobs = [knob.name for knob in space.knobs]
    of_any_kernel = dict.fromkeys(table.name for table in file.arguments if table.kind != "scratch")
    for name, table in file.tags.items():
        with under("tags", name, "when"):
            when = expression(1 if table.when is None else table.when, space.constants, knobs)
        with under("tags", name, "secrets"):
            secrets = dict.fromkeys(known(secret, of_any_kernel, "argument") for secret in table.secrets)
        tags[name] = Tag(name, when, table.help, tuple(secret for secret in secrets if secret in arguments))
    return with_timing_safe(tags)


def build_requirements(file: TemplateFile, space: Space) -> tuple[Requirement, ...]:
    """Less those that this kernel's constants rule out."""
    requirements = []
    for index, table in enumerate(file.requirements):
        with under("requirements", index):
            needs = _needs(table)
            when = knob_condition(table, space.constants, space.knobs) or Expr("1")
            with under("when"):
                holds = when(space.scope(space.complete({})))
            if when.names or holds:
                requirements.append(Requirement(when, needs, table.because.strip().rstrip(".")))
    return tuple(requirements)


def _needs(table: RequirementTable) -> Needs:
    capability, compiler = None, None
    if table.arch is not None:
        if not (match := re.fullmatch(r"sm_([1-9][0-9]{1,2})", table.arch)):
            raise Mistake(("arch",), f'{shorten(table.arch)!r} is no architecture such as "sm_80", with no suffix.')
        capability = int(match[1])
    if table.compiler is not None:
        if not (match := re.fullmatch(r"([1-9][0-9]?)(?:\.([0-9]{1,2}))?", table.compiler)):
            raise Mistake(("compiler",), f'{shorten(table.compiler)!r} is no version of CUDA such as "13.3".')
        compiler = Version(int(match[1]), int(match[2] or 0))
    if not (needs := Needs(capability, compiler)):
        raise BadInput("a requirement needs an `arch`, a `compiler`, or both.")
    return needs
