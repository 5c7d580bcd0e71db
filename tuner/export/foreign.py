"""Results in other tools' formats: Kernel Launcher's wisdom, and T4."""

import json
import math
from collections.abc import Iterable

from tuner.model.expr import Value
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.model.tunable import Tunable
from tuner.store.records import Trial
from tuner.store.results import Results

MOST_WISDOM_SIZE = 2**32 - 1  # Kernel Launcher keeps each in 32 bits, where a larger one would wrap to a small one.
_INVALIDITY = {
    Status.OK: "correct",
    Status.UNFIT: "constraints",
    Status.COMPILE_ERROR: "compile",
    Status.WRONG: "correctness",
    Status.STRAY_WRITE: "correctness",
    Status.SANITIZER_ERROR: "correctness",
    Status.CRASH: "runtime",
    Status.OUT_OF_MEMORY: "runtime",
    Status.TIMEOUT: "timeout",
    Status.TOO_SLOW: "timeout",
}


def _configuration(kernel: Tunable, variant: Variant) -> dict[str, Value]:
    """Both formats want every knob. One that does not apply has its default, as its macro does."""
    scope = kernel.space.scope(variant)
    return {knob.name: scope[knob.name] for knob in kernel.space.knobs}


def wisdom_sizes(problem: Problem) -> list[int]:
    """It has room for three."""
    sizes = list(problem.values.values())
    return [*sizes[:2], math.prod(sizes[2:])] if sizes[2:] else sizes


def render_wisdom(kernel: Tunable, winners: Iterable[tuple[Results, Variant, Trial]]) -> str:
    names = [knob.name for knob in kernel.space.knobs]
    lines: list[dict[str, object]] = [
        {"version": "1.0", "objective": "time", "tunable_parameters": names, "key": kernel.name}
    ]
    for results, variant, trial in winners:
        setup = results.setup
        lines.append(
            {
                "config": list(_configuration(kernel, variant).values()),
                "problem_size": [min(size, MOST_WISDOM_SIZE) for size in wisdom_sizes(results.problem)],
                "time": trial.time_ns / 1e6,
                "environment": {
                    "device_name": setup.gpu,
                    "arch": setup.arch,
                    "driver": setup.driver,
                    "stale": results.stale,
                },
            }
        )
    return "".join(json.dumps(line) + "\n" for line in lines)


def render_t4(results: Results) -> str:
    """The last word on each variant. T4 has no place for the GPU, so that is in `metadata`."""
    kernel, setup = results.kernel, results.setup
    admitted = kernel.allowing_timing_leaks().admitted  # These are measurements, and nothing is served from them.
    started = {run.id: run.started for run in results.database.runs(results.id)}
    scores = {name: results.scores.values(name) for name in results.scores.higher_is_better if name != "time"}
    objectives = list(dict.fromkeys([results.scores.tuned_for or "time", *scores]))
    records = [
        {
            "timestamp": started[trial.run],
            "configuration": _configuration(kernel, variant),
            "objectives": objectives,
            "times": {"runtimes": [sample / 1e6 for sample in trial.samples_ns]},
            "invalidity": _INVALIDITY[trial.status],
            "correctness": int(trial.ok),
            "measurements": [
                {"name": "time", "value": trial.time_ns / 1e6, "unit": "ms"},
                {"name": "throughput", "value": setup.throughput(trial.time_ns), "unit": setup.unit},
                *(
                    {"name": name, "value": own[trial.variant], "unit": ""}
                    for name, own in scores.items()
                    if trial.variant in own
                ),
            ]
            if trial.ok
            else [{"name": "time", "value": trial.reason or trial.status, "unit": ""}],
        }
        for trial in results.latest_trials.values()
        if (variant := admitted.adopt(trial.variant))
    ]
    metadata = {"timeunit": "milliseconds", "kernel": kernel.name, "problem": results.problem.values, "gpu": setup.gpu}
    metadata |= {"arch": setup.arch, "driver": setup.driver, "compiler": setup.compiler}
    if results.scores.higher_is_better:
        metadata["higher_is_better"] = results.scores.higher_is_better
    document = {"schema_version": "1.0.0", "metadata": metadata | {"stale": results.stale}, "results": records}
    return json.dumps(document, indent=1) + "\n"
