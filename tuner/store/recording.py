"""Results as text, one JSON object a line: a setup, then its runs, any stored kernels, and what was measured."""

import json
from collections.abc import Callable, Iterable
from dataclasses import MISSING, fields, replace
from typing import Any

from tuner.errors import BadInput
from tuner.locate import shipped
from tuner.model.kernel import Kernel
from tuner.model.status import Status
from tuner.store.database import Database
from tuner.store.kernel_format import kernel_as_json, kernel_from_json
from tuner.store.lines import Origin, SourceLine, read_lines
from tuner.store.records import MEASUREMENTS, Profile, Run, Setup, Stage, Trial
from tuner.store.restamped import RESTAMPED

FORMAT = 1
KINDS: dict[str, Any] = {"setup": Setup, "run": Run, "trial": Trial, **MEASUREMENTS}


def _line(kind: str, record: Any) -> str:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    defaults = {field.name: field.default for field in fields(record) if field.default is not MISSING}
    stated = {name: value for name, value in values.items() if defaults.get(name, MISSING) != value}
    return json.dumps({kind: stated}, separators=(",", ":"), default=SourceLine.stated)


def dump(database: Database, setups: Iterable[int]) -> str:
    lines, by_id = [json.dumps({"format": FORMAT})], database.setups()
    for setup in sorted(setups):
        lines.append(_line("setup", by_id[setup]))
        lines += [_line("run", run) for run in database.runs(setup)]
        for run, kernel in database.kernels(setup).items():
            lines.append(json.dumps({"kernel": {"run": run, **kernel_as_json(kernel)}}, separators=(",", ":")))
        lines += [_line("trial", trial) for trial in database.trials(setup)]
        lines += [_line(name, record) for name, kind in MEASUREMENTS.items() for record in database.all(kind, setup)]
    return "\n".join(lines) + "\n"


def is_recording(text: str) -> bool:
    return "".join(text[:200].split()).startswith('{"format":')


def _trusting(kind: Any, values: dict[str, Any]) -> Any:
    record = kind(**values)
    if kind is Profile:
        return replace(record, lines=read_lines(record.lines), origin=Origin(record.origin))
    return replace(record, status=Status(record.status), stage=Stage(record.stage)) if kind is Trial else record


def _migrated(setup: Setup) -> Setup:
    return replace(setup, fingerprint=RESTAMPED.get(setup.fingerprint, setup.fingerprint))


def _kernel_of(setup: Setup, values: dict[str, Any]) -> Kernel:
    kernel = kernel_from_json(values)
    if (kernel.name, kernel.fingerprint, str(kernel.only_at)) != (setup.kernel, setup.fingerprint, setup.problem):
        raise ValueError("its kernel is not that of the setup above it")
    return kernel


def load(database: Database, text: str, build: Callable[[Any, dict[str, Any]], Any] = _trusting) -> None:
    """`build` makes a record of a kind from its values, or raises ValueError. Files joined end to end load too."""
    setup, runs, pending = 0, dict[int, int](), list[Any]()

    def flush() -> None:
        database.add_trials(setup, (record for record in pending if isinstance(record, Trial)))
        database.add(setup, (record for record in pending if not isinstance(record, Trial)))
        pending.clear()

    for number, line in enumerate(text.split("\n"), 1):
        try:
            for name, values in json.loads(line.strip("\ufeff") or "{}").items() if line.strip() else ():
                if name == "format":
                    if values != FORMAT:
                        raise ValueError(f"it is format {values!r}, and this release reads format {FORMAT}")
                elif name == "setup":
                    flush()
                    setup = database.add_setup(_migrated(build(Setup, values)))
                    runs = {}
                elif name == "run" and setup:
                    runs[values["id"]] = database.add_run(setup, build(Run, values))
                elif name == "kernel" and values.get("run") in runs:
                    run = runs[values.pop("run")]
                    database.store_kernel(run, _kernel_of(database.setups()[setup], values))
                elif name not in KINDS or values.get("run") not in runs:
                    raise ValueError(f"{name[:40]!r} belongs to no setup and run above it")
                else:
                    pending.append(build(KINDS[name], values | {"run": runs[values["run"]]}))
        except json.JSONDecodeError as error:
            raise BadInput(f"line {number:,} is no JSON, or is cut short.") from error
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise BadInput(f"line {number:,}: {error}.") from error
    flush()


def recorded(kernel: str) -> Database:
    """The results that ship with the package: first KERNEL.jsonl, and then other GPUs' KERNEL.*.jsonl."""
    database = Database(None)
    for path in sorted(shipped("results/recorded").glob("*.jsonl"), key=lambda one: (len(one.suffixes), one)):
        if path.name.partition(".")[0] == kernel:
            load(database, path.read_text("utf-8"))
    return database
