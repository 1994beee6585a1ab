"""The log's tables in a PostgreSQL database."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NoReturn
from uuid import UUID

from eventsourcing.postgres import PostgresApplicationRecorder
from psycopg.sql import SQL, Composed

from ledger.events import streams
from ledger.log.application import Log
from ledger.log.postgres import arrays, integrity
from ledger.log.postgres.advisory_lock import AdvisoryOwner
from ledger.log.postgres.datastore import PostgresLedgerDatastore
from ledger.log.postgres.schema import LAST, STATEMENTS
from ledger.log.recorder import (
    PAGE_BYTES_MAX,
    PAGE_ROWS_MAX,
    RANK_MAX,
    SEQ_MAX,
    LedgerRecorder,
    Owner,
    recorded_at_in,
)
from ledger.log.rows import CONTROLS, Entry, Moves, Row, StoredRecord, Tip, damaged
from ledger.log.sqlite.store import write_log
from ledger.log.tlog.merkle import Frontier
from ledger.log.transfer import transfer

_COLUMNS = "seq, capture, id, stream, stream_version, type, record, hashes, salt, body"
_ROWS = """ledger.events LEFT JOIN LATERAL (SELECT salt, body FROM ledger.content
    WHERE content.seq = events.seq AND (salt <> '' OR body <> '') LIMIT 1) content ON true"""
# Cut by size on the server, which knows a value's length without reading it.
_PAGE = f"""SELECT {_COLUMNS} FROM (
    SELECT {_COLUMNS}, sum(length(record) + coalesce(length(body), 0))
        OVER (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
    FROM {_ROWS} WHERE seq > %s::bigint AND seq <= %s::bigint {{of_types}}
    ORDER BY seq LIMIT {PAGE_ROWS_MAX}
) page WHERE coalesce(bytes_before, 0) <= {PAGE_BYTES_MAX} ORDER BY seq"""
_EXISTING = """SELECT
    (SELECT seq FROM ledger.events WHERE sha256(id) = sha256(new.id) AND capture = new.capture),
    (SELECT stream_version FROM ledger.events WHERE sha256(stream) = sha256(new.stream)
        ORDER BY stream_version DESC LIMIT 1)
    FROM unnest(%b::bytea[], %b::text[], %b::bytea[])
    WITH ORDINALITY AS new (id, capture, stream, n) ORDER BY n"""
# A range, since with an equality the planner may walk the whole log backwards by seq.
_LOOKUP = """SELECT seq FROM ledger.lookups WHERE sha256(key) BETWEEN sha256(%s) AND sha256(%s)
    ORDER BY sha256(key) DESC, seq DESC LIMIT %s::bigint"""
_INSERTS = (
    "INSERT INTO ledger.events SELECT * FROM unnest(%b::bigint[], %b::text[], %b::bytea[],"
    " %b::bytea[], %b::bigint[], %b::text[], %b::bytea[], %b::bytea[])",
    "INSERT INTO ledger.content SELECT * FROM unnest(%b::bigint[], %b::bytea[], %b::bytea[])",
    "INSERT INTO ledger.lookups SELECT * FROM unnest(%b::bigint[], %b::bytea[])",
    "INSERT INTO ledger.agenda SELECT * FROM unnest(%b::bytea[], %b::bytea[], %b::bigint[])"
    " ON CONFLICT (sha256(stream)) DO UPDATE SET list = excluded.list, rank = excluded.rank",
    "DELETE FROM ledger.agenda"
    " WHERE sha256(stream) = ANY (ARRAY(SELECT sha256(unnest(%b::bytea[]))))",
)
# Sessions whose snapshot is older than the last erasure. Autovacuum has no user.
_OLDER_READERS = """SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL
    AND age(backend_xmin) >= (SELECT age(xmin) FROM ledger.events
        WHERE sha256(stream) = sha256(%s) ORDER BY stream_version DESC LIMIT 1)"""


class PostgresLedgerRecorder(LedgerRecorder, PostgresApplicationRecorder):
    datastore: PostgresLedgerDatastore

    def __init__(self, datastore: PostgresLedgerDatastore) -> None:
        super().__init__(datastore)
        self.sql_create_statements = [Composed([SQL(statement)]) for statement in STATEMENTS]
        self._run = datastore.run

    @property
    def location(self) -> str:
        return self.datastore.location

    def exists(self) -> bool:
        return bool(self._run("SELECT FROM pg_namespace WHERE nspname = 'ledger'"))

    def create(self, secrets: dict[str, bytes]) -> None:
        with self.datastore.writing(creating=True):
            self.create_table()
            for secret in secrets.items():
                self._run("INSERT INTO ledger.secrets VALUES (%s, %s)", secret)

    def writing(self) -> AbstractContextManager[object]:
        return self.datastore.writing()

    def savepoint(self) -> AbstractContextManager[object]:
        return self.datastore.savepoint()

    def is_writing(self) -> bool:
        return self.datastore.writers.current() is not None

    def uncommitted(self) -> bool:
        write = self.datastore.write
        return write is not None and write.has_written

    def own(self, name: str) -> Owner | None:
        owner = AdvisoryOwner(self.datastore, name)
        return owner if owner.holds() else None

    def last(self) -> tuple[int, bytes]:
        write = self.datastore.write
        if write and write.last:
            return write.last
        last: tuple[int, bytes] = next(iter(self._run(LAST)), (0, b""))
        if write:
            write.last = last
        return last

    def last_of(self, stream: str) -> tuple[int, bytes]:
        query = """SELECT seq, hashes FROM ledger.events WHERE sha256(stream) = sha256(%s)
            ORDER BY stream_version DESC LIMIT 1"""
        return next(iter(self._run(query, [stream.encode()])), (0, b""))

    def read_tip(self, seq: int, hashes: bytes) -> Tip:
        # In one round trip: with several writers, most appends find that the log has moved.
        peaks = [seq >> bit << bit for bit in range(seq.bit_length()) if seq >> bit & 1]
        query = f"""SELECT seq, hashes, CASE WHEN seq = %s::bigint THEN record END, controls
            FROM ledger.events, (SELECT ({_LOOKUP}) AS controls OFFSET 0) latest
            WHERE seq = ANY (%b::bigint[] || controls)"""
        key = CONTROLS.encode()
        found = {row[0]: row for row in self._run(query, (seq, key, key, 1, [1, *peaks]))}
        for missing in {1, *peaks} - found.keys():
            raise damaged(missing)
        self.refuse_other_ledger(found[1][1])
        frontier = Frontier.at(seq, lambda peak: found[peak][1])
        changed = found[1][3]
        controls = (changed, bytes(found[changed][1])) if changed in found else (0, b"")
        return Tip(frontier, hashes, recorded_at_in(seq, found[seq][2]), controls)

    def page(self, after: int, stop: int, types: Sequence[str] = ()) -> list[Row]:
        query = _PAGE.format(of_types="AND type = ANY (%b::text[])" if types else "")
        # No type has a NUL in its name, and `text` cannot be asked for one.
        wanted = [[name.replace("\0", " ") for name in types]] if types else []
        return list(map(_row, self._run(query, (after, stop, *wanted))))

    def existing(self, entries: Sequence[Entry]) -> list[tuple[int | None, int | None]]:
        asked = [(one.id.encode(), one.capture, one.originator_id.encode()) for one in entries]
        return self._run(_EXISTING, arrays.columns(asked)) if asked else []

    def stored_hashes(self, seq: int) -> bytes:
        for (hashes,) in self._run("SELECT hashes FROM ledger.events WHERE seq = %s", [seq]):
            return bytes(hashes)
        raise damaged(seq)

    def insert_rows(
        self, rows: Sequence[Row], lookups: Sequence[tuple[str, int]], moves: Moves
    ) -> None:
        changes: tuple[list[Any], ...] = (
            [(*row[:2], row.id.encode(), row.stream.encode(), *row[4:8]) for row in rows],
            [(row.seq, row.salt, row.content) for row in rows if row.content is not None],
            [(seq, key.encode()) for key, seq in lookups],
            [(stream.encode(), to[0].encode(), to[1]) for stream, to in moves.items() if to],
            [(stream.encode(),) for stream, to in moves.items() if to is None],
        )
        # One statement for all the tables, so one round trip.
        steps = [f"step{n} AS ({_INSERTS[n]})" for n, change in enumerate(changes) if change]
        if not steps:
            return
        columns = [column for change in changes for column in arrays.columns(change)]
        with self.datastore.writing() as write:
            write.has_written, write.last = True, None
            self._run(f"WITH {', '.join(steps)} SELECT", columns)
            if rows:
                write.last = rows[-1].seq, rows[-1].hashes

    def erase_content(self, seqs: Sequence[int]) -> None:
        query = "UPDATE ledger.content SET salt = '', body = '' WHERE seq = ANY (%s::bigint[])"
        with self.datastore.writing() as write:
            write.has_written = True
            self._run(query, [list(seqs)])

    def purge(self) -> bool:
        if self._run(_OLDER_READERS, [streams.ERASURES().encode()]):
            return False
        # Not FULL, and no truncation: either would stop every reader and writer meanwhile.
        # For a role that does not own the table it does nothing, and autovacuum follows.
        with self.datastore.get_connection() as connection:
            connection.execute("VACUUM (TRUNCATE false) ledger.content")
        return True

    def copy_to(self, path: Path) -> None:
        write_log(path, self.secrets(), lambda copy: transfer(Log(self), copy))

    def waiting(self, name: str, limit: int, up_to_rank: int = RANK_MAX) -> list[str]:
        query = """SELECT stream FROM ledger.agenda
            WHERE sha256(list) = sha256(%s) AND rank <= %s::bigint
            ORDER BY rank, stream LIMIT %s::bigint"""
        return [_text(stream) for (stream,) in self._run(query, (name.encode(), up_to_rank, limit))]

    def queue_index(self) -> tuple[int, Moves]:
        found = self._run(
            "SELECT size, stream, list, rank FROM (SELECT coalesce(max(seq), 0) AS size"
            " FROM ledger.events) log LEFT JOIN ledger.agenda ON true"
        )
        waiting = (row for row in found if row[1] is not None)
        return found[0][0], {_text(row[1]): (_text(row[2]), row[3]) for row in waiting}

    def lookup(self, key: str, limit: int | None = None) -> list[int]:
        found = self._run(_LOOKUP, (key.encode(), key.encode(), limit or SEQ_MAX))
        return [seq for (seq,) in found]

    def lookups(self, after: int, stop: int) -> set[tuple[str, int]]:
        query = "SELECT key, seq FROM ledger.lookups WHERE seq > %s AND seq <= %s"
        return {(_text(key), seq) for key, seq in self._run(query, (after, stop))}

    def checkpoints(self, limit: int | None = None) -> list[tuple[int, str]]:
        query = "SELECT size, note FROM ledger.checkpoints ORDER BY size DESC LIMIT %s::bigint"
        found = self._run(query, [limit or SEQ_MAX])
        return [(size, note.decode(errors="replace")) for size, note in found]

    def insert_checkpoint(self, size: int, note: str) -> None:
        # Two machines with the key may sign one size at once, and their notes are the same.
        query = "INSERT INTO ledger.checkpoints VALUES (%s, %s) ON CONFLICT DO NOTHING"
        with self.writing():
            self._run(query, (size, note.encode()))

    def secrets(self) -> dict[str, bytes]:
        return dict(self._run("SELECT name, value FROM ledger.secrets"))

    def audit(self, may_crash: bool = False) -> list[str]:
        with self.datastore.transaction() as db:
            return integrity.audit(db, self.datastore.location)

    def close(self) -> None:
        self.datastore.close()

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> list[StoredRecord]:
        query = f"""SELECT {_COLUMNS} FROM {_ROWS} WHERE sha256(stream) = sha256(%s)
            AND stream_version > %s::bigint AND stream_version <= %s::bigint
            ORDER BY stream_version {"DESC" if desc else "ASC"} LIMIT %s::bigint"""
        bounds = (gt or 0, SEQ_MAX if lte is None else lte, limit or SEQ_MAX)
        found = self._run(query, (str(originator_id).encode(), *bounds))
        return [_row(columns).stored() for columns in found]

    def subscribe(self, *args: Any, **kwargs: Any) -> NoReturn:
        # The inherited one would wait for a NOTIFY that no append sends.
        raise NotImplementedError("as on SQLite, follow the log with `pages`")


def _row(columns: Sequence[Any]) -> Row:
    return Row._make((*columns[:2], _text(columns[2]), _text(columns[3]), *columns[4:]))


def _text(stored: bytes) -> str:
    # Bytes that were tampered with then equal nothing in a record.
    return stored.decode(errors="surrogateescape")
