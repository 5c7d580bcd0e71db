"""The T4 format of results."""

import re
import statistics
from collections.abc import Sequence
from typing import Any

from tuner.model.status import Status
from tuner.store.foreign.entries import (
    NO_TIME,
    Entry,
    Foreign,
    in_milliseconds,
    is_amount,
    is_unit_of_time,
    joules_of,
    number_if_any,
)
from tuner.store.foreign.objectives import TIME_NAMES, objective_names, scores_among

_INVALIDITY = {
    "constraints": Status.UNFIT,
    "compile": Status.COMPILE_ERROR,
    "correctness": Status.WRONG,
    "timeout": Status.TIMEOUT,
}
_OF_THE_TUNER = re.compile(r"compil|build|framework|strategy|search|valid|verif|benchmark|overhead", re.IGNORECASE)


def read_t4(document: dict[str, Any], torn: bool) -> Foreign:
    about, entries = document.get("metadata") or {}, []
    objectives = objective_names(next(filter(None, (one.get("objectives") for one in document["results"])), None))
    time_names = set[str]()
    for record in document["results"]:
        measured = {one["name"]: one for one in record.get("measurements") or ()}
        timed = _time_among(measured, objectives)
        if timed:
            time_names.add(timed["name"])
        runtimes = (record.get("times") or {}).get("runtimes")
        time = number_if_any(timed["value"]) if timed else runtimes and statistics.fmean(runtimes)
        values, invalidity = dict(record["configuration"]), record.get("invalidity", "correct")
        if invalidity == "correct" and not record.get("correctness", 1):
            invalidity = "correctness"
        if invalidity == "correct" and is_amount(time):
            factor = in_milliseconds(timed.get("unit") or about.get("timeunit") or "ms")
            metrics = {one.get("unit") or name: one["value"] for name, one in measured.items()}
            joules = joules_of({name: (one["value"], one.get("unit")) for name, one in measured.items()}, objectives)
            scores = scores_among({name: number_if_any(one["value"]) for name, one in measured.items()}, objectives)
            entries.append(
                Entry(values, Status.OK, time * factor, "", metrics, record.get("timestamp"), joules, scores)
            )
        else:
            reason = time if isinstance(time, str) else NO_TIME if invalidity == "correct" else invalidity
            entries.append(
                Entry(
                    values,
                    _INVALIDITY.get(invalidity, Status.CRASH),
                    reason=str(reason),
                    timestamp=record.get("timestamp"),
                )
            )
    kernel, gpu, arch, problem = (about.get(key) for key in ("kernel", "gpu", "arch", "problem"))
    ways = {name: bool(way) for name, way in (about.get("higher_is_better") or {}).items()}  # Our export writes this.
    objectives = ["time" if name in time_names else name for name in objectives]
    return Foreign("a T4 file", entries, kernel, gpu, arch, problem, torn, objectives, ways)


def _time_among(measured: dict[str, dict[str, Any]], objectives: Sequence[str]) -> dict[str, Any]:
    """The kernel's time goes by one of its usual names, or else by its unit. Of several, the objective counts."""
    by_name = {name.lower(): one for name, one in measured.items()}
    named = [by_name[name] for name in TIME_NAMES if name in by_name]
    durations = [
        one for name, one in measured.items() if is_unit_of_time(one.get("unit")) and not _OF_THE_TUNER.search(name)
    ]
    durations.sort(key=lambda one: one["name"] not in objectives)
    return next(iter([*named, *durations]), {})
