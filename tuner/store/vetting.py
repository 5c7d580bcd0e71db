"""Checks on records that come from outside, so that none can break a later command."""

import math
import re
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tuner.store.lines import SourceLine
from tuner.store.records import Energy, Setup, Trial

_PAIRS = r"[\w.%~-]+=[\w.%~+-]*(,[\w.%~-]+=[\w.%~+-]*)*"
_MOMENT = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}Z"
_PATTERNS = {
    "kernel": r"[a-z][a-z0-9_-]{0,63}",
    "arch": r"sm_[1-9][0-9]{1,2}|unknown",
    "variant": f"({_PAIRS})?",
    "uid": r"\w+",
    "started": _MOMENT,
    "measured": f"({_MOMENT})?",
    "argument": r"\w{1,64}",
    "path": r"[^\0\ud800-\udfff]{1,4096}",
}
_POSITIVE = ("work", "time_ns", "duplex_ns", "bytes", "chunk_bytes", "streams", "throughput", "watts", "joules")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def validated(kind: Any, values: object, *place: str) -> Any:
    try:
        return _adapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, (*place, *first['loc'])))}: {first['msg']}") from error


def vetted(kind: type, values: dict[str, Any]) -> Any:
    record = validated(kind, values)
    if unknown := values.keys() - vars(record).keys():
        raise ValueError(f"this release knows no {min(unknown)[:40]!r}")
    for name, value in vars(record).items():
        if not _is_sound(name, value):
            raise ValueError(f"its {name} is out of range or malformed")
    if isinstance(record, Setup) and not re.fullmatch(
        r"(\w+=[0-9]{1,19}(,\w+=[0-9]{1,19})*)?", record.problem, re.ASCII
    ):
        raise ValueError("its problem is malformed")
    if isinstance(record, Setup) and not (record.capability or record.imported):
        raise ValueError("its arch is out of range or malformed")
    if isinstance(record, Trial) and record.ok and min(record.samples_ns, default=0) <= 0:
        raise ValueError("a trial that worked needs times above zero")
    if isinstance(record, Energy) and (record.watts is None) != (record.joules is None):
        raise ValueError("watts and joules go together")
    return record


def _is_sound(name: str, value: object) -> bool:
    if isinstance(value, SourceLine):
        return all(_is_sound("", item) and (isinstance(item, str) or item >= 0) for item in vars(value).values())
    if isinstance(value, dict | tuple | list):
        return all(_is_sound("", item) for item in (value.values() if isinstance(value, dict) else value))
    if isinstance(value, str):
        return bool(re.fullmatch(_PATTERNS.get(name, r"[^\ud800-\udfff]*"), value, re.ASCII))
    if isinstance(value, int | float):
        fits = name == "value" or abs(value) < 2**63  # A score is stored as a float.
        return fits and math.isfinite(value) and (value > 0 or name not in _POSITIVE)
    return True
