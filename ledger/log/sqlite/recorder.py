"""The log's tables in one SQLite file."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import UUID

from eventsourcing.sqlite import SQLiteApplicationRecorder

from ledger.errors import StoreDamaged
from ledger.log.locks import FileOwner, hold
from ledger.log.recorder import PAGE_BYTES_MAX, PAGE_ROWS_MAX, RANK_MAX, SEQ_MAX, LedgerRecorder
from ledger.log.rows import Entry, Moves, Row, StoredRecord, damaged
from ledger.log.sqlite.datastore import LedgerDatastore, Read
from ledger.log.sqlite.integrity import first_fault
from ledger.log.sqlite.schema import APPLICATION_ID, ERASED, TABLES, TRIGGERS

# SQLite lets any column hold any type; the casts give a tampered row the shape of a row.
_SELECT = f"""SELECT events.seq, capture, id, stream, stream_version, type, CAST(record AS BLOB),
    CAST(hashes AS BLOB), CAST(salt AS BLOB), CAST(body AS BLOB)
    FROM events LEFT JOIN content ON content.seq = events.seq AND NOT ({ERASED}) WHERE """
_EXISTING = """SELECT (SELECT seq FROM events WHERE id = ? AND capture = ?),
    (SELECT max(stream_version) + 0 FROM events WHERE stream = ?)"""
# For many entries: only what is found comes back, which is little.
_KNOWN_IDS = """SELECT capture, id, seq FROM (VALUES {}) CROSS JOIN events ON id = column1"""
_KNOWN_STREAMS = """SELECT column1, stream_version + 0 FROM (VALUES {}) CROSS JOIN events
    ON seq = (SELECT seq FROM events WHERE stream = column1 ORDER BY stream_version DESC)"""
_ASKED_AT_ONCE = 500
# OR FAIL, as the triggers have it. Whoever began the transaction rolls it back.
_INSERT_EVENT = "INSERT OR FAIL INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_INSERT_CONTENT = "INSERT OR FAIL INTO content VALUES (?, ?, ?)"
# A rowid is always an integer, so two seeks answer for the tables whose seq is one.
_OUT_OF_RANGE = "seq < 1 OR seq > (SELECT max(seq) FROM events)"
_OUTSIDE_THE_LOG = {
    "events": "seq < 1",
    "content": _OUT_OF_RANGE,
    "lookups": f"typeof(seq) != 'integer' OR {_OUT_OF_RANGE}",
}


class SQLiteLedgerRecorder(LedgerRecorder, SQLiteApplicationRecorder):
    datastore: LedgerDatastore

    @property
    def location(self) -> str:
        return str(self.datastore.path.parent)

    def construct_create_table_statements(self) -> list[str]:
        return [f"PRAGMA application_id={APPLICATION_ID}", *TABLES.values(), *TRIGGERS.values()]

    def create(self, secrets: dict[str, bytes]) -> None:
        with self.writing() as db:
            self.create_table()
            db.executemany("INSERT INTO secrets VALUES (?, ?)", secrets.items())

    def writing(self) -> AbstractContextManager[Any]:
        return self.datastore.writing()

    def savepoint(self) -> AbstractContextManager[object]:
        return self.datastore.savepoint()

    def own(self, name: str) -> FileOwner | None:
        release = hold(Path(self.location, "owners", sha256(name.encode()).hexdigest()[:32]))
        return FileOwner(release) if release else None

    def is_writing(self) -> bool:
        return self.datastore.writers.current() is not None

    def uncommitted(self) -> bool:
        write = self.datastore.writers.open()
        return write is not None and write.has_written()

    def last(self) -> tuple[int, bytes]:
        write = self.datastore.writers.open()
        if write and write.last:
            return write.last
        found = self._all("SELECT seq, CAST(hashes AS BLOB) FROM events ORDER BY seq DESC LIMIT 1")
        last: tuple[int, bytes] = found[0] if found else (0, b"")
        if write:
            write.last = last
        return last

    def last_of(self, stream: str) -> tuple[int, bytes]:
        query = "SELECT seq, CAST(hashes AS BLOB) FROM events WHERE stream = ?"
        found = self._all(f"{query} ORDER BY stream_version DESC LIMIT 1", stream)
        return found[0] if found else (0, b"")

    def page(self, after: int, stop: int, types: Sequence[str] = ()) -> list[Row]:
        of_types = f"AND type IN ({','.join('?' * len(types))})" if types else ""
        within = "events.seq > ? AND events.seq <= ?"
        query = f"{_SELECT} {within} {of_types} ORDER BY 1 LIMIT {PAGE_ROWS_MAX}"
        # Not `Row._make`, which takes twice as long, for every event that is ever read.
        page, size, make = [], 0, tuple.__new__
        with self.datastore.transaction(commit=False) as db:
            for columns in db.execute(query, (after, stop, *types)):
                page.append(make(Row, columns))
                size += len(columns[6]) + len(columns[9] or b"")
                if size > PAGE_BYTES_MAX:
                    break
        return page

    def existing(self, entries: Sequence[Entry]) -> list[tuple[int | None, int | None]]:
        with self.datastore.transaction(commit=False) as db:
            if len(entries) == 1:
                [one] = entries
                return [db.execute(_EXISTING, (one.id, one.capture, one.originator_id)).fetchone()]
            found = _each(db, _KNOWN_IDS, [one.id for one in entries])
            seqs = {(capture, id_): seq for capture, id_, seq in found}
            streams = list({one.originator_id for one in entries})
            versions = dict(_each(db, _KNOWN_STREAMS, streams))
        return [(seqs.get((e.capture, e.id)), versions.get(e.originator_id)) for e in entries]

    def stored_hashes(self, seq: int) -> bytes:
        for (hashes,) in self._all("SELECT CAST(hashes AS BLOB) FROM events WHERE seq = ?", seq):
            return bytes(hashes)
        raise damaged(seq)

    def insert_rows(
        self, rows: Sequence[Row], lookups: Sequence[tuple[str, int]], moves: Moves
    ) -> None:
        # Given `bytes`, sqlite3 first looks for an adapter, which takes longer than this copy.
        events = (
            (seq, capture, id_, stream, version, kind, bytearray(record), bytearray(hashes))
            for seq, capture, id_, stream, version, kind, record, hashes, _, _ in rows
        )
        contents = (
            (seq, bytearray(salt or b""), bytearray(content))
            for seq, _, _, _, _, _, _, _, salt, content in rows
            if content
        )
        with self.datastore.inserting() as db:
            db.executemany(_INSERT_EVENT, events)
            db.executemany(_INSERT_CONTENT, contents)
            if lookups:
                db.executemany("INSERT OR FAIL INTO lookups (key, seq) VALUES (?, ?)", lookups)
            for stream, place in moves.items():
                if place is None:
                    db.execute("DELETE FROM agenda WHERE stream = ?", (stream,))
                else:
                    db.execute("REPLACE INTO agenda VALUES (?, ?, ?)", (stream, *place))

    def erase_content(self, seqs: Sequence[int]) -> None:
        zeroed = "salt = zeroblob(length(salt)), body = zeroblob(length(body))"
        with self.writing() as db:
            db.executemany(f"UPDATE content SET {zeroed} WHERE seq = ?", [(seq,) for seq in seqs])

    def purge(self) -> bool:
        return self.datastore.empty_the_wal()

    def copy_to(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as copy, Read(self.datastore, long=True) as db:
            # In one step, so from one snapshot. Writers go on beside it.
            db.connection.backup(copy)

    def waiting(self, name: str, limit: int, up_to_rank: int = RANK_MAX) -> list[str]:
        query = "SELECT stream FROM agenda WHERE list = ? AND rank <= ? ORDER BY rank LIMIT ?"
        return [stream for (stream,) in self._all(query, name, up_to_rank, limit)]

    def queue_index(self) -> tuple[int, Moves]:
        found = self._all(
            "SELECT size, stream, list, rank"
            " FROM (SELECT coalesce(max(seq), 0) AS size FROM events) LEFT JOIN agenda"
        )
        return found[0][0], {row[1]: row[2:] for row in found if row[1] is not None}

    def lookup(self, key: str, limit: int | None = None) -> list[int]:
        query = "SELECT seq FROM lookups WHERE key = ? ORDER BY seq DESC LIMIT ?"
        return [seq for (seq,) in self._all(query, key, limit or -1)]

    def lookups(self, after: int, stop: int) -> set[tuple[str, int]]:
        return set(
            self._all("SELECT key, seq FROM lookups WHERE seq > ? AND seq <= ?", after, stop)
        )

    def checkpoints(self, limit: int | None = None) -> list[tuple[int, str]]:
        query = "SELECT size, CAST(note AS TEXT) FROM checkpoints ORDER BY size DESC LIMIT ?"
        return self._all(query, limit or -1)

    def insert_checkpoint(self, size: int, note: str) -> None:
        with self.writing() as db:
            db.execute("INSERT INTO checkpoints VALUES (?, ?)", (size, note))

    def secrets(self) -> dict[str, bytes]:
        return dict(self._all("SELECT name, CAST(value AS BLOB) FROM secrets"))

    def audit(self, may_crash: bool = False) -> list[str]:
        path = self.datastore.path
        schema = dict(
            self._all(
                "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite!_%' ESCAPE '!'"
            )
        )
        guards_gone = [name for name in TRIGGERS if name not in schema]
        for name in schema | TABLES:
            if schema.get(name) != (TABLES | TRIGGERS).get(name):
                raise StoreDamaged(
                    f"{name!r:.80} in the schema of {path} is not as the format has it"
                )
        # This is what holds the indexes, which retries and gates read, equal to the rows.
        if fault := first_fault(partial(Read, self.datastore, long=True), may_crash):
            raise StoreDamaged(f"{path} is damaged: {fault}")
        for table, outside in _OUTSIDE_THE_LOG.items():
            for (seq,) in self._all(f"SELECT seq FROM {table} WHERE {outside} LIMIT 1"):
                raise StoreDamaged(
                    f"the {table} table has a row at seq {seq!r:.40}, outside the log"
                )
        return [f"the trigger {name}, which refuses changes, was removed" for name in guards_gone]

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
        query = (
            f"{_SELECT} stream = ? AND stream_version > ? AND stream_version <= ?"
            f" ORDER BY stream_version {'DESC' if desc else 'ASC'} LIMIT ?"
        )
        bounds = (gt or 0, SEQ_MAX if lte is None else lte, limit or -1)
        return [Row._make(row).stored() for row in self._all(query, originator_id, *bounds)]

    def _all(self, query: str, *parameters: object) -> list[Any]:
        with self.datastore.transaction(commit=False) as db:
            rows: list[Any] = db.execute(query, parameters).fetchall()
            return rows


def _each(db: Any, query: str, names: list[str]) -> Iterator[Any]:
    for start in range(0, len(names), _ASKED_AT_ONCE):
        some = names[start : start + _ASKED_AT_ONCE]
        yield from db.execute(query.format(",".join(["(?)"] * len(some))), some)
