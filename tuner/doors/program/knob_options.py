"""From the knobs that a user names to their places in a program's files and commands."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from tuner.doors.program.knob_syntax import KnobOption, LiteralAt, NamedConstant, option_of, read_option
from tuner.doors.program.knob_targets import Site, TargetFinder
from tuner.doors.program.knob_values import placed_knob
from tuner.errors import BadInput, shorten
from tuner.model.expr import Value
from tuner.model.program_source import IDENTIFIER, ORIGINAL, KnobPlace, ProgramSource
from tuner.model.space import MOST_KNOBS, Knob

__all__ = ["KnobOption", "locate_knobs", "parse_knobs", "with_values"]

_IN_A_COMMAND = re.compile(r"(?<!\$)\{(\w+)\}")


def parse_knobs(options: Sequence[str] | Mapping[str, Sequence[Value]]) -> list[KnobOption]:
    """From the texts of --knob options, or from a dict of what stands before and after their equals signs."""
    is_a_list = isinstance(options, Sequence | Mapping) and not isinstance(options, str)
    if not is_a_list or not all(isinstance(one, str) for one in options):
        raise BadInput('knobs must be a dict of lists, such as {"BM": [64, 128], "src/run.cu:BK": [8, 16]}.')
    if len(options) > MOST_KNOBS:
        raise BadInput(f"There are {len(options)} knobs, and the limit is {MOST_KNOBS}.")
    if isinstance(options, Mapping):
        return _with_distinct_names([option_of(key, values) for key, values in options.items()])
    return _with_distinct_names([read_option(text) for text in options])


def _with_distinct_names(options: Sequence[KnobOption]) -> list[KnobOption]:
    for key, times in Counter(one.name if one.is_named else one.key for one in options).items():
        if times > 1:
            raise BadInput(f"The knob {shorten(key)} is given twice. Give all its values, and all its places, at once.")
    uses = Counter(one.name for one in options)
    taken = set(uses)
    distinct = []
    for option in options:
        if uses[option.name] > 1 and not option.is_named and option.key != option.name:
            numbered = (f"{option.name[:60]}_{number}" for number in count(2))
            names = chain(filter(IDENTIFIER.fullmatch, [_longer_name(option)]), numbered)
            option = replace(option, name=next(name for name in names if name not in taken))
            taken.add(option.name)
        distinct.append(option)
    return distinct


def _longer_name(option: KnobOption) -> str:
    """Such as run_BK for src/run.cu:BK, and line_42_24 for k.cu:42:24."""
    first = option.targets[0]
    if isinstance(first, LiteralAt) and (first.column or first.every):
        return f"{option.name}_{first.column or first.every}"
    scope = first.file if isinstance(first, LiteralAt) else first.scope
    innermost = Path(scope.rpartition(":")[2]).stem
    name = f"{option.name}_{innermost}" if innermost[:1].isdigit() else f"{innermost}_{option.name}"
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def locate_knobs(
    options: Sequence[KnobOption], files: Mapping[str, str], commands: Sequence[str], function: str, root: Path = Path()
) -> tuple[tuple[Knob, ...], ProgramSource]:
    """`files` are as `source_files(root)` gives them. `function` is the kernel's name, or a part of it.

    A knob that a command has as {NAME} is looked for in the files only if it is more than a bare name.
    """
    finder = TargetFinder(files, function, root)
    in_commands = {name for command in commands for name in _IN_A_COMMAND.findall(command)}
    knobs = list[Knob]()
    places = list[KnobPlace]()
    for option in options:
        if option.name in in_commands and option.key == option.name:
            knobs.append(Knob(option.name, option.values, option.values[0]))
            continue
        sites = [finder.sites(target) for target in option.targets]
        knob, own = placed_knob(option, sites, finder.texts)
        if option.name not in in_commands:
            _refuse_overridden(option, sites, commands)
        elif knob.default == ORIGINAL:
            raise BadInput(f"{{{knob.name}}} in a command needs today's value, but the source has no one plain value.")
        knobs.append(knob)
        places += own
    source = ProgramSource({place.file: files[place.file] for place in places}, tuple(places))
    if overlap := source.overlap():
        raise _overlap_error(*overlap)
    return tuple(knobs), source


def with_values(command: str, values: Mapping[str, Value]) -> str:
    """With each {NAME} of a knob filled in. ${NAME} and all other braces are the shell's."""
    return _IN_A_COMMAND.sub(lambda match: str(values.get(match[1], match[0])), command)


def _refuse_overridden(option: KnobOption, sites: Sequence[Sequence[Site]], commands: Sequence[str]) -> None:
    for target, own in zip(option.targets, sites, strict=True):
        is_overridable = all(site.is_overridable for site in own)
        if (
            is_overridable
            and isinstance(target, NamedConstant)
            and re.search(rf"-D ?{target.name}=", " ".join(commands))
        ):
            raise BadInput(
                f"The command's -D{target.name} overrides the macro in {own[0].file}. "
                f"Write -D{target.name}={{{option.name}}} in the command."
            )


def _overlap_error(first: KnobPlace, second: KnobPlace) -> BadInput:
    who = f"The knobs {first.knob} and {second.knob} both set"
    if first.knob == second.knob:
        who = f"Two places of the knob {first.knob} are"
    return BadInput(f"{who} the same text, at {second.file}:{second.line}. Leave one of them out.")
