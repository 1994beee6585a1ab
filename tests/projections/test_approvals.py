import sqlite3
from contextlib import closing
from dataclasses import astuple, fields
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import projections
from ledger import Ledger, StoreUnavailable, VerificationFailed
from ledger.events import EVENT_TYPES
from ledger.events.versions import NEWEST
from ledger.rules.calls.approvals import TYPES
from tests.histories import ask, at, observed
from tests.tampering import edit, tamper

REQUEST = observed(action="require_approval")
GRANT = observed("approval.granted", minute=1, actor="grace")
START = observed("call.started", minute=5)
REVOKE = observed("approval.revoked", minute=2, actor="ada")


def state_file(ledger):
    [path] = Path(ledger.location, "cache").glob("approvals-*.db")
    return path


@pytest.mark.parametrize(
    ("history", "status"),
    [
        ([], "pending"),
        ([START], "pending"),
        ([GRANT], "granted"),
        ([GRANT, START], "used"),
        ([START, GRANT], "used"),
        ([GRANT, REVOKE, START], "revoked"),
        ([GRANT, START, REVOKE | {"occurred_at": at(9)}], "used"),
        ([GRANT | {"expires_at": at(5)}, START], "expired"),
        ([observed("approval.rejected", minute=1), START], "rejected"),
    ],
)
def test_where_an_observed_approval_stands(ledger, history, status):
    ledger.append([REQUEST, *history])
    assert [one.status for one in projections.approvals(ledger)] == [status]
    assert ask(ledger, "SELECT status FROM approvals") == [(status,)]


KINDS = ["call.decided", "call.started", *(f"approval.{v}" for v in ("granted", "rejected"))]
STEPS = st.tuples(
    st.sampled_from([*KINDS, "approval.granted", "approval.revoked"]),
    st.sampled_from("abcd"),
    st.integers(0, 6),
    st.none() | st.integers(0, 8),
)


@settings(max_examples=25)
@given(st.lists(STEPS, min_size=10, max_size=40), st.integers(0, 40))
def test_python_and_sql_agree_on_any_history(tmp_path_factory, steps, pause):
    with Ledger.init(tmp_path_factory.mktemp("agree")) as ledger:
        for n, (kind, call, minute, other) in enumerate(steps):
            event = observed(kind, call, minute, id=f"e{n}", actor=f"person-{n}")
            if kind == "call.decided" and other is not None:
                event["action"] = "require_approval"
            if kind == "approval.granted" and other is not None:
                event["expires_at"] = at(other)
            ledger.append(event)
            if n == pause:
                projections.approvals(ledger)
        columns = ", ".join(field.name for field in fields(projections.Approval))
        in_sql = ask(ledger, f"SELECT {columns} FROM approvals ORDER BY seq")
        in_sql = [(*row[:-1], tuple(row[-1])) for row in in_sql]
        assert [astuple(one) for one in projections.approvals(ledger)] == in_sql
        assert projections.verify(ledger).events == len(steps) + 1


def test_the_versions_that_are_read_without_models_are_the_models():
    assert {name: kind.version for name, kind in EVENT_TYPES.items()} == NEWEST
    assert [NEWEST[name] for name in TYPES] == [2, 2, 1, 1, 1], "`_step_of` has no upcast"


@pytest.mark.parametrize(
    ("stored", "changed", "error"),
    [
        ("approval.revoked", "approval.voided", "event 4 is a 'approval.voided' of version 1"),
        ('revoked","version":1', 'revoked","version":2', "event 4 is a .* of version 2"),
        ('"actor":"ada"', '"actor":["ada"]', "event 4 is missing or cannot be read"),
    ],
)
def test_it_stops_at_an_event_that_it_cannot_read(ledger, stored, changed, error):
    ledger.append([REQUEST, GRANT, REVOKE])
    tamper(ledger.location, f"UPDATE events SET {edit('record', stored, changed)}")
    with pytest.raises(StoreUnavailable, match=error):
        projections.approvals(ledger)


def test_expiry_is_judged_at_the_time_given(ledger):
    ledger.append([REQUEST, GRANT | {"expires_at": at(10)}])
    statuses = [projections.approvals(ledger, now=at(minute))[0].status for minute in (9, 10)]
    assert statuses == ["granted", "expired"]


def test_a_changed_projection_fails_verify_until_it_is_rebuilt(ledger):
    ledger.append(REQUEST)
    projections.approvals(ledger)
    with closing(sqlite3.connect(state_file(ledger))) as db, db:
        db.execute("UPDATE approvals SET state = replace(state, 'pending', 'granted')")
    with pytest.raises(VerificationFailed, match="differs from a replay"):
        projections.verify(ledger)
    projections.rebuild(ledger)
    assert projections.approvals(ledger)[0].status == "pending"
    assert projections.verify(ledger).events == 2


def test_an_unreadable_projection_heals(ledger):
    ledger.append(REQUEST)
    projections.approvals(ledger)
    state_file(ledger).write_bytes(b"torn" * 2000)
    assert projections.approvals(ledger)[0].status == "pending"
