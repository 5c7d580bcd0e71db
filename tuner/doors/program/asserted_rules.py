"""Rules that spare the search the variants which a program's own source refuses.

A missing rule costs one build, and a wrong one hides a good variant. So whatever is in doubt gives no rule.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from tuner.doors.program.constants.array_use import is_surely_used
from tuner.doors.program.constants.compiled_code import Compiled, compiled_code
from tuner.doors.program.constants.declarations import Declaration, Kind, declared_by
from tuner.doors.program.constants.formulas import Domains, combinations, formula
from tuner.doors.program.constants.launches import Launch, may_have_other_launches
from tuner.doors.program.constants.resolver import Resolver
from tuner.doors.program.constants.terms import (
    Bindings,
    KnobUse,
    Number,
    Operation,
    PlainType,
    Term,
    meaning,
    within,
)
from tuner.doors.program.constants.units import Sources
from tuner.model.expr import Expr
from tuner.model.program_source import ProgramSource
from tuner.model.space import Knob, Rule

STATIC_SHARED_BYTES = 48 * 1024
_MOST_THREADS = 1024
_MOST_TRIED = 256  # Combinations of values, to find out that a rule excludes none of them.
_MOST_ARRAYS = 16  # The sum of more would be too long a rule, and that of some is no larger.
_MOST_UNITS = 40  # That include one file. Reading more would take longer than the builds that it saves.
_ASSERTION, _ARITHMETIC, _LIMIT = range(3)  # A variant that breaks several rules is told the first.


@dataclass(frozen=True)
class _Demand:
    """A term that must be true."""

    condition: Term
    because: str
    rank: int


def asserted_rules(
    files: Mapping[str, str],
    source: ProgramSource,
    knobs: Sequence[Knob],
    function: str = "",
    shared_bytes: int = STATIC_SHARED_BYTES,
) -> list[Rule]:
    """From static_asserts, constants that divide, arrays' sizes, and the size of a block.

    `function` is the tuned kernel's plain name. It shows which files are compiled, and which launches run.
    `shared_bytes` is the static shared memory that ptxas allows, which is more for a target such as sm_90a.
    """
    sources = Sources({**files, **source.files})
    domains = _domains(knobs)
    defaults = {knob.name: knob.default for knob in knobs}
    by_root = dict[str, dict[str, tuple[int, Rule]]]()
    found = dict[str, tuple[int, Rule]]()
    for roots in _alternatives(sources, source, function):
        for root in set(roots).difference(by_root):
            by_root[root] = {}
            resolver = Resolver(sources.unit(root), source.places)
            for demand in sorted(_demands(resolver, domains, function, shared_bytes), key=lambda one: one.rank):
                expressions = _expressions(demand.condition, domains)
                if all(one(defaults) for one in expressions):
                    for one in expressions:
                        by_root[root].setdefault(one.text, (demand.rank, Rule(one, demand.because)))
        shared = {text: one for text, one in by_root[roots[0]].items() if all(text in by_root[own] for own in roots)}
        found |= {text: one for text, one in shared.items() if text not in found}
    return [rule for _, rule in sorted(found.values(), key=lambda one: one[0]) if _may_fail(rule.require, domains)]


def _domains(knobs: Sequence[Knob]) -> Domains:
    """Of the knobs that are whole numbers."""
    values = {knob.name: dict.fromkeys((*knob.values, knob.default)) for knob in knobs}
    numbers = {name: [one for one in own if isinstance(one, int)] for name, own in values.items()}
    return {name: own for name, own in numbers.items() if len(own) == len(values[name])}


def _alternatives(sources: Sources, source: ProgramSource, function: str) -> Iterator[list[str]]:
    """Lists of files, where the build compiles at least one of each list. A rule must hold for all of one list."""
    for name in dict.fromkeys(place.file for place in source.places):
        roots = sources.roots(name)
        if len(roots) <= _MOST_UNITS:
            yield roots
    if function:
        roots = list(dict.fromkeys(root for file in sources.naming(function) for root in sources.roots(file.name)))
        defining = [root for root in roots[:_MOST_UNITS] if any(one.body for one in sources.unit(root).named(function))]
        if defining and len(roots) <= _MOST_UNITS:
            yield defining


def _demands(resolver: Resolver, domains: Domains, function: str, shared_bytes: int) -> Iterator[_Demand]:
    launches = list[tuple[Launch, Bindings]]()
    for code in compiled_code(resolver):
        spot = code.spot
        if spot.type == "static_assert_declaration":
            for condition in spot.fields("condition"):
                because = f"the static_assert at {spot.place} fails"
                yield _Demand(resolver.term(condition, code.bindings), because, _ASSERTION)
        elif spot.type == "declaration" and "constexpr" in spot.keywords:
            for one in declared_by(spot):
                exists = Operation(">=", (resolver.term(one.name, code.bindings), Number(0)))  # Any value will do.
                yield _Demand(exists, f"{one.name.text} at {spot.place} divides by zero", _ARITHMETIC)
        elif spot.type == "function_definition" and "__global__" in spot.keywords:
            yield from _array_demands(code, resolver, domains, shared_bytes)
        elif launch := Launch.of(spot):
            launches.append((launch, code.bindings))
    yield from _block_demands(launches, resolver, domains, function)


def _array_demands(kernel: Compiled, resolver: Resolver, domains: Domains, shared_bytes: int) -> Iterator[_Demand]:
    sizes = list[Term]()
    for array in _arrays(kernel, resolver):
        lengths = [resolver.term(size, kernel.bindings) for one in array.wrappers for size in one.fields("size")]
        for length in lengths:
            because = f"the array {array.name.text} at {array.name.place} would be empty"
            yield _Demand(Operation(">", (length, Number(0))), because, _ARITHMETIC)
        specifier = array.statement.child("type")
        element = specifier and meaning(resolver.term(specifier, kernel.bindings))
        if "__shared__" in array.statement.keywords and isinstance(element, PlainType):
            size = _combined("*", [*lengths, Number(element.size)])
            sizes += [size] if formula(size, domains) else []
    if sizes:
        because = f"the kernel at {kernel.spot.place} would have over {shared_bytes:,} bytes of static shared memory"
        yield _Demand(Operation("<=", (_combined("+", sizes[:_MOST_ARRAYS]), Number(shared_bytes))), because, _LIMIT)


def _arrays(kernel: Compiled, resolver: Resolver) -> Iterator[Declaration]:
    for statement in kernel.spot.items("body"):
        for one in declared_by(statement):
            is_array = one.kind is Kind.VARIABLE and one.wrappers and all(own.child("size") for own in one.wrappers)
            is_static = "extern" not in statement.keywords and resolver.unit.is_compiled(one.name.file, one.name.start)
            if is_array and is_static and is_surely_used(one, resolver, kernel.bindings):
                yield one


def _block_demands(
    launches: Sequence[tuple[Launch, Bindings]], resolver: Resolver, domains: Domains, function: str
) -> Iterator[_Demand]:
    """A launch with too many threads fails only if it runs. That is sure if the tuned kernel has no other block."""
    by_kernel = defaultdict[str, list[tuple[Launch, Term]]](list)
    tuned = set[str]()
    for launch, bindings in launches:
        threads = launch.threads(resolver, bindings)
        for kernel in launch.kernels(resolver, bindings):
            name = kernel.declaration.name.text
            by_kernel[name].append((launch, threads))
            if any(isinstance(one, KnobUse) for term in (threads, kernel) for one in within(term)):
                tuned.add(name)
    function = function or (tuned.pop() if len(tuned) == 1 else "")
    own = by_kernel[function]
    blocks = {formula(threads, domains) for _, threads in own}
    if len(blocks) == 1 and not may_have_other_launches(function, [launch for launch, _ in own], resolver.unit):
        launch, threads = own[0]
        because = f"the launch at {launch.call.place} would have over {_MOST_THREADS:,} threads in a block"
        yield _Demand(Operation("<=", (threads, Number(_MOST_THREADS))), because, _LIMIT)


def _combined(operator: str, terms: Sequence[Term]) -> Term:
    return reduce(lambda left, right: Operation(operator, (left, right)), terms)


def _expressions(condition: Term, domains: Domains) -> list[Expr]:
    """One for each side of an &&. A rule about fewer knobs prunes earlier when variants are counted."""
    match meaning(condition):
        case Operation("&&", sides):
            return [one for side in sides for one in _expressions(side, domains)]
    found = formula(condition, domains)
    return list(map(Expr, (*found.provided, found.text))) if found else []


def _may_fail(require: Expr, domains: Domains) -> bool:
    rows = combinations(sorted(require.names), domains, _MOST_TRIED)
    return rows is None or not all(map(require, rows))
