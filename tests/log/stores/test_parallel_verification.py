"""A long log is verified in ranges by several processes, with the result that one pass gives."""

import os
import random
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from ledger import VerificationFailed, events
from ledger.api import local_backend
from ledger.log import outside_times, verification, walk
from ledger.log.sqlite import integrity
from ledger.log.walk import Range, Walk, check_ahead
from ledger.util.process_pool import spread
from tests import tampering
from tests.histories import calls
from tests.log.stores.test_tampering import tamper
from tests.messages import admit


@pytest.fixture
def both(ledger, monkeypatch):
    """The result of one pass over a history of 40 or so, which ranges of `step` must give too."""
    ledger.append([event | {"subjects": [f"p{n % 3}"]} for n, event in enumerate(calls(15))])
    message = admit(ledger)
    ledger.checkpoint()
    ledger.append(calls(8, first=15))
    ledger.queue.claim("bot")
    ledger.erasure.erase(subject="p1", who="dpo", reason="asked")
    ledger.append(calls(8, first=23))
    ledger.queue.settle(message.id)
    ledger.checkpoint()
    ledger.append(calls(3, first=31))

    def outcome():
        try:
            return ledger.verify()
        except VerificationFailed as failure:
            return failure.seq, str(failure)

    def compare(step=4, cores=1):
        plain = outcome()
        with monkeypatch.context() as patch:
            patch.setattr(verification, "SHARED_FROM_EVENTS", 0)
            patch.setattr(verification, "_RANGE_EVENTS_MIN", step)
            patch.setattr(integrity, "SORTED_FROM_EVENTS", 0)
            patch.setattr(os, "cpu_count", lambda: cores)
            assert outcome() == plain
        return plain

    return compare


def test_a_sound_log_passes_alike_and_no_range_is_walked_twice(both, monkeypatch):
    skipped, skip = [], Walk.skip
    monkeypatch.setattr(Walk, "skip", lambda *args: skipped.append(skip(*args)) or skipped[-1])
    for step, cores in ((1, 1), (7, 2)):
        verified = both(step, cores)
        assert (verified.erased, verified.events - verified.signed) == (5, 3)
        assert skipped == [True] * -(-verified.events // step)
        skipped.clear()


def test_each_earlier_fault_is_the_one_named(both, location):
    chance = random.Random(20)
    faults = [
        "UPDATE events SET hashes = record WHERE seq = {}",
        "UPDATE events SET record = hashes WHERE seq = {}",
        "UPDATE events SET type = 'x' WHERE seq = {}",
        "DELETE FROM events WHERE seq = {}",
        "DELETE FROM content WHERE seq = {}",
    ]
    # On both sides of a range's end. None is of the erased subject.
    for seq in (24, 21, 20, 16, 13, 8, 5, 4):
        tamper(location, chance.choice(faults).format(seq))
        assert both(cores=2 if seq == 13 else 1)[0] == seq


def test_a_lost_index_entry_is_named_before_a_later_fault_in_its_page(both, location):
    tamper(location, "DELETE FROM lookups WHERE seq = 4; UPDATE events SET id = 'x' WHERE seq = 7")
    assert both() == (4, "event 4 is not indexed as its record says")


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("script", "rehash"),
    [
        (f"UPDATE events SET {tampering.edit('record', 'bot', 'bob')} WHERE seq = {{}}", True),
        ("UPDATE events SET record = CAST('[]' AS BLOB) WHERE seq = {}", True),
        ("UPDATE events SET hashes = x'' WHERE seq = {}", False),
        ("UPDATE events SET hashes = substr(hashes, 1, 32) || x'00' WHERE seq = {}", False),
        ("UPDATE events SET stream_version = 'x' WHERE seq = {}", False),
        ("UPDATE content SET salt = body WHERE seq = {}", False),
        ("INSERT INTO lookups VALUES ({}, 'planted')", False),
        ("INSERT INTO checkpoints SELECT {}, note FROM checkpoints LIMIT 1", False),
        (tampering.drop_events("= {0}"), False),
        (tampering.drop_events(">= {0}"), False),
    ],
)
def test_damage_on_either_side_of_a_ranges_end_fails_alike(both, location, script, rehash):
    for seq in (13, 8):
        tampering.tamper(location, script.format(seq), rehash)
        assert isinstance(both(), tuple)


@pytest.mark.parametrize("table", ["agenda", "lookups"])
def test_a_lost_index_entry_fails_alike(ledger, both, location, table):
    admit(ledger, id="waits")
    tamper(location, f"DELETE FROM {table}")
    assert "index" in both()[1]


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
@pytest.mark.parametrize("program", [sys.executable, "false"])
def test_a_worker_or_its_caller_audits_the_database(both, location, monkeypatch, program):
    monkeypatch.setattr(sys, "executable", program)
    database = Path(location, "log.db")
    with closing(sqlite3.connect(database)) as db:
        db.execute("DROP TRIGGER events_guard_delete")
        assert "events_guard_delete" in both(cores=2).warnings[0]
        db.execute("CREATE TABLE planted (x)")
        assert "'planted' in the schema" in both(cores=2)[1]


def test_a_range_counts_only_if_it_began_where_the_walk_is(ledger):
    ledger.append(calls(8))
    log = local_backend(ledger).log
    checked, walker = check_ahead(log, Range(4, 8, [])), Walk(log, [])
    walker.through(3)
    assert not walker.skip(checked)
    walker.through(4)
    assert walker.skip(checked)
    assert walker.tree.root() == log.root(8)


@pytest.mark.parametrize("program", ["/no/such/python", "false"])
def test_it_needs_no_worker(both, monkeypatch, program):
    monkeypatch.setattr(sys, "executable", program)
    assert both(cores=3).erased == 5


def test_a_worker_opens_the_log_for_itself(ledger):
    ledger.append(calls(8))
    backend, parts = local_backend(ledger), [Range(at, at + 1, []) for at in range(9)]
    elsewhere = partial(walk.check_elsewhere, backend.store.address)
    found = list(spread(elsewhere, parts, 1))
    assert all(found)
    assert found == [check_ahead(backend.log, part) for part in parts]


def test_the_types_that_are_spelled_out_are_the_events_own():
    anchors = (events.CheckpointCosigned, events.CheckpointTimestamped, events.AnchorFailed)
    spelled = (walk._ERASURE, *outside_times.ANCHOR_TYPES)
    assert spelled == tuple(kind.type for kind in (events.ErasureRequested, *anchors))
