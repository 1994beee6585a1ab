"""A folder on a file system that is mounted read-only."""

import signal

import pytest

from ledger import Ledger
from tests.histories import observed
from tests.torture.gates import OBSERVED
from tests.torture.warm import note


@pytest.mark.parametrize("cached", [False, True])
def test_it_answers_and_no_gate_opens(gates_on_disk, disk, cached):
    gates = gates_on_disk
    if cached:
        gates.assert_answers()
    disk.make_read_only()
    gates.assert_shut("Read-only")
    gates.assert_answers()
    gates.cli("verify")
    assert "Read-only" in gates.cli("rebuild", code=3).err
    assert "Read-only" in gates.cli("init", "--ledger", disk.path / "new", code=3).err
    gates.cli("erase", "--session", "old", "--who", "grace", "--reason", "Asked", code=3)
    gates.cli("checkpoint", code=3)
    disk.make_writable()
    gates.assert_open()


def append_and_linger():
    ledger = Ledger()
    ledger.append(observed(call_id="last"))
    note("acknowledged")
    signal.pause()


def test_what_a_killed_writer_acknowledged_is_read(gates_on_disk, disk):
    writer = gates_on_disk.start((append_and_linger,))
    assert writer.notes.readline()
    writer.signal(signal.SIGKILL)
    assert writer.wait().killed
    disk.make_read_only()
    found = gates_on_disk.cli("sql", "FROM tool_calls SELECT count(*) n WHERE capture = 'observed'")
    assert found.json == [{"n": OBSERVED + 1}]
    gates_on_disk.cli("verify")


def test_the_server_refuses_and_recovers_with_no_restart(gates_on_disk, disk):
    gates = gates_on_disk
    disk.make_read_only()
    with gates.served() as client:
        gates.assert_server_shut(client)
        disk.make_writable()
        gates.assert_server_open(client)


def test_a_server_that_began_read_only_sees_later_tokens_and_revocations(gates_on_disk, disk):
    gates, question = gates_on_disk, {"sql": "SELECT 1 AS one"}
    gates.tokens["auditor"] = gates.cli("token", "create", "a", "--role=auditor").json["token"]
    disk.make_read_only()
    with gates.served() as client:
        assert client.send("sql", question, "approver")[0] == 403
        disk.make_writable()
        gates.cli("token", "revoke", "a")
        assert client.send("sql", question, "auditor")[0] == 401
        gates.tokens["writer"] = gates.cli("token", "create", "w", "--role=writer").json["token"]
        assert client.send("events", observed(call_id="late"))[0] == 200
