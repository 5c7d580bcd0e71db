"""The T4 format of results."""

import statistics
from typing import Any

from tuner.model.status import Status
from tuner.store.foreign.entries import NO_TIME, Entry, Foreign, in_milliseconds, is_amount, joules_of, number_if_any

_INVALIDITY = {
    "constraints": Status.UNFIT,
    "compile": Status.COMPILE_ERROR,
    "correctness": Status.WRONG,
    "timeout": Status.TIMEOUT,
}


def read_t4(document: dict[str, Any], torn: bool) -> Foreign:
    about, entries = document.get("metadata") or {}, []
    objective = next((name for record in document["results"] for name in record.get("objectives") or ()), None)
    for record in document["results"]:
        measured = {one["name"]: one for one in record.get("measurements") or ()}
        timed: dict[str, Any] = next((one for name, one in measured.items() if name.lower() == "time"), {})
        runtimes = (record.get("times") or {}).get("runtimes")
        time = number_if_any(timed["value"]) if timed else runtimes and statistics.fmean(runtimes)
        values, invalidity = dict(record["configuration"]), record.get("invalidity", "correct")
        if invalidity == "correct" and not record.get("correctness", 1):
            invalidity = "correctness"
        if invalidity == "correct" and is_amount(time):
            factor = in_milliseconds(timed.get("unit") or about.get("timeunit") or "ms")
            metrics = {one.get("unit") or name: one["value"] for name, one in measured.items()}
            joules = joules_of({name: (one["value"], one.get("unit")) for name, one in measured.items()}, objective)
            entries.append(Entry(values, Status.OK, time * factor, "", metrics, record.get("timestamp"), joules))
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
    return Foreign("a T4 file", entries, kernel, gpu, arch, problem, torn, objective)
