"""`eventsourcing`'s SQLite datastore, made durable and safe for many writing processes."""

import os
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from eventsourcing.sqlite import SQLiteDatastore

from ledger.errors import StoreDamaged, StoreUnavailable
from ledger.log.blocks import Block
from ledger.log.locks import FileLock
from ledger.log.sqlite.pin import BUSY_SECONDS, Pin
from ledger.log.sqlite.pool import Pool, new_lease
from ledger.log.transaction import Joined, Transaction, Writers

_LOCK_FAULTS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
# Outside these, an error means that the file is not what we wrote.
_PASSING_FAULTS = frozenset(
    {
        *_LOCK_FAULTS,
        *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY),
        *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM),
    }
)


class LedgerDatastore(SQLiteDatastore):
    """Connections to read, and one transaction at a time that writes.

    The inherited pool stays empty. An interrupt can leave it locked, and it knows of no fork.
    """

    def __init__(self, path: Path, lock: Path, wait: float, read_only: bool = False) -> None:
        super().__init__(str(path), originator_id_type="text")
        self.path, self.lock, self.read_only = path.absolute(), lock, read_only
        self.is_closed = False
        # Judged once: after this, the WAL that we find may be our own first connection's.
        keeps_wal = read_only and Path(f"{self.path}-wal").exists()
        self.readers = Pool(self.path, partial(_reader, self.path, keeps_wal), writes=False)
        self.writer = Pool(self.path, partial(_writer, self.path), writes=True)
        self._writers = Writers[Write](str(lock), wait)
        # Also at exit, so that a program that never closes its ledger leaves no WAL.
        weakref.finalize(self, _close_idle, self.readers, self.writer)

    @property
    def writers(self) -> "Writers[Write]":
        self._writers = writers = self._writers.here()
        return writers

    def writing(self) -> AbstractContextManager[Any]:
        """Take the write lock and begin; within that, join. It gives the connection."""
        return self.writers.writing(partial(Write, self))

    def inserting(self) -> AbstractContextManager[Any]:
        """Inside `writing()`, for what moves the end of the log."""
        write = self.writers.open()
        assert write
        write.last = None
        return Joined(write)

    def transaction(self, *, commit: bool) -> AbstractContextManager[Any]:  # type: ignore[override]
        """Yields something with `execute`. Inside a write, it is that write's own connection."""
        if commit:
            return self.writing()
        return Joined(write) if (write := self.writers.open()) else Read(self)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        with self.writing() as db:
            db.execute("SAVEPOINT step")
            try:
                yield
            except BaseException:
                if write := self.writers.open():
                    write.last = None
                if db.in_transaction:
                    db.execute("ROLLBACK TO step")
                raise
            finally:
                if db.in_transaction:
                    db.execute("RELEASE step")

    def empty_the_wal(self) -> bool:
        """False if a reader is still on a snapshot that the WAL holds."""
        with self.writers.writing(partial(_Checkpoint, self)) as db:
            # Other writers wait for as long as this does.
            db.execute("PRAGMA busy_timeout=100")
            [(busy, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            db.execute(f"PRAGMA busy_timeout={BUSY_SECONDS * 1000:.0f}")
        return not busy

    def close(self) -> None:
        self.is_closed = True
        self.readers.close()
        self.writer.close()

    def __del__(self) -> None:
        """The finalizer does it."""

    def translate(self, error: BaseException) -> None:
        if isinstance(error, sqlite3.Error):
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code not in _PASSING_FAULTS:
                raise StoreDamaged(f"{self.path} is damaged: {error}") from error
            # After an unlock that failed, SQLite goes on counting that lock as held.
            if code in _LOCK_FAULTS and (database := self.writer.database):
                database.close_idle()
            # SQLite says "full" only of some of the writes that find no room.
            hint = "; is the disk full?" if code == sqlite3.SQLITE_IOERR else ""
            raise StoreUnavailable(f"cannot use {self.path}: {error}{hint}") from error

    def unusable(self, error: OSError) -> StoreUnavailable:
        return StoreUnavailable(f"cannot use {self.path}: {error.strerror}")


class Write(Transaction):
    """The file lock covers every commit, and so every WAL checkpoint: up to SQLite 3.51.2, a
    checkpoint that races another process's commit can lose it."""

    db: sqlite3.Connection

    def __init__(self, store: LedgerDatastore) -> None:
        super().__init__(writers := store.writers)
        self._store, self._lease = store, new_lease()
        self._lock = FileLock(store.lock, writers.wait)

    def open(self) -> None:
        self._lock_and_connect()
        self.db.execute("BEGIN IMMEDIATE")
        self._changes_before = self.db.total_changes

    def handle(self) -> sqlite3.Connection:
        # A full disk undoes the whole transaction, and later statements would commit one by one.
        if not self.db.in_transaction:
            path = self._store.path
            raise StoreUnavailable(f"a write to {path} failed, and nothing was recorded")
        return self.db

    def commit(self) -> None:
        self.handle().execute("COMMIT")
        try:
            # The files may have gone since the transaction began.
            (pin := self._pin).check(self._store.path)
            pin.note()
        except OSError as error:
            raise self._store.unusable(error) from None

    def close(self) -> None:
        if db := self._lease.held:
            with suppress(sqlite3.Error):
                db.rollback()
        self._store.writer.give_back(self._lease)
        self._lock.end()

    def translate(self, error: BaseException) -> None:
        self._store.translate(error)

    def has_written(self) -> bool:
        return self.db.total_changes != self._changes_before

    @property
    def _pin(self) -> Pin:
        assert self._store.writer.database
        return self._store.writer.database.pin

    def _lock_and_connect(self) -> None:
        store = self._store
        if store.read_only or store.is_closed:
            raise StoreUnavailable(f"{store.path} is not open for writing")
        self._lock.begin()
        try:
            self.db = store.writer.take(self._lease)
            if (now := self._pin.state()).links > 1:
                _refuse_second_name(store.path)
            if self._pin.was_overwritten(now):
                self._refuse_damage()
        except OSError as error:
            raise store.unusable(error) from None
        except StoreUnavailable:
            if (db := self._lease.held) and self._pin.wal_is_deleted():
                # Ours is the last descriptor of what was acknowledged.
                db.execute("PRAGMA wal_checkpoint")
            raise

    def _refuse_damage(self) -> None:
        self.db.execute("PRAGMA shrink_memory")
        with suppress(sqlite3.DatabaseError):
            if self.db.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]:
                return
        raise StoreDamaged(f"{self._store.path} was overwritten while the ledger was open")


class _Checkpoint(Write):
    """The write lock with no transaction, which is how SQLite must be asked."""

    def open(self) -> None:
        self._lock_and_connect()

    def handle(self) -> sqlite3.Connection:
        return self.db

    def commit(self) -> None:
        self._pin.note()


class Read(Block[sqlite3.Cursor]):
    """A connection to read from. A `long` read keeps its snapshot by a lock of our own."""

    def __init__(self, store: LedgerDatastore, long: bool = False) -> None:
        self._store, self._lease, self._long = store, new_lease(), long
        self._cursor: sqlite3.Cursor | None = None

    def begin(self) -> sqlite3.Cursor:
        store = self._store
        if store.is_closed:
            raise StoreUnavailable(f"cannot use {store.path}: it is closed")
        try:
            self._cursor = store.readers.take(self._lease).cursor()
        except OSError as error:
            raise store.unusable(error) from None
        if self._long and (database := store.readers.database):
            database.long_reads.add(self._lease)
            database.pin.stop_checkpoints(True)
        return self._cursor

    def end(self) -> None:
        readers = self._store.readers
        if self._long and (database := readers.database):
            database.long_reads.discard(self._lease)
            database.pin.stop_checkpoints(bool(database.long_reads))
        if (db := self._lease.held) and self._cursor:
            with suppress(sqlite3.Error):
                self._cursor.close()
                db.rollback()
            # One that takes the file as unchanging would miss all that is written after a fault.
            if isinstance(db, _Unchanging) and not self._store.read_only and readers.database:
                readers.database.close(db)
        readers.give_back(self._lease)

    def translate(self, error: BaseException) -> None:
        self._store.translate(error)


class _Unchanging(sqlite3.Connection):
    pass


def _reader(path: Path, keeps_wal: bool) -> sqlite3.Connection:
    if _is_writable(path) and path.stat().st_nlink == 1:
        # A reader must not fold a crashed writer's WAL into the file that it examines.
        # With no such WAL, `mode=ro` would leave side files behind.
        db = _connect(path, "mode=ro" if keeps_wal else "mode=rw")
    elif _is_writable(path) or Path(f"{path}-wal").exists():
        db = _connect(path, "mode=ro")
    else:
        # `mode=ro` fails where it cannot make its side files.
        db = _connect(path, "immutable=1", _Unchanging)
    db.execute("PRAGMA query_only=ON")
    # A scan reads each page once, and through a larger cache it takes a quarter longer.
    db.execute("PRAGMA cache_size=-4096")
    return db


def _writer(path: Path) -> sqlite3.Connection:
    # SQLite would open it to read, and the connection is kept for good.
    if not _is_writable(path):
        raise StoreUnavailable(f"cannot write to {path}: it is read-only or gone")
    _refuse_second_name(path)
    db = _connect(path, "mode=rw")
    # The pages that one batch touches in a long log. With less, most are read twice.
    db.execute("PRAGMA cache_size=-131072")
    db.execute("PRAGMA journal_mode=WAL").fetchall()
    db.execute("PRAGMA temp_store=MEMORY")
    # Or a page that SQLite reuses would keep content that is later erased.
    db.execute("PRAGMA secure_delete=ON")
    return db


def _connect(
    path: Path, mode: str, kind: type[sqlite3.Connection] = sqlite3.Connection
) -> sqlite3.Connection:
    db = sqlite3.connect(
        f"{path.as_uri()}?{mode}",
        uri=True,
        timeout=BUSY_SECONDS,
        check_same_thread=False,
        isolation_level=None,
        factory=kind,
    )
    # The file is evidence from elsewhere as often as it is ours.
    db.execute("PRAGMA trusted_schema=OFF")
    # For a reader too, since whichever closes last folds the WAL.
    db.execute("PRAGMA synchronous=FULL")
    db.execute("PRAGMA fullfsync=ON")  # On macOS a plain fsync stops at the disk's cache.
    return db


def _is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def _refuse_second_name(path: Path) -> None:
    """Each name of a file would have a WAL of its own."""
    if path.stat().st_nlink > 1:
        raise StoreUnavailable(
            f"cannot write to {path}: it has another hard link, as `cp -l` makes. "
            "Remove that one, and use `ledger backup` for a copy"
        )


def _close_idle(*pools: Pool) -> None:
    for pool in pools:
        pool.close_idle()
