"""Checking SQLite's own structure: its pages, and each index against its table.

`PRAGMA integrity_check` looks each row up in each index. Ids and streams are in no order, so once
an index outgrows the cache, each lookup reads a page, and later two or three. For a long log we
sort the table's keys instead, and compare them with the index as it lies, which is read only once.
"""

import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress

# Below this, the lookups are quicker than the sorting.
SORTED_FROM_EVENTS = 500_000
_LOOKUP_CACHE_KIB = 2**15
_MAPPED_BYTES = 2**28

# Each index that grows with the log: its table, how to read that without it, and its unique key.
_LARGE = {
    "sqlite_autoindex_events_1": ("events", "NOT INDEXED", "id, capture"),
    "sqlite_autoindex_events_2": ("events", "NOT INDEXED", "stream, stream_version"),
    "sqlite_autoindex_lookups_2": ("lookups", "INDEXED BY sqlite_autoindex_lookups_1", "key, seq"),
    # This one is the table itself, whose order `quick_check` does not look at.
    "sqlite_autoindex_lookups_1": ("lookups", "INDEXED BY sqlite_autoindex_lookups_2", "seq, key"),
}
_PRAGMAS = ("quick_check(1)", "integrity_check(agenda)", "integrity_check(secrets)")
_OTHER_INDEXES = "SELECT name FROM sqlite_master WHERE type = 'index' AND tbl_name != 'agenda'"


# Each call gives a connection of its own, and ends any transaction on it afterwards.
Reading = Callable[[], AbstractContextManager[sqlite3.Cursor]]


def first_fault(reading: Reading, may_crash: bool = False) -> str | None:
    """In SQLite's own words."""
    with reading() as db:
        [(size,)] = db.execute("SELECT coalesce(max(seq), 0) FROM events").fetchall()
    if size >= SORTED_FROM_EVENTS and is_sound(reading):
        return None
    # A mapped file is a quarter quicker, but there a disk's error is a signal that kills.
    mapped = _MAPPED_BYTES if may_crash else 0
    with reading() as db:
        [(usual,)] = db.execute("PRAGMA cache_size").fetchall()
        db.executescript(f"PRAGMA cache_size=-{_LOOKUP_CACHE_KIB}; PRAGMA mmap_size={mapped}")
        try:
            return _finding(db, "integrity_check(1)")
        finally:
            db.executescript(f"PRAGMA cache_size={usual}; PRAGMA mmap_size=0")


def is_sound(reading: Reading) -> bool:
    """Whether `integrity_check` would find nothing."""

    def passes(check: Callable[[sqlite3.Cursor], bool]) -> bool:
        # A sort needs room in TMPDIR, and SQLite's own check does not.
        with reading() as db, suppress(sqlite3.DatabaseError):
            db.execute("BEGIN")
            return check(db)
        return False

    # SQLite checks its pages backwards, so where they are not cached it mostly waits for the disk.
    with ThreadPoolExecutor(2) as both:
        return all(both.map(passes, (_pages_hold, _indexes_hold)))


def _pages_hold(db: sqlite3.Cursor) -> bool:
    return not any(_finding(db, pragma) for pragma in _PRAGMAS)


def _indexes_hold(db: sqlite3.Cursor) -> bool:
    return {name for (name,) in db.execute(_OTHER_INDEXES)} <= _LARGE.keys() and all(
        _matches_table(db, index, *about) for index, about in _LARGE.items()
    )


def _matches_table(db: sqlite3.Cursor, index: str, table: str, unindexed: str, key: str) -> bool:
    rows, entries = f"{table} {unindexed}", f"{table} INDEXED BY {index}"
    columns = key if "seq" in key else f"{key}, seq"
    # A merge, which takes the index's order on trust. So an entry out of place is missed too.
    missed = f"SELECT {columns} FROM {rows} EXCEPT SELECT {columns} FROM {entries}"
    if db.execute(f"{missed} ORDER BY {columns} LIMIT 1").fetchall():
        return False
    # No entry is left over, and no two have one key.
    [(count,)] = db.execute(f"SELECT count(+seq) FROM {rows}").fetchall()
    groups = f"SELECT count(*) AS size FROM {entries} GROUP BY {key}"
    return db.execute(f"SELECT count(*), total(size) FROM ({groups})").fetchall() == [
        (count, count)
    ]


def _finding(db: sqlite3.Cursor, pragma: str) -> str | None:
    return next((one for (one,) in db.execute(f"PRAGMA {pragma}").fetchall() if one != "ok"), None)
