"""Throughput against the size of the problem."""

from collections import defaultdict

from tuner.model.problem import Dimension
from tuner.model.timing import TimingMethod
from tuner.report.document import Chart, Point, Section, Text
from tuner.report.summary import Summary
from tuner.store.results import Results

PLACE = 60
_FASTEST = "fastest at that size"
_MOST_PRESETS = 3  # More lines could not be told apart.


def build(summary: Summary) -> Section | None:
    own, kernel = summary.results, summary.results.kernel
    if not kernel.dimensions or summary.is_capture:
        return None
    alike = [r for r in (own, *summary.others) if _conditions(r) == _conditions(own)]
    by_problem = {results.setup.problem: results for results in reversed(alike)}
    dimension = max(kernel.dimensions, key=lambda d: len({r.problem.values.get(d.name) for r in by_problem.values()}))
    along = _along(own, dimension, list(by_problem.values()))
    if len(along) < 2 and (own.setup.imported or own.setup.from_python):
        return None
    if len(along) < 2:
        sizes = dict.fromkeys(dimension.nearest(own.problem.values.get(dimension.name, 1) >> n) for n in (8, 4, 0))
        command = f"tuner bench {kernel.reference} --problem {dimension.name}={','.join(map(dimension.format, sizes))}"
        return Section("Throughput against size", [Text("Only one size was measured. For more:", command, soft=True)])
    lines: dict[str, list[Point]] = defaultdict(list)
    for size, results in sorted(along.items()):
        times = {variant: trial.time_ns for variant, trial in results.latest_trials.items() if trial.ok}
        named = {_FASTEST: min(times.values(), default=None)}
        named |= {entry.name: times.get(entry.trial.variant) for entry in summary.named}
        for name, time in named.items():
            if time is not None:
                speed = results.setup.throughput(time)
                lines[name].append(Point(size, speed, name, name == summary.winner.name, dimension.format(size)))
    pairs = zip(lines.get(_FASTEST, []), lines.get(summary.winner.name, []), strict=False)
    if sum(fastest.y < 1.01 * best.y and fastest.x == best.x for fastest, best in pairs) == len(along):
        del lines[_FASTEST]  # It would lie under the winner's line.
    drawn = [line for line in lines.values() if len(line) > 1][: 2 + _MOST_PRESETS]
    points = [point for line in drawn for point in line]
    chart = Chart(f"best is the winner at {own.label}", dimension.name, own.setup.unit, points, lines=True)
    return Section("Throughput against size", [chart, *_two_methods(along, dimension)])


def _two_methods(along: dict[int, Results], dimension: Dimension) -> list[Text]:
    in_graphs = [size for size, results in sorted(along.items()) if results.setup.timing is TimingMethod.GRAPH]
    if len(in_graphs) in (0, len(along)):
        return []
    sizes = ", ".join(map(dimension.format, in_graphs))
    return [Text(f"Calls at {sizes} were timed in a graph, with a warm L2, so compare only within a size.", soft=True)]


def _conditions(results: Results) -> tuple[object, ...]:
    setup = results.setup
    return setup.gpu, setup.fingerprint if results.stale else "", setup.unit, setup.warm_cache, results.recorded


def _along(own: Results, dimension: Dimension, candidates: list[Results]) -> dict[int, Results]:
    """Those whose other dimensions are as in `own`, or at the defaults that follow from this one."""
    found = {}
    for results in candidates:
        values = results.problem.values
        if size := values.get(dimension.name):
            scope = {**own.kernel.space.constants, **values}
            others = [d for d in own.kernel.dimensions if d is not dimension]
            if all(values.get(d.name) in (own.problem.values.get(d.name), d.default_for(scope)) for d in others):
                found[size] = results
    return found
