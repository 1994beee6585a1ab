import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

from ledger import BadInput, Conflict, Ledger, StoreUnavailable
from ledger.events import CallStarted
from ledger.log.locks import FileLock
from tests.commands import FORKS
from tests.histories import at, calls, observed
from tests.shared import ROOT
from tests.tampering import edit, tamper

# Each writer gets an interpreter of its own, as a second program would.


def started(event_id, capture="enforced"):
    who = {"actor": "bot", "actor_kind": "agent", "producer": "tests"}
    return CallStarted(id=event_id, occurred_at=at(0), capture=capture, call_id="c1", **who)


def write_some(location, first):
    with Ledger(location, create=True) as ledger:
        return [ledger.append(event).last_seq for event in calls(40, first=first)]


def start_unless_started(location, name):
    with Ledger(location) as ledger, ledger._log.transaction():
        first = not ledger._log.replay("enforced/call/c1", list)
        if first:
            ledger._log.append(started(name))
        return first


def test_processes_that_race_to_create_and_write_give_one_gapless_history(tmp_path):
    with ProcessPoolExecutor(4, FORKS) as pool:
        taken = pool.map(write_some, [tmp_path / "new"] * 4, range(0, 160, 40))
        assert sorted(seq for seqs in taken for seq in seqs) == list(range(2, 162))
    with Ledger(tmp_path / "new") as ledger:
        assert ledger.verify().events == 161


def test_threads_share_one_ledger(ledger):
    with ThreadPoolExecutor(8) as pool:
        seqs = [report.last_seq for report in pool.map(ledger.append, calls(100) * 2)]
    assert sorted(seqs[:100]) == list(range(2, 102))
    assert seqs[100:] == seqs[:100]
    assert ledger.verify().events == 101


def test_nobody_comes_between_reading_deciding_and_appending(ledger):
    with ProcessPoolExecutor(4, FORKS) as pool:
        assert sum(pool.map(start_unless_started, [ledger.location] * 8, "abcdefgh")) == 1


def test_a_failed_transaction_leaves_no_event_and_no_gap(ledger):
    def fail_after_appending():
        with ledger._log.transaction():
            ledger._log.append(started("undone"))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_after_appending()
    assert ledger.append(observed()).last_seq == 2
    assert ledger.verify().events == 2


def test_what_was_acknowledged_survives_a_kill(ledger):
    script = (
        "import sys; from ledger import Ledger; from tests.histories import calls\n"
        "ledger = Ledger(sys.argv[1])\n"
        "for event in calls(100_000): print(ledger.append(event).last_seq, flush=True)"
    )
    argv = [sys.executable, "-c", script, ledger.location]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, cwd=ROOT) as writer:
        for _ in range(50):
            writer.stdout.readline()
        writer.send_signal(signal.SIGKILL)
        acknowledged = max([51, *map(int, writer.stdout)])
    assert ledger.verify().events >= acknowledged
    assert ledger.append(observed(call_id="after")).new == 1


def test_every_commit_is_synced(ledger):
    with ledger._log.transaction() as db:
        assert db.execute("PRAGMA synchronous").fetchone() == (2,)


def test_a_retry_returns_the_first_result_however_its_json_is_spelled(ledger):
    first = ledger.append(observed(id="e", args={"a": 1, "b": [2**70]}))
    retry = ledger.append(observed(id="e", args={"b": [2**70], "a": 1.0}))
    assert (retry.new, retry.last_seq) == (0, first.last_seq)


@pytest.mark.parametrize(
    "change", [{"args": {"a": True}}, {"actor": "other"}, {"action": "deny"}, {"subjects": ["x"]}]
)
def test_a_changed_retry_is_refused_by_the_fields_name(ledger, change):
    ledger.append(observed(id="e", args={"a": 1}))
    with pytest.raises(Conflict, match=f"already event 2, and differs in .*{next(iter(change))}"):
        ledger.append([observed(id="new"), observed(id="e", args={"a": 1}) | change])
    assert ledger.size() == 2


def test_hearsay_has_ids_and_streams_of_its_own(ledger):
    results = ledger._log.append(started("same", "observed"), started("same"))
    assert [result.new for result in results] == [True, True]
    assert [record.seq for record in ledger._log.replay("enforced/call/c1", list)] == [3]


def test_recorded_at_stands_still_when_the_clock_goes_back(ledger):
    [created] = ledger.records()
    ledger._log.recorder.clock = lambda: created.recorded_at - timedelta(days=1)
    ledger.append(observed())
    assert [record.recorded_at for record in ledger.records()] == [created.recorded_at] * 2
    assert ledger._log.now() == created.recorded_at


def test_events_replay_exactly_after_a_restart(ledger):
    args = {"id": 10**30, "ratio": 0.1, "text": "a\0b\u2028", "none": None}
    ledger.append(observed(args=args, subjects=["ada"]))
    with Ledger(ledger.location, read_only=True) as reopened:
        assert list(reopened.records()) == list(ledger.records())
        assert next(reopened.records(after=1)).event.args == args


def test_the_leaf_holds_no_content(ledger):
    ledger.append(observed(args={"password": "hunter2"}, subjects=["ada@example.com"]))
    record = ledger._log.recorder.row(2).record
    assert b"hunter2" not in record
    assert b"ada@" not in record


def test_the_hosts_eventsourcing_settings_are_not_read(tmp_path, monkeypatch):
    for name in ("PERSISTENCE_MODULE", "LOG_PERSISTENCE_MODULE", "CIPHER_TOPIC", "MAPPER_TOPIC"):
        monkeypatch.setenv(name, "no.such:module")
    with Ledger.init(tmp_path / "new") as ledger:
        assert ledger.append(observed()).last_seq == 2


def test_a_writer_gives_up_on_a_lock_that_is_held_and_a_reader_does_not_wait(ledger):
    with FileLock(Path(ledger.location, "lock"), 1), Ledger(ledger.location, wait=0.05) as second:
        assert second.verify().events == 1
        with pytest.raises(StoreUnavailable, match="another writer has held"):
            second.append(observed())


def test_a_newer_format_is_refused(ledger):
    tamper(ledger.location, f"""UPDATE events SET {edit("record", 'format":1', 'format":2')}""")
    with pytest.raises(StoreUnavailable, match="has format 2"):
        Ledger(ledger.location)


def test_replay_stops_at_an_unknown_type_and_imports_nothing(ledger):
    ledger.append(observed())
    tamper(ledger.location, f"UPDATE events SET {edit('record', 'call.decided', 'os:system')}")
    with pytest.raises(StoreUnavailable, match="event 2 is a 'os:system'"):
        list(ledger.records())


def test_the_keys_are_private(ledger):
    keys = Path(ledger.location, "keys")
    assert stat.S_IMODE(keys.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in keys.iterdir()} == {0o600}


def test_a_ledger_is_never_made_over_another(ledger):
    with pytest.raises(BadInput, match="already a ledger"):
        Ledger.init(ledger.location)
    ledger.close()
    Path(ledger.location, "log.db").unlink()
    with pytest.raises(StoreUnavailable, match="is gone"):
        Ledger(ledger.location, create=True)


@pytest.mark.parametrize("side", ["log.db-wal", "log.db-shm"])
@pytest.mark.parametrize("pause", [0, 0.1], ids=["at once", "in a folder that had settled"])
def test_a_write_is_refused_once_a_side_file_is_replaced(tmp_path, side, pause):
    with Ledger.init(tmp_path / "home") as ledger:
        ledger.append(observed(call_id="a"))
        time.sleep(pause)
        ledger.append(observed(call_id="b"))
        (tmp_path / "other").touch()
        (tmp_path / "other").replace(tmp_path / "home" / side)
        for _ in range(2):
            with pytest.raises(StoreUnavailable, match="deleted or replaced"):
                ledger.append(observed(call_id="c"))
            time.sleep(pause)
