"""`eventsourcing`'s SQLite connections, made durable and safe for many writing processes."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from eventsourcing.domain import EventSourcingError
from eventsourcing.sqlite import SQLiteConnection, SQLiteConnectionPool, SQLiteDatastore

from ledger.errors import StoreDamaged, StoreUnavailable
from ledger.log.locks import FileLock

# Outside these, an error means that the file is not what we wrote.
_PASSING_FAULTS = frozenset(
    {
        *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL),
        *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY),
        *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM),
    }
)


class _Pool(SQLiteConnectionPool):
    def __init__(self, path: Path, read_only: bool) -> None:
        super().__init__(db_name=str(path), max_overflow=256)
        self._path = path
        self._read_only = read_only

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?{self._mode()}",
            uri=True,
            check_same_thread=False,
            isolation_level=None,
        )
        connection.execute(f"PRAGMA query_only={int(self._read_only)}")
        # The file is evidence from elsewhere as often as it is ours.
        connection.execute("PRAGMA trusted_schema=OFF")
        connection.execute("PRAGMA cache_size=-65536")
        return connection

    def _mode(self) -> str:
        writable = os.access(self._path, os.W_OK) and os.access(self._path.parent, os.W_OK)
        if Path(f"{self._path}-wal").exists():
            # A reader must not fold a crashed writer's log into the file that it examines.
            return "mode=ro" if self._read_only or not writable else "mode=rw"
        # `mode=ro` would leave side files behind, or fail where it cannot make them.
        return "mode=rw" if writable else "immutable=1"

    def _create_connection(self) -> SQLiteConnection:
        return SQLiteConnection(self.connect(), max_age=None)


class LedgerDatastore(SQLiteDatastore):
    """Pooled connections to read, and one to write under a file lock.

    The lock covers every commit, and so every WAL checkpoint: up to SQLite 3.51.2, a checkpoint
    that races another process's commit can lose it.
    """

    def __init__(self, path: Path, lock: FileLock, read_only: bool = False) -> None:
        super().__init__(str(path), originator_id_type="text")
        self.path = path.absolute()
        self.pool: _Pool = _Pool(self.path, read_only)
        self._read_only = read_only
        self._lock = lock
        self._process = os.getpid()
        self._writer: sqlite3.Connection | None = None
        self._writing_thread: int | None = None

    def transaction(self, *, commit: bool) -> AbstractContextManager[Any]:  # type: ignore[override]
        """Yields something with `execute`. Inside a write, it is that write's own connection."""
        if self._writing_thread == threading.get_ident():
            return self._joined
        if os.getpid() != self._process:
            raise StoreUnavailable("an open ledger cannot cross a fork: open it in the new process")
        return self._write() if commit else self._read()

    def close(self) -> None:
        # A forked child must leave the parent's connections and locks alone.
        if os.getpid() == self._process:
            self._lock.close()
            super().close()
            if self._writer is not None:
                self._writer.close()
                self._writer = None

    @contextmanager
    def _read(self) -> Iterator[sqlite3.Cursor]:
        try:
            with self.get_connection(commit=False) as connection, connection.cursor() as cursor:
                yield cursor
        except (sqlite3.Error, EventSourcingError) as error:
            raise store_error(self.path, error) from error

    @contextmanager
    def _write(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                writer = self._writer or self._connect_writer()
                writer.execute("BEGIN IMMEDIATE")
                try:
                    self._writing_thread = threading.get_ident()
                    yield writer
                    writer.commit()
                finally:
                    self._writing_thread = None
                    if writer.in_transaction:
                        writer.rollback()
            except sqlite3.Error as error:
                raise store_error(self.path, error) from error

    def _connect_writer(self) -> sqlite3.Connection:
        if self._read_only or self.pool.closed:
            raise StoreUnavailable(f"{self.path} is not open for writing")
        writer = self.pool.connect()
        writer.execute("PRAGMA journal_mode=WAL")
        writer.execute("PRAGMA synchronous=FULL")
        writer.execute("PRAGMA fullfsync=ON")  # On macOS a plain fsync stops at the disk's cache.
        writer.execute("PRAGMA temp_store=MEMORY")
        self._writer, self._joined = writer, nullcontext(writer)
        return writer


def store_error(path: Path, error: Exception) -> StoreUnavailable:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in _PASSING_FAULTS or isinstance(error, EventSourcingError):
        return StoreUnavailable(f"cannot use {path}: {str(error) or 'it is closed'}")
    return StoreDamaged(f"{path} is damaged: {error}")
