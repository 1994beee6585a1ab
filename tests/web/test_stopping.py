"""A server that is told to stop finishes what it has accepted."""

import asyncio
import json
import os
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import pytest

from ledger_app.web.connections import accepted
from tests.histories import calls
from tests.servers import certified, ok, serving

# So that only the stop can sign, and whatever is left to the time limit hangs the test.
PATIENT = """import ledger_app.web.connections as c, ledger_app.web.service as s
c.SHUTDOWN_SECONDS = s.SIGNING_SECONDS = 3600
c._BODY_GRACE_SECONDS = 2"""


def dial(server, trust=None):
    line = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=60)
    return trust.wrap_socket(line, server_hostname="127.0.0.1") if trust else line


def begin(server, line, path, body):
    """The server has accepted the request once it asks for the body."""
    head = f"POST {path} HTTP/1.1\r\nAuthorization: Bearer {server.tokens['admin']}\r\n"
    line.sendall(f"{head}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode())
    assert line.recv(100).startswith(b"HTTP/1.1 100")


def until_refused(server):
    with suppress(ConnectionError):
        while True:
            dial(server).close()
            time.sleep(0.02)


@pytest.mark.parametrize(("ending", "tls"), [(signal.SIGTERM, True), (signal.SIGINT, False)])
def test_under_load_the_log_has_exactly_what_was_acknowledged(ledger, tmp_path, ending, tls):
    cert, key = certified(tmp_path)
    options = ("--tls-cert", cert, "--tls-key", key) if tls else ()
    trust = ssl.create_default_context(cafile=cert) if tls else None
    numbers, acknowledged = count(1), []
    with serving(ledger, *options, first=PATIENT) as server, ThreadPoolExecutor(8) as threads:
        idle, listener, *writers = (server.client(server.tokens["admin"], trust) for _ in range(10))

        def write(client):
            with suppress(httpx.TransportError):
                for n in numbers:
                    ok(client.post("/v1/events", json=calls(1, n)))
                    acknowledged.append(f"c{n}")

        ok(idle.get("/healthz"))
        with (
            listener.stream("GET", "/v1/events/stream") as stream,
            dial(server),
            dial(server, trust) as stalled,
            dial(server, trust) as late,
        ):
            load = [threads.submit(write, one) for one in writers]
            while len(acknowledged) < 40 and not load[0].done():
                time.sleep(0.01)
            body = json.dumps(calls(1)).encode()
            for line in (stalled, late):
                begin(server, line, "/v1/events", body)
            os.kill(server.process.pid, ending)
            until_refused(server)
            late.sendall(body)
            assert late.recv(100).startswith(b"HTTP/1.1 200")
            # It would raise if the stream were cut, and not ended.
            assert stream.read().startswith(b"id: 1\n")
            assert [one.result() for one in load] == [None] * 8
            assert server.process.wait() == 0
    recorded = [
        record.event.call_id for record in ledger.records() if record.event.capture == "observed"
    ]
    assert sorted(recorded) == sorted(["c0", *acknowledged])
    assert ledger.verify().signed == ledger.size()


def test_a_query_is_answered_in_full_to_a_slow_reader(ledger, tmp_path):
    cert, key = certified(tmp_path)
    with (
        serving(ledger, "--tls-cert", cert, "--tls-key", key, first=PATIENT) as server,
        dial(server, ssl.create_default_context(cafile=cert)) as line,
    ):
        body = b"""{"sql": "SELECT repeat('x', 20000000) AS x"}"""
        begin(server, line, "/v1/sql", body)
        line.sendall(body)
        server.process.terminate()
        assert line.recv(12) == b"HTTP/1.1 200"
        time.sleep(1.5)
        answer = line.makefile("rb").read().partition(b"\r\n\r\n")[2]
        assert len(json.loads(answer)[0]["x"]) == 20_000_000
        assert server.process.wait() == 0


def test_a_second_signal_hangs_up_and_still_signs(ledger):
    first = f"{PATIENT}\nc._BODY_GRACE_SECONDS = 3600"
    with serving(ledger, first=first) as server, dial(server) as stalled:
        ok(server.writer.post("/v1/events", json=calls(1)))
        begin(server, stalled, "/v1/events", b"{}")
        os.kill(server.process.pid, signal.SIGINT)
        until_refused(server)
        os.kill(server.process.pid, signal.SIGINT)
        assert server.process.wait() == 0
    assert ledger.verify().signed == ledger.size()


def test_a_client_that_comes_just_as_accepting_stops_causes_no_error(caplog):
    async def race(listener):
        waiting = asyncio.create_task(accepted(listener))
        await asyncio.sleep(0)
        with socket.create_connection(listener.getsockname()):
            # Then the loop finds the client and cancels in one turn.
            asyncio.get_running_loop().call_soon(waiting.cancel)
            await asyncio.wait([waiting])
        return waiting.cancelled()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        assert asyncio.run(race(listener))
    assert not caplog.records
