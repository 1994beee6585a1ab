"""What the log asks of a store."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from secrets import token_hex

import pytest

from ledger import Conflict, Ledger, StoreUnavailable
from ledger.log import recorder as recording
from ledger.log.tlog import merkle
from tests.histories import calls, observed
from tests.log.stores.events import started


def ids(ledger):
    return [record.event.id for record in ledger.records(after=1)]


def test_a_failed_transaction_leaves_no_event_and_no_gap(ledger):
    log = ledger._log
    with suppress(KeyboardInterrupt), log.transaction():
        assert not log.recorder.uncommitted()
        log.append(started("undone"))
        assert (log.recorder.uncommitted(), log.size()) == (True, 2)
        raise KeyboardInterrupt
    assert ledger.append(observed()).last_seq == 2
    assert ledger.verify().events == 2


def test_an_interrupt_while_the_tree_grows_leaves_the_next_append_sound(ledger, monkeypatch):
    class Interrupting:
        def update(self, _):
            pass

        def digest(self):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(merkle, "_new_node", Interrupting)
        with pytest.raises(KeyboardInterrupt):
            ledger.append(observed())
    ledger.append(observed())
    assert ledger.verify().events == 2


def test_another_thread_sees_nothing_before_the_commit(ledger):
    with ThreadPoolExecutor(1) as other:
        with ledger._log.transaction():
            ledger._log.append(started("a"))
            assert other.submit(ledger.size).result() == 1
        assert other.submit(ledger.size).result() == 2


def test_a_savepoint_undoes_only_its_own_writes(ledger):
    log, savepoint = ledger._log, ledger._log.recorder.savepoint
    with log.transaction():
        with savepoint():
            log.append(started("a"))
        with suppress(Conflict), savepoint():
            log.append(started("undone"))
            with savepoint():
                log.append(started("undone with it"))
            log.append(started("a", call_id="other"))
        with savepoint():
            log.append(started("b"))
            with suppress(KeyError), savepoint():
                log.append(started("undone within"))
                raise KeyError
            with savepoint():
                log.append(started("c"))
    assert ids(ledger) == ["a", "b", "c"]
    assert ledger.verify().events == 4


def test_a_savepoint_commits_nothing(ledger):
    with suppress(KeyError), ledger._log.transaction():
        with ledger._log.recorder.savepoint():
            ledger._log.append(started("a"))
        raise KeyError
    assert ledger.size() == 1


def test_streams_and_notifications_are_read_within_their_bounds(ledger):
    ledger._log.append(*map(started, "abcd"))
    recorder = ledger._log.recorder

    def versions(**bounds):
        found = recorder.select_events("enforced/call/c1", **bounds)
        return [one.originator_version for one in found]

    assert versions() == [1, 2, 3, 4]
    assert versions(gt=1, lte=3) == [2, 3]
    assert versions(desc=True, limit=1) == [4]
    assert [one.id for one in recorder.select_notifications(2, 2)] == [2, 3]
    assert [row.seq for row in recorder.page(0, 4, ["call.started", "no\0type"])] == [2, 3, 4]
    assert recorder.page(5, 9) == []


def test_a_page_is_cut_by_its_bytes(ledger):
    large = "x" * (recording.PAGE_BYTES_MAX // 2)
    ledger.append([observed(call_id=name, args={"text": large}) for name in "abc"])
    assert [len(page) for page in ledger._log.recorder.pages(0, 4)] == [3, 1]


@pytest.mark.parametrize(
    "name", ["a\0b", "é\\0\u2028🙂", token_hex(8000)], ids=["nul", "odd", "long"]
)
def test_any_text_can_be_a_key(ledger, name):
    recorder = ledger._log.recorder
    entry = ledger._log.mapper.to_stored_event(started("a"))._replace(
        id=name, originator_id=name, lookups=[name], queue_position=(name, 7)
    )
    assert [recorder.append([entry])[0].new for _ in range(2)] == [True, False]
    assert (recorder.row(2).id, recorder.row(2).stream) == (name, name)
    assert [one.id for one in recorder.select_events(name)] == recorder.lookup(name) == [2]
    assert recorder.lookup(name[:-1]) == recorder.select_events(f"{name}\0") == []
    assert recorder.lookups(1, 2) == {(name, 2)}
    assert recorder.waiting(name, 5) == [name]
    assert recorder.queue_index() == (2, {name: (name, 7)})


def test_the_agenda_is_in_order_of_rank_and_follows_each_move(ledger):
    recorder = ledger._log.recorder

    def move(**moves):
        with recorder.writing():
            recorder.insert_rows([], [], moves)

    move(b=("one", 5), a=("one", 5), c=("one", 2), d=("two", 1))
    assert recorder.waiting("one", 9) == ["c", "a", "b"]
    assert recorder.waiting("one", 2) == ["c", "a"]
    assert recorder.waiting("one", 9, up_to_rank=4) == ["c"]
    move(c=None, d=("one", 9), never=None)
    assert (recorder.waiting("one", 9), recorder.waiting("two", 9)) == (["a", "b", "d"], [])


def test_lookups_and_checkpoints_come_newest_first(ledger):
    ledger.append([event | {"subjects": ["ada"]} for event in calls(3)])
    recorder, key = ledger._log.recorder, f"subject/{ledger._log.mapper.subject_digest('ada')}"
    assert (recorder.lookup(key), recorder.lookup(key, 1)) == ([4, 3, 2], [4])
    note = ledger.checkpoint()
    assert [size for size, _ in recorder.checkpoints()] == [4, 1]
    assert recorder.checkpoints(limit=1) == [(4, note)]


@pytest.mark.parametrize("wait", [0, 0.05])
def test_a_writer_gives_up_on_a_held_lock_and_a_reader_does_not_wait(ledger, location, wait):
    with Ledger(location, wait=wait) as second:
        with ledger._log.transaction():
            assert second.verify().events == 1
            with pytest.raises(StoreUnavailable, match="another writer has held"):
                second.append(observed())
        assert second.append(observed()).last_seq == 2


def test_a_reader_and_a_closed_ledger_write_nothing(ledger, location):
    with Ledger(location, read_only=True) as reader:
        with pytest.raises(StoreUnavailable, match="not open for writing"):
            reader.append(observed())
        assert reader.size() == 1
    with pytest.raises(StoreUnavailable):
        reader.size()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_writes_for_itself_and_leaves_the_parent_whole(ledger):
    ledger.append(observed(call_id="before"))
    owner = ledger._log.recorder.own("name")
    if (child := os.fork()) == 0:
        code = 0
        try:
            code = ledger.append(observed(call_id="child")).last_seq
            owner.release()
            ledger.close()
        finally:
            os._exit(code)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    assert ledger.append(observed(call_id="after")).last_seq == 4
    assert ledger._log.recorder.own("name") is None
    owner.release()


def test_a_name_has_one_owner_at_a_time(ledger, location):
    with Ledger(location) as second:
        owner, other = ledger._log.recorder.own("a\0b"), second._log.recorder.own("a\0c")
        assert (owner.holds(), other.holds()) == (True, True)
        assert ledger._log.recorder.own("a\0b") is second._log.recorder.own("a\0b") is None
        owner.release()
        other.release()
        second._log.recorder.own("a\0b").release()
