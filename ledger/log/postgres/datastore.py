"""`eventsourcing`'s PostgreSQL datastore, made durable, quick to fail and quick to recover."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from eventsourcing.postgres import PostgresDatastore
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Escaping, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from ledger.errors import BadInput, StoreDamaged, StoreUnavailable
from ledger.log.blocks import Block, Lease
from ledger.log.locks import POLL_SECONDS
from ledger.log.postgres.arrays import Packed, PackedDumper
from ledger.log.postgres.pooler import SESSION_CHANGED, SHARED_SESSIONS, shares_sessions
from ledger.log.postgres.schema import APPLICATION_ID, LAST
from ledger.log.postgres.url import without_password
from ledger.log.transaction import Transaction, Writers, timed_out

Connection = psycopg.Connection[Any]
_T = TypeVar("_T")

READERS_MAX = 8
# A peer that vanishes sends nothing, and the system's own limits are minutes or hours.
_UNLESS_IN_URL: dict[str, Any] = {
    "fallback_application_name": "ledger",
    "connect_timeout": 3,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
    "keepalives_count": 3,
}
# Said in each transaction, so that it holds even behind a pooler that we failed to notice.
# Under a stricter level, a writer would see the log as it was before it got the lock.
_BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
        WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true);"""
_SESSION = """
    SET search_path = pg_catalog, pg_temp;
    SET default_transaction_isolation = 'read committed';
    -- A host that hangs or vanishes must not keep the write lock, or its views, for ever.
    SET idle_in_transaction_session_timeout = '60s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET idle_session_timeout = 0;
    -- A plan that was made for an empty table is kept while the table grows.
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET plan_cache_mode = force_generic_plan;
"""
_TO_ROLL_BACK = (TransactionStatus.INTRANS, TransactionStatus.INERROR)
# SQLSTATE classes which mean that the tables are not what we wrote.
_DAMAGE = ("21", "22", "23", "3F", "42", "P0", "XX")


class PostgresLedgerDatastore(PostgresDatastore):
    """Connections to read, and one transaction at a time that writes.

    The inherited pool stays shut. It connects in the background and backs off, so a caller
    would wait out an outage, and never learn that its password was wrong.
    """

    def __init__(self, url: str, wait: float, read_only: bool = False) -> None:
        super().__init__("", "", "", "", "", originator_id_type="text")
        self.location = without_password(url)
        self._parameters = _UNLESS_IN_URL | _parameters(url)
        self._parameters["client_encoding"] = "UTF8"
        self._wait, self._read_only = wait, read_only
        self._closed = False
        self._writers, self._pool = Writers[Write](self.location, wait), _Pool()

    @property
    def writers(self) -> "Writers[Write]":
        self._writers = writers = self._writers.here()
        return writers

    @property
    def connections(self) -> "_Pool":
        # A forked child must leave its parent's alone. psycopg does not close them there.
        if self._pool.process != os.getpid():
            self._pool = _Pool()
        return self._pool

    @property
    def write(self) -> "Write | None":
        """This thread's open transaction."""
        return self.writers.open()

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        """One statement's rows. Outside `writing()` it may be sent twice, so it must only read."""

        def rows(connection: Connection) -> list[Any]:
            cursor = connection.execute(statement, parameters, binary=True)
            return cursor.fetchall() if cursor.rownumber is not None else []

        with self.translating():
            if write := self.write:
                return rows(write.connection)
            with _Use(self) as use:
                return use.start(rows, READERS_MAX)

    def writing(self, creating: bool = False) -> AbstractContextManager["Write"]:
        """Take the write lock and begin; within that, join. `creating` expects no tables."""
        self.refuse_unusable()
        if self._read_only:
            raise StoreUnavailable(f"{self.location} is not open for writing")
        return self.writers.writing(partial(Write, self, creating))

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        with self.writing() as write:
            depth = write.depth
            # The one before it is released on this trip, and the last by the commit.
            release = f"RELEASE s{depth};" if write.savepoints > depth else ""
            with self.translating():
                write.connection.execute(f"{release} SAVEPOINT s{depth}", prepare=False)
            write.depth = write.savepoints = depth + 1
            try:
                yield
            except BaseException:
                write.last, write.savepoints = None, depth + 1
                with self.translating():
                    write.connection.execute(f"ROLLBACK TO s{depth}", prepare=False)
                raise
            finally:
                write.depth = depth

    @contextmanager
    def get_connection(self) -> Iterator[Connection]:
        """A connection apart from the shared ones, for work that is long or changes its session."""
        with self.translating(), self.connect() as connection:
            yield connection

    @contextmanager
    def transaction(self, *, commit: bool = False) -> Iterator[psycopg.Cursor[Any]]:
        if commit:
            with self.writing() as write, self.translating():
                yield write.connection.cursor()
        else:
            with self.get_connection() as connection:
                yield connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def register_type_adapters(self) -> None:
        """Our tables use none of the library's composite types, so none is looked up."""

    def connect(self) -> Connection:
        self.refuse_unusable()

        def dial() -> Connection:
            return psycopg.connect(**self._parameters, autocommit=True, prepare_threshold=2)

        connection = dial()
        connection.adapters.register_dumper(Packed, PackedDumper)
        try:
            if shares_sessions(connection, dial):
                raise StoreUnavailable(f"cannot use {self.location}: {SHARED_SESSIONS}")
            connection.execute(f"{_SESSION} SET lock_timeout = {_milliseconds(self._wait)}")
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except psycopg.errors.LockNotAvailable:
            raise timed_out(self.location, self._wait) from None
        except psycopg.Error as error:
            if error.sqlstate in SESSION_CHANGED:
                raise StoreUnavailable(f"cannot use {self.location}: {SHARED_SESSIONS}") from None
            if (error.sqlstate or "").startswith(_DAMAGE) and error.sqlstate != "42501":
                raise StoreDamaged(f"{self.location} is damaged: {_cause(error)}") from None
            raise StoreUnavailable(f"cannot use {self.location}: {_cause(error)}") from None

    def close(self) -> None:
        # A bad URL made no pool.
        if hasattr(self, "_pool"):
            self._closed = True
            self.connections.drop_idle()

    def refuse_unusable(self) -> None:
        if self._closed:
            raise StoreUnavailable(f"cannot use {self.location}: it is closed")


class _Slot:
    connection: Connection | None = None


class _Pool:
    """The last slot is the writer's, unless another is free."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.slots = [_Slot() for _ in range(READERS_MAX + 1)]
        self.users: dict[_Slot, Lease[_Slot]] = {}

    def drop_idle(self) -> None:
        for slot in self.slots:
            lease = Lease(self.users)
            try:
                if slot.connection and lease.take(slot):
                    slot.connection.close()
            finally:
                lease.give_back()


class _Use(Block["_Use"]):
    """One of the kept connections, which goes back with no transaction open, or is closed."""

    def __init__(self, store: PostgresLedgerDatastore) -> None:
        self._store, self._pool = store, store.connections
        self._lease = Lease(self._pool.users)

    def begin(self) -> "_Use":
        return self

    def start(self, first: Callable[[Connection], _T], slots: int | None = None) -> _T:
        """The connection's first answer. `first` commits nothing, so it can be sent again."""
        store = self._store
        store.refuse_unusable()
        deadline = time.monotonic() + store.writers.wait
        while not any(map(self._lease.take, self._pool.slots[:slots])):
            if time.monotonic() >= deadline:
                raise StoreUnavailable(f"every connection to {store.location} is busy; try again")
            time.sleep(POLL_SECONDS)
        slot = self._lease.held
        assert slot
        if (kept := slot.connection) and not kept.closed:
            try:
                self.connection = kept
                return first(kept)
            except psycopg.Error:
                if not kept.broken:
                    raise
                # What ended this one has most likely ended the others.
                self._pool.drop_idle()
        self.connection = slot.connection = store.connect()
        return first(self.connection)

    def end(self) -> None:
        if self._pool.process != os.getpid():
            return
        if (slot := self._lease.held) and (connection := slot.connection):
            with suppress(psycopg.Error):
                if connection.pgconn.transaction_status in _TO_ROLL_BACK:
                    connection.rollback()
            if (
                connection.pgconn.transaction_status != TransactionStatus.IDLE
                or self._store._closed
            ):
                connection.close()
                self._pool.drop_idle()
        self._lease.give_back()


class Write(Transaction):
    """A transaction that holds the write lock."""

    def __init__(self, store: PostgresLedgerDatastore, creating: bool) -> None:
        super().__init__(store.writers)
        self._store, self._creating, self._use = store, creating, _Use(store)
        self.has_written = False
        # Savepoints whose blocks are open, and those that the server has not been told to release.
        self.depth = self.savepoints = 0

    @property
    def connection(self) -> Connection:
        return self._use.connection

    def open(self) -> None:
        with self._store.translating():
            self.last = self._use.start(lambda one: _begin(one, self.deadline, self._creating))

    def handle(self) -> "Write":
        return self

    def commit(self) -> None:
        location = self._store.location
        # PostgreSQL answers the COMMIT of a failed transaction with a rollback, and no error.
        if self.connection.pgconn.transaction_status != TransactionStatus.INTRANS:
            raise StoreUnavailable(f"a write to {location} failed, and nothing was recorded")
        try:
            _run_script(self.connection, "COMMIT")
        except psycopg.Error as error:
            raise StoreUnavailable(
                f"{location} did not confirm a commit, which may or may not have landed: "
                f"{_cause(error)}"
            ) from None

    def close(self) -> None:
        self._use.end()


def _parameters(url: str) -> dict[str, Any]:
    try:
        return conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        # libpq's own message quotes the URL.
        raise BadInput(
            "the PostgreSQL URL cannot be read. Its form is postgresql://USER:PASSWORD@HOST:PORT/"
            "DATABASE?NAME=VALUE, with libpq's names, and with %, & and spaces percent-encoded"
        ) from None


def _begin(connection: Connection, deadline: float, creating: bool) -> tuple[int, bytes] | None:
    """Begin, lock and read the end of the log, in one round trip."""
    # An advisory lock, since LOCK TABLE takes the right to change rows.
    last = _run_script(
        connection,
        f"{_BEGIN} SET LOCAL lock_timeout = {_milliseconds(deadline - time.monotonic())};"
        f"SELECT pg_advisory_xact_lock({APPLICATION_ID}, 0); {'' if creating else LAST}",
    )
    if creating or not last.ntuples:
        return None
    return int(last.get_value(0, 0) or 0), Escaping().unescape_bytea(last.get_value(0, 1) or b"")


def _run_script(connection: Connection, script: str) -> PGresult:
    """The last statement's result, as text."""
    if threading.current_thread() is threading.main_thread():
        result = connection.execute(script, prepare=False).set_result(-1).pgresult
        assert result
        return result
    # psycopg's own wait can be interrupted, which only the main thread needs. It takes the GIL
    # back for each result, and in a busy server has to queue for it each time.
    result = connection.pgconn.exec_(script.encode())
    if result.status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
        raise psycopg.errors.error_from_result(result)
    return result


def _milliseconds(seconds: float) -> int:
    # Zero would mean no limit.
    return max(1, int(min(seconds * 1000, 2**31 - 1)))


def _cause(error: psycopg.Error) -> str:
    # The first line alone: the detail may quote a row's content.
    return error.diag.message_primary or " ".join(str(error).partition("\n")[0].split())
