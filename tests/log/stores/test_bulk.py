"""Batches that are placed ahead give the log that appending them in turn gives."""

import random
import subprocess
import sys
import threading

import pytest

from ledger import Conflict, Ledger
from ledger.log.bulk import append_batches
from tests.histories import observed
from tests.log.stores.events import started


def batches_of(log, *lots):
    for lot in lots:
        yield list(range(1, len(lot) + 1)), list(map(log.mapper.to_stored_event, lot))


def history(ledger):
    return [(one.seq, one.stream_version, one.event) for one in ledger.records(after=1)]


def test_retries_and_other_writers_change_nothing(ledger, location, tmp_path, monkeypatch):
    chance, log, guesses = random.Random(4), ledger._log, []
    numbers = [[chance.randrange(600) for _ in range(5)] for _ in range(40)]
    lots = [[started(f"e{n}", "observed", f"c{n % 7}") for n in lot] for lot in numbers]
    append_placed = log.recorder.append_placed
    monkeypatch.setattr(
        log.recorder, "append_placed", lambda one: guesses.append(append_placed(one)) or guesses[-1]
    )
    with Ledger.init(tmp_path / "plain") as plain, Ledger(location) as other:
        results = append_batches(log.recorder, batches_of(log, *lots), "line")
        for n, (lot, got) in enumerate(zip(lots, results, strict=True)):
            assert got == plain._log.append(*lot)
            if chance.random() < 0.3:
                for writer in (plain, chance.choice([ledger, other])):
                    writer.append(observed(id=f"between{n}", call_id=f"c{n % 7}"))
        assert history(ledger) == history(plain)
    assert None in guesses
    assert 5 < sum(map(bool, guesses)) < 39
    ledger._backend.prover.sign_if_able()
    assert ledger.verify().signed == ledger.size()


def test_an_id_that_another_writer_takes_meanwhile_is_refused_by_its_line(ledger):
    log = ledger._log
    lots = batches_of(log, [started("a")], [started("b"), started("c")])
    results = append_batches(log.recorder, lots, "line")
    next(results)
    log.append(started("c", call_id="another"))
    with pytest.raises(Conflict, match=r"line 2: .*call_id"):
        next(results)
    assert ledger.verify().events == 3


LATE = """
import atexit, sys, threading
from ledger import Ledger
from ledger.importers.native import spool

def flush():
    call = {"type": "call.started", "actor": "bot", "occurred_at": "2026-03-01T09:30:00Z"}
    with Ledger.init(sys.argv[1]) as ledger:
        print(ledger.append([call | {"call_id": f"c{n}"} for n in range(2100)]).new)

spool.BATCH_EVENTS_MAX = 1000
"""


@pytest.mark.parametrize(
    "when",
    [
        "atexit.register(flush)",
        "threading.Thread(target=lambda: (threading.main_thread().join(), flush())).start()",
    ],
    ids=["at exit", "in a thread"],
)
def test_batches_are_recorded_after_the_main_thread_has_ended(tmp_path, when):
    argv = [sys.executable, "-c", LATE + when, tmp_path / "home"]
    ran = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert ran.stdout == "2100\n", ran.stderr


def test_batches_are_recorded_where_no_thread_can_start(ledger, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    lots = batches_of(ledger._log, *([started(name)] for name in "abcd"))
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        results = list(append_batches(ledger._log.recorder, lots, "line"))
    assert [one.seq for [one] in results] == [2, 3, 4, 5]


def test_an_error_in_reading_ahead_reaches_the_caller(ledger):
    def lots():
        yield from batches_of(ledger._log, [started("a")], [started("b")])
        raise OSError("the spool is gone")

    with pytest.raises(OSError, match="the spool is gone"):
        list(append_batches(ledger._log.recorder, lots(), "line"))
    assert ledger.verify().events == 2
