"""Reading other tuners' results: Kernel Tuner's caches, and T4. They are parsed as JSON, and nothing else."""

import json
import math
import re
import statistics
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeGuard

from tuner.errors import BadInput, shorten
from tuner.spec.status import Status

MOST_KNOBS = 64  # As for a template.
MOST_VALUES = 4096  # As for a template.
_CLOSINGS_TRIED = 8  # For a file that was cut short. Each try parses all of it.
_NO_TIME_MS = 1e19  # Old caches give a failure 1e20.
_FAILURES = {
    "InvalidConfig": Status.UNFIT,
    "CompilationFailedConfig": Status.COMPILE_ERROR,
    "RuntimeFailedConfig": Status.CRASH,
    "ErrorConfig": Status.CRASH,
}
_INVALIDITY = {
    "constraints": Status.UNFIT,
    "compile": Status.COMPILE_ERROR,
    "correctness": Status.WRONG,
    "timeout": Status.TIMEOUT,
}
_MILLISECONDS = {
    r"s|sec(ond)?s?": 1e3,
    r"ms|mill?isec(ond)?s?": 1.0,
    r"[uµμ]s|microsec(ond)?s?": 1e-3,
    r"ns|nanosec(ond)?s?": 1e-6,
}


@dataclass(frozen=True)
class Entry:
    """One variant in another tuner's file."""

    values: Mapping[str, object]
    status: Status
    milliseconds: float = math.inf
    reason: str = ""
    metrics: Mapping[str, object] = field(default_factory=dict)
    timestamp: object = None


@dataclass(frozen=True)
class Foreign:
    """Another tuner's file of results."""

    tool: str
    entries: list[Entry]
    kernel: object  # These four are None where the file does not say.
    gpu: object
    arch: object
    problem: object
    torn: bool  # Its last entry was cut short, and is left out.

    @cached_property
    def knobs(self) -> list[str]:
        """Their names. It refuses trials that make no space within the limits."""
        if not self.entries:
            raise BadInput("it has no trials.")
        names = list(self.entries[0].values)
        if not (0 < len(names) <= MOST_KNOBS and all(names)):
            raise BadInput(f"it has {len(names)} knobs. It needs 1 to {MOST_KNOBS}, each with a name.")
        if any(entry.values.keys() != set(names) for entry in self.entries):
            raise BadInput("its trials do not all have the same knobs.")
        for name in names:
            if len({repr(entry.values[name]) for entry in self.entries}) > MOST_VALUES:
                raise BadInput(f"its knob {shorten(name)!r} has over {MOST_VALUES:,} values.")
        return names


def is_foreign(text: str) -> bool:
    return bool(re.match(r'\s*\{\s*"', text))


def read_foreign(text: str) -> Foreign:
    try:
        document, torn = _parse(text)
        if isinstance(document.get("cache"), dict):
            return _cache(document, torn)
        if isinstance(document.get("results"), list):
            return _t4(document, torn)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else shorten(str(error), 200)
        raise BadInput(f"it is no Kernel Tuner cache or T4 file, or is damaged: {cause}.") from error
    raise BadInput('it is JSON, but has neither the "cache" of Kernel Tuner nor the "results" of T4.')


def _parse(text: str) -> tuple[Any, bool]:
    """Kernel Tuner appends to a cache and closes its braces last, so a stopped run leaves them open."""
    try:
        return json.loads(text), False
    except json.JSONDecodeError:
        end = len(text)
        for _ in range(_CLOSINGS_TRIED):
            end = max(text.rfind("}", 0, end), 0)
            if text.count("}", end + 1) > text.count("{", end + 1):  # It was closed, so this is damage.
                break
            for closing in ("}}", "}", "]}"):
                with suppress(json.JSONDecodeError):
                    document = json.loads(text[: end + 1] + closing)
                    if "cache" in document or "results" in document:
                        return document, bool(text[end + 1 :].strip(", \t\n"))
        raise


def _number_if_any(value: Any) -> Any:
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def _is_time(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < _NO_TIME_MS


def _cache(document: dict[str, Any], torn: bool) -> Foreign:
    names, entries = list(document.get("tune_params_keys") or document["tune_params"]), []
    for key, record in document["cache"].items():
        from_key = dict(zip(names, parts, strict=True)) if len(parts := key.split(",")) == len(names) else {}
        values = {name: record[name] if name in record else from_key[name] for name in names}
        others = {name: value for name, value in record.items() if name not in values}
        failure = others.get("__error__") or next(
            (v for v in others.values() if isinstance(v, str) and v in _FAILURES), None
        )
        time = others.get("time") if "time" in others or not others.get("times") else statistics.fmean(others["times"])
        if _is_time(time := _number_if_any(time)) and failure is None:
            entries.append(Entry(values, Status.OK, time, "", others, others.get("timestamp")))
        else:
            reason = str(failure or (time if isinstance(time, str) else "the file gives no time"))
            entries.append(Entry(values, _FAILURES.get(reason, Status.CRASH), reason=reason))
    kernel, gpu, problem = (document.get(key) for key in ("kernel_name", "device_name", "problem_size"))
    return Foreign("Kernel Tuner", entries, kernel, gpu, None, problem, torn)


def _t4(document: dict[str, Any], torn: bool) -> Foreign:
    about, entries = document.get("metadata") or {}, []
    for record in document["results"]:
        measured = {one["name"]: one for one in record.get("measurements") or ()}
        timed: dict[str, Any] = next((one for name, one in measured.items() if name.lower() == "time"), {})
        runtimes = (record.get("times") or {}).get("runtimes")
        time = _number_if_any(timed["value"]) if timed else runtimes and statistics.fmean(runtimes)
        values, invalidity = dict(record["configuration"]), record.get("invalidity", "correct")
        if invalidity == "correct" and not record.get("correctness", 1):
            invalidity = "correctness"
        if invalidity == "correct" and _is_time(time):
            factor = _in_milliseconds(timed.get("unit") or about.get("timeunit") or "ms")
            metrics = {one.get("unit") or name: one["value"] for name, one in measured.items()}
            entries.append(Entry(values, Status.OK, time * factor, "", metrics, record.get("timestamp")))
        else:
            reason = (
                time if isinstance(time, str) else "the file gives no time" if invalidity == "correct" else invalidity
            )
            entries.append(Entry(values, _INVALIDITY.get(invalidity, Status.CRASH), reason=str(reason)))
    kernel, gpu, arch, problem = (about.get(key) for key in ("kernel", "gpu", "arch", "problem"))
    return Foreign("a T4 file", entries, kernel, gpu, arch, problem, torn)


def _in_milliseconds(unit: str) -> float:
    for spellings, factor in _MILLISECONDS.items():
        if re.fullmatch(spellings, unit.strip().lower()):
            return factor
    raise BadInput(f"its times are in {shorten(unit)!r}, which is no unit that this release knows.")
