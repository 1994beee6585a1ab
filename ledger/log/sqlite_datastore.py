"""`eventsourcing`'s SQLite connections, made durable and safe for many writing processes."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from threading import get_ident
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
        self.path = path
        self.read_only = read_only
        self.process = os.getpid()
        # Judged once: after this, the WAL that we find may be our own first connection's.
        self._found_wal = Path(f"{path}-wal").exists()

    def refuse_fork(self) -> None:
        if os.getpid() != self.process:
            raise StoreUnavailable("an open ledger cannot cross a fork: open it in the new process")

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?{self._mode()}",
            uri=True,
            check_same_thread=False,
            isolation_level=None,
        )
        connection.execute(f"PRAGMA query_only={int(self.read_only)}")
        # The file is evidence from elsewhere as often as it is ours.
        connection.execute("PRAGMA trusted_schema=OFF")
        # A scan reads each page once, and through a larger cache it takes a quarter longer.
        connection.execute("PRAGMA cache_size=-4096")
        return connection

    def is_writable(self) -> bool:
        return os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)

    def _mode(self) -> str:
        if not self.is_writable():
            # `mode=ro` fails where it cannot make its side files.
            return "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        # A reader must not fold a crashed writer's log into the file that it examines.
        # With no such log, `mode=ro` would leave side files behind.
        return "mode=ro" if self.read_only and self._found_wal else "mode=rw"

    def _create_connection(self) -> SQLiteConnection:
        # One that takes the file as unchanging would miss all that is written once the fault ends.
        lasting = self.read_only or self.is_writable()
        return SQLiteConnection(self.connect(), max_age=None if lasting else 0)


class Writer:
    """The one connection that writes. Entering it takes the lock and begins; entering again joins.

    The lock covers every commit, and so every WAL checkpoint: up to SQLite 3.51.2, a checkpoint
    that races another process's commit can lose it.
    """

    # Valid for the thread that has entered.
    db: sqlite3.Connection

    def __init__(self, pool: _Pool, lock: FileLock) -> None:
        self.thread: int | None = None
        self._pool = pool
        self._lock = lock
        self._depth = self._changes_before = 0
        self._connected = False

    def __enter__(self) -> sqlite3.Connection:
        if self.thread == (thread := get_ident()):
            self._depth += 1
            return self.db
        self._pool.refuse_fork()
        self._lock.acquire()
        try:
            if not self._connected:
                self._connect()
            self.db.execute("BEGIN IMMEDIATE")
        except BaseException as error:
            self._end(error)
            raise
        self.thread, self._changes_before = thread, self.db.total_changes
        return self.db

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._depth:
            self._depth -= 1
            if isinstance(error, sqlite3.Error):
                raise store_error(self._pool.path, error) from error
            return
        try:
            if error is None:
                if not self.db.in_transaction:
                    raise self._undone()
                self.db.execute("COMMIT")
        except BaseException as failure:
            error = failure
            raise
        finally:
            self._end(error)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        with self as db:
            # A full disk undoes the whole transaction. A savepoint would then commit by itself.
            if not db.in_transaction:
                raise self._undone()
            db.execute("SAVEPOINT step")
            try:
                yield
            except BaseException:
                if db.in_transaction:
                    db.execute("ROLLBACK TO step")
                raise
            finally:
                if db.in_transaction:
                    db.execute("RELEASE step")

    def empty_the_wal(self) -> bool:
        """False if a reader is still on a snapshot that the WAL holds."""
        self._pool.refuse_fork()
        self._lock.acquire()
        try:
            if not self._connected:
                self._connect()
            # Other writers wait for as long as this does.
            self.db.execute("PRAGMA busy_timeout=100")
            [(busy, _, _)] = self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            self.db.execute("PRAGMA busy_timeout=5000")
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)
        return not busy

    def has_written(self) -> bool:
        return self.thread == get_ident() and self.db.total_changes != self._changes_before

    def close(self) -> None:
        self._lock.close()
        if self._connected:
            self._connected = False
            self.db.close()

    def _undone(self) -> StoreUnavailable:
        return StoreUnavailable(f"a write to {self._pool.path} failed, and nothing was recorded")

    def _end(self, error: BaseException | None) -> None:
        self.thread = None
        try:
            if error is not None and self._connected:
                with suppress(sqlite3.Error):
                    self.db.rollback()
        finally:
            self._lock.release()
        if isinstance(error, sqlite3.Error):
            raise store_error(self._pool.path, error) from error

    def _connect(self) -> None:
        if self._pool.read_only or self._pool.closed:
            raise StoreUnavailable(f"{self._pool.path} is not open for writing")
        # SQLite would open it to read, and the connection is kept for good.
        if not self._pool.is_writable():
            raise StoreUnavailable(f"cannot write to {self._pool.path}: it is read-only or gone")
        self.db = self._pool.connect()
        self.db.execute("PRAGMA cache_size=-65536")
        self.db.execute("PRAGMA journal_mode=WAL")
        self.db.execute("PRAGMA synchronous=FULL")
        self.db.execute("PRAGMA fullfsync=ON")  # On macOS a plain fsync stops at the disk's cache.
        self.db.execute("PRAGMA temp_store=MEMORY")
        # Or a page that SQLite reuses would keep content that is later erased.
        self.db.execute("PRAGMA secure_delete=ON")
        self._connected = True


class LedgerDatastore(SQLiteDatastore):
    """Pooled connections to read, and one to write."""

    def __init__(self, path: Path, lock: FileLock, read_only: bool = False) -> None:
        super().__init__(str(path), originator_id_type="text")
        self.path = path.absolute()
        self.pool: _Pool = _Pool(self.path, read_only)
        self.writer = Writer(self.pool, lock)

    def transaction(self, *, commit: bool) -> AbstractContextManager[Any]:  # type: ignore[override]
        """Yields something with `execute`. Inside a write, it is that write's own connection."""
        return self.writer if commit or self.writer.thread == get_ident() else self._read()

    def close(self) -> None:
        # A forked child must leave the parent's connections and locks alone.
        if os.getpid() == self.pool.process:
            super().close()
            self.writer.close()

    @contextmanager
    def _read(self) -> Iterator[sqlite3.Cursor]:
        self.pool.refuse_fork()
        try:
            with self.get_connection(commit=False) as connection, connection.cursor() as cursor:
                yield cursor
        except (sqlite3.Error, EventSourcingError) as error:
            raise store_error(self.path, error) from error


def store_error(path: Path, error: Exception) -> StoreUnavailable:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in _PASSING_FAULTS or isinstance(error, EventSourcingError):
        # SQLite says "full" only of some of the writes that find no room.
        hint = "; is the disk full?" if code == sqlite3.SQLITE_IOERR else ""
        return StoreUnavailable(f"cannot use {path}: {str(error) or 'it is closed'}{hint}")
    return StoreDamaged(f"{path} is damaged: {error}")
