"""Results as text, one JSON object a line: a setup, then its runs and what they measured."""

import json
from collections.abc import Iterable
from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import Any

from tuner.errors import TunerError
from tuner.locate import shipped
from tuner.spec.status import Status
from tuner.store.database import Database
from tuner.store.records import Baseline, Energy, Profile, Run, Setup, Stage, Trial

FORMAT = 1
_KINDS: dict[str, Any] = {"profile": Profile, "energy": Energy, "baseline": Baseline}


def _line(kind: str, record: Setup | Run | Trial | Profile | Energy | Baseline) -> str:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    defaults = {field.name: field.default for field in fields(record) if field.default is not MISSING}
    stated = {name: value for name, value in values.items() if defaults.get(name, MISSING) != value}
    return json.dumps({kind: stated}, separators=(",", ":"))


def dump(database: Database, setups: Iterable[int]) -> str:
    lines, by_id = [json.dumps({"format": FORMAT})], database.setups()
    for setup in sorted(setups):
        lines.append(_line("setup", by_id[setup]))
        lines += [_line("run", run) for run in database.runs(setup)]
        lines += [_line("trial", trial) for trial in database.trials(setup)]
        lines += [_line(name, record) for name, kind in _KINDS.items() for record in database.all(kind, setup)]
    return "\n".join(lines) + "\n"


def load(database: Database, path: Path) -> None:
    try:
        header, *lines = [json.loads(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        if header != {"format": FORMAT}:
            raise ValueError(f"its first line is not that of format {FORMAT}")
        starts = [index for index, line in enumerate(lines) if "setup" in line]
        for start, stop in zip(starts, [*starts[1:], None], strict=False):
            _load_setup(database, lines[start:stop])
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise TunerError(f"Cannot read the results in {path}: {error}.") from error


def _load_setup(database: Database, lines: list[dict[str, Any]]) -> None:
    def each(kind: str) -> list[dict[str, Any]]:
        return [line[kind] for line in lines if kind in line]

    setup = database.add_setup(Setup(**lines[0]["setup"]))
    runs = {values["id"]: database.add_run(setup, Run(**values)) for values in each("run")}
    trials = (Trial(**values) for values in each("trial"))
    database.add_trials(
        setup, (replace(t, status=Status(t.status), stage=Stage(t.stage), run=runs[t.run]) for t in trials)
    )
    for name, kind in _KINDS.items():
        database.add(setup, (kind(**values | {"run": runs[values["run"]]}) for values in each(name)))


def recorded(kernel: str) -> Database:
    """The results that ship with the package: KERNEL.jsonl and KERNEL.*.jsonl."""
    database = Database(None)
    for path in sorted(shipped("results/recorded").glob("*.jsonl")):
        if path.name.partition(".")[0] == kernel:
            load(database, path)
    return database
