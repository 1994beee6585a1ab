"""Whatever is in `cache/`, the answers are the log's, and the gate never looks there."""

import os
import shutil
import sqlite3
from contextlib import closing
from random import Random

import pytest

from tests.desks import SEND

GRANTED = "replace(CAST(state AS TEXT), 'pending', 'granted')"


def garbage(path):
    path.write_bytes(Random(1).randbytes(path.stat().st_size))


def emptied(path):
    path.write_bytes(b"")


def halved(path):
    os.truncate(path, path.stat().st_size // 2)


def zeroed_past_its_start(path):
    whole = path.read_bytes()
    path.write_bytes(whole[:2048].ljust(len(whole), b"\0"))


def a_folder(path):
    path.unlink()
    path.mkdir()


def a_broken_link(path):
    path.unlink()
    path.symlink_to("absent/nowhere")


def a_file(path):
    shutil.rmtree(path)
    path.write_text("in the way")


def rotate(paths):
    """Each gets its neighbour's bytes."""
    contents = [path.read_bytes() for path in paths]
    for path, content in zip(paths, [*contents[1:], contents[0]], strict=True):
        path.write_bytes(content)


@pytest.fixture
def cache(gates):
    gates.cli("rebuild")
    return gates.home / "cache"


def assert_unharmed(gates):
    assert gates.cli("verify", code=None).code in (0, 1)
    gates.assert_answers()
    gates.cli("verify")
    gates.cli("rebuild")


@pytest.mark.parametrize(
    "damage", [garbage, emptied, halved, zeroed_past_its_start, a_folder, a_broken_link]
)
def test_every_file_is_damaged(gates, cache, damage):
    files = [path for path in cache.rglob("*") if path.is_file()]
    assert {".db", ".parquet"} <= {path.suffix for path in files}
    for path in files:
        damage(path)
    assert_unharmed(gates)


def test_files_are_swapped(gates, cache):
    rotate(sorted(cache.rglob("*.parquet")))
    rotate(sorted(cache.glob("*.db")))
    assert_unharmed(gates)


@pytest.mark.parametrize("pattern", ["cache/*.lock", "cache/mirror-*", "cache"])
def test_something_else_is_in_the_way(gates, cache, pattern):
    paths = list(gates.home.glob(pattern))
    assert paths
    for path in paths:
        (a_file if path.is_dir() else a_folder)(path)
    gates.cli("erase", "--session", "old", "--who", "grace", "--reason", "Asked")
    assert_unharmed(gates)


def test_side_files_are_garbage(gates, cache):
    for path in list(cache.glob("*.db")):
        for suffix in ("-wal", "-shm", "-journal"):
            path.with_name(path.name + suffix).write_bytes(Random(1).randbytes(9000))
    assert_unharmed(gates)


def rewrite(cache, name, state):
    [path] = cache.glob(f"{name}-*.db")
    with closing(sqlite3.connect(path)) as db, db:
        assert db.execute(f"UPDATE {name} SET state = {state}").rowcount


@pytest.mark.parametrize("state", ["'{'", "'[]'", "'{}'", "7"])
def test_a_garbled_row_is_named_and_is_healed_by_its_next_event(gates, cache, state):
    for name in ("approvals", "queue"):
        rewrite(cache, name, state)
        assert "ledger rebuild" in gates.cli(name, "list", code=3).err
    gates.cli("queue", "claim", "bot")
    assert [row["status"] for row in gates.cli("queue", "list").json] == ["dequeued"]


def test_side_files_do_not_hide_a_changed_projection_from_verify(gates, cache):
    rewrite(cache, "approvals", GRANTED)
    [path] = cache.glob("approvals-*.db")
    sides = [path.with_name(path.name + suffix) for suffix in ("-journal", "-wal")]
    for side in sides:
        side.write_bytes(b"x" * 9000)
    assert str(path) in gates.cli("verify", code=1).out
    assert all(side.exists() for side in sides)


def test_an_approval_that_only_the_cache_has_opens_no_gate(gates, cache):
    rewrite(cache, "approvals", GRANTED)
    refused = gates.cli("call", "start", gates.pending, "-", stdin=SEND, code=1)
    assert refused.json["refused"] == "approval_pending"
    gates.cli("verify", code=1)
    gates.cli("rebuild")
    gates.assert_open()
