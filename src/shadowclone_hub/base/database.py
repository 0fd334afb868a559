"""SQLite files shared between processes and threads, with attrs models as rows.

Reads never wait, so they may run inside trio. A write can wait for another process, so trio
code makes it in a thread. No transaction spans an `await` or a subprocess.
"""

import contextlib
import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.data import converter, structure
from shadowclone_hub.base.errors import Damaged, DiskFull, NewerFormat, OwnerError, StorageError
from shadowclone_hub.base.home import private
from shadowclone_hub.base.text import well_formed
from shadowclone_hub.base.wakeups import Notifier

T = TypeVar("T")

# Short enough that a sign-in answers within the 10 s that clients give it.
BUSY_SECONDS = 4.0
# 3.35 brought RETURNING and dropping a column, which could damage a file before this release.
_OLDEST_SQLITE = (3, 35, 5)

sqlite3.register_converter("JSON", json.loads)


class _Connection:
    """One thread's connection, which closes when that thread ends."""

    def __init__(self, path: Path, busy_seconds: float) -> None:
        self.sqlite = sqlite3.connect(
            path,
            timeout=busy_seconds,
            isolation_level=None,
            detect_types=sqlite3.PARSE_DECLTYPES,
            check_same_thread=False,
        )
        self.close = weakref.finalize(self, self.sqlite.close)
        self.sqlite.row_factory = sqlite3.Row
        self.sqlite.execute("PRAGMA foreign_keys = ON")
        self.sqlite.execute("PRAGMA synchronous = FULL")
        self.notifiers: set[Notifier] = set()  # to notify once the open transaction has committed
        self._announced = 0

    def announce_commit(self, notifier: Notifier) -> None:
        """Notify the listeners, if this connection has committed a change since it last did."""
        if self.sqlite.total_changes != self._announced and not self.sqlite.in_transaction:
            self._announced = self.sqlite.total_changes
            notifiers = self.notifiers | {notifier}
            self.notifiers = set()
            for each in notifiers:
                each.notify()


class Database:
    """One SQLite file. Each thread that uses it gets a connection of its own."""

    def __init__(
        self,
        path: Path,
        migrations: Sequence[str],
        busy_seconds: float = BUSY_SECONDS,
        *,
        migrate: bool = True,
    ) -> None:
        """Open the file, or make it. Without `migrate`, an earlier format stays as it is."""
        _require_recent_sqlite()
        self.path = path
        # Notified after each commit that changed a row, in whichever process.
        self.notifier = Notifier(path.parent / "wake", path.stem)
        self._busy_seconds = busy_seconds
        self._local = threading.local()
        with contextlib.suppress(FileExistsError):
            os.close(private(path, os.O_CREAT | os.O_EXCL))
        self._migrations = migrations
        stored = self.format
        if stored < len(migrations):
            self._use_write_ahead_log()
            if migrate or stored == 0:
                self.migrate()

    @property
    def format(self) -> int:
        """How many of the migrations the file has had."""
        return self._schema_version(len(self._migrations))

    @property
    def is_migrated(self) -> bool:
        """Whether the file has had every migration."""
        return self.format == len(self._migrations)

    def migrate(self) -> None:
        """Apply the migrations that the file lacks, in one transaction."""
        with self.transaction():
            for script in self._migrations[self.format :]:
                for statement in script.split(";\n"):
                    self.run(statement)
            self.run(f"PRAGMA user_version = {len(self._migrations)}")

    def rows(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        """Run a statement and return its rows. The file's troubles raise `StorageError`."""
        connection = self._connection
        try:
            rows = connection.sqlite.execute(sql, [_column(each) for each in parameters]).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error
        connection.announce_commit(self.notifier)
        return rows

    def run(self, sql: str, *parameters: object) -> None:
        """Run a statement whose rows are not needed."""
        self.rows(sql, *parameters)

    def value(self, sql: str, *parameters: object) -> Any:
        """Run a query and return the first column of its first row, or None."""
        return next((row[0] for row in self.rows(sql, *parameters)), None)

    def all(self, model: type[T], sql: str, *parameters: object) -> list[T]:
        """Run a query and build a `model` from each row."""
        return [structure(dict(row), model) for row in self.rows(sql, *parameters)]

    def one(self, model: type[T], sql: str, *parameters: object) -> T | None:
        """Run a query and build a `model` from its first row, or return None."""
        return next(iter(self.all(model, sql, *parameters)), None)

    def insert(self, table: str, model: object, *, replace: bool = False) -> None:
        """Store an attrs instance as a row whose columns have its fields' names."""
        row = converter.unstructure(model)
        verb = "REPLACE" if replace else "INSERT"
        columns = ", ".join(row)
        placeholders = ", ".join("?" for _ in row)
        self.run(f"{verb} INTO {table} ({columns}) VALUES ({placeholders})", *row.values())

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock from the start, so that what is read inside stays true."""
        with self._begin("BEGIN IMMEDIATE"):
            yield

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        """Let several reads see one moment."""
        with self._begin("BEGIN"):
            yield

    def notify_after_commit(self, notifier: Notifier) -> None:
        """Wake the listeners of `notifier` too, when this thread next commits a change."""
        self._connection.notifiers.add(notifier)

    @property
    def own_writes(self) -> int:
        """How many rows this thread has changed."""
        return self._sqlite.total_changes

    def version(self) -> tuple[int, int]:
        """Return a value that changes whenever any thread or process writes."""
        return self.value("PRAGMA data_version"), self.own_writes

    def verify(self) -> None:
        """Read the whole file, to find damage before anything is written to it."""
        if self.value("PRAGMA quick_check(1)") != "ok":
            raise self.damaged("it fails SQLite's own check")
        self.run("PRAGMA shrink_memory")  # few of those pages will be read again

    def damaged(self, cause: str) -> StorageError:
        """Make the error that tells the owner that this file is damaged."""
        return Damaged(self.path, cause)

    def close(self) -> None:
        """Close this thread's connection. Its next query opens another."""
        if connection := self._local.__dict__.pop("connection", None):
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _sqlite(self) -> sqlite3.Connection:
        return self._connection.sqlite

    @property
    def _connection(self) -> _Connection:
        if not hasattr(self._local, "connection"):
            try:
                self._local.connection = _Connection(self.path, self._busy_seconds)
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from error
        connection: _Connection = self._local.connection
        return connection

    @contextlib.contextmanager
    def _begin(self, statement: str) -> Iterator[None]:
        """Run the block in a new transaction, or in the one that is already open."""
        if self._sqlite.in_transaction:
            yield
            return
        self.run(statement)
        try:
            yield
            self.run("COMMIT")
        finally:
            self._sqlite.rollback()

    def _schema_version(self, newest: int) -> int:
        [(version, tables)] = self.rows(
            "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        )
        if version > newest:
            raise NewerFormat(
                f"{self.path} was written by a newer release (format {version}; this one reads up "
                f"to {newest}) and was left as it is. Upgrade shadowclone-hub."
            )
        if version < 1 and tables:
            raise self.damaged("it holds another program's tables")
        return int(version)

    def _use_write_ahead_log(self) -> None:
        # SQLite's busy timeout does not cover two programs making this switch at once.
        deadline = time.monotonic() + self._busy_seconds
        while time.monotonic() < deadline:
            with contextlib.suppress(sqlite3.OperationalError):
                self._sqlite.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            time.sleep(0.01)
        self.run("PRAGMA journal_mode = WAL")

    def _explain(self, error: sqlite3.DatabaseError) -> Exception:
        """Turn SQLite's error into one that names the cause and the next step."""
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                advice = "is locked by another program. Close that program and try again."
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return DiskFull(
                    f"{self.path} cannot be written ({error}). Free some disk space and try again."
                )
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                advice = f"cannot be opened ({error}). Check its owner, its mode and the disk."
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                return self.damaged(str(error))
            case _ if isinstance(error, sqlite3.OperationalError):
                return RuntimeError(
                    f"shadowclone-hub made a faulty query ({error}). {self.path} is unharmed."
                )
            case _:
                return error
        return StorageError(f"{self.path} {advice}")


def _require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        found = ".".join(map(str, sqlite3.sqlite_version_info))
        oldest = ".".join(map(str, _OLDEST_SQLITE))
        raise OwnerError(
            f"This Python has SQLite {found}, and shadowclone-hub needs {oldest} or newer. Install "
            "it again with `uv tool install --managed-python`, whose Python brings its own."
        )


def _column(value: object) -> object:
    """Convert a value to what SQLite stores for it."""
    match value:
        case str():
            return well_formed(value)
        case None | int() | float():
            return value
        case datetime():
            return format_time(value)
        case _:
            return json.dumps(converter.unstructure(value))
