"""What an operator sees: the metrics, and the access log."""

import json
import re
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.consoles import signed_in
from tests.desks import SEND
from tests.histories import calls, observed
from tests.outsiders import Witness, answering
from tests.repos import Repo
from tests.servers import ok, refused, serving
from tests.shared import ROOT, program
from tests.tampering import edit, tamper

CALL = SEND | {"actor": "CANARY"}
OLDEST = "ledger_oldest_pending_request_age_seconds"
ANCHOR, UNANCHORED = "ledger_last_anchor_age_seconds", "ledger_oldest_unanchored_event_age_seconds"


def scraped(server):
    response = server.writer.get("/metrics")
    assert response.status_code == 200, response.text
    return {
        (one.name, *one.labels.values()) if one.labels else one.name: one.value
        for family in text_string_to_metric_families(response.text)
        for one in family.samples
    }


def eventually(server, name, value):
    deadline = time.monotonic() + 90
    while (found := scraped(server)).get(name) != value:
        assert time.monotonic() < deadline, found
        time.sleep(0.5)
    return found


def test_promtool_accepts_every_metric_and_the_manual_lists_them(server, tmp_path):
    ledger = server.ledger
    for name in ("CANARY-quiet", "CANARY-heard"):
        ledger.producers.expect(name, every="1h", who="grace")
    ledger.producers.heartbeat("CANARY-heard")
    ledger.anchor(Repo.init(tmp_path / "anchors"))
    ok(server.writer.post("/v1/calls", json=CALL))
    for path in ("/CANARY", "/v1/CANARY", "/v1/approvals/CANARY?CANARY", "/approvals/CANARY"):
        server.admin.get(path)
    found = eventually(server, ("ledger_producers", "never_seen"), 1)
    assert (found["ledger_producers", "alive"], found["ledger_producers", "silent"]) == (1, 0)
    assert found["ledger_http_requests_total", "GET", "/v1/approvals/{approval_id}", "404"] == 1
    assert found["ledger_http_request_duration_seconds_count", "/v1/calls"] == 1

    text = server.writer.get("/metrics").text
    argv = [program("promtool"), "check", "metrics"]
    done = subprocess.run(argv, input=text, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    assert "CANARY" not in text
    manual = (ROOT / "docs/deployment.md").read_text().partition("## Monitoring")[2]
    names = set(re.findall(r"# TYPE (ledger_\w+)", text))
    assert set(re.findall(r"ledger_\w+", manual.partition("## Backups")[0])) == names


def test_any_token_reads_them_and_a_monitors_does_nothing_else(server):
    monitor = server.client(server.ledger.tokens.create("prometheus", role="monitor"))
    size = server.ledger.size()
    for client in (monitor, server.writer, server.approver, server.auditor, server.admin):
        assert client.get("/metrics").status_code == 200
    assert server.ledger.size() == size
    refused(server.stranger.get("/metrics"), 401)
    answers = {
        (method, path): monitor.request(method, re.sub(r"{\w+}", "1", path)).status_code
        for path, methods in ok(monitor.get("/openapi.json"))["paths"].items()
        for method in methods
        if path.startswith("/v1")
    }
    assert {route: status for route, status in answers.items() if status != 403} == {}
    assert answers
    server.ledger.tokens.revoke("prometheus")
    refused(monitor.get("/metrics"), 401)


def test_they_follow_requests_and_decisions_from_any_writer(server):
    ledger = server.ledger
    assert scraped(server)[OLDEST] == 0
    ids = [
        ok(server.writer.post("/v1/calls", json=CALL))["call_id"],
        ledger.calls.propose(tool="send_email", args={}, actor="bot", workdir="/").call_id,
    ]
    for left, call_id in zip((2, 1), ids, strict=True):
        asked, before = ledger.approvals.get(call_id).requested_at, datetime.now(UTC)
        found = scraped(server)
        assert before <= asked + timedelta(seconds=found[OLDEST]) <= datetime.now(UTC)
        assert (found["ledger_pending_requests"], found["ledger_events"]) == (left, ledger.size())
        ok(server.approver.post(f"/v1/approvals/{call_id}/grant"))
    found = eventually(server, "ledger_unsigned_events", 0)
    assert (found[OLDEST], found["ledger_oldest_unsigned_event_age_seconds"]) == (0, 0)
    assert found["ledger_decisions_total", "require_approval"] == 2
    assert found["ledger_decisions_total", "allow"] == found["ledger_verification_failed"] == 0


@pytest.mark.parametrize("kind", ["witness", "git"])
def test_an_idle_ledger_stays_anchored(server, tmp_path, kind):
    found = scraped(server)
    assert (ANCHOR in found, found[UNANCHORED] > 0) == (False, True)
    began = time.time()
    if kind == "git":
        server.ledger.anchor(Repo.init(tmp_path / "anchors"))
    else:
        with answering(witness := Witness(tmp_path / "witness", server.ledger)) as url:
            server.ledger.anchor_outside(witnesses={url: witness.key})
    found = scraped(server)
    # A cosignature's time is in whole seconds.
    assert 0 <= found[ANCHOR] <= time.time() - began + 1
    assert found[UNANCHORED] == 0
    ok(server.writer.post("/v1/events", json=calls(1)))
    found = scraped(server)
    assert 0 < found[UNANCHORED] < found[ANCHOR]


def test_a_failed_verification_shows(ledger):
    ledger.append(calls(3))
    tamper(ledger.location, f"UPDATE events SET {edit('record', 'c1', 'c7')} WHERE seq = 3;")
    with serving(ledger) as server:
        eventually(server, "ledger_verification_failed", 1)


def test_single_events_are_counted_and_logged_as_other_requests_are(desk, tmp_path):
    path, event = tmp_path / "access.log", observed()
    with serving(desk.ledger, "--access-log", path) as server:
        for headers in ({}, {}, {"X-Forwarded-For": "192.0.2.7"}, {"Connection": "close"}):
            ok(server.writer.post("/v1/events", json=event, headers=headers))
        server.writer.post("/v1/events", json=event | {"acotr": "x"})
        counted = server.auditor.get("/metrics").text
    assert 'total{method="POST",route="/v1/events",status="200"} 4.0' in counted
    lines = list(map(json.loads, path.read_text().splitlines()))[:5]
    assert {(one["who"], one["route"]) for one in lines} == {("host-1", "/v1/events")}
    assert [one["status"] for one in lines] == [200, 200, 200, 200, 422]
    assert [one["client"] for one in lines[1:4]] == ["127.0.0.1", "192.0.2.7", "127.0.0.1"]


def test_the_access_log_says_who_did_what_and_holds_no_content(desk, tmp_path):
    path, forged = tmp_path / "access.log", 'CANARY%0A{"who": "root"}%1B[2J'
    with serving(desk.ledger, "--access-log", path) as server:
        call_id = ok(server.writer.post("/v1/calls", json=CALL))["call_id"]
        browser = signed_in(server, "approver")
        browser.get(f"/approvals/{call_id}")
        server.writer.get("/v1/events?after=CANARY")
        server.stranger.get(f"/v1/{forged}?{forged}", headers={"X-Forwarded-For": "::1%CANARY"})
        server.client("CANARY").get("/v1/key", headers={"X-Forwarded-For": '"CANARY'})
        server.client(desk.ledger.tokens.create('Zoë "x"', role="auditor")).get("/v1/key")
        old = path.rename(tmp_path / "access.log.1")
        ok(server.stranger.get("/healthz"))
    text = old.read_text() + path.read_text()
    lines = list(map(json.loads, text.splitlines()))
    assert [(one["who"], one["method"], one["route"], one["status"]) for one in lines] == [
        ("host-1", "POST", "/v1/calls", 200),
        (None, "GET", "/sign-in", 200),
        ("grace", "POST", "/sign-in", 303),
        ("grace", "GET", "/approvals/{approval_id}", 200),
        ("host-1", "GET", "/v1/events", 403),
        (None, "GET", "other", 404),
        (None, "GET", "/v1/key", 401),
        ('Zoë "x"', "GET", "/v1/key", 200),
        (None, "GET", "/healthz", 200),
    ]
    assert (lines[0]["client"], text.isascii()) == ("127.0.0.1", True)
    hidden = ["CANARY", call_id, *server.tokens.values(), *browser.cookies.values()]
    assert [one for one in hidden if one in text] == []


def test_an_access_log_that_cannot_be_written_is_refused(cli, ledger):
    assert "--access-log: cannot write" in cli("serve", "--access-log", "no/such", code=2).err
