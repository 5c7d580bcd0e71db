"""Opening results.db: locks, journals, migration, and refusing a file that is damaged or not ours."""

import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from tuner.errors import TunerError
from tuner.store.kernel_format_4 import migrated_kernel
from tuner.store.schema import APPLICATION_ID, MIGRATIONS

_BUSY_TIMEOUT_S = 30.0  # Another tuner holds the lock for one transaction, and the longest is an import.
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


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


class Connection:
    """To results.db, or to results held in memory."""

    def __init__(self, path: Path | None, write: bool = False) -> None:
        """With no path, or no file to read, it is empty and in memory."""
        self.path = path if path and (write or path.exists()) else None
        self._in_wal = False
        with self._errors():
            if self.path and write:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self.path or ":memory:", timeout=_BUSY_TIMEOUT_S, isolation_level=None)
            self._connection.row_factory = sqlite3.Row
            try:
                if self.path and not write and self._needs_recovery(self.path):
                    self._recover_in_memory(self.path)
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
            except BaseException:
                self._connection.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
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

    def _needs_recovery(self, path: Path) -> bool:
        """A killed writer leaves a log or a journal, which SQLite can only take in where it may write."""
        try:
            self._version()
        except sqlite3.OperationalError as error:
            if _is_busy(error) or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
                raise
            return True
        return False

    def _recover_in_memory(self, path: Path) -> None:
        self._connection.close()
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy")
            for ending in ("", "-wal", "-journal"):
                if Path(f"{path}{ending}").exists():
                    shutil.copyfile(f"{path}{ending}", f"{copy}{ending}")
            self._connection = sqlite3.connect(copy, isolation_level=None)
            self._go_on_in_memory()

    def _go_on_in_memory(self) -> None:
        """Reading never changes the file, which may be read-only, or still in use with an older release."""
        copy = sqlite3.connect(":memory:", isolation_level=None)
        self._connection.backup(copy)
        self._connection.close()
        self._connection, copy.row_factory = copy, sqlite3.Row

    def _migrate(self) -> None:
        if self._version() < len(MIGRATIONS):
            self._connection.create_function("migrated_kernel", 1, migrated_kernel)
            with self.transaction():
                for script in MIGRATIONS[self._version() :]:
                    for statement in script.split(";\n"):
                        self._connection.execute(statement)
                self._connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self._connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _query(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with self._errors():
            return self._connection.execute(sql, parameters).fetchall()

    def _insert(self, table: str, values: Mapping[str, object]) -> int:
        sql = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        with self._errors():
            return self._connection.execute(sql, tuple(values.values())).lastrowid or 0
