import shutil
import sqlite3
from pathlib import Path

import pytest

import projections
from ledger import Ledger, VerificationFailed
from tests.histories import calls, observed
from tests.tampering import database, drop_events, edit, tamper

REWRITE = f"UPDATE events SET {edit('record', 'allow', 'audit')} WHERE seq = 5"


@pytest.fixture
def signed(ledger):
    """A closed ledger of ten events, all signed. Event 5 has content and a subject."""
    ledger.append([*calls(3), observed(call_id="fifth", subjects=["ada"]), *calls(5, first=3)])
    ledger.checkpoint()
    ledger.close()
    return Path(ledger.location)


def failure(location, **options):
    with pytest.raises(VerificationFailed) as caught:
        projections.verify(location, **options)
    return caught.value


CHANGES = {
    ("events", "seq"): "seq = 50",
    ("events", "capture"): "capture = 'enforced'",
    ("events", "id"): "id = 'other'",
    ("events", "stream"): "stream = 'enforced/call/fifth'",
    ("events", "stream_version"): "stream_version = 2",
    ("events", "type"): "type = 'call.started'",
    ("events", "record"): edit("record", "allow", "audit"),
    ("events", "hashes"): "hashes = zeroblob(32)",
    ("content", "seq"): "seq = 50",
    ("content", "salt"): "salt = zeroblob(16)",
    ("content", "body"): edit("body", "ls", "rm"),
    ("lookups", "seq"): "seq = 6",
    ("lookups", "key"): "key = 'subject/other'",
}
OTHER_CHANGES = {
    ("checkpoints", "size"): "UPDATE checkpoints SET size = 9 WHERE size = 10",
    ("checkpoints", "note"): "UPDATE checkpoints SET note = replace(note, '10', '11')",
    ("secrets", "name"): "UPDATE secrets SET name = 'other'",
    ("secrets", "value"): "UPDATE secrets SET value = zeroblob(32)",
}


def test_the_cases_here_cover_every_stored_column(signed):
    with database(signed) as db:
        columns = db.execute(
            "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c"
            " WHERE m.type = 'table' AND m.name != 'agenda'"  # The queue's tests change that one.
        )
        assert set(columns) == {*CHANGES, *OTHER_CHANGES}


@pytest.mark.parametrize(("table", "column"), CHANGES)
def test_a_changed_column_is_named_by_its_seq(signed, table, column):
    tamper(signed, f"UPDATE {table} SET {CHANGES[table, column]} WHERE seq = 5;")
    assert failure(signed).seq == 5


@pytest.mark.parametrize("change", OTHER_CHANGES.values())
def test_a_changed_checkpoint_or_secret_fails(signed, change):
    tamper(signed, change)
    assert any(word in str(failure(signed)) for word in ("checkpoint", "subject tags"))


@pytest.mark.parametrize(
    ("script", "seq"),
    [
        (drop_events("= 1"), 1),
        (drop_events("= 5"), 5),
        (drop_events("= 10"), 10),
        (drop_events("> 6") + "DELETE FROM checkpoints;", 7),
        (drop_events("> 0"), 1),
        ("DELETE FROM content WHERE seq = 5", 5),
        ("DELETE FROM lookups", 5),
        ("INSERT INTO content VALUES (1, x'00', '{}')", 1),
        ("UPDATE events SET hashes = substr(hashes, 1, 32) WHERE seq = 8", 8),
        ("UPDATE events SET record = 7 WHERE seq = 5", 5),
        (
            "UPDATE content SET salt = CAST(salt || '{' AS BLOB),"
            " body = substr(body, 2) WHERE seq = 5",
            5,
        ),
    ],
)
def test_what_is_dropped_added_or_moved_is_named_by_its_seq(signed, script, seq):
    tamper(signed, script)
    assert failure(signed).seq == seq


def test_a_rewrite_with_new_hashes_fails_and_is_never_signed(signed):
    tamper(signed, f"{REWRITE}; DELETE FROM checkpoints;", rehash=True)
    assert "history was rewritten" in str(failure(signed))
    with Ledger(signed) as ledger, pytest.raises(VerificationFailed, match="refusing to sign"):
        ledger.checkpoint()


def test_a_rewrite_by_the_keys_holder_shows_only_against_a_checkpoint_from_outside(signed):
    outside = (signed / "keys/checkpoint").read_text("utf-8")
    tamper(signed, f"{REWRITE}; DELETE FROM checkpoints;", rehash=True)
    (signed / "keys/checkpoint").unlink()
    with Ledger(signed) as ledger:
        ledger.checkpoint()
        assert "unanchored" in ledger.verify().warnings[0]
    assert "the checkpoint that was given" in str(failure(signed, checkpoints=[outside]))


def test_a_restored_copy_shows_only_against_a_checkpoint_from_outside(signed, tmp_path):
    older = shutil.copytree(signed, tmp_path / "older")
    with Ledger(signed) as ledger:
        ledger.append(calls(2, first=50))
        outside = ledger.checkpoint()
        verified = ledger.verify(checkpoints=[outside], key=ledger.key)
    assert (verified.events, verified.signed, verified.anchored) == (12, 12, 12)
    assert verified.warnings == ()
    assert projections.verify(older).anchored == 0
    assert failure(older, checkpoints=[outside]).seq == 11


def test_a_replaced_ledger_fails_against_the_key(signed, tmp_path):
    with Ledger.init(tmp_path / "other", origin="example.com/tests") as other:
        assert failure(signed, key=other.key).seq == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"not a database" * 500),
        lambda path: path.write_bytes(path.read_bytes()[:-3000]),
    ],
    ids=["gone", "emptied", "overwritten", "cut"],
)
def test_a_damaged_file_is_a_failed_verification(signed, cli, damage):
    damage(signed / "log.db")
    assert cli("verify", "--format", "json", code=1).json["ok"] is False


def test_an_index_that_hides_a_row_fails(signed):
    path = signed / "log.db"
    with database(signed) as db:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'sqlite_autoindex_events_2'"
        (page,), (size,) = db.execute(query).fetchone(), db.execute("PRAGMA page_size").fetchone()
    before = path.read_bytes()
    start = (page - 1) * size
    path.write_bytes(before[:start] + before[start:].replace(b"call/fifth", b"call/fifty", 1))
    assert "missing from index" in str(failure(signed))


def test_a_trigger_of_someone_elses_fails_and_a_missing_one_is_said(signed):
    with database(signed) as db:
        db.execute("DROP TRIGGER events_guard_update")
        assert "events_guard_update" in projections.verify(signed).warnings[0]
        db.execute("CREATE TRIGGER drop_some BEFORE INSERT ON events BEGIN SELECT 1; END")
    assert "drop_some" in str(failure(signed))


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE events SET type = 'x'",
        "DELETE FROM events WHERE seq = 10",
        "INSERT OR REPLACE INTO events SELECT * FROM events WHERE seq = 10",
        "INSERT INTO events VALUES (12, 'a', 'b', 'c', 1, 'd', x'', x'')",
        "UPDATE content SET body = '{}'",
        "DELETE FROM content",
        "INSERT OR REPLACE INTO content VALUES (5, x'', x'')",
        "DELETE FROM lookups",
        "DELETE FROM checkpoints",
        "UPDATE secrets SET value = x''",
    ],
)
def test_the_database_itself_refuses_change(signed, change):
    with database(signed) as db, pytest.raises(sqlite3.IntegrityError, match="append-only"):
        db.execute(change)


def test_verify_leaves_every_byte_as_it_was(signed):
    projections.rebuild(signed)

    def snapshot():
        return {path: path.read_bytes() for path in signed.rglob("*") if path.is_file()}

    before = snapshot()
    assert projections.verify(signed).events == 10
    assert snapshot() == before
