"""The server's ways of keeping a write short."""

import json
import random
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger import Ledger, Refused
from tests.desks import WRITE
from tests.histories import calls
from tests.servers import ok, refused, serving

# It holds a call's classification for as long as the file that the call names exists.
HOLDING = """
import os, time
from ledger.gate.calls import evaluate
def held(actor, tool, args, *rest, classified=evaluate.classified):
    with open(args["hold"] + ".seen", "a") as seen:
        seen.write("x")
    while os.path.exists(args["hold"]):
        time.sleep(0.01)
    return classified(actor, tool, args, *rest)
evaluate.classified = held
"""


def bodies(chance, events):
    for event in events:
        odd = [{"occurred_at": "2026-03-01T10:00:00"}, {"actor": None}, {"acotr": "x"}, {}, {}]
        text = json.dumps(event := event | chance.choice(odd))
        forms = [text, f"{text}\n", f"\ufeff{text}", f"[{text}]", f"{text}\n{text}", text[:-1]]
        yield chance.choice([*forms, text, text, f"{text[:-1]}\n}}", f"{text} x"]).encode()
        yield chance.choice([text, json.dumps(event | {"session_id": "other"})]).encode()
    yield from (b"", b"{}", b'{"actor": "\xff"}', b'{"a": 1, "a": 2}')


def test_the_shortcut_answers_and_records_as_the_route_does(server, tmp_path):
    given = list(bodies(random.Random(1), calls(40)))
    with Ledger.init(tmp_path / "other") as ledger, serving(ledger) as other:
        seen = []
        # A query takes a request the long way.
        for one, path in ((server, "/v1/events"), (other, "/v1/events?long")):
            one.ledger.append(calls(20 - one.ledger.size(), 1000))
            answers = [one.writer.post(path, content=body) for body in given]
            stored = [record.event for record in one.ledger._log.records(20, 1000)]
            seen.append(
                (
                    [(it.status_code, it.text, {**it.headers, "date": ""}) for it in answers],
                    [event.model_dump(exclude={"token_id"}) for event in stored],
                )
            )
    assert seen[0] == seen[1]
    assert {status for status, *_ in seen[0][0]} == {200, 409, 422}


@pytest.mark.parametrize("seed", range(3))
def test_pipelined_requests_are_answered_in_order_however_they_are_cut(server, seed):
    chance, size, sent, wanted = random.Random(seed), server.ledger.size(), b"", []
    head = f"POST /v1/events HTTP/1.1\r\nAuthorization: Bearer {server.tokens['writer']}\r\n"
    events = calls(31)
    ok(server.writer.post("/v1/events", json=events[0]))
    for seq, event in enumerate(events[1:], size + 2):
        odd = [(events[0] | {"session_id": "other"}, b"409"), ({"type": "x"}, b"422")]
        for given, status in [*chance.sample(odd, chance.randrange(2)), (event, b"200")]:
            last = "Connection: close\r\n" * (given is events[-1])
            body = json.dumps(given)
            sent += f"{head}{last}Content-Length: {len(body)}\r\n\r\n{body}".encode()
            wanted += [(status, b"")] + [(b"", b"%d" % seq)] * (status == b"200")
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), 20) as line:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while sent:
            line.sendall(sent[: (cut := chance.randrange(1, 4**seed * 200))])
            sent = sent[cut:]
            time.sleep(0.002)
        with line.makefile("rb") as answers:
            assert re.findall(rb'HTTP/1.1 (\d+)|"last_seq": (\d+)', answers.read()) == wanted


def test_a_known_writers_event_reaches_no_route(ledger):
    """The shortcut hangs on a private method of uvicorn's, and would be lost with it in silence."""
    no_route = "import ledger_app.web.routes.events as route; route._events_in = None"
    with serving(ledger, first=no_route) as server:
        ok(server.auditor.get("/v1/key"))
        assert ok(server.writer.post("/v1/events", json=calls(1)[0]))["new"] == 1


def test_a_token_ends_at_once_between_single_events(server):
    events = iter(calls(9))
    for name, revoke in [
        ("one", server.ledger.tokens.revoke),
        ("two", Ledger(server.url, token=server.tokens["admin"]).tokens.revoke),
    ]:
        client = server.client(server.ledger.tokens.create(name, role="writer"))
        for _ in range(2):
            ok(client.post("/v1/events", json=next(events)))
        revoke(name)
        size = server.ledger.size()
        refused(client.post("/v1/events", json=next(events)), 401)
        assert server.ledger.size() == size


def test_a_changed_retry_does_not_fail_its_neighbours(server):
    first, *rest = calls(33)
    ok(server.writer.post("/v1/events", json=first))
    given = [one for event in rest for one in (event, first | {"session_id": "other"})]
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda event: server.writer.post("/v1/events", json=event), given)
        assert [answer.status_code for answer in answers] == [200, 409] * 32


def test_a_slow_classification_holds_up_no_one_and_misses_no_freeze(desk, tmp_path):
    hold, seen = tmp_path / "hold", tmp_path / "hold.seen"
    request = desk.request(WRITE | {"args": WRITE["args"] | {"hold": str(hold)}})
    with serving(desk.ledger, first=HOLDING) as server, ThreadPoolExecutor() as pool:
        remote = Ledger(server.url, token=server.tokens["writer"])
        assert ok(server.writer.post("/v1/calls", json=request))["action"] == "audit"
        assert seen.read_text() == "x"
        hold.touch()
        try:
            plain = pool.submit(server.writer.post, "/v1/calls", json=request)
            stepped = pool.submit(remote.calls.attempt, request)
            while seen.read_text() != "xxx":
                assert not (plain.done())
                assert not (stepped.done())
                time.sleep(0.01)
            ok(server.writer.post("/v1/events", json=calls(1)))
            desk.ledger.freezes.declare("incident", who="grace", tools=["write_file"])
        finally:
            hold.unlink()
        assert ok(plain.result())["action"] == "deny"
        with pytest.raises(Refused, match="incident"):
            stepped.result()
