"""The records of results.db. Every trial is committed as it ends."""

import json
import sqlite3
import uuid
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from tuner.errors import TunerError
from tuner.model.kernel import Kernel
from tuner.model.status import Status
from tuner.model.timing import TimingMethod
from tuner.store import liveness
from tuner.store.connection import Connection
from tuner.store.kernel_format import kernel_as_json, kernel_from_json
from tuner.store.lines import Origin, SourceLine, read_lines
from tuner.store.records import (
    Alignment,
    Baseline,
    Crossover,
    Energy,
    ImportedLaunch,
    Measurement,
    Profile,
    Run,
    Score,
    Setup,
    Stage,
    Transfer,
    Trial,
    WorkloadFile,
)
from tuner.store.redaction import without_values
from tuner.store.survey import Survey

_UNFINISHED = "unfinished"  # A killed run cannot say that it ended.
_DECODERS: dict[type, dict[str, Callable[[Any], Any]]] = {
    Setup: {"warm_cache": bool, "timing": TimingMethod},
    Run: {"whole_space": bool},
    Trial: {
        "status": Status,
        "stage": Stage,
        "reason": without_values,  # Older releases stored a reason whole.
        "disturbed": bool,
        "tied": bool,
        "sanitized": bool,
        "samples_ns": lambda text: tuple(json.loads(text)),
    },
    Score: {"higher_is_better": bool, "ranks": bool},
    Baseline: {"reason": without_values},
    Profile: {
        "metrics": json.loads,
        "launches": lambda text: tuple(map(tuple, json.loads(text))),
        "lines": lambda text: read_lines(json.loads(text)),
        "origin": Origin,
    },
    ImportedLaunch: {"metrics": json.loads, "lines": lambda text: read_lines(json.loads(text))},
}
_TABLES: dict[type, str] = {
    Profile: "profiles",
    Energy: "energies",
    Score: "scores",
    Baseline: "baselines",
    Transfer: "transfers",
    Alignment: "alignments",
    Crossover: "crossovers",
    WorkloadFile: "workload_files",
}
_Record = TypeVar("_Record", bound=Setup | Run | Trial | Measurement | ImportedLaunch)


def _encode(record: Measurement | ImportedLaunch) -> dict[str, object]:
    return {
        name: json.dumps(value, default=SourceLine.stated) if name in ("metrics", "launches", "lines") else value
        for name, value in vars(record).items()
    }


def _decode(record: type[_Record], row: sqlite3.Row) -> _Record:
    values = {field.name: row[field.name] for field in fields(record)}
    return record(**values | {name: decode(values[name]) for name, decode in _DECODERS.get(record, {}).items()})


def _matching(**columns: str | None) -> tuple[str, list[str]]:
    """A condition on the columns that are not None, which an index can serve, and its parameters."""
    given = {name: value for name, value in columns.items() if value is not None}
    return " AND ".join(f"{name} = ?" for name in given) or "1", list(given.values())


@lru_cache(256)
def _kernel(text: str) -> Kernel:
    try:
        return kernel_from_json(json.loads(text))
    except ValueError as error:
        raise TunerError("The database has a damaged definition of a kernel. Move it away to start afresh.") from error


class Database(Connection):
    """Reads and writes setups, runs, trials and measurements."""

    def __init__(self, path: Path | None, write: bool = False) -> None:
        super().__init__(path, write)
        self._running = dict[int, ExitStack]()  # Each run's sign of life.
        with ExitStack() as stack:
            stack.push(self)
            if self.path and write:
                self._end_killed_runs(self.path.parent)
            stack.pop_all()

    def __exit__(self, *_: object) -> None:
        while self._running:
            self._running.popitem()[1].close()
        super().__exit__()

    def _end_killed_runs(self, folder: Path) -> None:
        for (uid,) in self._query("SELECT uid FROM runs WHERE status = 'running'"):
            if not liveness.is_alive(folder, uid):
                self._query("UPDATE runs SET status = ? WHERE uid = ? AND status = 'running'", _UNFINISHED, uid)
                liveness.forget(folder, uid)

    def add_setup(self, setup: Setup) -> int:
        """Its id, new or not."""
        with self.transaction():
            known = {theirs: key for key, theirs in self.setups(setup.kernel, setup.problem).items()}
            return known.get(setup) or self._insert("setups", asdict(setup))

    def update_setup(self, key: int, setup: Setup) -> None:
        """Makes a setup from before inputs were stored into `setup`. Not if it has inputs, or `setup` is there too."""
        sql = "UPDATE OR IGNORE setups SET fingerprint = ?, inputs = ? WHERE id = ? AND inputs = ''"
        self._query(sql, setup.fingerprint, setup.inputs, key)

    def setups(self, kernel: str | None = None, problem: str | None = None) -> dict[int, Setup]:
        """By id, the most recently used first."""
        condition, values = _matching(kernel=kernel, problem=problem)
        rows = self._query(
            f"SELECT * FROM setups WHERE {condition} "
            "ORDER BY (SELECT max(started || printf('%020d', id)) FROM runs WHERE setup = setups.id) DESC, id",
            *values,
        )
        return {row["id"]: _decode(Setup, row) for row in rows}

    def add_run(self, setup: int, run: Run) -> int:
        """Returns its id here; `run.id` is ignored."""
        return self._insert("runs", asdict(run) | {"id": None, "setup": setup})

    def start_run(
        self, setup: int, kind: str, command: str, search: str = "", whole_space: bool = False, limits: str = ""
    ) -> int:
        now, uid = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), uuid.uuid4().hex
        with liveness.hold(self.path.parent, uid) if self.path else ExitStack() as sign_of_life:
            run = self.add_run(setup, Run(0, kind, command, now, "running", None, search, whole_space, uid, limits))
            self._running[run] = sign_of_life.pop_all()
        return run

    def end_run(self, run: int, status: str, seconds: float) -> None:
        self._query("UPDATE runs SET status = ?, seconds = ? WHERE id = ?", status, round(seconds, 1), run)
        self._running.pop(run, ExitStack()).close()

    def store_kernel(self, run: int, kernel: Kernel) -> None:
        self._query("REPLACE INTO definitions VALUES (?, ?)", run, json.dumps(kernel_as_json(kernel)))

    def kernel(self, run: int) -> Kernel:
        (row,) = self._query("SELECT definition FROM definitions WHERE run = ?", run)
        return _kernel(row[0])

    def kernels(self, setup: int) -> dict[int, Kernel]:
        """By run, those that were stored."""
        rows = self._query("SELECT run, definition FROM definitions JOIN runs ON id = run WHERE setup = ?", setup)
        return {run: _kernel(text) for run, text in rows}

    def runs_with_a_kernel(self, kernel: str | None = None, problem: str | None = None) -> list[tuple[int, int, Setup]]:
        """Those in which a variant worked, each with its setup's id and its setup. The latest is first."""
        condition, values = _matching(kernel=kernel, problem=problem)
        rows = self._query(
            "SELECT run, setups.* FROM definitions JOIN runs ON runs.id = run JOIN setups ON setups.id = runs.setup "
            f"WHERE {condition} AND status IN ('done', 'interrupted') "
            "AND EXISTS (SELECT 1 FROM trials WHERE trials.run = runs.id AND trials.status = 'ok') "
            "ORDER BY started DESC, run DESC",
            *values,
        )
        return [(row["run"], row["id"], _decode(Setup, row)) for row in rows]

    def runs(self, setup: int) -> list[Run]:
        """One that says it is running is unfinished, if its process is gone."""
        stored = (_decode(Run, row) for row in self._query("SELECT * FROM runs WHERE setup = ? ORDER BY id", setup))
        return [replace(run, status=_UNFINISHED) if self._is_dead(run) else run for run in stored]

    def _is_dead(self, run: Run) -> bool:
        return run.status == "running" and not (self.path and liveness.is_alive(self.path.parent, run.uid))

    def add_trials(self, setup: int, trials: Iterable[Trial]) -> None:
        with self.transaction():
            for trial in trials:
                derived = {"time_ns": trial.time_ns if trial.ok else None, "samples_ns": json.dumps(trial.samples_ns)}
                self._insert("trials", vars(trial) | derived | {"setup": setup})

    def mark_disturbed(self, run: int, variants: Iterable[str]) -> None:
        with self.transaction():
            for variant in variants:
                self._query(
                    "UPDATE trials SET disturbed = 1 WHERE run = ? AND variant = ? AND stage = 'sweep'", run, variant
                )

    def redate(self, setup: int, trials: Iterable[Trial]) -> None:
        """Gives each stored trial with the same result the date of this one."""
        sql = "UPDATE trials SET measured = ? WHERE setup = ? AND variant = ? AND status = ? AND samples_ns = ?"
        with self.transaction():
            for one in trials:
                self._query(sql, one.measured, setup, one.variant, one.status, json.dumps(one.samples_ns))

    def trials(self, setup: int, run: int | None = None, stage: Stage | None = None) -> list[Trial]:
        sql = "SELECT * FROM trials WHERE setup = ? AND run = coalesce(?, run) AND stage = coalesce(?, stage)"
        return [_decode(Trial, row) for row in self._query(f"{sql} ORDER BY id", setup, run, stage)]

    def variants(self, setup: int, most: int = -1) -> list[str]:
        return [row[0] for row in self._query("SELECT variant FROM trials WHERE setup = ? LIMIT ?", setup, most)]

    def has_faults(self, setup: int) -> bool:
        faults = [status for status in Status if status.is_fault]
        sql = f"SELECT 1 FROM trials WHERE setup = ? AND status IN ({', '.join('?' * len(faults))}) LIMIT 1"
        return bool(self._query(sql, setup, *faults))

    def rechecked(self, setup: int, without_runs: Container[int] = ()) -> set[str]:
        """The variants that have passed the checks of finals. A profile's run stores comparisons without those."""
        rows = self._query(
            "SELECT variant, run FROM trials JOIN runs ON runs.id = run "
            "WHERE trials.setup = ? AND trials.status = 'ok' AND stage != 'sweep' AND kind != 'profile'",
            setup,
        )
        return {variant for variant, run in rows if run not in without_runs}

    def had_finals(self, setup: int) -> bool:
        return bool(self._query("SELECT 1 FROM trials WHERE setup = ? AND place = 1 LIMIT 1", setup))

    def trial_counts(self) -> dict[int, int]:
        """By run."""
        return dict(map(tuple, self._query("SELECT run, count(*) FROM trials GROUP BY run")))

    def standings(self, setup: int) -> list[Trial]:
        return [
            _decode(Trial, row) for row in self._query("SELECT * FROM standings WHERE setup = ? ORDER BY id", setup)
        ]

    def reusable(self, like: Setup) -> dict[str, Trial]:
        """By digest: the good standings of that kernel, problem and GPU, in any version of the template."""
        rows = self._query(
            "SELECT * FROM standings WHERE digest != '' AND status = 'ok' AND NOT disturbed "
            "AND setup IN (SELECT id FROM setups WHERE kernel = ? AND problem = ? AND gpu = ?) ORDER BY id",
            *(like.kernel, like.problem, like.gpu),
        )
        return {row["digest"]: _decode(Trial, row) for row in rows}

    def fastest_first(self, setup: int) -> Iterator[Trial]:
        """The standings that worked. Each is decoded when it is asked for, since most callers want only a few."""
        rows = self._query("SELECT * FROM standings WHERE setup = ? AND status = 'ok' ORDER BY time_ns, id", setup)
        return (_decode(Trial, row) for row in rows)

    def winners_of_finals(self, setup: int) -> dict[Trial, bool]:
        """Oldest first, each with whether it is still the last word on its variant."""
        sql = "SELECT *, id IN (SELECT id FROM standings) AS stands FROM trials WHERE setup = ? AND place = 1"
        return {_decode(Trial, row): bool(row["stands"]) for row in self._query(f"{sql} ORDER BY id", setup)}

    def set_champion(self, setup: int, variant: str | None, objective: str) -> None:
        if variant is None:
            self._query("DELETE FROM winners WHERE setup = ?", setup)
        else:
            self._query("REPLACE INTO winners VALUES (?, ?, ?)", setup, variant, objective)

    def add(self, setup: int, records: Iterable[Measurement]) -> None:
        with self.transaction():
            for record in records:
                self._insert(_TABLES[type(record)], _encode(record) | {"setup": setup})

    def all(self, kind: type[_Record], setup: int) -> list[_Record]:
        """A setup's measurements of one kind, oldest first."""
        rows = self._query(f"SELECT * FROM {_TABLES[kind]} WHERE setup = ? ORDER BY id", setup)
        return [_decode(kind, row) for row in rows]

    def sort_by_start(self, setup: int) -> None:
        """Renumbers a setup's records in the order that they were measured, since a higher id means a later word."""
        with self.transaction():
            for table in ("trials", *_TABLES.values()):
                moment = "coalesce(nullif(measured, ''), started)" if table == "trials" else "started"
                order = f"JOIN runs ON runs.id = run WHERE own.setup = ? ORDER BY {moment}, own.id"
                ids = [row[0] for row in self._query(f"SELECT own.id FROM {table} AS own {order}", setup)]
                if ids != sorted(ids):
                    renumber = f"UPDATE {table} SET id = (SELECT max(id) + 1 FROM {table}) WHERE id = ?"
                    self._connection.executemany(renumber, ((old,) for old in ids))

    def add_import(self, digest: str, launches: Iterable[ImportedLaunch]) -> None:
        """Replaces what a file with the same `digest` gave."""
        with self.transaction():
            self._query("DELETE FROM imported_launches WHERE digest = ?", digest)
            for launch in launches:
                self._insert("imported_launches", _encode(launch) | {"digest": digest})

    def imports(self) -> list[list[ImportedLaunch]]:
        """Each file's launches, oldest first."""
        rows = self._query("SELECT * FROM imported_launches ORDER BY id")
        return [[_decode(ImportedLaunch, row) for row in own] for _, own in groupby(rows, itemgetter("digest"))]

    def add_survey(self, survey: Survey) -> None:
        self._insert("surveys", {"started": survey.started, "command": survey.command, "survey": survey.as_json()})

    def latest_survey(self) -> Survey | None:
        rows = self._query("SELECT survey FROM surveys ORDER BY id DESC LIMIT 1")
        return Survey.from_json(rows[0][0]) if rows else None
