"""The knobs of a kernel whose user has named none."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from tuner.doors.program.constants.units import Sources
from tuner.doors.program.knob_finding.candidates import Candidate, candidates
from tuner.doors.program.knob_finding.leaves import Leaf, Tracer
from tuner.doors.program.knob_finding.uses import allocation_uses, kernel_uses
from tuner.doors.program.knob_finding.values import values_around
from tuner.doors.program.knob_syntax import KnobOption, LiteralAt, NamedConstant, Target, read_option
from tuner.doors.program.knob_targets import Site, TargetFinder
from tuner.doors.program.knob_values import placed_knob
from tuner.errors import BadInput

MOST_FOUND = 12
_FEW = 4  # With no more knobs than this, each can go to a quarter and to four times its value.


def find_knobs(files: Mapping[str, str], function: str, root: Path = Path()) -> list[str]:
    """As the texts of --knob options, the likeliest first. `files` are as `source_files(root)` gives them."""
    tracer = Tracer(Sources(files))
    uses = kernel_uses(tracer, function)
    found = candidates([*uses, *allocation_uses(tracer)])
    finder = TargetFinder(files, function, root)
    options = list[KnobOption]()
    taken = list[Site]()
    for candidate in found:
        values = values_around(candidate.value, candidate.role, reach=4 if len(found) <= _FEW else 2)
        option = _option(candidate, values, [one.name for one in options], finder)
        sites = _sites(option, finder) if option else []
        if option and sites and not any(_overlap(new, old) for new in sites for old in taken):
            options.append(option)
            taken += sites
        if len(options) == MOST_FOUND:
            break
    return list(map(str, options))


def _option(
    candidate: Candidate, values: Sequence[int], names: Sequence[str], finder: TargetFinder
) -> KnobOption | None:
    """None if one of its leaves cannot be named."""
    by_line = defaultdict[tuple[str, int, str], list[Leaf]](list)
    for leaf in candidate.leaves:
        by_line[leaf.file.name, leaf.file.line(leaf.start), leaf.constant].append(leaf)
    targets = list[Target]()
    for leaves in by_line.values():
        spelling = next((one for one in _spellings(leaves) if _means(one, leaves, finder)), None)
        if spelling is None:
            return None
        targets += spelling
    numbered = (f"{candidate.name}_{number}" for number in count(2))
    name = next(one for one in numbered if one not in names) if candidate.name in names else candidate.name
    return KnobOption(name, tuple(targets), tuple(values), is_named=name != candidate.leaves[0].constant)


def _spellings(leaves: Sequence[Leaf]) -> Iterator[Sequence[Target]]:
    """For a constant, or for equal literals of one line. The shortest first."""
    first = leaves[0]
    file = first.file
    line = file.line(first.start)
    if first.constant:
        function = file.at(first.start, first.start + 1).inside("function_definition")
        head = function.child("declarator") if function else None
        name = re.match(r"\w+", head.text) if head else None
        scopes = ("", file.name, *([f"{file.name}:{name[0]}"] if name else []), f"{file.name}:{line}")
        yield from ([NamedConstant(first.constant, scope)] for scope in scopes)
        return
    yield [LiteralAt(file.name, line)]
    yield [LiteralAt(file.name, line, every=first.value)]
    yield [LiteralAt(file.name, line, one.start - file.text.rfind("\n", 0, one.start)) for one in leaves]


def _means(targets: Sequence[Target], leaves: Sequence[Leaf], finder: TargetFinder) -> bool:
    try:
        sites = [site for target in targets for site in finder.sites(target) if not site.is_one_less]
    except BadInput:
        return False
    file = leaves[0].file
    starts = {site.span.start for site in sites if site.file == file.name}
    if leaves[0].constant:  # Its value comes after its name, with no other statement between them.
        return any(leaves[0].start < one and ";" not in file.text[leaves[0].start : one] for one in starts)
    return starts == {one.start for one in leaves}


def _sites(option: KnobOption, finder: TargetFinder) -> list[Site]:
    """Empty unless the option's text is read back as it is meant. A file's name may have any character."""
    try:
        sites = [finder.sites(target) for target in option.targets]
        placed_knob(option, sites, finder.texts)
        return [site for own in sites for site in own] if read_option(str(option)) == option else []
    except BadInput:
        return []


def _overlap(a: Site, b: Site) -> bool:
    return a.file == b.file and a.span.start < b.span.stop and b.span.start < a.span.stop
