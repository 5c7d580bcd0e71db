"""results.db: every trial committed as it ends."""

import json
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Self, TypeVar

from tuner.errors import TunerError
from tuner.spec.status import Status
from tuner.store import liveness
from tuner.store.records import (
    Alignment,
    Baseline,
    Energy,
    ImportedLaunch,
    Measurement,
    Profile,
    Run,
    Setup,
    Stage,
    Transfer,
    Trial,
)
from tuner.store.schema import APPLICATION_ID, MIGRATIONS

_BUSY_TIMEOUT_S = 30.0  # Another tuner holds the lock for one transaction, and the longest is an import.
_UNFINISHED = "unfinished"  # A killed run cannot say that it ended.
_RETRY_S = 0.005  # About as long as another tuner's own switch takes.

# WAL needs shared memory between processes, so it is used only where that is known to work.
_LOCAL_FILE_SYSTEMS = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"}


def is_local(path: Path, mounts: Path = Path("/proc/mounts")) -> bool:
    try:
        lines = [line.split() for line in mounts.read_text(errors="replace").splitlines()]
    except OSError:
        return False
    kinds = {Path(words[1].replace("\\040", " ")): words[2] for words in lines if len(words) > 2}
    return next((kinds[parent] for parent in path.resolve().parents if parent in kinds), "") in _LOCAL_FILE_SYSTEMS


_DECODERS: dict[type, dict[str, Callable[[Any], Any]]] = {
    Setup: {"warm_cache": bool},
    Run: {"whole_space": bool},
    Trial: {
        "status": Status,
        "stage": Stage,
        "disturbed": bool,
        "tied": bool,
        "sanitized": bool,
        "samples_ns": lambda text: tuple(json.loads(text)),
    },
    Profile: {"metrics": json.loads},
    ImportedLaunch: {"metrics": json.loads},
}
_TABLES: dict[type, str] = {
    Profile: "profiles",
    Energy: "energies",
    Baseline: "baselines",
    Transfer: "transfers",
    Alignment: "alignments",
}
_Record = TypeVar("_Record", Setup, Run, Trial, Profile, Energy, Baseline, Transfer, Alignment, ImportedLaunch)


def _encode(record: Measurement | ImportedLaunch) -> dict[str, object]:
    return {name: json.dumps(value) if name == "metrics" else value for name, value in vars(record).items()}


def _decode(record: type[_Record], row: sqlite3.Row) -> _Record:
    values = {field.name: row[field.name] for field in fields(record)}
    return record(**values | {name: decode(values[name]) for name, decode in _DECODERS.get(record, {}).items()})


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


class Database:
    """A connection to results.db, or to results held in memory."""

    def __init__(self, path: Path | None, write: bool = False) -> None:
        """With no path, or no file to read, it is empty and in memory."""
        self.path = path if path and (write or path.exists()) else None
        self._in_wal, self._running = False, dict[int, ExitStack]()
        with self._errors():
            if self.path and write:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self.path or ":memory:", timeout=_BUSY_TIMEOUT_S, isolation_level=None)
            self._connection.row_factory = sqlite3.Row
            try:
                if self.path:
                    self._refuse_a_cut_file(self.path)
                if self.path and write:
                    self._refuse_damage()
                elif self.path and self._version() < len(MIGRATIONS):
                    self._go_on_in_memory()
                self._migrate()
                if self.path and write:
                    self._in_wal = is_local(self.path)
                    self._set_journal("WAL" if self._in_wal else "DELETE")
                    self._connection.execute(f"PRAGMA synchronous = {'NORMAL' if self._in_wal else 'FULL'}")
                    self._end_killed_runs(self.path.parent)
            except BaseException:
                self._connection.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._running:
            self._running.popitem()[1].close()
        try:
            if self._in_wal:  # At rest it is one plain file, which opens from a read-only or network folder too.
                self._connection.execute("PRAGMA busy_timeout = 0")
                self._connection.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError:
            pass  # Another process has it open, and will do this when it leaves.
        finally:
            self._connection.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            damaged = type(error) is sqlite3.DatabaseError
            remedy = "Move it away to start afresh" if damaged else "Check its folder's permissions and free space"
            if _is_busy(error):
                remedy = "Another program is holding it. Wait for that to end"
            raise TunerError(f"Cannot use {self.path}: {error}. {remedy}, or use another --workspace.") from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._connection.in_transaction:
            yield
            return
        with self._errors(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def _version(self) -> int:
        version, owner, tables = self._connection.execute(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if tables and owner != APPLICATION_ID:
            raise TunerError(f"{self.path} is another program's database. Use another --workspace.")
        if version > len(MIGRATIONS):
            raise TunerError(f"{self.path} was written by a newer release (schema {version}). Upgrade to open it.")
        return int(version)

    def _set_journal(self, mode: str) -> None:
        """SQLite does not wait for the lock that this takes, whatever the busy time-out is."""
        deadline = time.monotonic() + _BUSY_TIMEOUT_S
        while True:
            try:
                self._connection.execute(f"PRAGMA journal_mode = {mode}")
                return
            except sqlite3.OperationalError as error:
                if not _is_busy(error) or time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_S)

    def _refuse_a_cut_file(self, path: Path) -> None:
        """SQLite takes what the last page lacks for zeros. Beside a journal or a log, the page may be in that."""
        self._version()
        (page,) = self._connection.execute("PRAGMA page_size").fetchone()
        if path.stat().st_size % page and not any(Path(f"{path}-{end}").exists() for end in ("wal", "journal")):
            raise sqlite3.DatabaseError("it is damaged (it is cut short)")

    def _refuse_damage(self) -> None:
        """Before anything is written, which could make it worse."""
        self._version()
        if (verdict := self._connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(f"it is damaged ({verdict.splitlines()[-1]})")

    def _go_on_in_memory(self) -> None:
        """Reading never changes the file, which may be read-only, or still in use with an older release."""
        copy = sqlite3.connect(":memory:", isolation_level=None)
        self._connection.backup(copy)
        self._connection.close()
        self._connection, copy.row_factory = copy, sqlite3.Row

    def _migrate(self) -> None:
        if self._version() < len(MIGRATIONS):
            with self.transaction():
                for script in MIGRATIONS[self._version() :]:
                    for statement in script.split(";\n"):
                        self._connection.execute(statement)
                self._connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self._connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _end_killed_runs(self, folder: Path) -> None:
        for (uid,) in self._query("SELECT uid FROM runs WHERE status = 'running'"):
            if not liveness.is_alive(folder, uid):
                self._query("UPDATE runs SET status = ? WHERE uid = ? AND status = 'running'", _UNFINISHED, uid)
                liveness.forget(folder, uid)

    def _query(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with self._errors():
            return self._connection.execute(sql, parameters).fetchall()

    def _insert(self, table: str, values: Mapping[str, object]) -> int:
        sql = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        with self._errors():
            return self._connection.execute(sql, tuple(values.values())).lastrowid or 0

    def add_setup(self, setup: Setup) -> int:
        """Its id, new or not."""
        with self.transaction():
            known = {theirs: key for key, theirs in self.setups(setup.kernel).items()}
            return known.get(setup) or self._insert("setups", asdict(setup))

    def update_setup(self, key: int, setup: Setup) -> None:
        """Makes a setup from before inputs were stored into `setup`. Not if it has inputs, or `setup` is there too."""
        sql = "UPDATE OR IGNORE setups SET fingerprint = ?, inputs = ? WHERE id = ? AND inputs = ''"
        self._query(sql, setup.fingerprint, setup.inputs, key)

    def setups(self, kernel: str | None = None) -> dict[int, Setup]:
        """By id, the most recently used first."""
        rows = self._query(
            "SELECT * FROM setups WHERE kernel = coalesce(?, kernel) "
            "ORDER BY (SELECT max(started || printf('%020d', id)) FROM runs WHERE setup = setups.id) DESC",
            kernel,
        )
        return {row["id"]: _decode(Setup, row) for row in rows}

    def add_run(self, setup: int, run: Run) -> int:
        """Returns its id here; `run.id` is ignored."""
        return self._insert("runs", asdict(run) | {"id": None, "setup": setup})

    def start_run(self, setup: int, kind: str, command: str, search: str = "", whole_space: bool = False) -> int:
        now, uid = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), uuid.uuid4().hex
        with liveness.hold(self.path.parent, uid) if self.path else ExitStack() as sign_of_life:
            run = self.add_run(setup, Run(0, kind, command, now, "running", None, search, whole_space, uid))
            self._running[run] = sign_of_life.pop_all()
        return run

    def end_run(self, run: int, status: str, seconds: float) -> None:
        self._query("UPDATE runs SET status = ?, seconds = ? WHERE id = ?", status, round(seconds, 1), run)
        self._running.pop(run, ExitStack()).close()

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

    def rechecked(self, setup: int) -> set[str]:
        """The variants that have passed the checks of finals. A profile's run stores comparisons without those."""
        rows = self._query(
            "SELECT variant FROM trials JOIN runs ON runs.id = run "
            "WHERE trials.setup = ? AND trials.status = 'ok' AND stage != 'sweep' AND kind != 'profile'",
            setup,
        )
        return {row[0] for row in rows}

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

    def ranking(self, setup: int) -> Iterator[Trial]:
        rows = self._query("SELECT * FROM rankings WHERE setup = ? ORDER BY rank", setup)
        return (_decode(Trial, row) for row in rows)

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
