import json
from datetime import timedelta

import pytest

import queries
from ledger import BadInput
from ledger.events import CallDecided
from queries.connection import VIEWS
from tests.histories import ask, at, calls, observed
from tests.repos import Repo

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
LINKS = "SELECT call_id, git_commit, relation, resolution FROM call_commits ORDER BY ALL"


@pytest.mark.parametrize(
    ("history", "outcome"),
    [
        ([observed()], "unknown"),
        ([observed(), observed("call.started", minute=1)], "unknown"),
        ([observed(action="deny")], "denied"),
        ([observed(action="deny"), observed("call.started", minute=1)], "unknown"),
        ([observed(action="deny"), observed("call.finished", minute=1)], "ok"),
        ([observed(action="require_approval"), observed("approval.rejected")], "rejected"),
        ([observed("call.finished", minute=2), observed("call.finished", outcome="error")], "ok"),
    ],
)
def test_a_calls_outcome(ledger, history, outcome):
    ledger.append(history)
    assert ask(ledger, "SELECT call_id, outcome FROM tool_calls") == [("c1", outcome)]


def test_a_call_is_its_agents_and_keeps_its_arguments_exactly(ledger):
    args = {"id": 10**30, "text": "'; DROP VIEW events; --\0"}
    ledger.append(
        [
            observed("approval.granted", minute=0, actor="grace"),
            observed(minute=1, args=args, session_id="s1"),
            observed("call.finished", minute=2, exit_code=3, result={"out": "x"}),
        ]
    )
    query = "SELECT actor, session_id, exit_code, result ->> 'out', args FROM tool_calls"
    [(*plain, stored)] = ask(ledger, query)
    assert plain == ["bot", "s1", 3, "x"]
    assert json.loads(stored) == args


def test_hearsay_does_not_alter_an_enforced_calls_row(ledger):
    who = {"actor": "bot", "actor_kind": "agent", "producer": "tests", "capture": "enforced"}
    denied = {"call_id": "c1", "tool": "rm", "action": "deny"}
    ledger._log.append(CallDecided(id="e", occurred_at=at(9), **who, **denied))
    query = "FROM tool_calls WHERE capture = 'enforced'"
    before = ask(ledger, query)
    ledger.append([observed(), observed("approval.granted"), observed("call.finished")])
    assert ask(ledger, query) == before
    assert ask(ledger, "SELECT count(*) FROM tool_calls") == [(2,)]


def test_every_view_of_events_shows_capture(ledger):
    with queries.connect(ledger) as db:
        without = {view for view in VIEWS if "capture" not in db.sql(f"FROM {view}").columns}
    assert without == {"git_commits", "git_changes", "spans"}


def test_as_of_a_seq_or_a_time_of_recording(ledger):
    day = next(ledger.records()).recorded_at + timedelta(days=1)
    grant = observed("approval.granted", minute=1, expires_at=day + timedelta(hours=5))
    for hour, event in enumerate([observed(action="require_approval"), grant]):
        ledger._log.recorder.clock = lambda hour=hour: day + timedelta(hours=hour)
        ledger.append(event)

    def status(as_of):
        return [row[0] for row in ask(ledger, "SELECT status FROM approvals", as_of=as_of)]

    assert [status(seq) for seq in (1, 2, "3")] == [[], ["pending"], ["granted"]]
    assert status(day - timedelta(microseconds=1)) == []
    assert status(day.isoformat()) == ["pending"]
    assert status(day + timedelta(hours=5)) == ["expired"]
    assert ask(ledger, "FROM events", as_of="2001-01-01T00:00Z") == []


@pytest.mark.parametrize("as_of", [0, 2, "20260301", "yesterday", "1; DROP VIEW events"])
def test_an_as_of_that_names_no_point_in_the_log_is_refused(ledger, as_of):
    with pytest.raises(BadInput, match="as of"):
        queries.connect(ledger, as_of=as_of)


def test_times_are_utc_whatever_the_machines_zone(ledger, cli):
    ledger.append(observed(occurred_at="2026-03-01T00:30:00+01:00"))
    query = "SELECT occurred_at::DATE AS day FROM tool_calls WHERE occurred_at < '2026-03-01'"
    ran = cli("sql", query, "--format", "json", env={"TZ": "Asia/Tokyo"})
    assert ran.json == [{"day": "2026-02-28"}]


def test_short_hashes_resolve_on_any_branch_of_a_bare_repository(ledger, tmp_path):
    repo = Repo.init(tmp_path / "work")
    base = repo.commit("Base", {"a.txt": "1"})
    repo.git("switch", "-c", "side")
    side = repo.commit("Side", {"b.txt": "2"})
    repo.git("switch", "main")
    bare = repo.clone(tmp_path / "bare.git", "--bare")
    ledger.append(
        [
            observed(git_commit=base[:7].upper(), evidence_refs=[{"git_commit": base[:9]}]),
            observed("commit.created", commit=side[:8]),
            observed(call_id="c2", git_commit="0123456789"),
        ]
    )
    assert set(ask(ledger, LINKS, repos=bare)) == {
        ("c1", base, "ran_at", "found"),
        ("c1", base, "evidence", "found"),
        ("c1", side, "created", "found"),
        ("c2", "0123456789", "ran_at", "missing"),
    }
    ran_at = "SELECT git_commit FROM tool_calls ORDER BY seq"
    assert ask(ledger, ran_at, repos=[repo, bare]) == [(base,), ("0123456789",)]
    changed = "FROM call_commits JOIN git_changes USING (git_commit) WHERE relation = 'created'"
    assert ask(ledger, f"SELECT path {changed}", repos=[repo, bare]) == [("b.txt",)]
    assert ("c1", side[:8], "created", None) in ask(ledger, LINKS)


def test_calls_join_to_spans_however_the_ids_were_spelled(ledger, tmp_path):
    span = {"traceId": TRACE.upper(), "spanId": SPAN, "name": "POST /refund"}
    export = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
    (tmp_path / "traces.json").write_text(json.dumps(export))
    ledger.append(observed(trace_id=f"00-{TRACE}-{SPAN}-01", span_id=SPAN.upper()))
    query = "SELECT call_id, name FROM tool_calls JOIN spans USING (trace_id, span_id)"
    assert ask(ledger, query, traces=tmp_path / "traces.json") == [("c1", "POST /refund")]


def test_a_reader_blocks_no_writer_and_keeps_its_snapshot(ledger):
    count = "SELECT count(*) FROM events"
    with queries.connect(ledger) as first:
        ledger.append(calls(3))
        assert ask(ledger, count) == [(4,)]
        assert first.execute(count).fetchall() == [(1,)]
