"""Comparing sorted keys with an index finds what SQLite's own check does."""

import random
import sqlite3
from contextlib import closing, contextmanager, suppress
from functools import partial

import pytest

from ledger.log.sqlite import integrity
from ledger.log.sqlite.schema import TABLES

PAGE = 512


def build(path, script=""):
    chance = random.Random(1)
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            f"PRAGMA page_size={PAGE}; PRAGMA synchronous=OFF; {';'.join(TABLES.values())}"
        )
        for seq in range(1, 121):
            id_, stream, key = (f"{kind}{chance.getrandbits(40):010x}" for kind in "isk")
            db.execute(
                "INSERT INTO events VALUES (?, 'c', ?, ?, 1, 't', x'', x'')", (seq, id_, stream)
            )
            db.execute("INSERT INTO lookups VALUES (?, ?)", (seq, key))
        db.executescript(f"INSERT INTO agenda VALUES ('stream', 'list', 1); {script}")
    return path


@contextmanager
def reading(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.text_factory = lambda raw: raw.decode(errors="replace")
        yield db.cursor()


def verdicts(path):
    """Ours, and SQLite's."""
    theirs = False
    with reading(path) as db, suppress(sqlite3.DatabaseError):
        theirs = db.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
    return integrity.is_sound(partial(reading, path)), theirs


def test_whatever_sqlite_finds_in_a_changed_page_is_found(tmp_path):
    path, chance = build(tmp_path / "log.db"), random.Random(2)
    whole, found = path.read_bytes(), 0
    assert verdicts(path) == (True, True)
    pages = [at for at in range(PAGE, len(whole), PAGE) if whole[at] in (2, 10, 13)]
    for trial in range(400):
        changed, page = bytearray(whole), chance.choice(pages)
        if trial % 4:
            changed[page + chance.randrange(PAGE // 2, PAGE)] ^= 1 << chance.randrange(3)
        else:  # Two entries change places.
            at = page + 12
            changed[at : at + 4] = changed[at + 2 : at + 4] + changed[at : at + 2]
        path.write_bytes(changed)
        ours, theirs = verdicts(path)
        assert ours <= theirs, trial
        found += not theirs
    assert found > 200


@pytest.mark.parametrize(
    ("rows", "entries"),
    [
        ("INSERT INTO plain SELECT 121, capture, id, 's', 1, 't', x'', x'' FROM plain LIMIT 1", ""),
        ("", "DELETE FROM plain WHERE seq = 7"),
    ],
    ids=["two rows with one id", "an entry with no row"],
)
def test_what_no_single_byte_does_is_found(tmp_path, rows, entries):
    """A copy of the table with no constraints is changed, and then takes the table's place."""
    plain = TABLES["events"].partition(",\n    UNIQUE")[0].replace("events", "plain")
    path = build(
        tmp_path / "log.db",
        f"""{plain}); INSERT INTO plain SELECT * FROM events; {rows}; DROP TABLE events;
        CREATE INDEX i1 ON plain (id, capture); CREATE INDEX i2 ON plain (stream, stream_version);
        PRAGMA writable_schema=ON;
        UPDATE sqlite_master SET sql = sql || ' WHERE 0' WHERE name IN ('i1', 'i2');""",
    )
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(f"{entries}; PRAGMA writable_schema=ON")
        rename = "UPDATE sqlite_master SET name = ?, tbl_name = 'events', sql = ? WHERE name = ?"
        db.execute(rename, ("events", TABLES["events"], "plain"))
        for n in (1, 2):
            db.execute(rename, (f"sqlite_autoindex_events_{n}", None, f"i{n}"))
    assert verdicts(path) == (False, False)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA quick_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("may_crash", [False, True])
def test_a_fault_in_a_long_log_is_told_in_sqlites_words(tmp_path, monkeypatch, may_crash):
    monkeypatch.setattr(integrity, "SORTED_FROM_EVENTS", 0)
    path = build(tmp_path / "log.db")
    assert integrity.first_fault(partial(reading, path), may_crash) is None
    with reading(path) as db:
        [(stream,)] = db.execute("SELECT stream FROM events WHERE seq = 9")
    path.write_bytes(path.read_bytes().replace(f"{stream}t".encode(), b"x" * 11 + b"t"))
    assert "row 9 missing from index" in integrity.first_fault(partial(reading, path), may_crash)
