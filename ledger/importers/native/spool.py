"""Checked entries that wait on disk until the rest of a long input is checked too."""

import marshal
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import orjson

from ledger.errors import StoreUnavailable
from ledger.log.application import BATCH_BYTES_MAX, BATCH_EVENTS_MAX, Batch
from ledger.log.rows import Entry, as_entries


class Part(NamedTuple):
    """A batch as bytes, which pass from a worker to the disk unread, and its entries' ids."""

    ids: list[str]
    packed: bytes

    @classmethod
    def of(cls, batch: Batch) -> "Part":
        lines, entries = batch
        packed = marshal.dumps((lines, list(map(tuple, entries))), 2)
        return cls([entry.id for entry in entries], packed)


def unpacked(packed: bytes) -> Batch:
    lines, entries = marshal.loads(packed)
    return lines, as_entries(entries)


@contextmanager
def spooling() -> Iterator["Spool"]:
    try:
        # A temporary database has no name to leave behind.
        with closing(sqlite3.connect("", check_same_thread=False)) as db:
            yield Spool(db)
    except sqlite3.Error as error:
        raise StoreUnavailable(f"cannot set the input aside in TMPDIR: {error}") from None


class Spool:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.size = 0
        self._db = db
        db.executescript("""PRAGMA page_size=65536; PRAGMA journal_mode=OFF;
            PRAGMA secure_delete=OFF; PRAGMA cache_size=-32768;
            CREATE TABLE parts (size INTEGER, packed BLOB);
            CREATE TABLE id_hashes (hash INTEGER);
            CREATE TABLE firsts (id TEXT PRIMARY KEY, packed BLOB)""")

    def add(self, part: Part) -> None:
        if part.ids:
            self._db.execute("INSERT INTO parts VALUES (?, ?)", (len(part.ids), part.packed))
            hashes = orjson.dumps(list(map(hash, part.ids))).decode()
            self._db.execute("INSERT INTO id_hashes SELECT value FROM json_each(?)", [hashes])
            self.size += len(part.ids)

    def repeats(self) -> Iterator[tuple[int, Entry, Entry]]:
        """Each later use of an id, with its line and the first use."""
        query = "SELECT hash FROM id_hashes GROUP BY hash HAVING count(*) > 1"
        shared = {one for (one,) in self._db.execute(query)}
        for batch in self.batches() if shared else ():
            for line, entry in zip(*batch, strict=True):
                if hash(entry.id) in shared and (first := self._first_use(entry)):
                    yield line, entry, first

    def batches(self) -> Iterator[Batch]:
        """The parts, joined into as few commits as their sizes allow."""
        lines: list[int] = []
        entries: list[Entry] = []
        held = 0
        for size, packed in self._db.execute("SELECT size, packed FROM parts ORDER BY rowid"):
            if lines and (len(lines) + size > BATCH_EVENTS_MAX or held > BATCH_BYTES_MAX):
                yield lines, entries
                lines, entries, held = [], [], 0
            more_lines, more_entries = unpacked(packed)
            lines += more_lines
            entries += more_entries
            held += len(packed)
        if lines:
            yield lines, entries

    def _first_use(self, entry: Entry) -> Entry | None:
        for (packed,) in self._db.execute("SELECT packed FROM firsts WHERE id = ?", [entry.id]):
            return Entry._make(marshal.loads(packed))
        packed = marshal.dumps(tuple[Any, ...](entry))
        self._db.execute("INSERT INTO firsts VALUES (?, ?)", (entry.id, packed))
        return None
