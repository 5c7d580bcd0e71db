"""Kernel Launcher's wisdom: JSON Lines, a header and then the best configurations, with times in milliseconds."""

import json
from collections import defaultdict

from tuner.errors import BadInput
from tuner.model.status import Status
from tuner.store.foreign.entries import NO_TIME, Entry, Foreign, is_amount, number_if_any
from tuner.store.foreign.objectives import objective_names, scores_among


def is_wisdom(text: str) -> bool:
    first = text.lstrip().partition("\n")[0].strip()
    return '"tunable_parameters"' in first and first.endswith("}")


def read_wisdom(text: str) -> list[Foreign]:
    """One for each GPU and problem."""
    header, *records = (json.loads(line) for line in text.split("\n") if line.strip())
    names, groups = (
        header["tunable_parameters"],
        defaultdict[tuple[object, object, tuple[object, ...]], list[Entry]](list),
    )
    objectives = objective_names(header.get("objective"))
    for number, record in enumerate(records, 1):
        if len(record["config"]) != len(names):
            raise BadInput(f"its record {number:,} has {len(record['config'])} values for {len(names)} knobs.")
        values, about = dict(zip(names, record["config"], strict=True)), record.get("environment") or {}
        if is_amount(time := number_if_any(record.get("time"))):
            entry = Entry(values, Status.OK, time, timestamp=about.get("date"), scores=scores_among(record, objectives))
        else:
            entry = Entry(values, Status.CRASH, reason=NO_TIME, timestamp=about.get("date"))
        groups[about.get("device_name"), about.get("arch"), tuple(record.get("problem_size") or ())].append(entry)
    return [
        Foreign("Kernel Launcher", own, header.get("key"), gpu, arch, list(sizes), objectives=objectives)
        for (gpu, arch, sizes), own in groups.items()
    ]
