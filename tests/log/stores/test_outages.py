"""Losing PostgreSQL, and getting it back."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import psycopg
import pytest

from ledger import Ledger, StoreUnavailable
from tests.desks import refusal
from tests.entries import facts
from tests.histories import observed
from tests.log.stores.events import started
from tests.postgres import run_sql

pytestmark = pytest.mark.parametrize("location", ["postgresql"], indirect=True)


def end_other_sessions(location):
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    run_sql(
        location, f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE {others}"
    )


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_restart_under_load_loses_nothing_acknowledged(ledger, location, postgres, mode):
    acknowledged, failures, numbers = {}, [], count()
    done, written = threading.Event(), threading.Condition()

    def write(opened):
        while not done.is_set():
            name = f"e{next(numbers)}"
            try:
                seq = opened.append(observed(id=name)).last_seq
            except StoreUnavailable:
                failures.append(name)
                done.wait(0.02)
                continue
            with written:
                acknowledged[name] = seq
                written.notify()

    def wait_for_more():
        with written:
            wanted = len(acknowledged) + 40
            assert written.wait_for(lambda: len(acknowledged) >= wanted, 120)

    with Ledger(location) as second, ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, opened) for opened in (ledger, second) * 2]
        try:
            wait_for_more()
            postgres.restart(mode)
            wait_for_more()
        finally:
            done.set()
        for writer in writers:
            writer.result()
    assert failures
    assert {r.event.id: r.seq for r in ledger.records()}.items() >= acknowledged.items()
    # Some of those that failed may have landed. Sent again, each is there once.
    ledger.append([observed(id=name) for name in failures])
    assert ledger.verify().events == 1 + len(acknowledged) + len(failures)


def test_each_use_fails_while_it_is_down_and_none_after(ledger, postgres):
    postgres.stop()
    for use in (ledger.size, lambda: ledger.append(observed())):
        with pytest.raises(StoreUnavailable, match=r"cannot use postgresql://keeper@.*refused"):
            use()
    postgres.start()
    assert ledger.append(observed()).last_seq == 2


def test_a_stale_connection_fails_nobody(ledger, location):
    with ThreadPoolExecutor(1) as other, ledger._log.transaction():
        other.submit(ledger.size).result()
    end_other_sessions(location)
    assert ledger.append(observed()).last_seq == 2
    end_other_sessions(location)
    assert ledger.size() == 2


def test_a_commit_that_is_not_confirmed_is_not_sent_again(ledger, location):
    def lose_the_connection():
        with ledger._log.transaction():
            ledger._log.append(started("a"))
            end_other_sessions(location)

    with pytest.raises(StoreUnavailable, match="may or may not have landed"):
        lose_the_connection()
    assert ledger.size() == 1


def test_a_failure_that_a_caller_swallows_is_not_acknowledged(ledger):
    def carry_on():
        with ledger._log.transaction():
            ledger._log.append(started("a"))
            with suppress(StoreUnavailable):
                ledger._log.recorder.datastore.run("SELECT 1 / 0")

    with pytest.raises(StoreUnavailable, match="nothing was recorded"):
        carry_on()
    assert ledger.size() == 1


def test_the_servers_defaults_weaken_no_write(ledger, location):
    database = location.rpartition("/")[2]
    run_sql(location, f"ALTER DATABASE {database} SET default_transaction_isolation = serializable")
    assert run_sql(location, "SHOW synchronous_commit") == [("off",)]
    with Ledger(location) as opened, opened._log.transaction():
        run = opened._log.recorder.datastore.run
        with opened._log.transaction():
            assert run("SHOW synchronous_commit") == [("on",)]
        assert run("SHOW transaction_isolation") == [("read committed",)]


@pytest.mark.parametrize(
    "test",
    [
        test_a_stale_connection_fails_nobody,
        test_a_commit_that_is_not_confirmed_is_not_sent_again,
        test_the_servers_defaults_weaken_no_write,
    ],
)
def test_the_same_holds_off_the_main_thread(ledger, location, test):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(test, ledger, location).result()


def test_any_thread_gives_up_on_a_held_lock_and_then_reads_the_same_end(ledger, location):
    database = location.rpartition("/")[2]
    run_sql(location, f"ALTER DATABASE {database} SET bytea_output = escape")

    def end_of(opened):
        with opened._log.transaction():
            return opened._log.recorder.last()

    with Ledger(location, wait=0.05) as other, ThreadPoolExecutor(1) as thread:
        with ledger._log.transaction(), pytest.raises(StoreUnavailable, match="another writer"):
            thread.submit(end_of, other).result()
        assert thread.submit(end_of, other).result() == end_of(other) == ledger._log.recorder.last()


def test_an_owner_that_lost_its_connection_keeps_a_view_only_if_it_is_free(ledger, location):
    with ledger.trust.offer("mcp/tools", "tools", []) as first:
        end_other_sessions(location)
        assert first.update(facts())
        end_other_sessions(location)
        with ledger.trust.offer("mcp/tools", "tools", []):
            assert refusal(first.update, facts()) == "ProjectionConflict"


def test_a_purge_is_owed_while_an_older_snapshot_is_open(ledger, location, monkeypatch):
    ledger.append(observed(session_id="s"))
    resume = ledger.erasure.resume
    monkeypatch.setattr(ledger.erasure, "resume", lambda: resume(wait=0))
    with psycopg.connect(location, autocommit=True) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM ledger.content")
        assert not ledger.erasure.erase(session="s", who="grace", reason="Asked").purged
        assert "is still owed" in ledger.verify().warnings[-1]
    assert resume()


def test_round_trips_are_few(desk, location, monkeypatch):
    ledger, sent = desk.ledger, []
    ledger.append(observed(call_id="first"))
    desk.started()

    def counted(name):
        real = getattr(psycopg.Connection, name)
        monkeypatch.setattr(
            psycopg.Connection, name, lambda *a, **k: sent.append(name) or real(*a, **k)
        )

    def trips(action):
        sent.clear()
        action()
        return len(sent)

    counted("execute")
    counted("commit")
    assert trips(lambda: ledger.append(observed())) == 4
    assert trips(desk.started) <= 7
    with Ledger(location) as other:
        other.append(observed(call_id="elsewhere"))
    assert trips(lambda: ledger.append(observed(call_id="after"))) == 5
