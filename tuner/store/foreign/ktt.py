"""The JSON output of KTT, the Kernel Tuning Toolkit."""

from collections import defaultdict
from typing import Any

from tuner.model.status import Status
from tuner.store.foreign.entries import NO_TIME, Entry, Foreign, in_milliseconds, is_amount, number_if_any

_FAILURES = {
    "ValidationFailed": Status.WRONG,
    "CompilationFailed": Status.COMPILE_ERROR,
    "DeviceLimitsExceeded": Status.UNFIT,
}


def read_ktt(document: dict[str, Any], torn: bool) -> list[Foreign]:
    """One for each kernel."""
    about, by_kernel = document["Metadata"], defaultdict[object, list[Entry]](list)
    factor = in_milliseconds(about["TimeUnit"])
    for record in document["Results"]:
        values = {knob["Name"]: knob["Value"] for knob in record["Configuration"]}
        status, time = record["Status"], number_if_any(record.get("TotalDuration"))
        timestamp = record.get("Timestamp") or about.get("Timestamp")
        if status == "Ok" and is_amount(time):
            entry = Entry(values, Status.OK, time * factor, timestamp=timestamp)
        else:
            reason = NO_TIME if status == "Ok" else str(status)
            entry = Entry(values, _FAILURES.get(status, Status.CRASH), reason=reason, timestamp=timestamp)
        by_kernel[record.get("KernelName")].append(entry)
    return [Foreign("KTT", own, name, about.get("Device"), None, None, torn) for name, own in by_kernel.items()]
