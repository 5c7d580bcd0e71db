"""Kernel Tuner's cache."""

import statistics
from typing import Any

from tuner.model.status import Status
from tuner.store.foreign.entries import NO_TIME, Entry, Foreign, is_amount, joules_of, number_if_any
from tuner.store.foreign.objectives import objective_names, scores_among

_FAILURES = {
    "InvalidConfig": Status.UNFIT,
    "CompilationFailedConfig": Status.COMPILE_ERROR,
    "RuntimeFailedConfig": Status.CRASH,
    "ErrorConfig": Status.CRASH,
}


def read_cache(document: dict[str, Any], torn: bool) -> Foreign:
    names, entries = list(document.get("tune_params_keys") or document["tune_params"]), []
    objectives = objective_names(document.get("objective"))
    for key, record in document["cache"].items():
        from_key = dict(zip(names, parts, strict=True)) if len(parts := key.split(",")) == len(names) else {}
        values = {name: record[name] if name in record else from_key[name] for name in names}
        others = {name: value for name, value in record.items() if name not in values}
        failure = others.get("__error__") or next(
            (v for v in others.values() if isinstance(v, str) and v in _FAILURES), None
        )
        time = others.get("time") if "time" in others or not others.get("times") else statistics.fmean(others["times"])
        if is_amount(time := number_if_any(time)) and failure is None:
            joules = joules_of({name: (value, "") for name, value in others.items()}, objectives)
            scores = scores_among(record, objectives)
            entries.append(Entry(values, Status.OK, time, "", others, others.get("timestamp"), joules, scores))
        else:
            reason = str(failure or (time if isinstance(time, str) else NO_TIME))
            entries.append(
                Entry(values, _FAILURES.get(reason, Status.CRASH), reason=reason, timestamp=others.get("timestamp"))
            )
    kernel, gpu, problem = (document.get(key) for key in ("kernel_name", "device_name", "problem_size"))
    ways = document.get("objective_higher_is_better") or ()  # Our own tune_kernel writes this.
    higher_is_better = dict(
        zip(objectives, map(bool, ways if isinstance(ways, list | tuple) else [ways]), strict=False)
    )
    return Foreign("Kernel Tuner", entries, kernel, gpu, None, problem, torn, objectives, higher_is_better)
